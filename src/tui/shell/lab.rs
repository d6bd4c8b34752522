//! The inspector's and the comparison's part. Each takes the place of the conversation while it
//! has the focus.

use anyhow::{Context, Error, Result, ensure};
use crossterm::event::{MouseButton, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::{Focus, Ui};
use crate::app::App;
use crate::chat::Role;
use crate::tui::commands::Action;
use crate::tui::inspector::{Branch, Inspector, Subject};
use crate::tui::look::Hint;

/// What `/compare` takes when it is given no names: the built-in presets come first.
const COMPARED_BY_DEFAULT: usize = 3;

fn subject<'a>(app: &'a App, inspector: &Inspector) -> Option<Subject<'a>> {
    let message = app.session().tree.get(inspector.message()?)?;
    Some(Subject { message, vocabulary: app.model_info().map(|info| &*info.vocabulary) })
}

impl Ui {
    pub(super) fn in_lab(&self) -> bool {
        matches!(self.focus, Focus::Inspector | Focus::Compare)
    }

    pub(super) fn toggle_inspector(&mut self) -> Result<()> {
        if self.focus == Focus::Inspector {
            self.set_focus(Focus::Composer);
            return Ok(());
        }
        let message = self.target_where(|message| message.role == Role::Assistant)?;
        ensure!(message.role == Role::Assistant, "only a model's reply has odds; select one");
        ensure!(!message.text.is_empty(), "this reply has no text to inspect yet");
        ensure!(
            !message.tokens().is_empty(),
            "this reply has no odds, as it was typed or imported; /edit changes it"
        );
        self.inspector.open(&message, self.transcript.first_shown(message.id).unwrap_or(0));
        self.set_focus(Focus::Inspector);
        Ok(())
    }

    /// Without names, comes back to the last comparison if there is one.
    pub(super) fn compare_presets(&mut self, names: &str) -> Result<()> {
        let mut names: Vec<_> =
            names.replace(',', " ").split_whitespace().map(String::from).collect();
        if names.is_empty() && self.app.comparison().is_none() {
            names.extend(
                self.app.config().presets.names().take(COMPARED_BY_DEFAULT).map(Into::into),
            );
        }
        match names.is_empty() {
            true => self.app.resume_comparison(),
            false => self.app.compare(&names)?,
        }
        if let Some(comparison) = self.app.comparison() {
            self.compare.open(comparison);
            self.set_focus(Focus::Compare);
        }
        Ok(())
    }

    /// Text for a value or a replacement that is being typed. False if there is none.
    pub(super) fn type_in_field(&mut self, text: &str) -> bool {
        match self.focus {
            Focus::Panel => self.panel.type_text(text),
            Focus::Inspector => self.inspector.type_text(text),
            _ => false,
        }
    }

    pub(super) fn lab_act(&mut self, action: Action) -> Result<()> {
        if self.focus == Focus::Compare {
            return self.compare.act(action).map_or(Ok(()), |index| self.keep_reply(index));
        }
        let subject = subject(&self.app, &self.inspector).context("that reply is gone")?;
        let id = subject.message.id;
        match self.inspector.act(action, subject).map_err(Error::msg)? {
            Some(Branch::AtToken(index, pick)) => self.app.branch_at_token(id, index, pick)?,
            Some(Branch::Text(text)) => self.app.edit(id, &text, true)?,
            None => return Ok(()),
        }
        if let Some(branch) = self.app.session().tree.leaf() {
            self.inspector.follow(branch);
        }
        self.watch_reply();
        Ok(())
    }

    fn keep_reply(&mut self, index: usize) -> Result<()> {
        let preset = self.app.keep_compared(index)?;
        self.watch_reply();
        self.inform(format!("Kept this reply; /preset {preset} writes the next ones like it"));
        Ok(())
    }

    /// `None` if the event is not for the panel, the inspector or the comparison.
    pub(super) fn lab_mouse(&mut self, kind: MouseEventKind, at: Position) -> Option<Result<()>> {
        if !self.overlays.is_empty() {
            return None;
        }
        if self.panel.wants_mouse(kind, at) {
            let request = self.panel.mouse(kind, at, &self.app.settings().sampling);
            return Some(self.grant(request));
        }
        if self.focus == Focus::Compare {
            self.compare.point(at);
        }
        let action = match kind {
            _ if !self.in_lab() => return None,
            MouseEventKind::ScrollUp => Action::Previous,
            MouseEventKind::ScrollDown => Action::Next,
            MouseEventKind::Down(MouseButton::Left) if self.focus == Focus::Inspector => {
                self.inspector.click(at, subject(&self.app, &self.inspector)?.message)?
            }
            _ => return None,
        };
        Some(self.perform(action.into()))
    }

    /// Goes back to the conversation if what was being looked at is gone.
    pub(super) fn leave_empty_lab(&mut self) {
        let gone = match self.focus {
            Focus::Inspector => subject(&self.app, &self.inspector).is_none(),
            Focus::Compare => self.app.comparison().is_none(),
            _ => false,
        };
        if gone {
            self.set_focus(Focus::Composer);
        }
    }

    pub(super) fn layout_lab(&mut self, area: Rect) {
        self.inspector.place(area);
        match (self.focus, subject(&self.app, &self.inspector), self.app.comparison()) {
            (Focus::Inspector, Some(subject), _) => {
                self.inspector.scroll_to_cursor(subject.message)
            }
            (Focus::Compare, _, Some(comparison)) => {
                self.compare.layout(&self.app, comparison, area, &self.look.theme)
            }
            _ => {}
        }
    }

    /// Returns where the cursor is.
    pub(super) fn draw_lab(&self, buffer: &mut Buffer) -> Option<Position> {
        let (app, theme) = (&self.app, &self.look.theme);
        if self.focus == Focus::Inspector {
            return self.inspector.draw(buffer, subject(app, &self.inspector)?, theme);
        }
        self.compare.draw(buffer, app, app.comparison()?, theme);
        None
    }

    /// What stands in the empty composer, and the hints under it.
    pub(super) fn lab_guide(&self) -> (&'static str, &'static [Hint]) {
        match self.focus {
            Focus::Compare => (
                "Left and Right choose a reply; Up and Down scroll it",
                &[(Action::Choose, "keep"), (Action::Stop, "back")],
            ),
            _ if self.inspector.is_typing() => (
                "Type your own text beside the alternatives",
                &[(Action::Choose, "continue from here"), (Action::Stop, "cancel")],
            ),
            _ => (
                "Arrows move over the tokens; 1 to 5 take an alternative",
                &[
                    (Action::Doubt(1), "next doubt"),
                    (Action::Choose, "type your own"),
                    (Action::Stop, "back"),
                ],
            ),
        }
    }
}
