//! A slash command typed while another view has the keys. It stands in the composer's place, so
//! that the draft stays as it is and the command acts on what is selected.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;

use crate::app::App;
use crate::tui::arguments::suggest;
use crate::tui::commands::{Action, Call, Keymap, Scope};
use crate::tui::completion::Completion;
use crate::tui::composer::{Composer, Edit};
use crate::tui::look::Look;
use crate::tui::overlay::{Outcome, Overlay};
use crate::tui::paint;
use crate::tui::transcript::Transcript;

pub(super) struct CommandLine {
    line: Composer,
    completion: Completion,
    keymap: Keymap,
    area: Rect,
}

impl CommandLine {
    pub fn new(keymap: Keymap) -> Self {
        let mut line = Composer::default();
        line.draft.set("/");
        Self { line, completion: Completion::default(), keymap, area: Rect::ZERO }
    }
}

impl Overlay for CommandLine {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Writing]
    }

    fn replaces_composer(&self) -> bool {
        true
    }

    fn type_text(&mut self, text: &str) -> bool {
        self.line.draft.type_text(text);
        true
    }

    fn act(&mut self, action: Action) -> Outcome {
        let draft = &mut self.line.draft;
        match (action, self.completion.chosen()) {
            (Action::Edit(edit @ (Edit::Up | Edit::Down)), _) => {
                self.completion.step(edit == Edit::Down)
            }
            (Action::Edit(edit), _) if edit.keeps_to_one_line() => self.line.edit(edit),
            (Action::Tune, _) => self.completion.completed().iter().for_each(|to| draft.set(to)),
            // A setting that was picked from the list still lacks its value.
            (Action::Send, Some(call)) if call.action == Action::Set => draft.set(&call.as_draft()),
            (Action::Send, Some(call)) => return Outcome::Run(call),
            (Action::Send, None) => return Outcome::Run(Call::new(Action::Typed, draft.text())),
            _ => {}
        }
        if self.line.is_empty() { Outcome::Close } else { Outcome::Stay }
    }

    fn follow(&mut self, app: &mut App, _: &mut Transcript) {
        let arguments = |action| suggest(app, action);
        self.completion.update(self.line.draft.shown(), &self.keymap, arguments);
    }

    fn layout(&mut self, room: Rect, _: &Look) {
        self.area = room;
        self.line.layout(room.width.saturating_sub(4).into());
    }

    fn draw(&self, buffer: &mut Buffer, look: &Look) -> Option<Position> {
        let theme = &look.theme;
        self.completion.draw(buffer, paint::split_top(buffer.area, self.area.y).0, theme);
        let hints = [(Action::Tune, "complete"), (Action::Send, "run"), (Action::Stop, "cancel")];
        let hints = look.hints(&hints, self.area.width.saturating_sub(6).into());
        let inside = paint::frame(buffer, self.area, theme.accent, Line::default(), hints);
        self.line.draw(buffer, inside, theme)
    }
}
