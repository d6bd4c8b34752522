//! The tool loop: a reply's calls are answered, and the model replies to the results.

use anyhow::{Context, Result};

use super::calls::{Answer, Next};
use super::open::{OpenSession, Parts};
use super::replies::Replies;
use super::request::ReplyRequest;
use crate::app::services::Services;
use crate::tools::{Output, RunId};

/// Runs the next call, or asks for a reply to the results. True if the limit ends the loop.
pub(super) fn advance(open: &mut OpenSession, with: &mut Services) -> bool {
    let Parts { replies: Replies { turns, .. }, document, setup, .. } = open.parts_mut();
    let Some(calls) = turns.calls_mut() else { return false };
    let was_asking = calls.approval().is_some();
    calls.advance(with.tools.toolbox(), setup.permissions(), with.interactive);
    let asks_unseen = !was_asking && calls.approval().is_some() && !turns.is_on_screen();
    let Some(next) = turns.finish_calls(document.tree_mut(), &mut with.outbox) else {
        if asks_unseen {
            open.notice("The model asks to run a tool; /open goes there", &mut with.outbox);
        }
        return false;
    };
    open.save(with);
    if let Next::Reply { rounds_left } = next {
        let results = open.session().tree.leaf();
        let reply = open.document_mut().add_empty_reply(results);
        open.replies_mut()
            .request(ReplyRequest { rounds_left: Some(rounds_left), ..ReplyRequest::new(reply) });
    } else if next == Next::RoundLimit {
        let text = format!(
            "The model has used its {} rounds of tool calls; --tool-rounds allows more",
            with.defaults.config().tool_rounds
        );
        open.notice(&text, &mut with.outbox);
    }
    next == Next::RoundLimit
}

pub(in crate::app) fn answer(open: &mut OpenSession, answer: Answer) -> Result<()> {
    let Parts { replies: Replies { turns, .. }, setup, .. } = open.parts_mut();
    let calls = turns.calls_mut().as_mut().context("no tool call waits for an answer")?;
    calls.answer(answer, setup.permissions_mut())
}

pub(in crate::app) fn on_result(open: &mut OpenSession, run: RunId, output: &Output) {
    if let Some(calls) = open.turns_mut().calls_mut() {
        calls.on_result(run, output.clone());
    }
}
