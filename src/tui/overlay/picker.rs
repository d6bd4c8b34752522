//! A list that narrows as the user types.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::{Item, Outcome, Overlay, rank};
use crate::tui::commands::{Action, Scope};
use crate::tui::composer::{Draft, Edit};
use crate::tui::look::{Hint, Look};
use crate::tui::{paint, text};

const WIDTH: u16 = 96;
const MOST_ROWS: usize = 14;
const ROWS_OF_AN_ITEM: usize = 3;

/// Makes one more item out of the query itself.
type FreeText = Box<dyn Fn(&str) -> Item>;

pub struct Picker {
    title: String,
    items: Vec<Item>,
    query: Draft,
    placeholder: &'static str,
    hints: &'static [Hint],
    /// The items are already those for the query.
    fed: bool,
    literal: bool,
    rows_of_an_item: usize,
    free_text: Vec<FreeText>,
    typed: Vec<Item>,
    problem: Option<String>,
    /// Stands in for the items until they come.
    waiting: Option<&'static str>,
    matches: Vec<usize>,
    selected: usize,
    area: Rect,
    problem_lines: Vec<Line<'static>>,
}

impl Picker {
    pub fn new(title: impl Into<String>, items: Vec<Item>) -> Self {
        Self {
            title: title.into(),
            matches: (0..items.len()).collect(),
            items,
            query: Draft::default(),
            placeholder: "Type to search",
            hints: &[(Action::Choose, "choose"), (Action::Stop, "close")],
            fed: false,
            literal: false,
            rows_of_an_item: ROWS_OF_AN_ITEM,
            free_text: Vec::new(),
            typed: Vec::new(),
            problem: None,
            waiting: None,
            selected: 0,
            area: Rect::ZERO,
            problem_lines: Vec::new(),
        }
    }

    /// Offers the query itself too, after the matches. Each call adds a row.
    pub fn with_free_text(
        mut self,
        placeholder: &'static str,
        item: impl Fn(&str) -> Item + 'static,
    ) -> Self {
        self.free_text.push(Box::new(item));
        Self { placeholder, ..self }
    }

    pub fn waiting(self, message: &'static str) -> Self {
        Self { waiting: Some(message), ..self }
    }

    /// Says why the last choice failed, until the user starts on another.
    pub fn with_problem(self, problem: Option<String>) -> Self {
        Self { problem, ..self }
    }

    /// The items are only examples, and typing replaces them: 768 is not short for 32768.
    pub fn literal(self, literal: bool) -> Self {
        Self { literal, ..self }
    }

    /// The details are excerpts, which may as well be cut.
    pub fn one_row_each(self) -> Self {
        Self { rows_of_an_item: 1, ..self }
    }

    pub fn with_hints(self, hints: &'static [Hint]) -> Self {
        Self { hints, ..self }
    }

    /// Matches nothing itself: the caller answers each [`Self::query`] with [`Self::fill`].
    pub fn fed_by_caller(self, placeholder: &'static str) -> Self {
        Self { placeholder, fed: true, ..self }
    }

    pub fn query(&self) -> &str {
        self.query.shown().trim()
    }

    /// Replaces the items. The selection stays on its item, or else keeps its row.
    pub fn fill(&mut self, items: Vec<Item>) {
        let was_waiting = self.waiting.take().is_some();
        let chosen = self.selected().filter(|_| !was_waiting).map(|item| item.call.clone());
        let row = self.selected;
        self.items = items;
        self.search();
        let same = self.shown().iter().position(|item| Some(&item.call) == chosen.as_ref());
        self.selected = same.unwrap_or(row.min(self.matches.len().saturating_sub(1)));
    }

    /// Unless the user has typed something, whose best match comes first.
    pub fn preselect(&mut self, index: usize) {
        if self.query().is_empty() && index < self.items.len() {
            self.selected = index;
        }
    }

    pub fn set_problem(&mut self, problem: Option<String>) {
        self.problem = problem;
    }

    pub fn selected(&self) -> Option<&Item> {
        self.shown().get(self.selected).copied()
    }

    fn shown(&self) -> Vec<&Item> {
        self.matches.iter().map(|&index| &self.items[index]).chain(&self.typed).collect()
    }

    fn query_changed(&mut self) {
        self.problem = None;
        if self.fed {
            // They were found for the query as it was.
            self.items.clear();
        }
        self.search();
    }

    fn search(&mut self) {
        let query = self.query.shown().trim();
        // Long details match almost anything, and would get ahead of the typed text.
        self.matches =
            rank(&self.items, if self.fed { "" } else { query }, self.free_text.is_empty());
        if self.literal && !query.is_empty() {
            self.matches.clear();
        }
        self.typed =
            self.free_text.iter().filter(|_| !query.is_empty()).map(|item| item(query)).collect();
        self.selected = 0;
    }
}

impl Overlay for Picker {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Lists, Scope::Writing]
    }

    fn type_text(&mut self, text: &str) -> bool {
        let cursor = self.query.cursor();
        self.query.replace(cursor..cursor, text.trim_end_matches(['\r', '\n']));
        self.query_changed();
        true
    }

    fn act(&mut self, action: Action) -> Outcome {
        let count = self.shown().len().max(1);
        match action {
            Action::Previous | Action::Select => {
                self.selected = (self.selected + count - 1) % count
            }
            Action::Next | Action::Tune => self.selected = (self.selected + 1) % count,
            Action::PageUp => self.selected = self.selected.saturating_sub(MOST_ROWS),
            Action::PageDown => self.selected = (self.selected + MOST_ROWS).min(count - 1),
            Action::Edit(Edit::Go(motion)) => self.query.go(motion),
            Action::Edit(Edit::Delete(motion)) => {
                self.query.delete(motion);
                self.query_changed();
            }
            Action::Choose => {
                return self
                    .selected()
                    .map_or(Outcome::Stay, |item| Outcome::Run(item.call.clone()));
            }
            _ => {}
        }
        Outcome::Stay
    }

    fn layout(&mut self, room: Rect, look: &Look) {
        let width = paint::overlay_width(room, WIDTH);
        let wrap = |problem| text::wrap(problem, look.theme.error, width.saturating_sub(4).into());
        self.problem_lines = self.problem.as_deref().map(wrap).unwrap_or_default();
        self.problem_lines.truncate(6);
        let first: Vec<_> = self.items.iter().take(MOST_ROWS).collect();
        let list = Rect::new(0, 0, width.saturating_sub(4), MOST_ROWS as u16);
        let rows = Item::lines(&first, None, list, self.rows_of_an_item, &look.theme).len();
        let rows = rows + self.free_text.len();
        let rows = if self.fed { MOST_ROWS } else { rows.clamp(1, MOST_ROWS) };
        self.area = paint::centred(room, width, (rows + self.problem_lines.len() + 4) as u16);
    }

    fn draw(&self, buffer: &mut Buffer, look: &Look) -> Option<Position> {
        let theme = &look.theme;
        let hints = look.hints(self.hints, self.area.width.saturating_sub(6).into());
        let inside =
            paint::frame(buffer, self.area, theme.accent, self.title.as_str().bold().into(), hints);
        let (problem, rest) = paint::split_top(inside, self.problem_lines.len() as u16);
        paint::lines(buffer, problem, &self.problem_lines);

        let (field, list) = paint::split_top(rest, 2);
        let columns = usize::from(field.width);
        let (before, after) = self.query.shown().split_at(self.query.cursor());
        let before =
            &before[text::fitting(before, (text::width(before) + 1).saturating_sub(columns))..];
        let query = match self.query.shown() {
            "" => Span::styled(self.placeholder, theme.muted),
            _ => text::clip(&format!("{before}{after}"), columns).into(),
        };
        paint::lines(
            buffer,
            field,
            [Line::from(query), Span::styled("─".repeat(columns), theme.muted).into()],
        );

        let shown = self.shown();
        let unmatched = (!self.query().is_empty()).then_some("Nothing matches");
        if let Some(why) = self.waiting.or(unmatched).filter(|_| shown.is_empty()) {
            paint::lines(buffer, list, [Line::from(Span::styled(format!("  {why}"), theme.muted))]);
        }
        paint::lines(
            buffer,
            list,
            Item::lines(&shown, Some(self.selected), list, self.rows_of_an_item, theme),
        );
        (!field.is_empty())
            .then(|| Position::new(field.x + text::width(before).min(columns) as u16, field.y))
    }
}
