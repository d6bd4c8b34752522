//! The running summary: when the model writes one, and the user's changes to it.

use anyhow::{Context, Result, ensure};

use super::job::{Job, Urgency};
use super::setup::Setup;
use crate::app::services::Services;
use crate::chat::{MessageId, Role, Summary, SummaryBacklog, SummaryRequest, Tree, Usage};
use crate::engine::{TurnEvent, TurnId};
use crate::store::Session;

struct Writing {
    request: SummaryRequest,
    /// Set once the window turns out to lack turns that the summary must cover.
    backlog: Option<SummaryBacklog>,
    /// `None` between the parts of a backlog.
    job: Option<Job>,
    /// By `/compact`.
    is_asked_for: bool,
}

impl Writing {
    /// Gives up a job that would miss turns or overflow the window, for smaller parts.
    fn divide_if_needed(&mut self, event: &TurnEvent, with: &mut Services) {
        let is_too_long = self.job.as_ref().is_some_and(|job| job.overflows(event));
        let starts_over = match (&mut self.backlog, event) {
            (Some(backlog), _) => is_too_long && backlog.shrink(),
            (None, TurnEvent::Accepted { usage, .. }) => {
                self.backlog = SummaryBacklog::of(&self.request, usage);
                self.backlog.is_some()
            }
            (None, _) => false,
        };
        self.job.take_if(|_| starts_over).into_iter().for_each(|job| job.cancel(with));
    }
}

#[derive(Default)]
pub(in crate::app) struct Summariser {
    writing: Option<Writing>,
}

impl Summariser {
    /// Starts one if the next swap would drop turns that no summary covers.
    pub(super) fn after_reply(
        &mut self,
        session: &Session,
        setup: &Setup,
        usage: &Usage,
        with: &mut Services,
    ) {
        if self.writing.is_none() && setup.writes_summaries(with) {
            let conversation = setup.branch_prompt(session, with).conversation;
            if let Some(request) = SummaryRequest::due(&conversation, usage) {
                self.start(request, false, session, with);
            }
        }
    }

    /// Starts one now. `usage` is `None` until the model has measured the window.
    pub(super) fn compact(
        &mut self,
        session: &Session,
        setup: &Setup,
        usage: Option<&Usage>,
        with: &mut Services,
    ) -> Result<()> {
        ensure!(setup.effective().recall, "a summary is part of recall; /set recall on first");
        ensure!(!setup.effective().raw, "raw text has no summary; /set raw off first");
        let usage = usage.filter(|_| setup.is_ready(session, &with.models));
        let usage = usage.context("a summary can be written once the model has loaded")?;
        let request = SummaryRequest::now(&setup.branch_prompt(session, with).conversation, usage);
        let request = request.context("there is nothing to summarise until a reply has ended")?;
        self.cancel(with);
        self.start(request, true, session, with);
        Ok(())
    }

    /// Replaces the newest summary with the user's text, or clears them all if that is blank.
    pub(super) fn replace(
        &mut self,
        text: &str,
        tree: &mut Tree,
        with: &mut Services,
    ) -> Result<()> {
        self.cancel(with);
        let text = text.trim().to_owned();
        if text.is_empty() {
            tree.leaf().into_iter().for_each(|leaf| clear(tree, leaf, |_| true));
            return Ok(());
        }
        let last_reply = || tree.branch().iter().rfind(|m| m.role == Role::Assistant).map(|m| m.id);
        let covers = tree.summary().map(|(covers, _)| covers).or_else(last_reply);
        let covers = covers.context("there is nothing to summarise yet; /note keeps a text")?;
        tree.update(covers, |message| message.summary = Some(Summary { text, edited: true }));
        Ok(())
    }

    fn start(
        &mut self,
        request: SummaryRequest,
        is_asked_for: bool,
        session: &Session,
        with: &mut Services,
    ) {
        let urgency = Urgency::Idle(with.persistence.cache_key(session));
        let job = Some(Job::start(request.conversation.clone(), request.limit, urgency, with));
        self.writing = Some(Writing { request, backlog: None, job, is_asked_for });
    }

    /// Starts the next part of a backlog. Call it only while the session's own model is loaded.
    pub(super) fn advance(&mut self, setup: &Setup, with: &mut Services) {
        let Some(Writing { request, backlog: Some(backlog), job: job @ None, is_asked_for }) =
            &mut self.writing
        else {
            return;
        };
        if *is_asked_for || setup.writes_summaries(with) {
            *job = Some(Job::start(backlog.question(), request.limit, Urgency::Idle(None), with));
        } else {
            self.writing = None;
        }
    }

    pub fn is_running(&self) -> bool {
        self.writing.is_some()
    }

    pub(super) fn owns(&self, turn: TurnId) -> bool {
        self.writing.as_ref().and_then(|writing| writing.job.as_ref()).is_some_and(|it| it.is(turn))
    }

    /// Returns what to tell the user who asked for it.
    pub(super) fn on_event(
        &mut self,
        event: &TurnEvent,
        tree: &mut Tree,
        with: &mut Services,
    ) -> Option<String> {
        let writing = self.writing.as_mut()?;
        let (covers, is_asked_for) = (writing.request.covers, writing.is_asked_for);
        writing.divide_if_needed(event, with);
        let reply = writing.job.as_mut()?.follow(event)?;
        writing.job = None;
        let nothing = || "the model wrote none; try again".to_owned();
        let summary = match reply.and_then(|reply| Summary::written(&reply).ok_or_else(nothing)) {
            Ok(summary) => summary,
            Err(reason) => {
                tracing::warn!("a summary was not written");
                self.writing = None;
                return is_asked_for.then(|| format!("The summary was not finished: {reason}"));
            }
        };
        // Each part's summary is stored, so that a later try goes on from there.
        let reached = match &mut writing.backlog {
            Some(backlog) => backlog.advance(summary.clone())?,
            None => covers,
        };
        let reports = self.writing.take_if(|_| reached == covers).is_some() && is_asked_for;
        if reports {
            clear(tree, covers, |older| !older.edited);
        }
        tree.update(reached, |message| message.summary = Some(summary));
        with.persistence.save_soon();
        with.outbox.invalidate_prefill();
        reports.then(|| "The summary is written; /summary shows it".into())
    }

    /// How many messages are left to read, while it reads them in parts.
    pub fn backlog(&self) -> Option<usize> {
        self.writing.as_ref()?.backlog.as_ref().map(SummaryBacklog::unread)
    }

    pub fn cancel(&mut self, with: &mut Services) {
        self.writing
            .take()
            .and_then(|writing| writing.job)
            .into_iter()
            .for_each(|job| job.cancel(with));
    }
}

/// Clears the summaries that `goes` picks, from this message up.
fn clear(tree: &mut Tree, from: MessageId, goes: impl Fn(&Summary) -> bool) {
    let summarised = tree.ancestry(from).filter(|m| m.summary.as_ref().is_some_and(&goes));
    for id in summarised.map(|message| message.id).collect::<Vec<_>>() {
        tree.update(id, |message| message.summary = None);
    }
}
