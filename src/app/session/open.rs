//! What can be done in a session. An action changes the document and notes which replies are due;
//! [`advance`](super::advance()) starts them when it can.

use anyhow::{Result, ensure};

use super::document::Document;
use super::jobs::Jobs;
use super::replies::Replies;
use super::request::{OnRefusal, ReplyRequest};
use super::setup::Setup;
use super::sharing;
use super::turns::{Activity, Turns, Wait};
use crate::app::models::{Models, Target};
use crate::app::outbox::{Outbox, Update};
use crate::app::reply_options::ReplyOptions;
use crate::app::services::Services;
use crate::app::settings::{Choices, Defaults};
use crate::chat::{Content, MessageId};
use crate::engine::{Command, DraftRefusal, Prepared};
use crate::models::Resolved;
use crate::store::{Session, SessionId, StoreError, Synced};

pub(in crate::app) struct OpenSession {
    document: Document,
    setup: Setup,
    replies: Replies,
    jobs: Jobs,
}

pub(super) struct Parts<'a> {
    pub document: &'a mut Document,
    pub setup: &'a mut Setup,
    pub replies: &'a mut Replies,
    pub jobs: &'a mut Jobs,
}

impl OpenSession {
    pub fn new(session: Session, options: ReplyOptions, with: &Services) -> Self {
        let (setup, (replies, jobs)) = (Setup::new(&session, options, with), Default::default());
        Self { document: Document::new(session), setup, replies, jobs }
    }

    pub fn id(&self) -> SessionId {
        self.session().id
    }

    pub fn session(&self) -> &Session {
        self.document.session()
    }

    pub fn document(&self) -> &Document {
        &self.document
    }

    pub fn document_mut(&mut self) -> &mut Document {
        &mut self.document
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    pub fn replies(&self) -> &Replies {
        &self.replies
    }

    pub fn replies_mut(&mut self) -> &mut Replies {
        &mut self.replies
    }

    pub fn turns(&self) -> &Turns {
        &self.replies.turns
    }

    pub(super) fn turns_mut(&mut self) -> &mut Turns {
        &mut self.replies.turns
    }

    /// For work on several of them at once.
    pub(super) fn parts_mut(&mut self) -> Parts<'_> {
        let Self { document, setup, replies, jobs } = self;
        Parts { document, setup, replies, jobs }
    }

    pub(super) fn is_on_screen(&self) -> bool {
        self.replies.turns.is_on_screen()
    }

    pub fn jobs(&self) -> &Jobs {
        &self.jobs
    }

    /// Whether opening it from the store again would lose nothing.
    pub fn can_close(&self, with: &Services) -> bool {
        let is_done = self.replies.turns.is_idle() && self.jobs.is_idle();
        is_done
            && !self.setup.has_unstored_choices()
            && !with.models.is_fetching_for(self.id())
            && self.document.is_all_stored(&with.persistence)
    }

    /// Brings it on screen, in the place of the one `left`.
    pub fn enter(&mut self, left: Option<&Self>, with: &mut Services) {
        self.replies.enter();
        self.setup.warm_recall(self.session());
        let Some(left) = left else { return };
        if self.replies.turns.is_idle() {
            self.setup.inherit(&left.setup, self.document.session(), with);
            self.refresh(with);
        }
        self.resolve_settings(&with.defaults);
        with.outbox.update(Update::SessionSwitched);
    }

    /// Its replies and its queue go on.
    pub fn leave(&mut self, outbox: &mut Outbox) {
        self.replies.leave();
        if self.document.close_composer() {
            outbox.notice("The unfinished edit is kept as that session's draft");
        }
    }

    /// Before it is deleted: nothing in it is to be finished or kept.
    pub fn discard(&mut self, with: &mut Services) {
        self.document.close_composer();
        self.cancel_active_reply(with);
        self.jobs.cancel(with);
    }

    pub fn rename(&mut self, name: String, with: &mut Services) {
        self.document.session_mut().name = Some(name);
        self.save(with);
    }

    pub fn fork(&mut self, message: MessageId, defaults: &Defaults) -> Result<Session> {
        self.document.message(message)?;
        self.store_system_prompt(defaults);
        Ok(self.session().fork(message))
    }

    pub(super) fn store_system_prompt(&mut self, defaults: &Defaults) {
        self.setup.store_system_prompt(self.document.session_mut(), defaults);
    }

    // Settings and the model.

    pub fn choices(&self) -> Choices {
        Choices::of(self.session(), self.setup.options())
    }

    /// Sampling applies to the next token, and the rest to the next reply.
    pub fn change(&mut self, choices: Choices, with: &mut Services) {
        let before = self.setup.effective().clone();
        self.setup.store(choices, self.document.session_mut(), &with.defaults);
        with.persistence.save_soon();
        let now = self.setup.effective();
        if now.sampling != before.sampling {
            self.replies.turns.tune(&now.sampling, &mut with.outbox);
        }
        if now.ctx_size != before.ctx_size {
            self.stop_if_model_differs(with);
        }
    }

    /// For the session that nkeep starts in, and for new ones; others come back as they were left.
    pub fn adopt_flags(&mut self, defaults: &Defaults) {
        let mut choices = self.choices();
        defaults.apply_flags(&mut choices);
        self.setup.store(choices, self.document.session_mut(), defaults);
    }

    /// For an imported session, which is new here but may bring settings of its own.
    pub fn fill_in_from_flags(&mut self, defaults: &Defaults) {
        let mut choices = self.choices();
        defaults.apply_flags_below(&mut choices);
        self.setup.store(choices, self.document.session_mut(), defaults);
    }

    pub fn resolve_settings(&mut self, defaults: &Defaults) {
        self.setup.resolve(self.document.session(), defaults);
    }

    pub fn use_model(&mut self, model: Resolved, is_chosen: bool, with: &mut Services) {
        if self.setup.model() != Some(&model) {
            self.replies.reset();
        }
        self.setup.set_model(model, is_chosen);
        self.stop_if_model_differs(with);
    }

    pub fn target(&self, models: &Models) -> Option<Target> {
        self.setup.target(self.session(), models)
    }

    /// Stops this session's reply if it now needs another load, which the reply would hold up.
    pub fn stop_if_model_differs(&mut self, with: &mut Services) {
        if self.target(&with.models).as_ref() != with.models.target() {
            self.replies.stop_for_load(&mut with.outbox);
        }
    }

    /// True if the session goes back to the last `good` model. In a comparison, the other models
    /// still answer.
    pub fn on_load_failed(&mut self, good: Option<&Target>, with: &mut Services) -> bool {
        if self.setup.is_comparing_model() {
            self.replies.turns.take_next().iter().for_each(|request| self.withdraw(request, with));
            self.setup.set_compared_model(self.replies.turns.compared_model());
            return false;
        }
        self.withdraw_due(with);
        let Some(good) = good else { return false };
        if self.setup.model() == Some(&good.model) {
            // The size was at fault, and the session must not ask for it again.
            self.setup.set_ctx_size(good.ctx_size, self.document.session_mut(), &with.defaults);
        }
        self.use_model(good.model.clone(), false, with);
        true
    }

    // The next message.

    pub fn unqueue(&mut self, with: &mut Services) {
        if self.document.has_queue() {
            let queue = self.document.take_queue();
            self.restore_to_draft(queue, with);
        }
    }

    fn restore_to_draft(&mut self, texts: Vec<Content>, with: &mut Services) {
        self.document.restore_to_draft(texts);
        if self.is_on_screen() {
            with.outbox.update(Update::DraftReturned);
        }
        with.persistence.save_soon();
    }

    pub fn on_prepared(&mut self, result: Result<Prepared, DraftRefusal>, models: &Models) {
        if let Some(model) = self.setup.ready_model(self.session(), models) {
            self.replies.on_prepared(result, model.window);
        }
    }

    // The tree.

    pub fn select(&mut self, id: MessageId, with: &mut Services) {
        if self.document.tree().get(id).is_some() && self.document.tree().depth(id).is_none() {
            if !self.replies.turns.is_writing(id) {
                self.stop(with);
            }
            self.document.tree_mut().select(id);
            self.save(with);
        }
    }

    pub fn resume_comparison(&mut self) {
        self.replies.resume_comparison(&mut self.document);
    }

    /// Returns the label of the reply that is kept.
    pub fn keep_compared(&mut self, index: usize, with: &mut Services) -> Result<String> {
        let label =
            self.replies.keep_compared(index, self.document.tree_mut(), &mut with.outbox)?;
        self.save(with);
        Ok(label)
    }

    /// Stops the reply, and makes a change that may delete messages.
    pub fn change_tree<T>(
        &mut self,
        change: impl FnOnce(&mut Self) -> Result<T>,
        with: &mut Services,
    ) -> Result<T> {
        self.stop(with);
        let erasures = self.session().erasures();
        let outcome = change(self)?;
        self.jobs.cancel(with);
        if self.session().erasures() != erasures {
            self.replies.end_comparison();
            if with.persistence.writes() {
                // The KV cache spells the deleted text. The next snapshot is made from what is left.
                with.outbox.command(Command::Forget(self.id().to_string()));
            }
        }
        self.save(with);
        Ok(outcome)
    }

    // The summary.

    /// Has the model write one now.
    pub fn compact(&mut self, with: &mut Services) -> Result<()> {
        ensure!(self.replies.turns.is_idle(), "wait for the reply to end, or stop it");
        let usage = self.replies.stats().usage.as_ref();
        self.jobs.summariser.compact(self.document.session(), &self.setup, usage, with)
    }

    pub fn set_summary(&mut self, text: &str, with: &mut Services) -> Result<()> {
        self.jobs.summariser.replace(text, self.document.tree_mut(), with)?;
        self.save(with);
        Ok(())
    }

    // Running turns.

    pub fn wait_reason(&self, models: &Models) -> Option<Wait> {
        let (wanted, held) = (self.target(models), models.target());
        self.replies.turns.wait_reason(|| match wanted.zip(held) {
            Some((wanted, held)) if wanted != *held => Wait::OtherReplies,
            _ => self.jobs.reading().unwrap_or(Wait::Model),
        })
    }

    pub fn active_reply(&self) -> Option<MessageId> {
        self.replies.active(self.document.tree())
    }

    /// Also hands back the queue, which was meant to follow the whole reply.
    pub fn stop(&mut self, with: &mut Services) {
        self.cancel_active_reply(with);
        self.unqueue(with);
    }

    /// For the key that stops whatever the user is waiting for.
    pub fn interrupt(&mut self, with: &mut Services) {
        if self.replies.turns.is_idle() {
            self.jobs.summariser.cancel(with);
            self.replies.stop_encoding(&mut with.outbox);
        }
        self.stop(with);
    }

    pub fn stop_all(&mut self, with: &mut Services) {
        self.stop(with);
        self.jobs.cancel(with);
    }

    /// It holds up the load of another model, and nobody may ever come back to resume it.
    pub fn stop_paused_reply(&mut self, with: &mut Services) {
        if self.replies.turns.activity() == Activity::Paused {
            self.stop(with);
            let text = "The paused reply was stopped to load another model; /continue goes on";
            self.notice(text, &mut with.outbox);
        }
    }

    pub(super) fn cancel_active_reply(&mut self, with: &mut Services) {
        if !self.replies.turns.is_idle() {
            self.replies.cancel(self.document.tree_mut(), &mut with.outbox);
            with.persistence.save_soon();
        }
    }

    /// No model will answer what is due, so it is handed back.
    pub fn withdraw_due(&mut self, with: &mut Services) {
        if self.replies.turns.has_due() {
            self.unqueue(with);
            self.replies.turns.take_due().iter().for_each(|request| self.withdraw(request, with));
            self.save(with);
        }
    }

    /// The engine has gone, and no more events will come.
    pub fn abandon_turns(&mut self, with: &mut Services) {
        self.replies.abandon(self.document.tree_mut());
        self.withdraw_due(with);
        self.stop_all(with);
    }

    pub(super) fn withdraw(&mut self, request: &ReplyRequest, with: &mut Services) {
        if let Some(typed) = request.withdraw(self.document.tree_mut()) {
            self.restore_to_draft(vec![typed], with);
        }
        if matches!(request.on_refusal, OnRefusal::KeepEdit) {
            self.notice("The edit is kept; /continue asks for its reply again", &mut with.outbox);
        }
        self.setup.take_back_flags(self.document.session_mut());
    }

    pub(super) fn notice(&self, text: &str, outbox: &mut Outbox) {
        outbox.notice(self.attributed(text));
    }

    /// Names the session if it is not the one that the user is looking at.
    pub fn attributed(&self, text: &str) -> String {
        match self.is_on_screen() {
            true => text.into(),
            false => format!("In “{}”: {text}", self.session().label()),
        }
    }

    // Saving.

    pub fn save(&mut self, with: &mut Services) {
        let synced = self.document.save(&mut with.persistence);
        sharing::follow_store(self, synced, with);
    }

    pub fn finish_save(
        &mut self,
        copy: Session,
        result: Result<Synced, StoreError>,
        with: &mut Services,
    ) {
        let synced = self.document.finish_save(copy, result, &mut with.persistence);
        sharing::follow_store(self, synced, with);
    }

    pub(super) fn refresh(&mut self, with: &mut Services) {
        let synced = self.document.refresh(&mut with.persistence);
        sharing::follow_store(self, synced, with);
    }
}
