//! The conversation. Only what is on screen is laid out, so a frame costs the same however long
//! the session or the reply is.

mod find;
mod folds;
mod marks;
mod message;
mod page;
mod passages;
mod sheet;
mod text_view;
mod thumbnail;
mod thumbnails;

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;

use find::Match;
pub use find::{Place, Search, matches};
use message::Section;
pub use message::{MessageView, code_blocks};
pub use page::{Options, Page};
pub use passages::passages;
use sheet::{Sheet, Spot};
use thumbnail::Thumbnail;
pub use thumbnails::Thumbnails;

use super::markdown::{Canvas, Syntaxes};
use super::paint;
use super::text::Row;
use super::theme::Theme;
use crate::chat::{MessageId, Role, Tree};
use crate::store::Scroll;

const GUTTER: u16 = 2;
/// Longer lines are hard to read.
pub const WIDEST: u16 = 120;

/// A row on screen.
struct Shown {
    row: Rc<Row>,
    message: MessageId,
    /// Where the row starts in the message's text; `None` for a row of marks.
    offset: Option<usize>,
    gutter: Option<(&'static str, Style)>,
    faded: bool,
    /// The reply grows from the end of this row.
    live: bool,
    /// The row stands for something that unfolds.
    is_label: bool,
    /// The one that starts on this row.
    thumbnail: Option<Rc<Thumbnail>>,
}

#[derive(Default)]
pub struct Transcript {
    pub options: Options,
    pub selected: Option<MessageId>,
    pub thumbnails: Thumbnails,
    /// The top row; `None` follows the end.
    anchor: Option<Spot>,
    bookmark: Option<Bookmark>,
    /// Requests that the next layout carries out.
    scroll: isize,
    reveal: Option<Reveal>,
    found: Option<Match>,
    /// The recalled passage that was gone to.
    passage: Option<(MessageId, Range<usize>)>,
    /// The messages that the last layout touched, and what their rows were made for.
    views: HashMap<MessageId, MessageView>,
    made_for: Option<(usize, Options, bool)>,
    syntaxes: Syntaxes,
    area: Rect,
    shown: Vec<Shown>,
}

/// The top row as a place in the text, which means the same at any width.
#[derive(Clone, Copy)]
struct Bookmark {
    message: MessageId,
    byte: usize,
    line: usize,
}

#[derive(Clone, Copy)]
enum Reveal {
    /// Scroll only if the start of the message is out of view.
    Message(MessageId),
    /// Put this byte of the message at the top.
    Byte(MessageId, usize),
}

impl Transcript {
    pub fn scroll_rows(&mut self, rows: isize) {
        self.scroll = self.scroll.saturating_add(rows);
    }

    pub fn scroll_pages(&mut self, pages: isize) {
        self.scroll_rows(pages * (self.area.height as isize - 2).max(1));
    }

    pub fn scroll_to_start(&mut self) {
        (self.anchor, self.scroll, self.reveal) = (Some(Spot::start_of(0)), 0, None);
    }

    pub fn follow_end(&mut self) {
        (self.anchor, self.scroll, self.reveal) = (None, 0, None);
    }

    /// Puts the row that holds this byte of the message at the top.
    pub fn scroll_to(&mut self, message: MessageId, byte: usize) {
        (self.scroll, self.reveal) = (0, Some(Reveal::Byte(message, byte)));
    }

    pub fn select(&mut self, message: Option<MessageId>) {
        self.selected = message;
        self.reveal = message.map(Reveal::Message);
    }

    /// Text is shown as it was written, with no Markdown rendered.
    pub fn is_plain(&self) -> bool {
        self.options.source || self.made_for.is_some_and(|(_, _, raw)| raw)
    }

    /// Scrolls to the place, unfolds what hides it, and marks `query` wherever it shows.
    pub fn show_match(&mut self, tree: &Tree, place: Place, query: &str) {
        self.go_to(tree, place);
        self.found = Some(Match { place, query: query.into() });
    }

    /// Scrolls to these bytes of the message, unfolds what hides them, and marks their rows.
    pub fn show_passage(&mut self, tree: &Tree, message: MessageId, bytes: Range<usize>) {
        self.go_to(tree, (message, bytes.start));
        self.passage = Some((message, bytes));
    }

    fn go_to(&mut self, tree: &Tree, (id, byte): Place) {
        let Some(message) = tree.get(id) else { return };
        self.options.reasoning |=
            message::stretches(message, true).any(|text| text.folds && text.bytes.contains(&byte));
        self.scroll_to(id, byte);
        self.scroll_rows(-(self.area.height as isize / 3));
    }

    pub fn clear_match(&mut self) {
        (self.found, self.passage) = (None, None);
    }

    fn draw_matches(&self, buffer: &mut Buffer, body: Rect, theme: &Theme) {
        let Some(Match { place: (id, byte), query }) = &self.found else { return };
        // Files are shown above the text, wherever they stand in it.
        let starts = self.shown.iter().enumerate().filter(|(_, shown)| shown.message == *id);
        let starts = starts.filter_map(|(index, shown)| Some((shown.offset?, index)));
        let current = starts.filter(|(start, _)| start <= byte).max().map(|(_, index)| index);
        let text = |shown: &Shown| shown.offset.map(|_| shown.row.line.to_string());
        let rows: Vec<_> = self.shown.iter().map(text).collect();
        for (index, columns) in find::on_screen(&rows, query) {
            let style = if current == Some(index) { theme.changed } else { theme.muted };
            let (x, y) = (body.x + columns.start as u16, body.y + index as u16);
            let cells = Rect::new(x, y, columns.len() as u16, 1);
            buffer.set_style(cells.intersection(body), style.reversed());
        }
        if let Some(index) = current {
            buffer.set_string(self.area.x, body.y + index as u16, "▶", theme.changed);
        }
    }

    /// Call when the theme changes.
    pub fn restyle(&mut self) {
        self.made_for = None;
    }

    /// Where the transcript is, for the session to store.
    pub fn position(&self) -> Scroll {
        self.bookmark
            .map_or(Scroll::End, |Bookmark { message, line, .. }| Scroll::At { message, line })
    }

    /// Counts lines from the last bookmark, so that scrolling deep in a long text stays cheap.
    fn move_bookmark(&mut self, tree: &Tree) {
        let top = self.shown.first().filter(|_| self.anchor.is_some());
        self.bookmark = top.and_then(|top| {
            let (message, byte) = (top.message, top.offset.unwrap_or(0));
            let text = tree.get(message)?.text.as_bytes();
            let lines = |bytes| {
                Some(text.get::<Range<usize>>(bytes)?.iter().filter(|&&byte| byte == b'\n').count())
            };
            let line = match self.bookmark.filter(|last| last.message == message) {
                Some(last) if last.byte <= byte => last.line + lines(last.byte..byte)?,
                Some(last) => last.line - lines(byte..last.byte)?,
                None => lines(0..byte)?,
            };
            Some(Bookmark { message, byte, line })
        });
    }

    /// Starts on another session.
    pub fn open(&mut self, tree: &Tree, position: Scroll) {
        self.follow_end();
        self.selected = None;
        self.bookmark = None;
        self.clear_match();
        self.views.clear();
        self.shown.clear();
        if let Scroll::At { message, line } = position
            && let Some(found) = tree.get(message)
        {
            self.scroll_to(
                message,
                found.text.split_inclusive('\n').take(line).map(str::len).sum(),
            );
        }
    }

    pub fn has_more_below(&self) -> bool {
        self.anchor.is_some()
    }

    /// Whether a reply on screen is still inside its reasoning.
    pub fn shows_thinking(&self) -> bool {
        let live = self.shown.iter().find(|shown| shown.live);
        live.and_then(|shown| self.views.get(&shown.message)).is_some_and(|view| view.thinking)
    }

    /// The first byte of this message that is on screen.
    pub fn first_shown(&self, message: MessageId) -> Option<usize> {
        self.shown.iter().filter(|shown| shown.message == message).find_map(|shown| shown.offset)
    }

    fn shown_at(&self, position: Position) -> Option<&Shown> {
        let row = self.area.contains(position).then(|| position.y - self.area.y)?;
        self.shown.get(usize::from(row))
    }

    pub fn message_at(&self, position: Position) -> Option<MessageId> {
        self.shown_at(position).map(|shown| shown.message)
    }

    /// The message whose line for something folded is here.
    pub fn label_at(&self, position: Position) -> Option<MessageId> {
        self.shown_at(position).filter(|shown| shown.is_label).map(|shown| shown.message)
    }

    pub fn layout(&mut self, page: Page, area: Rect, theme: &Theme) {
        self.area = area;
        let columns = usize::from(area.width.saturating_sub(GUTTER).clamp(2, WIDEST));
        let made_for = Some((columns, self.options, page.raw));
        if self.made_for != made_for {
            self.views.clear();
            // Row numbers mean nothing at another width, but the text at the top should stay there.
            if let (Some(_), None, Some(top)) = (self.anchor, self.reveal, self.shown.first()) {
                self.reveal = Some(Reveal::Byte(top.message, top.offset.unwrap_or(0)));
            }
            self.anchor = self.anchor.map(|spot| Spot::start_of(spot.depth));
            self.made_for = made_for;
        }
        self.shown.clear();
        let height = usize::from(area.height);
        self.anchor.take_if(|_| page.tree.branch().is_empty());
        if page.tree.branch().is_empty() || height == 0 {
            return;
        }

        let canvas = Canvas { columns, theme, syntaxes: &self.syntaxes };
        let earlier = std::mem::take(&mut self.views);
        let mut sheet =
            Sheet::new(page, canvas, self.options, self.anchor, earlier, &mut self.thumbnails);
        let anchor = self.anchor.filter(|spot| spot.depth < page.tree.branch().len());
        let mut top = anchor.unwrap_or_else(|| sheet.last_screen(height));
        match self.reveal.take() {
            Some(Reveal::Message(id)) => top = sheet.showing(id, top, height).unwrap_or(top),
            Some(Reveal::Byte(id, byte)) => top = sheet.spot_of(id, byte).unwrap_or(top),
            None => {}
        }
        top = sheet.walk(top, std::mem::take(&mut self.scroll));

        let mut rows = sheet.rows_from(top, height + 1);
        self.anchor = (rows.len() > height).then_some(top);
        if rows.len() < height {
            let top = sheet.last_screen(height);
            rows = sheet.rows_from(top, height);
        }
        let shown = decorate(&mut sheet, &rows, self.selected, self.passage.as_ref());
        self.shown.extend(shown.into_iter().take(height));
        self.views = sheet.into_views();
        self.move_bookmark(page.tree);
    }

    pub fn draw(&self, buffer: &mut Buffer, theme: &Theme) {
        let (gutter, body) = paint::split_left(self.area, GUTTER);
        if body.is_empty() {
            return;
        }
        for (y, shown) in (body.top()..body.bottom()).zip(&self.shown) {
            let (end, _) = buffer.set_line(body.x, y, &shown.row.line, body.width);
            if shown.faded {
                buffer.set_style(Rect::new(body.x, y, end - body.x, 1), theme.muted);
            }
            if shown.live && end < body.right() {
                buffer.set_string(end, y, "▌", theme.accent);
            }
            if let Some((mark, style)) = shown.gutter {
                buffer.set_string(gutter.x, y, mark, style);
            }
        }
        self.draw_matches(buffer, body, theme);
    }

    /// Call once all that could cover a thumbnail has been drawn.
    pub fn draw_graphics(&self, buffer: &mut Buffer) {
        for (y, shown) in (self.area.y..).zip(&self.shown) {
            if let Some(thumbnail) = &shown.thumbnail {
                thumbnail.sharpen(buffer, self.area.x + GUTTER, y);
            }
        }
    }
}

/// Adds what changes more often than the text: selection, context and the live end.
fn decorate(
    sheet: &mut Sheet,
    rows: &[(Spot, Rc<Row>)],
    selected: Option<MessageId>,
    passage: Option<&(MessageId, Range<usize>)>,
) -> Vec<Shown> {
    let (page, theme) = (sheet.page, sheet.canvas.theme);
    let offsets: Vec<_> = rows.iter().map(|(spot, row)| sheet.offset(*spot, row)).collect();
    let decorated = rows.iter().enumerate().map(|(index, (spot, row))| {
        let message = &page.tree.branch()[spot.depth];
        let offset = offsets[index];
        let below = rows.iter().zip(&offsets).skip(index + 1);
        let next =
            below.take_while(|((below, _), _)| below.depth == spot.depth).find_map(|(_, at)| *at);
        let changes = message.reply.as_ref().map_or(&[][..], |reply| &reply.changes);
        let changed = offset.is_some_and(|start| {
            let before = |byte| changes.partition_point(|change| change.offset < byte);
            before(start) < before(next.unwrap_or(usize::MAX))
        });
        let is_recalled = passage.zip(offset).is_some_and(|((id, bytes), start)| {
            *id == message.id && start < bytes.end && next.is_none_or(|end| end > bytes.start)
        });
        let marks = matches!(spot.section, Section::Gap);
        let gutter = match message.role {
            _ if marks => None,
            _ if is_recalled => Some(("▶", theme.changed)),
            _ if changed => Some(("◆", theme.changed)),
            _ if selected == Some(message.id) => Some(("▌", theme.accent)),
            Role::User => Some(("▎", theme.user)),
            _ => None,
        };
        let out_of_context = page.usage.is_some_and(|usage| {
            let clipped =
                |(depth, bytes)| depth == spot.depth && next.is_some_and(|end| end <= bytes);
            marks::is_hidden(usage, spot.depth) || usage.clipped.is_some_and(clipped)
        });
        let is_last = rows.get(index + 1).is_none_or(|(below, _)| below.section == Section::Foot);
        let is_bright = marks || is_recalled || matches!(spot.section, Section::Picture(_));
        Shown {
            row: row.clone(),
            message: message.id,
            offset,
            gutter,
            faded: !is_bright && (out_of_context || matches!(spot.section, Section::Folded(_))),
            live: page.writing == Some(message.id) && offset.is_some() && is_last,
            is_label: matches!(spot.section, Section::Labels | Section::Thought | Section::Calls),
            thumbnail: sheet.thumbnail_from(*spot),
        }
    });
    decorated.collect()
}

#[cfg(test)]
mod tests;
