//! The commands that act on one message: the selected one, or else the latest that suits.

use anyhow::Result;

use super::code;
use super::panes::Panes;
use crate::chat::Role;
use crate::tui::commands::{Action, Call};
use crate::tui::pane::Response;
use crate::tui::shared::{Focus, Shared};
use crate::tui::text::counted;
use crate::tui::transcript::code_blocks;

pub fn perform(
    action: Action,
    argument: &str,
    panes: &mut Panes,
    shared: &mut Shared,
) -> Result<Response> {
    let tree = &shared.app.session().tree;
    let message = panes.target(shared, |message| match action {
        Action::EditMessage => message.role == Role::User,
        Action::Inspect => message.role == Role::Assistant,
        Action::PreviousSibling | Action::NextSibling => tree.siblings(message.id).len() > 1,
        Action::CopyCode | Action::SaveCode => !code_blocks(message).is_empty(),
        _ => true,
    })?;
    let (id, app) = (message.id, &mut shared.app);
    match action {
        Action::Select => {
            panes.messages.select((shared.focus != Focus::Messages).then_some(id), shared)
        }
        Action::EditMessage => panes.writer.begin_edit(&message, shared),
        Action::Correct => panes.writer.begin_correction(&message, shared),
        Action::TakeOut => {
            let depth = app.session().tree.depth(id);
            let count = counted(app.context().take_out(id)?, "message");
            let tree = &app.session().tree;
            let in_its_place = depth.and_then(|depth| tree.branch().get(depth)).map(|next| next.id);
            panes.messages.reselect(in_its_place.or(tree.leaf()), shared);
            shared.inform(format!("Took out {count}; /undelete undoes that until you quit"));
        }
        Action::Inspect => {
            let reading = panes.messages.transcript().first_shown(id).unwrap_or(0);
            panes.inspector.open(&message, reading, shared)?;
        }
        Action::Regenerate | Action::Continue => {
            match (action, message.role) {
                (Action::Continue, _) if app.session().tree.leaf() == Some(id) => {
                    app.replies().continue_reply()?
                }
                // What followed it answered the text as it was, so the longer one is a new branch.
                (Action::Continue, Role::Assistant) => {
                    app.replies().edit(id, message.content(), true)?
                }
                _ => app.replies().regenerate(id)?,
            }
            return Ok(Action::WatchReply.into());
        }
        Action::PreviousSibling | Action::NextSibling => {
            let step = if action == Action::NextSibling { 1 } else { -1 };
            if let Some(sibling) = app.replies().step_sibling(id, step) {
                panes.messages.reselect(Some(sibling), shared);
            }
        }
        Action::Fork => {
            app.sessions().fork(id)?;
            shared.inform("This is now a new session; /open goes back to the other");
        }
        Action::Pin => app.context().set_pinned(id, !message.is_pinned()),
        Action::Delete => {
            let count = counted(app.context().delete_branch(id)?, "message");
            let in_its_place = app.session().tree.selected_child(message.parent).or(message.parent);
            panes.messages.reselect(in_its_place, shared);
            shared.inform(format!("Deleted {count}; /undelete undoes that until you quit"));
        }
        Action::Copy => {
            let answer = Some(message.split_reasoning().answer).filter(|answer| !answer.is_empty());
            code::copy(answer.unwrap_or(&message.text), shared);
        }
        Action::CopyCode => {
            let copy = |block| Action::CopyBlock(block).into();
            let next = code::choose(&message, argument, copy, shared)?;
            return Ok(next.map_or(Response::Done, Response::Then));
        }
        Action::SaveCode => {
            let (number, file) = code::number_and_file(argument);
            let save = |block| Call::new(Action::SaveBlock(block), file);
            let next = code::choose(&message, number, save, shared)?;
            return Ok(next.map_or(Response::Done, Response::Then));
        }
        _ => return Ok(Response::Ignored),
    }
    Ok(Response::Done)
}

pub fn undelete(panes: &mut Panes, shared: &mut Shared) -> Result<()> {
    let top = shared.app.context().undo()?;
    panes.messages.transcript().scroll_to(top, 0);
    panes.messages.reselect(Some(top), shared);
    shared.inform("Brought back the message as it was");
    Ok(())
}
