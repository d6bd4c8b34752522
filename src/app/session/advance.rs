//! Starts what a session's actions have left due, once the model and the tools allow.

use super::open::{OpenSession, Parts};
use super::{rounds, sending};
use crate::app::services::Services;
use crate::chat::{Message, Role};
use crate::engine::ModelInfo;

/// It runs after every action and event. True if the session has now finished by itself.
pub(in crate::app) fn advance(open: &mut OpenSession, with: &mut Services) -> bool {
    let has_finished = rounds::advance(open, with);
    if open.turns().is_idle() && open.document().has_queue() {
        open.refresh(with);
        sending::send_next_queued(open, with);
    }
    let Parts { document, setup, replies, jobs } = open.parts_mut();
    setup.set_compared_model(replies.turns.compared_model());
    replies.follow_screen(with.watch, &mut with.outbox);
    jobs.stop_reading_unless(|reply| replies.turns.is_writing(reply), with);
    let can_start = replies.turns.can_start() && !with.tools.holds_up_replies(with.interactive);
    setup.record_model(document.session_mut(), can_start, with);
    if let Some(model) = setup.ready_model(document.session(), &with.models) {
        jobs.summariser.advance(setup, with);
        check_pins(open, with);
        if can_start {
            start_replies(open, &model, with);
        }
    }
    has_finished && open.turns().is_idle()
}

/// Asks the engine whether the window can still be laid out with each new pin.
fn check_pins(open: &mut OpenSession, with: &mut Services) {
    let Parts { document, setup, replies, .. } = open.parts_mut();
    for pin in document.take_unchecked_pins(|id| replies.turns.is_writing(id)) {
        let question = vec![Message::new(None, Role::User, "")];
        let prompt = setup.next_prompt(document.session(), question, with);
        with.outbox.describe(prompt, Some((document.session().id, pin)));
    }
}

/// Unless a document has to be read first.
fn start_replies(open: &mut OpenSession, model: &ModelInfo, with: &mut Services) {
    let on_screen = open.is_on_screen();
    let Parts { document, setup, replies, jobs } = open.parts_mut();
    if jobs.read(document.session(), setup, model.window, on_screen, with).is_ready() {
        setup.store_system_prompt(document.session_mut(), &with.defaults);
        with.tools.name_late_servers(&mut with.outbox);
        replies.start_due(document.session(), setup, jobs, model, with);
    }
}
