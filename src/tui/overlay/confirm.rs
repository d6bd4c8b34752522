//! Asks before something that cannot be undone. Enter alone never does it.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;

use super::{Item, Outcome, Overlay};
use crate::tui::commands::{Action, Call};
use crate::tui::look::Look;
use crate::tui::{paint, text};

const WIDTH: u16 = 64;

pub struct Confirm {
    title: &'static str,
    question: String,
    /// No, then yes.
    answers: [Item; 2],
    yes: bool,
    area: Rect,
    lines: Vec<Line<'static>>,
}

impl Confirm {
    pub fn new(title: &'static str, question: String, [no, yes]: [&str; 2], call: Call) -> Self {
        let answers = [no, yes].map(|answer| Item::new(answer, "", call.clone()));
        Self { title, question, answers, yes: false, area: Rect::ZERO, lines: Vec::new() }
    }
}

impl Overlay for Confirm {
    fn act(&mut self, action: Action) -> Outcome {
        match action {
            Action::Previous | Action::Next | Action::Tune => self.yes = !self.yes,
            Action::Choose if self.yes => return Outcome::Run(self.answers[1].call.clone()),
            Action::Choose => return Outcome::Close,
            _ => {}
        }
        Outcome::Stay
    }

    fn layout(&mut self, room: Rect, _: &Look) {
        let width = paint::overlay_width(room, WIDTH);
        self.lines = text::wrap(&self.question, Style::new(), width.saturating_sub(4).into());
        self.area = paint::centred(room, width, self.lines.len() as u16 + 5);
    }

    fn draw(&self, buffer: &mut Buffer, look: &Look) -> Option<Position> {
        let hints = [(Action::Next, "other"), (Action::Choose, "choose"), (Action::Stop, "cancel")];
        let hints = look.hints(&hints, self.area.width.saturating_sub(6).into());
        let theme = &look.theme;
        let inside = paint::frame(buffer, self.area, theme.error, self.title.bold().into(), hints);
        let (question, answers) = paint::split_bottom(inside, 2);
        paint::lines(buffer, question, &self.lines);
        Item::draw_list(&self.answers.each_ref(), Some(self.yes.into()), buffer, answers, theme);
        None
    }
}
