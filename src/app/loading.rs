//! The engine holds one model. This decides which session's it is, and tells the sessions how a
//! download or a load has ended.

use super::models::{LoadOutcome, Models, Target, recommended_sampling};
use super::open_sessions::OpenSessions;
use super::services::Services;
use super::session::{Activity, OpenSession};
use crate::models::Resolved;
use crate::store::SessionId;

/// Gives the model to the session that asked for it, and a local one to those that lack their own.
pub(super) fn on_fetched(
    model: Resolved,
    asker: SessionId,
    sessions: &mut OpenSessions,
    with: &mut Services,
) {
    let current = sessions.current().id();
    let has_its_own = sessions.current().setup().has_own_model(sessions.current().session());
    if asker != current && has_its_own {
        with.outbox.notice(format!("{} is ready; this session keeps its own model", model.spec));
    }
    let takes_it = |open: &&mut OpenSession| {
        let lacks_one = open.setup().model().is_none() || (open.id() == current && !has_its_own);
        open.id() == asker || (lacks_one && model.server().is_none())
    };
    sessions.iter_mut().filter(takes_it).for_each(|open| open.use_model(model.clone(), true, with));
}

pub(super) fn on_unavailable(
    reason: String,
    asker: SessionId,
    sessions: &mut OpenSessions,
    with: &mut Services,
) {
    with.outbox.error(&reason);
    with.models.note_unavailable(reason);
    on_fetch_failed(asker, sessions, with);
}

/// A message that waited for the download is handed back, not answered by another model.
pub(super) fn on_fetch_failed(asker: SessionId, sessions: &mut OpenSessions, with: &mut Services) {
    let waited = |open: &&mut OpenSession| open.id() == asker || open.setup().model().is_none();
    sessions.iter_mut().filter(waited).for_each(|open| open.withdraw_due(with));
}

pub(super) fn on_load_outcome(
    outcome: LoadOutcome,
    sessions: &mut OpenSessions,
    with: &mut Services,
) {
    match outcome {
        LoadOutcome::Ready(loaded) => {
            loaded.info.notices.iter().for_each(|notice| with.outbox.notice(notice));
            with.defaults.recommend(recommended_sampling(&loaded));
            sessions.iter_mut().for_each(|open| open.resolve_settings(&with.defaults));
            with.tools.on_loaded(&loaded.info, &mut with.outbox);
            sessions.advance(with);
            // Last, so that the first token does not wait for the disk.
            if sessions.current().setup().model() == Some(&loaded.target.model) {
                with.models.routing.remember(&loaded.target.model);
            }
        }
        LoadOutcome::Failed { target, reason, fallback } => {
            with.outbox.error(reason);
            let (good, mut went_back) = (fallback.as_ref().map(|good| &good.target), false);
            for open in sessions.iter_mut() {
                if open.target(&with.models).as_ref() == Some(&target) {
                    went_back |= open.on_load_failed(good, with);
                }
            }
            if let Some(info) = fallback.map(|good| good.info).filter(|_| went_back) {
                let (name, window) = (&info.name, info.window);
                with.outbox.notice(format!("Going back to {name} with a window of {window}"));
            }
        }
    }
}

/// Stops the paused replies in the background, if they alone keep a message from its model.
fn stop_paused_blockers(sessions: &mut OpenSessions, with: &mut Services) {
    let due = due_targets(sessions, &with.models);
    let is_in_use = sessions.current().turns().has_live() || sessions.iter().any(is_running);
    if !is_in_use && !due.is_empty() && due.iter().all(|target| with.models.needs_load(target)) {
        sessions.background_mut().iter_mut().for_each(|open| open.stop_paused_reply(with));
    }
}

fn due_targets(sessions: &OpenSessions, models: &Models) -> Vec<Target> {
    let due = sessions.iter().filter(|open| open.turns().has_due());
    due.filter_map(|open| open.target(models)).collect()
}

/// Keeps the loaded model while any reply is running or due on it. Otherwise it loads the model
/// of a reply that is due, or else that of the session on screen.
pub(super) fn load_wanted_model(sessions: &mut OpenSessions, with: &mut Services) {
    stop_paused_blockers(sessions, with);
    let models = &with.models;
    let due = due_targets(sessions, models);
    // Only looking at a session is no reason to cut off a guest's reply.
    let on_screen = sessions.current().target(models).filter(|_| with.guests.count() == 0);
    let is_in_use = sessions.iter().any(|open| open.turns().has_live())
        || models.target().is_some_and(|held| due.contains(held));
    let wanted = due.into_iter().chain(on_screen).find(|target| models.needs_load(target));
    if let Some(target) = wanted.filter(|_| !is_in_use) {
        with.models.load(target, &mut with.outbox);
    }
}

/// A session whose reply holds the loaded model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocker {
    pub label: String,
    /// It ends only when the user stops it.
    pub is_endless: bool,
}

/// Those that the session on screen has to wait for. A paused reply is not one, as it gives way.
pub(super) fn blockers(sessions: &OpenSessions, models: &Models) -> Vec<Blocker> {
    let is_blocked = sessions.current().target(models).is_some_and(|it| models.needs_load(&it));
    let blocker = |open: &OpenSession| Blocker {
        label: open.session().label(),
        is_endless: open.setup().options().endless,
    };
    sessions.iter().skip(1).filter(|open| is_blocked && is_running(open)).map(blocker).collect()
}

fn is_running(open: &OpenSession) -> bool {
    open.turns().has_live() && open.turns().activity() != Activity::Paused
}
