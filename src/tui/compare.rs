//! A comparison: one message's answers under several presets, side by side or stacked.

use std::rc::Rc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Direction, Layout, Margin, Position, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::commands::Action;
use super::markdown::{Canvas, Syntaxes};
use super::paint;
use super::text::{self, Row, counted};
use super::theme::Theme;
use super::transcript::MessageView;
use crate::app::{App, Comparison};
use crate::chat::{Message, StopReason};
use crate::sampling::Param;

/// Narrower columns are stacked.
const NARROWEST: u16 = 34;

#[derive(Default)]
struct Card {
    area: Rect,
    entry: MessageView,
    /// The first row shown of a finished reply.
    scroll: usize,
    rows: Vec<Rc<Row>>,
    more: bool,
}

#[derive(Default)]
pub struct Compare {
    selected: usize,
    cards: Vec<Card>,
    question: Rect,
    syntaxes: Syntaxes,
}

fn reply<'a>(app: &'a App, comparison: &Comparison, index: usize) -> Option<&'a Message> {
    app.session().tree.get(*comparison.replies.get(index)?).map(|message| &**message)
}

impl Compare {
    pub fn open(&mut self, comparison: &Comparison) {
        self.cards = comparison.presets.iter().map(|_| Card::default()).collect();
        self.selected = 0;
    }

    /// Returns the index of the reply to keep, once the user has chosen it.
    pub fn act(&mut self, action: Action) -> Option<usize> {
        let count = self.cards.len();
        let card = self.cards.get_mut(self.selected)?;
        let page = usize::from(card.area.height.saturating_sub(3).max(1));
        match action {
            Action::Sideways(step) | Action::Doubt(step) => {
                self.selected = (self.selected as isize + step).rem_euclid(count as isize) as usize
            }
            Action::Previous => card.scroll = card.scroll.saturating_sub(1),
            Action::Next => card.scroll += 1,
            Action::PageUp => card.scroll = card.scroll.saturating_sub(page),
            Action::PageDown => card.scroll += page,
            Action::Top => card.scroll = 0,
            Action::Bottom => card.scroll = u32::MAX as usize / 2,
            Action::Choose => return Some(self.selected),
            Action::Take(number) if number <= count => return Some(number - 1),
            _ => {}
        }
        None
    }

    pub fn point(&mut self, at: Position) {
        let pointed = self.cards.iter().position(|card| card.area.contains(at));
        self.selected = pointed.unwrap_or(self.selected);
    }

    pub fn layout(&mut self, app: &App, comparison: &Comparison, area: Rect, theme: &Theme) {
        let (question, room) = paint::split_top(area, 1);
        self.question = question;
        let count = self.cards.len() as u16;
        let wide = room.width >= NARROWEST * count;
        let direction = if wide { Direction::Horizontal } else { Direction::Vertical };
        let areas = Layout::new(direction, vec![Constraint::Fill(1); count.into()]).split(room);
        for (index, (card, &area)) in self.cards.iter_mut().zip(areas.iter()).enumerate() {
            if std::mem::replace(&mut card.area, area).width != area.width {
                card.entry = MessageView::default();
            }
            card.rows.clear();
            if let Some(reply) = reply(app, comparison, index) {
                let writing = app.active_reply() == Some(reply.id);
                card.entry.update(reply, writing, app.settings().raw);
                let columns = usize::from(area.width.saturating_sub(4).max(2));
                card.fill(reply, writing, Canvas { columns, theme, syntaxes: &self.syntaxes });
            }
        }
    }

    pub fn draw(&self, buffer: &mut Buffer, app: &App, comparison: &Comparison, theme: &Theme) {
        let question = app.session().tree.get(comparison.question).map_or("", |asked| &asked.text);
        let question = text::clip(question, usize::from(self.question.width).saturating_sub(8));
        let you = [Span::styled("▎ ", theme.user), Span::styled("You  ", theme.user.bold())];
        let line = you.into_iter().chain([question.into()]).collect::<Line>();
        paint::lines(buffer, self.question, [line]);

        for (index, (card, preset)) in self.cards.iter().zip(&comparison.presets).enumerate() {
            let (reply, selected) = (reply(app, comparison, index), index == self.selected);
            let name = text::clip(preset, 20);
            let mut title = Line::from(vec![
                Span::styled(format!("{} ", index + 1), theme.accent),
                if selected { Span::styled(name, theme.selected) } else { name.bold() },
            ]);
            let record = reply.and_then(|reply| reply.reply.as_ref());
            if let Some(record) = record {
                let value = Param::Temperature.format(record.settings.get(Param::Temperature));
                title.push_span(Span::styled(format!(" · temp {value}"), theme.muted));
            }
            let writing = reply.is_some_and(|reply| app.active_reply() == Some(reply.id));
            let length = counted(reply.map_or(0, |reply| reply.tokens().len()), "token");
            let state = match record.and_then(|record| record.stop) {
                _ if writing && card.entry.thinking => format!("thinking · {length}"),
                _ if writing => format!("writing · {length}"),
                _ if reply.is_none() && app.active_reply().is_some() => "waiting".into(),
                _ if reply.is_none() => "not written".into(),
                Some(StopReason::Cancel) | None => format!("stopped · {length}"),
                Some(_) => length,
            };
            let state = format!("{}{state}", if card.more { "↓ more · " } else { "" });
            let state = Span::styled(state, if writing { theme.accent } else { theme.muted });
            let border = if selected { theme.accent } else { theme.muted };
            let inside = paint::frame(buffer, card.area, border, title, state.into());
            paint::lines(buffer, inside, card.rows.iter().map(|row| &row.line));
            if card.entry.answer.blocks() == 0 {
                buffer.set_style(inside, theme.muted);
            }
        }
    }
}

impl Card {
    /// The end of a reply that is being written, or else from `scroll` on. Reasoning shows only
    /// until there is an answer.
    fn fill(&mut self, reply: &Message, writing: bool, canvas: Canvas) {
        let height = usize::from(self.area.inner(Margin::new(0, 1)).height);
        let MessageView { answer, reasoning, .. } = &mut self.entry;
        let text = if answer.blocks() > 0 { answer } else { reasoning };
        let blocks = 0..text.blocks();
        let rows = |block| text.rows(&reply.text, block, canvas).to_vec();
        if writing {
            let last_first = blocks.rev().map(rows).flat_map(|rows| rows.into_iter().rev());
            self.rows.extend(last_first.take(height));
            self.rows.reverse();
            self.more = false;
        } else {
            self.rows.extend(blocks.flat_map(rows).take(self.scroll + height + 1));
            self.scroll = self.scroll.min(self.rows.len().saturating_sub(height));
            self.rows.drain(..self.scroll);
            self.more = self.rows.len() > height;
        }
    }
}
