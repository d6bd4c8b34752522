//! A box to write a value in, which starts with the present one.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::{Outcome, Overlay};
use crate::tui::commands::{Action, Call, Scope};
use crate::tui::composer::{Composer, Edit};
use crate::tui::look::Look;
use crate::tui::{paint, text};

const LINE_WIDTH: u16 = 56;
const PROSE_WIDTH: u16 = 72;
const LEAST_ROWS_OF_PROSE: usize = 5;

pub struct Field {
    title: &'static str,
    placeholder: &'static str,
    /// Takes the text as its argument.
    action: Action,
    /// What Enter does, for the hint.
    verb: &'static str,
    multi_line: bool,
    /// Why the text was refused.
    problem: Option<String>,
    problem_lines: Vec<Line<'static>>,
    composer: Composer,
    area: Rect,
}

impl Field {
    pub fn line(title: &'static str, text: &str, action: Action) -> Self {
        let mut composer = Composer::default();
        composer.draft.set(text);
        Self {
            title,
            placeholder: "",
            action,
            verb: "save",
            multi_line: false,
            problem: None,
            problem_lines: Vec::new(),
            composer,
            area: Rect::ZERO,
        }
    }

    pub fn doing(self, verb: &'static str) -> Self {
        Self { verb, ..self }
    }

    pub fn with_problem(self, problem: String) -> Self {
        Self { problem: Some(problem), ..self }
    }

    /// For a text that is there to be read.
    pub fn at_start(mut self) -> Self {
        self.composer.draft.place(0);
        self
    }

    pub fn prose(self, placeholder: &'static str) -> Self {
        Self { multi_line: true, placeholder, ..self }
    }
}

impl Overlay for Field {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Writing]
    }

    fn type_text(&mut self, text: &str) -> bool {
        self.composer.draft.type_text(text);
        true
    }

    fn act(&mut self, action: Action) -> Outcome {
        match action {
            Action::Edit(Edit::NewLine) if !self.multi_line => {}
            Action::Edit(edit) => self.composer.edit(edit),
            Action::Send => {
                return Outcome::Run(Call::new(self.action, self.composer.draft.text().trim()));
            }
            _ => {}
        }
        Outcome::Stay
    }

    fn layout(&mut self, room: Rect, look: &Look) {
        let (width, least) =
            if self.multi_line { (PROSE_WIDTH, LEAST_ROWS_OF_PROSE) } else { (LINE_WIDTH, 1) };
        let width = paint::overlay_width(room, width);
        let columns = width.saturating_sub(4).into();
        let wrap = |problem| text::wrap(problem, look.theme.error, columns);
        self.problem_lines = self.problem.as_deref().map(wrap).unwrap_or_default();
        let rows = self.composer.layout(columns).max(least) + self.problem_lines.len();
        self.area = paint::centred(room, width, (rows + 2).min(room.height.into()) as u16);
    }

    fn draw(&self, buffer: &mut Buffer, look: &Look) -> Option<Position> {
        let new_line = self.multi_line.then_some((Action::Edit(Edit::NewLine), "new line"));
        let hints = [Some((Action::Send, self.verb)), new_line, Some((Action::Stop, "cancel"))];
        let hints: Vec<_> = hints.into_iter().flatten().collect();
        let hints = look.hints(&hints, self.area.width.saturating_sub(6).into());
        let theme = &look.theme;
        let inside = paint::frame(buffer, self.area, theme.accent, self.title.bold().into(), hints);
        let (problem, inside) = paint::split_top(inside, self.problem_lines.len() as u16);
        paint::lines(buffer, problem, &self.problem_lines);
        if self.composer.is_empty() {
            paint::lines(buffer, inside, [Line::from(Span::styled(self.placeholder, theme.muted))]);
        }
        self.composer.draw(buffer, inside, theme)
    }
}
