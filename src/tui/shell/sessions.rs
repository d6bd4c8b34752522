//! The library of sessions: opening, searching, renaming, deleting, exporting and importing.

use anyhow::{Context, Result};
use crossterm::event::{MouseButton, MouseEventKind};
use ratatui::layout::Position;

use super::input::WHEEL_ROWS;
use super::perform::switch;
use super::{Focus, Ui};
use crate::app::ExportFormat;
use crate::chat::MessageId;
use crate::config::expand_home;
use crate::store::{SessionId, SessionSummary};
use crate::tui::commands::{Action, Call, SessionAction};
use crate::tui::overlay::{Confirm, Field, Sessions};
use crate::tui::text::{self, counted};
use crate::tui::transcript::matches;

impl Ui {
    pub(super) fn on_sessions(&mut self, action: SessionAction, argument: &str) -> Result<()> {
        let here = self.sidebar.selected().unwrap_or(self.app.session().id);
        match action {
            SessionAction::Focus if self.focus == Focus::Sessions => {
                self.set_focus(Focus::Composer)
            }
            SessionAction::Focus => {
                self.set_focus(Focus::Sessions);
                self.sidebar.focus(&mut self.app);
            }
            SessionAction::Sidebar => {
                self.sidebar_wanted = Some(switch(argument, self.sidebar.is_shown())?);
                self.set_focus(Focus::Composer);
            }
            SessionAction::Search => self.open(Sessions::by_text(argument)),
            SessionAction::OpenAt(id, message) => self.open_at(id, message, argument)?,
            SessionAction::Rename(id) => self.rename(id.unwrap_or(here), argument)?,
            SessionAction::Delete(id) => self.confirm_deletion(id.unwrap_or(here))?,
            SessionAction::Erase(id) => {
                let label = self.summary(id)?.label().to_owned();
                self.app.delete_session(id)?;
                self.sidebar.mark_stale();
                self.inform(format!("Deleted {label}"));
            }
            SessionAction::Export => self.export(argument)?,
            SessionAction::Import => {
                self.app.import(&expand_home(unquoted(argument)))?;
                let count = counted(self.app.session().tree.len(), "message");
                self.inform(format!("Imported {count} as a new session"));
            }
        }
        Ok(())
    }

    /// By name, id or title; without one, from a list.
    pub(super) fn open_session(&mut self, wanted: &str) -> Result<()> {
        if wanted.is_empty() {
            self.open(Sessions::by_name());
            return Ok(());
        }
        let Err(unknown) = self.app.open(wanted) else { return Ok(()) };
        let (sessions, wanted) = (self.app.sessions()?, wanted.to_lowercase());
        let titled = sessions.iter().find(|entry| entry.summary.label().to_lowercase() == wanted);
        self.app.open_id(titled.ok_or(unknown)?.summary.id)
    }

    /// False if the sidebar has no use for the action.
    pub(super) fn act_in_sidebar(&mut self, action: Action) -> Result<bool> {
        let Some(id) = self.sidebar.selected() else { return Ok(false) };
        match action {
            Action::Previous => self.sidebar.step(-1),
            Action::Next => self.sidebar.step(1),
            Action::PageUp => self.sidebar.step(-self.sidebar.page()),
            Action::PageDown => self.sidebar.step(self.sidebar.page()),
            Action::Top => self.sidebar.step(isize::MIN),
            Action::Bottom => self.sidebar.step(isize::MAX),
            Action::Choose => self.open_at(id, None, "")?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn mouse_in_sidebar(&mut self, kind: MouseEventKind, at: Position) -> Result<()> {
        match (kind, self.sidebar.session_at(at)) {
            (MouseEventKind::ScrollUp, _) => self.sidebar.scroll(-WHEEL_ROWS),
            (MouseEventKind::ScrollDown, _) => self.sidebar.scroll(WHEEL_ROWS),
            (MouseEventKind::Down(MouseButton::Left), Some(id)) => self.open_at(id, None, "")?,
            _ => {}
        }
        Ok(())
    }

    fn open_at(&mut self, id: SessionId, message: Option<MessageId>, found: &str) -> Result<()> {
        self.app.open_id(id)?;
        // The session's own scroll position comes first, to be overridden.
        self.take_updates();
        self.set_focus(Focus::Composer);
        if let Some(message) = message {
            self.app.select(message);
            let tree = &self.app.session().tree;
            let last = tree.get(message).and_then(|hit| matches(&hit.text, found).last());
            self.transcript.show_match(tree, (message, last.map_or(0, |at| at.start)), found);
        }
        Ok(())
    }

    fn summary(&mut self, id: SessionId) -> Result<SessionSummary> {
        let found = self.app.sessions()?.into_iter().find(|entry| entry.summary.id == id);
        Ok(found.context("this session holds nothing yet")?.summary)
    }

    fn rename(&mut self, id: SessionId, name: &str) -> Result<()> {
        if name.is_empty() {
            let name = self.summary(id).ok().and_then(|summary| summary.name).unwrap_or_default();
            let rename = Action::Session(SessionAction::Rename(Some(id)));
            self.open(Field::line("Name the session", &name, rename));
        } else {
            self.app.rename_session(id, name)?;
            self.sidebar.mark_stale();
        }
        Ok(())
    }

    fn confirm_deletion(&mut self, id: SessionId) -> Result<()> {
        let summary = self.summary(id)?;
        let question = format!(
            "“{}” and its {} will be erased. This cannot be undone.",
            text::clip(summary.label(), 80),
            counted(summary.messages, "message")
        );
        let erase = Call::from(Action::Session(SessionAction::Erase(id)));
        self.open(Confirm::new("Delete this session?", question, ["Keep it", "Delete it"], erase));
        Ok(())
    }

    fn export(&mut self, file: &str) -> Result<()> {
        let file = match file.to_lowercase().as_str() {
            "md" | "markdown" => file_name(&self.app.session().label(), "md"),
            "json" => file_name(&self.app.session().label(), "json"),
            _ => unquoted(file).into(),
        };
        let path = std::path::absolute(expand_home(&file))?;
        let (format, name) = match path.extension().is_some_and(|e| e.eq_ignore_ascii_case("json"))
        {
            true => (ExportFormat::Json, "JSON"),
            false => (ExportFormat::Markdown, "Markdown"),
        };
        self.app.export(&path, format)?;
        self.inform(format!("Exported as {name} to {}", path.display()));
        Ok(())
    }
}

/// Terminals put quotes around a file that is dropped on them.
fn unquoted(path: &str) -> &str {
    path.trim_matches(['"', '\''])
}

/// Only letters and digits of the label are used, so it never leads to another folder.
pub(super) fn file_name(label: &str, extension: &str) -> String {
    let words = label.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let stem: String = words.take(6).collect::<Vec<_>>().join("-").chars().take(48).collect();
    format!("{}.{extension}", if stem.is_empty() { "session".into() } else { stem.to_lowercase() })
}
