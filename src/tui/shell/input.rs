//! Turns keys, pastes and the mouse into actions, and sends each to the view that it is for.

use anyhow::Result;
use crossterm::event::{Event, KeyEventKind, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::command_line::CommandLine;
use super::{Focus, Notice, Ui};
use crate::config::{TEXT_LIMIT, check_size};
use crate::tui::commands::{Action, Key, Scope};
use crate::tui::overlay::Outcome;

pub(super) const WHEEL_ROWS: isize = 3;

impl Ui {
    pub fn input(&mut self, event: Event) {
        let done = match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key.into()),
            Event::Mouse(mouse) => self.mouse(mouse),
            Event::Paste(text) => self.paste(&text),
            _ => Ok(()),
        };
        self.settle(done);
    }

    /// The answer to [`Effect::Edit`](super::Effect::Edit).
    pub fn edited(&mut self, edited: Result<String, String>) {
        let done = edited.map(|text| self.composer.draft.set(&text));
        self.settle(done.map_err(anyhow::Error::msg));
    }

    fn settle(&mut self, done: Result<()>) {
        let failed = done.is_err();
        if let Err(error) = done {
            // One that stayed open would cover the reason.
            self.overlays.clear();
            self.notify(Notice::Error(format!("{error:#}")));
        }
        // In this order, because an update can put the app's draft in the composer.
        self.take_updates();
        self.share_draft();
        if failed {
            self.completion.close();
        }
    }

    fn key(&mut self, key: Key) -> Result<()> {
        if let Some(typed) = key.character().filter(|&typed| self.type_char(typed)) {
            let ends_word = typed == ' ' && self.overlays.is_empty();
            return if ends_word { self.attach_after_space() } else { Ok(()) };
        }
        let scopes: &[Scope] = match (self.overlays.last(), self.focus) {
            (Some(overlay), _) => overlay.scopes(),
            // With nothing to move through, Ctrl+F finds and Ctrl+D quits.
            (None, Focus::Composer) if self.composer.is_empty() => {
                &[Scope::Anywhere, Scope::Writing]
            }
            (None, Focus::Composer) => &[Scope::Writing],
            (None, Focus::Messages) => &[Scope::Messages, Scope::Lists],
            (None, Focus::Sessions) => &[Scope::Sessions, Scope::Lists],
            (None, Focus::Panel) => &[Scope::Panel, Scope::Lists, Scope::Writing],
            (None, Focus::Inspector | Focus::Compare) => {
                &[Scope::Lab, Scope::Lists, Scope::Writing]
            }
        };
        self.look.keymap.action(key, scopes).map_or(Ok(()), |action| self.route(action))
    }

    /// False if no view takes the character as text.
    fn type_char(&mut self, typed: char) -> bool {
        if let Some(overlay) = self.overlays.last_mut() {
            return overlay.type_text(typed.encode_utf8(&mut [0; 4]));
        }
        if self.type_in_field(typed.encode_utf8(&mut [0; 4])) {
            return true;
        }
        match self.focus {
            Focus::Composer => self.composer.draft.type_char(typed),
            _ if typed == '/' => self.open(CommandLine::new(self.look.keymap.clone())),
            _ => return false,
        }
        true
    }

    fn paste(&mut self, text: &str) -> Result<()> {
        check_size(self.app.draft().len() + text.len(), "the draft with this paste", TEXT_LIMIT)?;
        let taken = match self.overlays.last_mut() {
            Some(overlay) => overlay.type_text(text),
            None => self.type_in_field(text),
        };
        if !taken {
            self.overlays.clear();
            self.set_focus(Focus::Composer);
            self.composer.draft.paste(text);
        }
        Ok(())
    }

    fn mouse(&mut self, MouseEvent { kind, column, row, .. }: MouseEvent) -> Result<()> {
        let position = Position::new(column, row);
        if let Some(done) = self.lab_mouse(kind, position) {
            return done;
        }
        if self.overlays.is_empty() && self.sidebar.contains(position) {
            return self.mouse_in_sidebar(kind, position);
        }
        let (step, rows) = match kind {
            MouseEventKind::ScrollUp => (Action::Previous, -WHEEL_ROWS),
            MouseEventKind::ScrollDown => (Action::Next, WHEEL_ROWS),
            // A click never starts a selection: letters would turn into commands unannounced.
            MouseEventKind::Down(MouseButton::Left) if self.focus == Focus::Messages => {
                self.transcript.selected =
                    self.transcript.message_at(position).or(self.transcript.selected);
                return Ok(());
            }
            _ => return Ok(()),
        };
        if !self.overlays.is_empty() {
            return self.route(step);
        }
        self.transcript.scroll_rows(rows);
        Ok(())
    }

    fn route(&mut self, action: Action) -> Result<()> {
        if self.overlays.is_empty() && self.act_in_sidebar(action)? {
            return Ok(());
        }
        let Some(overlay) = self.overlays.last_mut() else { return self.perform(action.into()) };
        let outcome = match action {
            Action::Quit | Action::Suspend | Action::Repaint => return self.perform(action.into()),
            Action::Stop | Action::Interrupt => Outcome::Close,
            _ => overlay.act(action),
        };
        if !matches!(outcome, Outcome::Stay | Outcome::Also(_)) {
            self.overlays.pop();
            self.transcript.clear_match();
        }
        match outcome {
            Outcome::Run(call) | Outcome::Also(call) => self.perform(call),
            Outcome::Stay | Outcome::Close => Ok(()),
        }
    }
}
