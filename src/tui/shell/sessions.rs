//! The commands on sessions: opening, searching, renaming, deleting, exporting and importing.

use anyhow::{Context, Result};

use super::panes::Panes;
use super::settings::switch;
use crate::app::{App, ExportFormat, SessionEntry};
use crate::chat::MessageId;
use crate::config::expand_home;
use crate::store::{SessionId, SessionSummary};
use crate::tui::commands::{Action, Call, SessionAction};
use crate::tui::overlay::{Confirm, Field, Sessions};
use crate::tui::pane::Response;
use crate::tui::paths::{file_name, unquoted};
use crate::tui::shared::{Focus, Shared};
use crate::tui::text::{self, counted};
use crate::tui::transcript::matches;

pub fn perform(
    action: SessionAction,
    argument: &str,
    panes: &mut Panes,
    shared: &mut Shared,
) -> Result<Response> {
    let here = panes.sidebar.selected().unwrap_or(shared.app.session().id);
    match action {
        SessionAction::Focus => panes.sidebar.toggle_focus(shared),
        SessionAction::Sidebar => {
            panes.sidebar.show(switch(argument, panes.sidebar.is_shown())?);
            shared.focus = Focus::Composer;
        }
        SessionAction::Search => shared.open(Sessions::by_text(argument)),
        SessionAction::OpenAt(id, message) => {
            shared.app.sessions().open_id(id)?;
            shared.focus = Focus::Composer;
            // As a second step, so that it overrides the session's own scroll position.
            let show = |id| Call::new(Action::Session(SessionAction::ShowMatch(id)), argument);
            return Ok(message.map(show).map_or(Response::Done, Response::Then));
        }
        SessionAction::ShowMatch(message) => show_match(message, argument, panes, &mut shared.app),
        SessionAction::Rename(id) => rename(id.unwrap_or(here), argument, shared)?,
        SessionAction::Delete(id) => confirm_deletion(id.unwrap_or(here), shared)?,
        SessionAction::Erase(id) => {
            shared.app.sessions().delete(id)?;
            shared.inform(format!("Deleted {argument}"));
        }
        SessionAction::Export => export(argument, shared)?,
        SessionAction::Import => shared.app.sessions().import(&expand_home(unquoted(argument)))?,
    }
    Ok(Response::Done)
}

/// By name, id or title; for part of one, or nothing, from a list.
pub fn open(wanted: &str, shared: &mut Shared) -> Result<()> {
    if wanted.is_empty() {
        shared.open(Sessions::by_name(""));
        return Ok(());
    }
    let Err(unknown) = shared.app.sessions().open(wanted) else { return Ok(()) };
    let (sessions, wanted) = (shared.app.sessions().list()?, wanted.to_lowercase());
    let label = |entry: &SessionEntry| entry.summary.label().to_lowercase();
    let titled = sessions.iter().find(|entry| label(entry) == wanted);
    if titled.is_none() && sessions.iter().any(|entry| label(entry).contains(&wanted)) {
        shared.open(Sessions::by_name(&wanted));
        return Ok(());
    }
    shared.app.sessions().open_id(titled.ok_or(unknown)?.summary.id)
}

pub fn save_as(name: &str, shared: &mut Shared) -> Result<()> {
    let app = &mut shared.app;
    let id = app.session().id;
    app.sessions().rename(id, name)?;
    let saved = if app.is_saving() { "Saved as" } else { "Not saved, under --no-save, but named" };
    shared.inform(format!("{saved} {name}"));
    Ok(())
}

fn show_match(message: MessageId, found: &str, panes: &mut Panes, app: &mut App) {
    app.replies().select(message);
    let tree = &app.session().tree;
    let last = tree.get(message).and_then(|hit| matches(&hit.text, found).last());
    panes.messages.transcript().show_match(tree, (message, last.map_or(0, |at| at.start)), found);
}

fn summary(id: SessionId, app: &mut App) -> Result<SessionSummary> {
    let found = app.sessions().list()?.into_iter().find(|entry| entry.summary.id == id);
    Ok(found.context("this session holds nothing yet")?.summary)
}

fn rename(id: SessionId, name: &str, shared: &mut Shared) -> Result<()> {
    if !name.is_empty() {
        return shared.app.sessions().rename(id, name);
    }
    let name = summary(id, &mut shared.app).ok().and_then(|summary| summary.name);
    let rename = Action::Session(SessionAction::Rename(Some(id)));
    shared.open(Field::line("Name the session", &name.unwrap_or_default(), rename));
    Ok(())
}

fn confirm_deletion(id: SessionId, shared: &mut Shared) -> Result<()> {
    // Listing counts every stored message, which takes a while in a long session.
    let open = shared.app.open_sessions().find(|open| open.id == id && !open.is_blank());
    let (label, count) = match open.map(|open| (open.label(), open.tree.len())) {
        Some(known) => known,
        None => summary(id, &mut shared.app).map(|it| (it.label().to_owned(), it.messages))?,
    };
    let (label, count) = (text::clip(&label, 80), counted(count, "message"));
    let question = format!("“{label}” and its {count} will be erased. This cannot be undone.");
    let erase = Call::new(Action::Session(SessionAction::Erase(id)), label);
    shared.open(Confirm::new("Delete this session?", question, ["Keep it", "Delete it"], erase));
    Ok(())
}

fn export(file: &str, shared: &mut Shared) -> Result<()> {
    let file = match file.to_lowercase().as_str() {
        "md" | "markdown" => file_name(&shared.app.session().label(), "md"),
        "json" => file_name(&shared.app.session().label(), "json"),
        _ => unquoted(file).into(),
    };
    let path = std::path::absolute(expand_home(&file))?;
    let (format, name) = match path.extension().is_some_and(|e| e.eq_ignore_ascii_case("json")) {
        true => (ExportFormat::Json, "JSON"),
        false => (ExportFormat::Markdown, "Markdown"),
    };
    shared.app.sessions().export(&path, format)?;
    shared.inform(format!("Exported as {name} to {}", path.display()));
    Ok(())
}
