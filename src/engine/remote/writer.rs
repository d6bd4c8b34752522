//! Adds a server's pieces to the reply as tokens.

use std::time::{Duration, Instant};

use super::chunk::Piece;
use super::markers::{WORD_JOINER, restore_after};
use super::prompt::{END_THINK, THINK};
use super::tokenizer::Numbering;
use crate::chat::{Message, StopReason, end_of_turn};
use crate::engine::output::Output;
use crate::engine::protocol::{Event, TurnEvent, TurnId, TurnStats};
use crate::engine::thread::Emit;
use crate::sampling::{ALTERNATIVES, Odds};

pub struct ReplyWriter {
    output: Output,
    emit: Emit,
    id: TurnId,
    /// The reply's `pieces`, as the front end has them.
    pieces: Numbering,
    /// The window's length.
    used: usize,
    /// The server is sending reasoning apart from the answer, so the markers are nkeep's to add.
    is_marking: bool,
    ends_at_markers: bool,
}

impl ReplyWriter {
    pub fn new(emit: Emit, id: TurnId, reply: &Message) -> Self {
        let output = Output::new(emit.clone(), id, Instant::now(), reply.text.len());
        let pieces = Numbering::of(reply.reply.as_ref().map_or(&[], |reply| &reply.pieces));
        Self { output, emit, id, pieces, used: 0, is_marking: false, ends_at_markers: false }
    }

    pub fn end_at_terminator(&mut self) {
        self.ends_at_markers = true;
        self.output.end_at_terminator();
    }

    /// Returns why the piece ends the reply, if it does.
    pub fn write(
        &mut self,
        piece: &Piece,
        stops: &[String],
        reply: &mut Message,
    ) -> Option<StopReason> {
        match (piece.reasoning, self.is_marking) {
            (true, false) if reply.text.trim_start().is_empty() => {
                self.is_marking = true;
                self.mark(format!("{THINK}\n"), reply);
            }
            (true, false) => {
                (self.emit)(Event::Turn(self.id, TurnEvent::LateReasoning(piece.text.clone())));
                return None;
            }
            (false, true) if !piece.text.trim().is_empty() => self.close_reasoning(reply),
            _ => {}
        }
        let mut piece = piece.clone();
        if self.is_marking {
            // The server says that this is still reasoning, so it must not close the block.
            let harmless = format!("<{WORD_JOINER}{}", &END_THINK[1..]);
            piece.text = piece.text.replace(END_THINK, &harmless);
        } else {
            piece.text = restore_after(&reply.text, &piece.text);
        }
        let start = if reply.text.trim_start().is_empty() { &piece.text } else { &reply.text };
        let end = end_of_turn(start).filter(|_| self.ends_at_markers);
        let stops = Vec::from_iter(stops.iter().cloned().chain(end.map(String::from)));
        if !self.push(&piece, &stops, reply) {
            return None;
        }
        let stop = self.output.stop_reason(reply);
        let left_out = reply.text.split_off(self.shown_bytes());
        Some(if end.is_some_and(|end| left_out.starts_with(end)) { StopReason::Eos } else { stop })
    }

    pub fn close_reasoning(&mut self, reply: &mut Message) {
        self.is_marking = false;
        self.mark(format!("{END_THINK}\n\n"), reply);
    }

    /// Closes any reasoning and shows what was held back, so that calls can follow the text.
    pub fn end_text(&mut self, reply: &mut Message) {
        if self.is_marking {
            self.close_reasoning(reply);
        }
        self.finish(TurnStats::default());
    }

    /// The next request continues the text as it stands, so its markers come as text.
    pub fn end_request(&mut self) {
        self.is_marking = false;
    }

    pub fn set_used(&mut self, used: usize) {
        self.used = used;
    }

    pub fn leave_out(&mut self, pause: Duration) {
        self.output.leave_out(pause);
    }

    pub fn generated(&self) -> usize {
        self.output.generated()
    }

    pub fn shown_bytes(&self) -> usize {
        self.output.shown_bytes()
    }

    /// Shows what was held back, and completes `stats`.
    pub fn finish(&mut self, stats: TurnStats) -> TurnStats {
        self.output.finish(self.used, stats)
    }

    fn mark(&mut self, text: String, reply: &mut Message) {
        self.push(&Piece { text, p: Some(1.0), ..Piece::default() }, &[], reply);
    }

    fn push(&mut self, piece: &Piece, stops: &[String], reply: &mut Message) -> bool {
        let known = self.pieces.texts().len();
        let odds = Odds { id: self.pieces.number(&piece.text), p: piece.p.unwrap_or(0.0) };
        let mut alternatives = [Odds::default(); ALTERNATIVES];
        for (place, (text, p)) in alternatives.iter_mut().zip(&piece.alternatives) {
            *place = Odds { id: self.pieces.number(text), p: *p };
        }
        if let new @ [_, ..] = &self.pieces.texts()[known..] {
            (self.emit)(Event::Turn(self.id, TurnEvent::Pieces(new.to_vec())));
        }
        self.output.push((odds, alternatives), piece.text.as_bytes(), stops, reply, self.used)
    }
}
