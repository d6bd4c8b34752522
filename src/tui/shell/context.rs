//! The commands that shape what the model remembers: the summary, the note and recalled passages.

use anyhow::{Result, ensure};

use super::panes::Panes;
use crate::chat::{Message, MessageId, Role};
use crate::tui::commands::{Action, Call};
use crate::tui::overlay::{Field, Item, Picker};
use crate::tui::shared::Shared;
use crate::tui::transcript::passages;

fn means_none(text: &str) -> bool {
    ["", "none", "clear"].iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Without an argument, opens it to be read and edited.
pub fn summary(argument: &str, shared: &mut Shared) -> Result<()> {
    match argument.to_lowercase().as_str() {
        "" => {
            let summary = shared.app.session().tree.summary();
            let text = summary.map_or("", |(_, summary)| &summary.text);
            let field = Field::line("Summary", text, Action::SaveSummary).at_start();
            shared.open(
                field.prose(
                    "No summary. /compact writes one now, and /summary on keeps it up to date",
                ),
            );
            Ok(())
        }
        "on" | "off" | "auto" => super::settings::set(&format!("summary {argument}"), shared),
        _ => {
            ensure!(means_none(argument), "/summary takes clear, on or off; alone, it opens it");
            save_summary("", shared)
        }
    }
}

pub fn save_summary(text: &str, shared: &mut Shared) -> Result<()> {
    if text.is_empty() {
        shared.app.context().set_summary("")?;
        shared.inform("Summary cleared");
    } else if shared.app.session().tree.summary().is_none_or(|(_, old)| old.text.trim() != text) {
        shared.app.context().set_summary(text)?;
        shared.inform("Summary changed");
    }
    Ok(())
}

pub fn compact(shared: &mut Shared) -> Result<()> {
    shared.app.context().compact()?;
    shared.is_compacting = true;
    Ok(())
}

pub fn edit_note(shared: &mut Shared) {
    let present = &shared.app.session().note;
    let field = Field::line("Author's note", present, Action::SaveNote);
    shared.open(field.prose("Stays near the end of the window; empty for no note"));
}

pub fn save_note(text: &str, shared: &mut Shared) {
    shared.app.context().set_note(if means_none(text) { "" } else { text });
    shared.inform(if means_none(text) { "Note removed" } else { "Note set" });
}

pub fn read_whole(request: &str, shared: &mut Shared) -> Result<()> {
    shared.app.context().read_whole(vec![Message::new(None, Role::User, request)])
}

/// Lists the passages of this reply, or else of the selected or the latest one that has any.
pub fn list_recalled(reply: Option<MessageId>, panes: &Panes, shared: &mut Shared) -> Result<()> {
    let tree = &shared.app.session().tree;
    let reply = match reply.and_then(|id| tree.get(id)) {
        Some(reply) => reply.clone(),
        None => panes.target(shared, |message| !passages(message, tree).is_empty())?,
    };
    let items = passages(&reply, tree).into_iter().map(|passage| {
        let show = Action::ShowPassage(passage.message, passage.bytes.start, passage.bytes.end);
        let words: Vec<_> = passage.text.split_whitespace().collect();
        Item::new(passage.source, words.join(" "), Call::from(show))
    });
    let items: Vec<_> = items.collect();
    ensure!(
        !items.is_empty(),
        "nothing was recalled for this reply; /context shows what the model sees"
    );
    let hints = &[(Action::Choose, "go to it"), (Action::Stop, "close")];
    shared.open(Picker::new("Recalled passages", items).with_hints(hints));
    Ok(())
}
