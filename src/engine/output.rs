//! Turns drawn tokens into `Token` events, and times them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::protocol::{Event, TurnEvent, TurnId, TurnStats};
use crate::chat::stream::{Phase, Released, Splitter, StopFilter, Utf8Stream};
use crate::chat::{Message, StopReason, Token};
use crate::sampling::{ALTERNATIVES, Odds};

/// The marker that ends an answer which its model wraps in markers.
#[derive(Default)]
struct Terminator {
    /// Where the answer started when `marker` was read from the reply.
    answer: Option<usize>,
    marker: Option<String>,
}

pub struct Output {
    emit: Arc<dyn Fn(Event) + Send + Sync>,
    id: TurnId,
    characters: Utf8Stream,
    /// Each token with the time at which it was drawn.
    stop_filter: StopFilter<(Token, Duration)>,
    /// The length of the reply at the front end.
    shown_bytes: usize,
    generated: usize,
    splitter: Splitter,
    /// `None` if no marker ends the reply.
    terminator: Option<Terminator>,
    /// The request, moved later by each pause.
    started: Instant,
    first_and_last: Option<(Duration, Duration)>,
}

impl Output {
    /// `written` is the length of the reply that is being continued.
    pub fn new(
        emit: Arc<dyn Fn(Event) + Send + Sync>,
        id: TurnId,
        started: Instant,
        written: usize,
    ) -> Self {
        Self {
            emit,
            id,
            characters: Utf8Stream::default(),
            stop_filter: StopFilter::default(),
            shown_bytes: written,
            generated: 0,
            splitter: Splitter::new(written, false),
            terminator: None,
            started,
            first_and_last: None,
        }
    }

    /// Lets the marker after a wrapped answer end the reply, as the end of turn would.
    pub fn end_at_terminator(&mut self) {
        self.terminator = Some(Terminator::default());
    }

    /// Why the reply has ended, once `push` says that it has.
    pub fn stop_reason(&self, reply: &Message) -> StopReason {
        match self.terminator.as_ref().and_then(|terminator| terminator.marker.as_ref()) {
            Some(marker) if reply.text[self.shown_bytes..].starts_with(marker) => StopReason::Eos,
            _ => StopReason::Stop,
        }
    }

    /// Where the reply stands after the last token.
    pub fn splitter(&self) -> &Splitter {
        &self.splitter
    }

    pub fn generated(&self) -> usize {
        self.generated
    }

    pub fn shown_bytes(&self) -> usize {
        self.shown_bytes
    }

    pub fn leave_out(&mut self, pause: Duration) {
        self.started += pause;
    }

    /// Adds a token to `reply`, and shows all that cannot be part of a stop string. Returns
    /// whether it completed one.
    pub fn push(
        &mut self,
        (odds, alternatives): (Odds, [Odds; ALTERNATIVES]),
        piece: &[u8],
        stops: &[String],
        reply: &mut Message,
        used: usize,
    ) -> bool {
        let text = self.characters.push(piece);
        let token = Token { odds, alternatives, whole: self.characters.is_whole() };
        reply.push_token(token, &text);
        self.splitter.advance(reply);

        let at = self.started.elapsed();
        self.first_and_last = Some((self.first_and_last.map_or(at, |(first, _)| first), at));
        self.generated += 1;
        let stops = match self.terminator(reply, &text) {
            Some(marker) => &[stops, &[marker.to_owned()]].concat(),
            None => stops,
        };
        let (released, stopped) = self.stop_filter.push((token, at), &text, stops);
        self.show(released, used);
        stopped
    }

    /// `piece` is the newest text of `reply`.
    fn terminator(&mut self, reply: &Message, piece: &str) -> Option<&str> {
        let terminator = self.terminator.as_mut()?;
        if let Phase::Answer { start } = self.splitter.phase()
            && terminator.answer != Some(start)
        {
            let before_answer = &piece[..piece.len().saturating_sub(reply.text.len() - start)];
            let marker = reply.split_reasoning().terminator;
            // In a server's long piece, the same marker may have closed the reasoning.
            if marker.is_none_or(|marker| !before_answer.contains(marker)) {
                *terminator = Terminator { answer: Some(start), marker: marker.map(String::from) };
            }
        }
        terminator.marker.as_deref()
    }

    /// Shows what was held back, and completes `stats`.
    pub fn finish(&mut self, used: usize, stats: TurnStats) -> TurnStats {
        let released = self.stop_filter.flush();
        self.show(released, used);
        let rate = |(first, last): (Duration, Duration)| {
            (self.generated - 1) as f64 / (last - first).as_secs_f64()
        };
        TurnStats {
            generated_tokens: self.generated,
            first_token: self.first_and_last.map(|(first, _)| first),
            tokens_per_second: self.first_and_last.map(rate).filter(|rate| rate.is_finite()),
            ..stats
        }
    }

    fn show(&mut self, released: Vec<Released<(Token, Duration)>>, used: usize) {
        for Released { token: (token, at), text, shortened } in released {
            self.shown_bytes += text.len();
            let token = Token { whole: token.whole && !shortened, ..token };
            (self.emit)(Event::Turn(self.id, TurnEvent::Token { token, text, used, at }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::{ReplyFormat, Role};

    #[test]
    fn only_the_answer_s_own_marker_ends_a_reply() {
        let channels = "<|channel|>analysis<|message|>Two<|end|><|start|>assistant\
                        <|channel|>final<|message|>Four.";
        let closed_alone = ["Two", "<|END_THINKING|>", "<|START_TEXT|>Four.", "<|END_TEXT|>"];
        for pieces in [&[channels, "<|end|>"][..], &closed_alone] {
            let mut reply = Message::new(None, Role::Assistant, "");
            reply.begin_reply(0).format = ReplyFormat::unknown();
            let mut output = Output::new(Arc::new(drop), 0, Instant::now(), 0);
            output.end_at_terminator();
            let mut push = |piece: &&str| {
                output.push(Default::default(), piece.as_bytes(), &[], &mut reply, 0)
            };
            assert_eq!(pieces.iter().position(&mut push), Some(pieces.len() - 1));
            assert!(reply.text[..output.shown_bytes()].ends_with("Four."));
            assert_eq!(output.stop_reason(&reply), StopReason::Eos);
        }
    }
}
