//! The pane beside the inspected text: what else the model might have written at the cursor.

use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::pieces::Piece;
use crate::chat::{Message, Vocabulary};
use crate::sampling::{ALTERNATIVES, Odds};
use crate::tui::theme::Theme;
use crate::tui::{odds, text};

/// The row of the first alternative.
pub const FIRST_ROW: u16 = 1;
/// The title, the alternatives, and the token itself if it is none of them.
pub const ROWS: u16 = FIRST_ROW + ALTERNATIVES as u16 + 1;

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub message: &'a Message,
    /// Of the model that is loaded, which need not be the one that wrote the message.
    pub vocabulary: Option<&'a Vocabulary>,
}

impl Subject<'_> {
    /// The alternatives that can be shown and taken, best first.
    pub(super) fn alternatives(&self, piece: &Piece) -> Result<Vec<(Odds, String)>, String> {
        let (Some(index), Some(reply)) = (piece.token, &self.message.reply) else {
            return Err(
                "There are no odds here: this text was typed, or another model wrote it.".into()
            );
        };
        let known = self.vocabulary.filter(|vocabulary| vocabulary.id() == reply.tokenizer);
        let labelled = |odds: Odds| {
            let text = reply.token_text(odds.id, known).ok_or_else(|| {
                let model = text::clip(&reply.model, 40);
                format!("The alternatives need {model}, which wrote this, to be loaded.")
            })?;
            Ok((odds, odds::label(odds.id, &text, known)))
        };
        let alternatives = reply.tokens[index].token.alternatives;
        alternatives.into_iter().filter(|odds| odds.p > 0.0).map(labelled).collect()
    }
}

pub fn lines(subject: Subject, piece: &Piece, columns: usize, theme: &Theme) -> Vec<Line<'static>> {
    let message = subject.message;
    let taken = piece.token.map(|index| message.tokens()[index].token.odds);
    let place = piece.token.map(|index| {
        format!("token {}/{}", text::grouped(index + 1), text::grouped(message.tokens().len()))
    });
    let place = Span::styled(place.unwrap_or_default(), theme.muted);
    let mut lines = vec![text::spread("Alternatives".bold().into(), place.into(), columns)];

    let alternatives = subject.alternatives(piece);
    let listed = alternatives.as_deref().unwrap_or_default();
    let best = listed.first().map_or(1.0, |(odds, _)| odds.p);
    let row = |number: String, odds: Odds, label: &str| {
        let is_taken = taken.is_some_and(|taken| taken.id == odds.id);
        let name = text::pad(label, (columns / 3).max(12));
        let mut line = Line::from(vec![
            Span::styled(if is_taken { "› " } else { "  " }, theme.accent),
            Span::styled(format!("{number:1} "), theme.accent),
            Span::styled(name, if is_taken { theme.selected } else { Style::new() }),
            format!("{:>5} ", odds::percent(odds.p)).into(),
        ]);
        // The id is what a logit bias takes. Those of a server's reply are only nkeep's own.
        let is_models = message.reply.as_ref().is_some_and(|reply| reply.pieces.is_empty());
        let id = if is_models { format!("#{}", odds.id) } else { String::new() };
        let id = Span::styled(format!("{id:>7}"), theme.muted);
        let track = columns.saturating_sub(line.width() + id.width() + 1);
        let style = if is_taken { theme.accent } else { theme.muted };
        line.push_span(Span::styled(odds::bar(odds.p / best, track), style));
        text::spread(line, id.into(), columns)
    };
    lines.extend((1..).zip(listed).map(|(n, (odds, label))| row(format!("{n}"), *odds, label)));
    if let Some(taken) = taken.filter(|taken| listed.iter().all(|(odds, _)| odds.id != taken.id)) {
        let own = message.text.get(piece.bytes.clone()).unwrap_or_default();
        lines.push(row(String::new(), taken, &odds::visible(own)));
    }
    if let Err(why) = alternatives {
        lines.extend(text::wrap(&why, theme.changed, columns));
    }
    lines
}
