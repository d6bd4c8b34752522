//! Tells the engine of the next message, so that it is measured and evaluated as it is typed.

use super::open::OpenSession;
use crate::app::services::Services;
use crate::chat::Content;
use crate::engine::{Command, Preparation};

/// Does nothing if the engine has been told already.
pub(in crate::app) fn prepare(open: &OpenSession, with: &mut Services) {
    let (session, setup) = (open.session(), open.setup());
    let is_wanted = with.interactive && open.turns().is_idle() && !with.outbox.has_valid_prefill();
    if is_wanted && setup.is_ready(session, &with.models) {
        let (prompt, draft) =
            (setup.branch_prompt(session, with), open.document().drafted_message());
        // The tools come first in a prompt, so evaluating it without them would undo a warm start.
        let evaluate = with.defaults.config().type_ahead && !with.tools.toolbox().is_starting();
        with.outbox.command(Command::Prepare(Preparation { prompt, draft, evaluate }));
    }
}

pub(in crate::app) fn set_draft(open: &mut OpenSession, draft: Content, with: &mut Services) {
    let document = open.document_mut();
    if *document.draft() != draft {
        let was_empty = document.drafted_message().is_empty();
        document.set_draft(draft);
        with.persistence.save_soon();
        let message = document.drafted_message();
        if with.outbox.has_valid_prefill() && !(was_empty && message.is_empty()) {
            with.outbox.command(Command::Draft(message));
        }
    }
}
