//! A comparison: one message's answers under several presets, models or seeds, side by side or stacked.

use std::rc::Rc;

use anyhow::Result;
use crossterm::event::MouseEventKind;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::commands::{Action, Scope};
use super::look::Hint;
use super::markdown::{Canvas, Syntaxes};
use super::notices::typed_text;
use super::paint;
use super::pane::{Pane, Response};
use super::shared::{Focus, Shared};
use super::text::{self, Row, counted};
use super::transcript::MessageView;
use crate::app::{Activity, App, Comparison};
use crate::chat::{Message, StopReason};
use crate::sampling::Param;

/// Narrower columns are stacked.
const NARROWEST: u16 = 34;
/// What `/compare` takes when it is given no names: the built-in presets come first.
const COMPARED_BY_DEFAULT: usize = 3;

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

/// Equal areas for `count` cards, in full rows that hold as many as fit.
fn grid(room: Rect, count: usize) -> Vec<Rect> {
    let fitting = usize::from(room.width / NARROWEST);
    let across = (1..=fitting.min(count)).rfind(|&n| count.is_multiple_of(n)).unwrap_or(1);
    let equal = |parts| vec![Constraint::Fill(1); parts];
    let rows = Layout::vertical(equal(count / across)).split(room);
    rows.iter().flat_map(|&row| Layout::horizontal(equal(across)).split(row).to_vec()).collect()
}

impl Compare {
    /// Takes names, or a number of seeds. With neither, comes back to the last
    /// comparison if there is one.
    pub fn open(&mut self, names: &str, shared: &mut Shared) -> Result<()> {
        let app = &mut shared.app;
        let mut names: Vec<_> =
            names.replace(',', " ").split_whitespace().map(String::from).collect();
        if names.is_empty() && app.comparison().is_none() {
            names.extend(app.config().presets.names().take(COMPARED_BY_DEFAULT).map(Into::into));
        }
        match names.is_empty() {
            true => app.replies().resume_comparison(),
            false => app.replies().compare(&names)?,
        }
        if let Some(comparison) = app.comparison() {
            self.cards = comparison.labels.iter().map(|_| Card::default()).collect();
            (self.selected, shared.focus) = (0, Focus::Compare);
            let is_greedy = app.settings().sampling.get(Param::Temperature) == 0.0;
            if comparison.command_for(0).is_none() && is_greedy {
                shared.inform("At temperature 0 every seed writes the same; /set temp raises it");
            }
        }
        Ok(())
    }

    /// Returns the index of the reply to keep, once the user has chosen it.
    fn navigate(&mut self, action: Action) -> Option<usize> {
        let count = self.cards.len();
        let card = self.cards.get_mut(self.selected)?;
        let page = usize::from(card.area.height.saturating_sub(3).max(1));
        card.scroll = card.scroll.saturating_add_signed(action.scrolled_rows(page).unwrap_or(0));
        match action {
            Action::Sideways(step) | Action::Doubt(step) => {
                self.selected = (self.selected as isize + step).rem_euclid(count as isize) as usize
            }
            Action::Choose => return Some(self.selected),
            Action::Take(number) if number <= count => return Some(number - 1),
            _ => {}
        }
        None
    }

    pub fn layout(&mut self, area: Rect, Shared { app, look, focus, .. }: &Shared) {
        let (Some(comparison), Focus::Compare) = (app.comparison(), focus) else { return };
        let theme = &look.theme;
        let (question, room) = paint::split_top(area, 1);
        self.question = question;
        let areas = grid(room, self.cards.len());
        for (index, (card, area)) in self.cards.iter_mut().zip(areas).enumerate() {
            if std::mem::replace(&mut card.area, area).width != area.width {
                card.entry = MessageView::default();
            }
            card.rows.clear();
            if let Some(reply) = reply(app, comparison, index) {
                let writing = app.is_writing(reply.id);
                card.entry.update(reply, writing, app.settings().raw);
                let columns = usize::from(area.width.saturating_sub(4).max(2));
                card.fill(reply, writing, Canvas { columns, theme, syntaxes: &self.syntaxes });
            }
        }
    }
}

impl Pane for Compare {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Lab, Scope::Lists, Scope::Writing]
    }

    fn hints(&self, shared: &Shared) -> &'static [Hint] {
        match shared.is_busy() {
            true => &[(Action::Choose, "keep"), (Action::WatchReply, "back")],
            false => &[(Action::Choose, "keep"), (Action::Stop, "back")],
        }
    }

    fn guide(&self, _: &Shared) -> &'static str {
        "Left and Right choose a reply; its number keeps it"
    }

    fn act(&mut self, action: Action, shared: &mut Shared) -> Result<Response> {
        if !action.is_navigation() {
            return Ok(Response::Ignored);
        }
        let Some(index) = self.navigate(action) else { return Ok(Response::Done) };
        let command = shared.app.comparison().and_then(|all| all.command_for(index));
        shared.app.replies().keep_compared(index)?;
        shared.inform(match command {
            Some(command) => format!("Kept this reply; {command} writes the next ones like it"),
            None => "Kept this reply; the others stay as its versions".into(),
        });
        Ok(Action::WatchReply.into())
    }

    fn mouse(&mut self, kind: MouseEventKind, at: Position, _: &mut Shared) -> Result<Response> {
        let pointed = self.cards.iter().position(|card| card.area.contains(at));
        self.selected = pointed.unwrap_or(self.selected);
        Ok(match kind {
            MouseEventKind::ScrollUp => Action::Previous.into(),
            MouseEventKind::ScrollDown => Action::Next.into(),
            _ => Response::Done,
        })
    }

    fn draw(&self, buffer: &mut Buffer, Shared { app, look, .. }: &Shared) -> Option<Position> {
        let (comparison, theme) = (app.comparison()?, &look.theme);
        let asked = app.session().tree.get(comparison.question);
        let question = asked.map_or("", |asked| typed_text(asked.parts()));
        let question = text::clip(question, usize::from(self.question.width).saturating_sub(8));
        let you = [Span::styled("▎ ", theme.user), Span::styled("You  ", theme.user.bold())];
        let line = you.into_iter().chain([question.into()]).collect::<Line>();
        paint::lines(buffer, self.question, [line]);

        for (index, (card, label)) in self.cards.iter().zip(&comparison.labels).enumerate() {
            let (reply, selected) = (reply(app, comparison, index), index == self.selected);
            let name = text::clip(label, usize::from(card.area.width).saturating_sub(20).max(14));
            let mut title = Line::from(vec![
                Span::styled(format!("{} ", index + 1), theme.accent),
                if selected { Span::styled(name, theme.selected) } else { name.bold() },
            ]);
            let record = reply.and_then(|reply| reply.reply.as_ref());
            if let Some(record) = record {
                let value = Param::Temperature.format(record.settings.get(Param::Temperature));
                title.push_span(Span::styled(format!(" · temp {value}"), theme.muted));
            }
            let writing = reply.is_some_and(|reply| app.is_writing(reply.id));
            let length = counted(reply.map_or(0, |reply| reply.tokens().len()), "token");
            let state = match record.and_then(|record| record.stop) {
                _ if writing && reply.is_some_and(|reply| reply.text.is_empty()) => {
                    "waiting".into()
                }
                _ if writing && app.activity() == Activity::Paused => format!("paused · {length}"),
                _ if writing && card.entry.thinking => format!("thinking · {length}"),
                _ if writing => format!("writing · {length}"),
                _ if reply.is_none() => "not written".into(),
                Some(StopReason::Cancel) | None => format!("stopped · {length}"),
                Some(StopReason::Limit) => format!("cut off · {length}"),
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
        None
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
