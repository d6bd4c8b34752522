//! The inspector's cursor, which moves over a reply's tokens, and the page around it.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

use super::choices::{self, Subject};
use super::page::{self, Rows};
use super::pieces::Piece;
use crate::app::Pick;
use crate::chat::{Message, MessageId};
use crate::tui::commands::Action;
use crate::tui::composer::{Edit, Motion};
use crate::tui::field::Field;
use crate::tui::markdown::Outline;
use crate::tui::theme::Theme;
use crate::tui::transcript::WIDEST;
use crate::tui::{odds, paint, text};

/// Below this width the alternatives go under the text.
const SIDE_BY_SIDE: u16 = 72;
/// Rows that stay in view above and below the cursor.
const MARGIN: usize = 2;

/// Where the user wants the reply to go another way.
pub enum Branch {
    AtToken(usize, Pick),
    /// Where there is no token: the whole new text.
    Text(String),
}

#[derive(Default)]
pub struct TokenCursor {
    message: Option<MessageId>,
    /// A byte of the message, as is `top`.
    cursor: usize,
    top: usize,
    /// Where the transcript was in the message when this last opened.
    reading: usize,
    /// The column that Up and Down keep to.
    column: Option<usize>,
    typed: Option<Field>,
    outline: Outline,
    rows: Rows,
    title: Rect,
    text: Rect,
    /// The text and the legend under it.
    page: Rect,
    pane: Rect,
}

impl TokenCursor {
    pub fn message(&self) -> Option<MessageId> {
        self.message
    }

    /// Starts at the answer, or further on if the user is `reading` there. If they have not moved
    /// since the last time, it comes back to where the cursor was.
    pub fn open(&mut self, message: &Message, reading: usize) {
        let has_moved = std::mem::replace(&mut self.reading, reading) != reading;
        if self.message != Some(message.id) || has_moved {
            let answer = message.split_reasoning().answer;
            let start = if answer.is_empty() { 0 } else { message.text.len() - answer.len() };
            self.cursor = start.max(reading);
            self.top = self.cursor;
            self.follow(message.id);
        }
    }

    /// Keeps the cursor's place in a new branch.
    pub fn follow(&mut self, branch: MessageId) {
        (self.message, self.outline, self.rows) =
            (Some(branch), Outline::default(), Rows::default());
    }

    pub fn is_typing(&self) -> bool {
        self.typed.is_some()
    }

    /// False if no replacement is being typed.
    pub fn type_text(&mut self, text: &str) -> bool {
        let Some(typed) = &mut self.typed else { return false };
        // The space that the field starts with is the one being typed.
        typed.insert(text.strip_prefix(' ').filter(|_| typed.text() == " ").unwrap_or(text));
        true
    }

    pub fn cancel_typing(&mut self) {
        self.typed = None;
    }

    fn piece(&self, message: &Message) -> Option<Piece> {
        Piece::at(message, self.cursor.min(message.text.len().checked_sub(1)?))
    }

    pub fn act(&mut self, action: Action, subject: Subject) -> Result<Option<Branch>, String> {
        let message = subject.message;
        let Some(piece) = self.piece(message) else { return Ok(None) };
        let own = message.text.get(piece.bytes.clone()).unwrap_or_default();
        // Most tokens bring the space before their word, which the replacement needs too.
        let space = if own.starts_with(' ') { " " } else { "" };
        if let Some(typed) = &mut self.typed {
            typed.act(action);
            let typed = if typed.text() == space { "" } else { typed.text() };
            let before = message.text.get(..piece.bytes.start).unwrap_or_default();
            return Ok((action == Action::Choose).then(|| match piece.token {
                Some(index) => Branch::AtToken(index, Pick::Text(typed.into())),
                None => Branch::Text(format!("{before}{typed}")),
            }));
        }
        let page = (self.text.height as isize - 1).max(1);
        match action {
            Action::Sideways(step) => self.go(piece.beside(message, step > 0)),
            Action::Doubt(step) => {
                let next = |piece: &Piece| piece.beside(message, step > 0);
                let doubtful = std::iter::successors(next(&piece), next)
                    .find(|piece| piece.p(message).is_some_and(|p| p < odds::DOUBT));
                self.go(Some(doubtful.ok_or("there is no doubtful token in that direction")?));
            }
            Action::Top | Action::Edit(Edit::Go(Motion::LineStart)) => {
                self.go(Piece::at(message, 0))
            }
            Action::Bottom | Action::Edit(Edit::Go(Motion::LineEnd)) => {
                self.go(Piece::at(message, message.text.len() - 1))
            }
            Action::Previous => self.move_rows(&message.text, -1),
            Action::Next => self.move_rows(&message.text, 1),
            Action::PageUp => self.move_rows(&message.text, -page),
            Action::PageDown => self.move_rows(&message.text, page),
            Action::Choose => {
                self.typed = Some(Field::new(space));
                self.go(Some(piece));
            }
            Action::Take(number) => {
                let alternatives = subject.alternatives(&piece)?;
                let pick = alternatives.get(number - 1).map(|(odds, _)| Pick::Token(odds.id));
                self.cursor = piece.bytes.start;
                return Ok(piece.token.zip(pick).map(|(index, pick)| Branch::AtToken(index, pick)));
            }
            _ => {}
        }
        Ok(None)
    }

    fn go(&mut self, piece: Option<Piece>) {
        if let Some(piece) = piece {
            (self.cursor, self.column) = (piece.bytes.start, None);
        }
    }

    fn rows_around_cursor(&mut self, text: &str, reach: usize) -> Rows {
        self.outline.update(text);
        // One column is kept for the mark of a line end.
        let columns = usize::from(self.text.width).saturating_sub(1).max(2);
        Rows::around(text, &self.outline, self.cursor, columns, reach)
    }

    fn move_rows(&mut self, whole: &str, step: isize) {
        let rows = self.rows_around_cursor(whole, step.unsigned_abs());
        let from = rows.index_of(self.cursor);
        let Some(row) = rows.0.get(from) else { return };
        let before = whole.get(row.start..self.cursor).unwrap_or_default();
        // One further on is the word, rather than the space that ends the row above.
        let column = *self.column.get_or_insert(text::width(before) + 1);
        let to = from.saturating_add_signed(step).min(rows.0.len() - 1);
        self.cursor = page::byte_at(whole, &rows.0[to], column);
    }

    /// Puts the cursor on the token there, or returns what a click on an alternative does.
    pub fn click(&mut self, at: Position, message: &Message) -> Option<Action> {
        self.typed = None;
        if self.text.contains(at) {
            let row = self.rows.0.get(usize::from(at.y - self.text.y))?;
            self.cursor = page::byte_at(&message.text, row, (at.x - self.text.x).into());
            self.column = None;
        }
        let row = self.pane.contains(at).then(|| at.y - self.pane.y)?;
        Some(Action::Take(usize::from(row.checked_sub(choices::FIRST_ROW)?) + 1))
    }

    /// Also while it is closed, so that keys which come before its first frame know the rows.
    pub fn place(&mut self, area: Rect) {
        let (reply, pane) = if area.width >= SIDE_BY_SIDE {
            paint::split_left(area, area.width - paint::side_width(area.width) - 1)
        } else {
            paint::split_bottom(area, choices::ROWS + 1)
        };
        self.pane = Rect { width: pane.width.saturating_sub(1), ..pane };
        let (_, reply) = paint::split_left(reply, 2);
        let reply = Rect { width: reply.width.saturating_sub(1).min(WIDEST), ..reply };
        let (title, rest) = paint::split_top(reply, 1);
        self.text = paint::split_bottom(rest, (rest.height / 3).min(2)).0;
        (self.title, self.page) = (title, rest);
    }

    pub fn scroll_to_cursor(&mut self, message: &Message) {
        let height = usize::from(self.text.height);
        let mut rows = self.rows_around_cursor(&message.text, height);
        let (cursor, margin) = (rows.index_of(self.cursor), MARGIN.min(height / 3));
        let top = rows.index_of(self.top).min(cursor.saturating_sub(margin));
        let top = top.max((cursor + margin + 1).saturating_sub(height));
        rows.0.drain(..top.min(rows.0.len().saturating_sub(height)));
        rows.0.truncate(height);
        self.top = rows.0.first().map_or(self.top, |row| row.start);
        self.rows = rows;
    }

    /// Returns where the cursor is.
    pub fn draw(&self, buffer: &mut Buffer, subject: Subject, theme: &Theme) -> Option<Position> {
        let message = subject.message;
        let model = message.reply.as_ref().map_or("", |reply| &reply.model);
        let name = text::clip(model, usize::from(self.title.width).saturating_sub(16));
        let title = Line::from(vec![
            Span::styled(name, theme.model.bold()),
            Span::styled(" · by confidence", theme.muted),
        ]);
        paint::lines(buffer, self.title, [title]);
        let piece = self.piece(message)?;
        let line = |row| page::line(message, row, piece.bytes.start, theme);
        paint::lines(buffer, self.text, self.rows.0.iter().map(line));
        let mut legend = odds::legend(theme);
        legend.push_span(Span::styled("typed", page::typed_style(theme)));
        let (_, below_text) = paint::split_top(self.page, self.rows.0.len() as u16);
        let air = (below_text.height > 1).then(Line::default);
        paint::lines(buffer, below_text, air.into_iter().chain([legend]));

        let inside = paint::side_pane(buffer, self.pane, true, theme);
        let columns = usize::from(inside.width);
        paint::lines(buffer, inside, choices::lines(subject, &piece, columns, theme));
        let air = u16::from(inside.height > choices::ROWS + 1);
        let (_, below) = paint::split_top(inside, choices::ROWS + air);
        let mut own = Line::from(Span::styled("Your own ", theme.muted));
        let Some(typed) = &self.typed else {
            let help = match subject.alternatives(&piece) {
                Ok(_) => {
                    "A number takes that token, and the reply goes on from it as a new branch."
                }
                Err(_) => "You can still type your own text here, to start a new branch.",
            };
            paint::lines(buffer, below, text::wrap(help, theme.muted.italic(), columns));
            return None;
        };
        own.push_span(typed.span(columns.saturating_sub(own.width()), theme));
        let cursor = Position::new(below.x + own.width() as u16, below.y);
        let help =
            text::wrap("With no text, the model draws again.", theme.muted.italic(), columns);
        paint::lines(buffer, below, [own].into_iter().chain(help));
        Some(cursor).filter(|&cursor| below.contains(cursor))
    }
}
