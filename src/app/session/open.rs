//! What can be done in a session. An action changes the tree and notes which replies are due;
//! [`OpenSession::advance`] starts them when it can.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::command::is_command;
use super::comparison::{Comparison, parse_variants};
use super::pick::Pick;
use super::prompt::{bounded_turn, conversation, expected_exchange};
use super::request::{OnRefusal, ReplyRequest, Variant, random_seed};
use super::turn::ActiveTurn;
use super::turns::{Activity, Turns, Wait};
use crate::app::attachment::stale_attachments;
use crate::app::models::{Models, Target};
use crate::app::outbox::{Outbox, Update};
use crate::app::persistence::Persistence;
use crate::app::reply_options::{DEFAULT_LIMIT, Limit, ReplyOptions};
use crate::app::settings::{Choices, Defaults, Effective};
use crate::app::stats::Stats;
use crate::chat::{Content, Message, MessageId, Removed, Role, StopReason};
use crate::engine::{
    Command, ModelInfo, Preparation, Prepared, Prompt, Steer, Turn, TurnEvent, TurnId,
};
use crate::models::Resolved;
use crate::store::{Scroll, Session, SessionId, SessionSettings, StoreError, Synced};

/// What all sessions share.
pub(in crate::app) struct Services {
    pub defaults: Defaults,
    pub models: Models,
    pub persistence: Persistence,
    pub outbox: Outbox,
    pub interactive: bool,
    /// Whether the reply on screen reports its candidates.
    pub watch: bool,
}

pub(in crate::app) struct OpenSession {
    /// The tree, the draft, the queue and the stored settings.
    session: Session,
    /// A command typed into a session with no messages, which is no reason to store it.
    command: Option<Content>,
    options: ReplyOptions,
    effective: Effective,
    /// What a single question puts back if it is refused, since a flag may have been the cause.
    settings_before_flags: Option<SessionSettings>,
    /// It may only stand in for the one that the session has stored.
    model: Option<Resolved>,
    /// The user chose `model`, so it is stored once it has loaded.
    model_is_chosen: bool,
    on_screen: bool,
    turns: Turns,
    stats: Stats,
    comparison: Option<Comparison>,
    /// The branches that can be brought back, oldest first.
    deleted: Vec<Removed>,
    /// The count of erasures at the last save.
    saved_erasures: u64,
}

impl OpenSession {
    pub fn new(session: Session, options: ReplyOptions, with: &Services) -> Self {
        let mut open = Self {
            settings_before_flags: (!with.interactive).then(|| session.settings.clone()),
            saved_erasures: session.erasures(),
            session,
            command: None,
            options,
            effective: Effective::default(),
            model: None,
            model_is_chosen: false,
            on_screen: false,
            turns: Turns::default(),
            stats: Stats::default(),
            comparison: None,
            deleted: Vec::new(),
        };
        open.resolve_settings(&with.defaults);
        open
    }

    pub fn id(&self) -> SessionId {
        self.session.id
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    pub fn comparison(&self) -> Option<&Comparison> {
        self.comparison.as_ref()
    }

    /// A session that has lost its last message leaves the store, but must stay within reach.
    pub fn is_listed(&self) -> bool {
        !self.session.is_blank() || !self.deleted.is_empty()
    }

    /// Nothing would be lost by closing it.
    pub fn can_close(&self, persistence: &Persistence) -> bool {
        let is_saved = !self.session.is_dirty() && !persistence.is_saving(self.id());
        is_saved && self.turns.is_idle() && self.session.queue.is_empty() && self.deleted.is_empty()
    }

    /// Brings it on screen with the reply options and, failing its own, the model of the one `left`.
    pub fn enter(&mut self, left: Option<&Self>, with: &mut Services) {
        self.on_screen = true;
        let Some(left) = left else { return };
        if self.turns.is_idle() {
            self.options = ReplyOptions { endless: false, ..left.options.clone() };
            if !self.model_is_chosen {
                let own = with.models.of_session(&self.session, &mut with.outbox);
                self.model = own.or_else(|| left.model.clone());
            }
            self.refresh(with);
        }
        self.resolve_settings(&with.defaults);
        with.outbox.update(Update::SessionSwitched);
    }

    /// Its replies and its queue go on.
    pub fn leave(&mut self, with: &mut Services) {
        (self.on_screen, self.command) = (false, None);
        self.stats.candidates.clear();
        let edit = std::mem::take(&mut self.session.unsent_edit);
        if !edit.is_empty() {
            self.restore_to_draft([edit], with);
            with.outbox.notice("The unfinished edit is kept as that session's draft");
        }
    }

    /// Before it is deleted: nothing in it is to be finished or handed back.
    pub fn discard(&mut self, with: &mut Services) {
        self.session.unsent_edit = Content::default();
        self.cancel_active_reply(with);
    }

    /// Those that can be brought back included.
    pub fn message_count(&self) -> usize {
        self.session.tree.len() + self.deleted.iter().map(Removed::count).sum::<usize>()
    }

    pub fn rename(&mut self, name: String, with: &mut Services) {
        self.session.name = Some(name);
        self.save(with);
    }

    pub fn set_scroll(&mut self, scroll: Scroll, with: &mut Services) {
        if std::mem::replace(&mut self.session.scroll, scroll) != scroll {
            with.persistence.save_soon();
        }
    }

    pub fn fork(&mut self, message: MessageId, with: &Services) -> Result<Session> {
        self.message(message)?;
        self.settle_settings(&with.defaults);
        Ok(self.session.fork(message))
    }

    // Settings and the model.

    pub fn settings(&self) -> &Effective {
        &self.effective
    }

    pub fn options(&self) -> &ReplyOptions {
        &self.options
    }

    pub fn choices(&self) -> Choices {
        Choices::of(&self.session, &self.options)
    }

    /// Sampling applies to the next token, and the rest to the next reply.
    pub fn change(&mut self, choices: Choices, with: &mut Services) {
        let before = self.effective.clone();
        self.store_choices(choices, &with.defaults);
        with.persistence.save_soon();
        if self.effective.sampling != before.sampling {
            self.turns.tune(&self.effective.sampling, &mut with.outbox);
        }
        if self.effective.ctx_size != before.ctx_size {
            self.stop_if_model_differs(with);
        }
    }

    /// For the session that nkeep starts in, and for new ones; others come back as they were left.
    pub fn adopt_flags(&mut self, defaults: &Defaults) {
        let mut choices = self.choices();
        defaults.apply_flags(&mut choices);
        self.store_choices(choices, defaults);
    }

    pub fn resolve_settings(&mut self, defaults: &Defaults) {
        self.effective = defaults.resolve(&self.choices(), self.session.tree.is_empty());
    }

    fn store_choices(&mut self, choices: Choices, defaults: &Defaults) {
        (self.session.settings, self.options) = choices.into_parts();
        self.resolve_settings(defaults);
    }

    /// Stores a system prompt that came from the config file, so that a later change there does
    /// not rewrite this conversation.
    fn settle_settings(&mut self, defaults: &Defaults) {
        let system = &mut self.session.settings.system;
        *system = system.take().or(self.effective.system.clone());
        self.resolve_settings(defaults);
    }

    pub fn model(&self) -> Option<&Resolved> {
        self.model.as_ref()
    }

    pub fn use_model(&mut self, model: Resolved, is_chosen: bool, with: &mut Services) {
        if self.model.as_ref() != Some(&model) {
            (self.comparison, self.stats) = (None, Stats::default());
        }
        (self.model, self.model_is_chosen) = (Some(model), is_chosen);
        self.stop_if_model_differs(with);
    }

    /// What must be loaded for it; `None` while it has no model, or waits for a download.
    pub fn target(&self, models: &Models) -> Option<Target> {
        let model = self.model.as_ref().filter(|_| !models.is_fetching_for(self.id()))?;
        Some(models.target_for(model, self.effective.ctx_size))
    }

    fn ready_model(&self, models: &Models) -> Option<Arc<ModelInfo>> {
        let loaded = models.loaded()?;
        (self.target(models)? == loaded.target).then(|| loaded.info.clone())
    }

    /// The user wants the change now, so this session's own reply does not hold it up.
    pub fn stop_if_model_differs(&mut self, with: &mut Services) {
        if self.target(&with.models).as_ref() != with.models.target() {
            self.turns.steer(Steer::Stop, &mut with.outbox);
            self.stats.end_turn();
            self.stats.usage = None;
        }
    }

    /// After its own target failed to load.
    pub fn fall_back_to(&mut self, good: &Target, with: &mut Services) {
        if self.model.as_ref() == Some(&good.model) {
            // The size was at fault, and the session must not ask for it again.
            let automatic = with.defaults.config().layer.ctx_size.map(|_| 0);
            self.session.settings.ctx_size = good.ctx_size.or(automatic);
            self.resolve_settings(&with.defaults);
        }
        self.use_model(good.model.clone(), false, with);
    }

    /// A session whose model is missing, as on an unplugged disk, keeps it for when it is back.
    fn record_model(&mut self, models: &Models) {
        let is_wanted = std::mem::take(&mut self.model_is_chosen) || self.session.model.is_none();
        if is_wanted && models.abilities().lists_models {
            self.session.model = self.model.as_ref().map(|model| model.spec.clone());
        }
    }

    // The draft and the queue.

    pub fn draft(&self) -> &Content {
        self.command.as_ref().unwrap_or(&self.session.draft)
    }

    fn put_draft(&mut self, draft: Content) {
        let is_stored = !(self.session.tree.is_empty() && is_command(draft.text()));
        (self.session.draft, self.command) =
            if is_stored { (draft, None) } else { (Content::default(), Some(draft)) };
    }

    pub fn set_draft(&mut self, draft: Content, with: &mut Services) {
        if *self.draft() == draft {
            return;
        }
        let stays_command = is_command(self.draft().text()) && is_command(draft.text());
        self.put_draft(draft);
        with.persistence.save_soon();
        if with.outbox.is_prepared() && !stays_command {
            with.outbox.command(Command::Draft(self.drafted_message().to_owned()));
        }
    }

    pub fn set_unsent_edit(&mut self, edit: Content, with: &mut Services) {
        if self.session.unsent_edit != edit {
            self.session.unsent_edit = edit;
            with.persistence.save_soon();
        }
    }

    fn drafted_message(&self) -> &str {
        Some(self.draft().text()).filter(|text| !is_command(text)).unwrap_or_default()
    }

    pub fn unqueue(&mut self, with: &mut Services) {
        if !self.session.queue.is_empty() {
            let queue = std::mem::take(&mut self.session.queue);
            self.restore_to_draft(queue, with);
        }
    }

    fn restore_to_draft(&mut self, texts: impl IntoIterator<Item = Content>, with: &mut Services) {
        let draft = Content::paragraphs(texts.into_iter().chain([self.draft().clone()]));
        (self.session.draft, self.command) = (draft, None);
        if self.on_screen {
            with.outbox.update(Update::DraftReturned);
        }
        with.persistence.save_soon();
    }

    // Asking for replies.

    /// Sends a message, or queues it during a reply. `typed` says that it takes the draft's place.
    pub fn send(&mut self, message: Content, typed: bool, with: &mut Services) {
        let is_free = self.activity() == Activity::Idle && self.session.queue.is_empty();
        if is_free {
            self.refresh(with);
        }
        if typed {
            self.put_draft(Content::default());
        }
        self.session.queue.push(message);
        if is_free { self.send_next_queued(with) } else { self.save(with) }
    }

    fn send_next_queued(&mut self, with: &mut Services) {
        let typed = self.session.queue.remove(0);
        let message = Message::new(None, Role::User, typed.clone());
        self.append_and_answer(vec![message], Some(typed), with);
    }

    pub fn send_messages(&mut self, messages: Vec<Message>, with: &mut Services) {
        self.cancel_active_reply(with);
        self.refresh(with);
        self.append_and_answer(messages, None, with);
    }

    fn append_and_answer(
        &mut self,
        chain: Vec<Message>,
        typed: Option<Content>,
        with: &mut Services,
    ) {
        self.settle_settings(&with.defaults);
        let tree = &mut self.session.tree;
        let add = |message| tree.add(Message { parent: tree.leaf(), ..message });
        let added: Vec<_> = chain.into_iter().map(add).collect();
        if let Some(&from) = added.first() {
            self.commit_and_answer(OnRefusal::Remove { from, typed }, with);
        }
    }

    /// Saves, and then asks for a reply to the last message, or for more of it if it is one.
    fn commit_and_answer(&mut self, on_refusal: OnRefusal, with: &mut Services) {
        if self.ready_model(&with.models).is_some() {
            self.record_model(&with.models);
        }
        self.save(with);
        let Some(last) = self.session.tree.branch().last() else { return };
        let reply = match last.role {
            Role::Assistant => last.id,
            _ => self.add_empty_reply(Some(last.id)),
        };
        self.request(ReplyRequest { on_refusal, ..ReplyRequest::new(reply) });
    }

    fn add_empty_reply(&mut self, parent: Option<MessageId>) -> MessageId {
        self.session.tree.add(Message::new(parent, Role::Assistant, ""))
    }

    fn request(&mut self, request: ReplyRequest) {
        self.comparison = None;
        self.turns.request(request);
    }

    pub fn continue_reply(&mut self, with: &mut Services) -> Result<()> {
        ensure!(self.active_reply().is_none(), "a reply is already being written");
        ensure!(!self.session.tree.is_empty(), "there is nothing to continue yet");
        self.refresh(with);
        self.commit_and_answer(OnRefusal::DropEmpty, with);
        Ok(())
    }

    pub fn regenerate(&mut self, id: MessageId, with: &mut Services) -> Result<()> {
        let message = self.message(id)?;
        self.cancel_active_reply(with);
        let previous_leaf = self.session.tree.leaf();
        let parent = if message.role == Role::Assistant { message.parent } else { Some(id) };
        let reply = self.add_empty_reply(parent);
        self.request(ReplyRequest { previous_leaf, new_seed: true, ..ReplyRequest::new(reply) });
        Ok(())
    }

    pub fn edit(
        &mut self,
        id: MessageId,
        text: Content,
        answer: bool,
        with: &mut Services,
    ) -> Result<()> {
        let message = self.message(id)?;
        stale_attachments(&text).for_each(|notice| with.outbox.notice(notice));
        if answer {
            self.cancel_active_reply(with)
        } else {
            self.stop(with)
        }
        self.settle_settings(&with.defaults);
        self.session.tree.add(message.edited(text));
        if answer {
            self.commit_and_answer(OnRefusal::KeepEdit, with)
        } else {
            self.save(with)
        }
        Ok(())
    }

    pub fn branch_at_token(
        &mut self,
        id: MessageId,
        index: usize,
        pick: &Pick,
        with: &mut Services,
    ) -> Result<()> {
        let message = self.message(id)?;
        let loaded =
            with.models.loaded().filter(|loaded| Some(&loaded.target.model) == self.model());
        let (text, first_token) =
            pick.splice(&message, index, loaded.map(|loaded| &*loaded.info))?;
        self.cancel_active_reply(with);
        let previous_leaf = self.session.tree.leaf();
        let reply = self.session.tree.add(message.edited(text));
        let on_refusal = match pick {
            Pick::Token(_) => OnRefusal::Remove { from: reply, typed: None },
            Pick::Text(_) => OnRefusal::KeepEdit,
        };
        let rest = ReplyRequest::new(reply);
        self.request(ReplyRequest { previous_leaf, on_refusal, first_token, ..rest });
        with.persistence.save_soon();
        Ok(())
    }

    pub fn compare(&mut self, words: &[&str], with: &mut Services) -> Result<()> {
        let variants = parse_variants(words, &with.defaults)?;
        let question = self.session.tree.branch().iter().rfind(|m| m.role == Role::User);
        let question = question.context("send a message first, then compare answers to it")?.id;
        ensure!(!self.options.endless, "turn endless off to compare");
        self.cancel_active_reply(with);
        self.start_comparison(question, variants, &[]);
        Ok(())
    }

    /// Asks again for the compared replies that a stop left without a word.
    pub fn resume_comparison(&mut self) {
        if self.turns.is_idle()
            && let Some(Comparison { question, variants, replies, .. }) = self.comparison.take()
        {
            self.start_comparison(question, variants, &replies);
        }
    }

    fn start_comparison(
        &mut self,
        question: MessageId,
        variants: Vec<Variant>,
        done: &[MessageId],
    ) {
        let previous_leaf = self.session.tree.leaf();
        let mut replies = Vec::new();
        for (index, variant) in variants.iter().enumerate() {
            let written = done.get(index).filter(|&&id| self.session.tree.get(id).is_some());
            replies.push(written.copied().unwrap_or_else(|| {
                let (reply, variant) =
                    (self.add_empty_reply(Some(question)), Some(variant.clone()));
                self.turns.request(ReplyRequest {
                    previous_leaf,
                    variant,
                    ..ReplyRequest::new(reply)
                });
                reply
            }));
        }
        if let Some(first) = self.turns.replies().next() {
            self.session.tree.select(first);
        }
        self.comparison = Some(Comparison::new(question, variants, replies));
    }

    pub fn keep_compared(&mut self, index: usize, with: &mut Services) -> Result<String> {
        let Comparison { labels, replies, .. } =
            self.comparison.as_ref().context("there is no comparison; /compare starts one")?;
        let kept = replies.get(index).filter(|&&reply| self.session.tree.get(reply).is_some());
        let kept = *kept.context("that reply has not been written; keep another")?;
        let label = labels[index].clone();
        self.comparison = None;
        self.session.tree.select(kept);
        self.turns.cancel_unless(|id, _| id == kept, &mut self.session.tree, &mut with.outbox);
        self.save(with);
        Ok(label)
    }

    // The tree.

    pub fn message(&self, id: MessageId) -> Result<Arc<Message>> {
        self.session.tree.get(id).cloned().context("that message is no longer in the session")
    }

    pub fn select(&mut self, id: MessageId, with: &mut Services) {
        if self.session.tree.get(id).is_some() && self.session.tree.depth(id).is_none() {
            if !self.is_writing(id) {
                self.stop(with);
            }
            self.session.tree.select(id);
            self.save(with);
        }
    }

    pub fn set_pinned(&mut self, id: MessageId, pinned: bool, with: &mut Services) {
        self.session.tree.set_pinned(id, pinned);
        self.save(with);
    }

    pub fn delete_branch(&mut self, id: MessageId, with: &mut Services) -> Result<usize> {
        self.message(id)?;
        self.stop(with);
        let removed = self.session.tree.remove(id);
        let count = removed.as_ref().map_or(1, Removed::count);
        self.deleted.extend(removed);
        self.comparison = None;
        if with.persistence.writes() {
            // The KV cache spells the deleted text. The next snapshot is made from what is left.
            with.outbox.command(Command::Forget(self.id().to_string()));
        }
        self.save(with);
        Ok(count)
    }

    pub fn undo_delete(&mut self, with: &mut Services) -> Result<MessageId> {
        let removed = self.deleted.pop().context("there is no deleted branch to bring back")?;
        let top = removed.top().id;
        self.stop(with);
        ensure!(self.session.tree.restore(removed), "the message that it followed is gone");
        self.save(with);
        Ok(top)
    }

    // Running turns.

    pub fn activity(&self) -> Activity {
        self.turns.activity()
    }

    pub fn wait_reason(&self, models: &Models) -> Option<Wait> {
        let wanted = self.target(models);
        (self.activity() == Activity::Waiting).then(|| match models.target() {
            _ if self.turns.has_live() => Wait::Memory,
            Some(held) if wanted.is_some_and(|wanted| wanted != *held) => Wait::OtherReplies,
            _ => Wait::Model,
        })
    }

    /// In a comparison, the one on the branch if that is still being written.
    pub fn active_reply(&self) -> Option<MessageId> {
        let leaf = self.session.tree.leaf().filter(|&leaf| self.is_writing(leaf));
        leaf.or_else(|| self.turns.replies().next())
    }

    pub fn is_writing(&self, reply: MessageId) -> bool {
        self.turns.replies().any(|id| id == reply)
    }

    pub fn is_paused(&self) -> bool {
        self.turns.is_held() || self.activity() == Activity::Paused
    }

    pub fn has_open_turn(&self) -> bool {
        self.turns.has_active()
    }

    /// A `Load` would cut a reply short.
    pub fn has_live_turn(&self) -> bool {
        self.turns.has_live()
    }

    pub fn has_due_reply(&self) -> bool {
        self.turns.has_due()
    }

    pub fn owns(&self, turn: TurnId) -> bool {
        self.turns.owns(turn)
    }

    pub fn seed(&self) -> Option<u64> {
        self.turns.first().map(ActiveTurn::seed)
    }

    pub fn steer(&mut self, steer: Steer, outbox: &mut Outbox) {
        self.stats.restart_rate();
        self.turns.steer(steer, outbox);
    }

    /// Also hands back the queue, which was meant to follow the whole reply.
    pub fn stop(&mut self, with: &mut Services) {
        self.cancel_active_reply(with);
        self.unqueue(with);
    }

    fn cancel_active_reply(&mut self, with: &mut Services) {
        if !self.turns.is_idle() {
            self.turns.cancel_unless(|_, _| false, &mut self.session.tree, &mut with.outbox);
            self.stats.end_turn();
            with.persistence.save_soon();
        }
    }

    /// No model will answer what is due, so it is handed back.
    pub fn withdraw_due(&mut self, with: &mut Services) {
        if self.turns.has_due() {
            self.unqueue(with);
            self.turns.take_due().iter().for_each(|request| self.withdraw(request, with));
            self.save(with);
        }
    }

    /// The engine has gone, and no more events will come.
    pub fn abandon_turns(&mut self, with: &mut Services) {
        self.turns.abandon(&mut self.session.tree);
        self.stats.end_turn();
        self.withdraw_due(with);
        self.unqueue(with);
    }

    fn withdraw(&mut self, request: &ReplyRequest, with: &mut Services) {
        if let Some(typed) = request.withdraw(&mut self.session.tree) {
            self.restore_to_draft([typed], with);
        }
        if matches!(request.on_refusal, OnRefusal::KeepEdit) {
            with.outbox.notice("The edit is kept; /continue asks for its reply again");
        }
        if let Some(settings) = self.settings_before_flags.take() {
            self.session.settings = settings;
        }
    }

    /// Takes the next message from the queue, and starts what is due, as far as it can.
    pub fn advance(&mut self, with: &mut Services) {
        if self.turns.is_idle() && !self.session.queue.is_empty() {
            self.refresh(with);
            if !self.session.queue.is_empty() {
                self.send_next_queued(with);
            }
        }
        self.turns.follow_screen(self.on_screen, self.on_screen && with.watch, &mut with.outbox);
        if !(self.on_screen && with.watch) {
            self.stats.candidates.clear();
        }
        let can_start = self.turns.has_due() && !self.turns.has_active();
        if (can_start || self.model_is_chosen)
            && let Some(model) = self.ready_model(&with.models)
        {
            if self.model_is_chosen && !self.session.tree.is_empty() {
                with.persistence.save_soon();
            }
            self.record_model(&with.models);
            if can_start {
                self.generate(&model, with);
            }
        }
    }

    fn generate(&mut self, model: &ModelInfo, with: &mut Services) {
        self.settle_settings(&with.defaults);
        let (mut turns, mut commands) = (std::mem::take(&mut self.turns), Vec::new());
        turns.start_due(|request, paused| {
            let watch = self.on_screen && with.watch && commands.is_empty();
            let (turn, preset) = self.turn_for(&request, with);
            let turn = Turn { paused, watch, ..turn };
            let active = ActiveTurn::new(&turn, request, model, preset, self.options.limit());
            commands.push(Command::Generate(Box::new(turn)));
            active
        });
        self.turns = turns;
        // Sent back to back, they share one evaluation of their prompt.
        commands.into_iter().for_each(|command| with.outbox.command(command));
    }

    /// With the name of its preset.
    fn turn_for(&self, request: &ReplyRequest, with: &mut Services) -> (Turn, Option<String>) {
        let (mut choices, mut preset) = (self.choices(), self.effective.preset.clone());
        if let Some(Variant::Preset(name)) = &request.variant {
            with.defaults.apply_preset(&mut choices, name);
            preset = Some(name.clone());
        }
        let settings = with.defaults.sampling(&choices);
        let seed = match request.variant {
            Some(Variant::Seed(seed)) => seed,
            _ => settings.seed.filter(|_| !request.new_seed).unwrap_or_else(random_seed),
        };
        let mut messages: Vec<_> = self.session.tree.ancestry(request.reply).cloned().collect();
        messages.reverse();
        let turn = Turn {
            id: with.outbox.next_turn_id(),
            prompt: self.prompt_of(messages, with),
            settings,
            seed,
            first_token: request.first_token,
            foreground: self.on_screen,
            ..bounded_turn(&self.options)
        };
        tracing::debug!(turn = turn.id, session = %self.id(), "generating");
        (turn, preset)
    }

    /// For the branch as it is.
    pub fn prompt(&self, with: &Services) -> Prompt {
        self.prompt_of(self.session.tree.branch().to_vec(), with)
    }

    fn prompt_of(&self, messages: Vec<Arc<Message>>, with: &Services) -> Prompt {
        Prompt {
            reserve: if with.interactive { expected_exchange(&messages) } else { 0 },
            cache: with.persistence.cache_key(&self.session),
            conversation: conversation(
                messages,
                &self.effective,
                &self.options,
                self.session.created,
            ),
        }
    }

    /// Has the engine measure and prefill the next message, unless it has been told already.
    pub fn prepare(&self, with: &mut Services) {
        let is_wanted = with.interactive && self.turns.is_idle() && !with.outbox.is_prepared();
        if is_wanted && self.ready_model(&with.models).is_some() {
            let (prompt, draft) = (self.prompt(with), self.drafted_message().to_owned());
            let evaluate = with.defaults.config().type_ahead;
            with.outbox.command(Command::Prepare(Preparation { prompt, draft, evaluate }));
        }
    }

    pub fn on_prepared(&mut self, result: Result<Prepared, String>, models: &Models) {
        if let Some(model) = self.ready_model(models).filter(|_| self.turns.is_idle()) {
            self.stats.record_prepared(result, model.window);
        }
    }

    pub fn describe_window(&self, with: &mut Services) -> Result<()> {
        let is_ready = self.ready_model(&with.models).is_some();
        ensure!(is_ready, "the window can be shown once a model has loaded");
        let mut prompt = self.prompt(with);
        if self.active_reply().is_none() {
            let fits = self.stats.draft_problem.is_none();
            prompt.conversation.push(Role::User, if fits { self.drafted_message() } else { "" });
        }
        with.outbox.command(Command::Describe(prompt));
        Ok(())
    }

    /// True if the session has now finished by itself.
    pub fn on_turn_event(&mut self, id: TurnId, event: TurnEvent, with: &mut Services) -> bool {
        let is_first = self.turns.first().is_some_and(|turn| turn.id == id);
        let Some(turn) = self.turns.get_mut(id) else { return false };
        let (reply, is_live) = (turn.request.reply, turn.is_live());
        turn.follow(&event);
        let is_progress = matches!(event, TurnEvent::Queued | TurnEvent::Evaluating { .. });
        if !is_progress && !matches!(event, TurnEvent::Candidates(_)) {
            self.session.tree.update(reply, |message| turn.write(&event, message));
        }
        if is_first && (is_live || !is_progress) {
            self.stats.record(&event);
            self.stats.looping = turn.is_looping();
        }
        if self.on_screen {
            with.outbox.update(Update::Turn(reply, event.clone()));
        }
        match event {
            TurnEvent::Done { stop, .. } => self.end_turn(id, Ok(stop), with),
            TurnEvent::Failed(reason) => self.end_turn(id, Err(reason), with),
            TurnEvent::Token { .. } => {
                if with.interactive && turn.should_pause_for_loop() {
                    turn.steer(Steer::Pause, &mut with.outbox);
                    // The screen shows it for a lone reply.
                    if !self.on_screen || self.comparison.is_some() {
                        with.outbox
                            .notice(self.told("A reply is repeating itself, so it is paused"));
                    }
                }
                with.persistence.save_soon();
            }
            _ => {}
        }
        is_live && self.turns.is_idle() && self.session.queue.is_empty()
    }

    fn end_turn(&mut self, id: TurnId, ending: Result<StopReason, String>, with: &mut Services) {
        let Some(turn) = self.turns.remove(id) else { return };
        tracing::debug!(turn = id, stop = ?ending.as_ref().ok(), "the turn ended");
        self.stats.looping = false;
        // A reply that was stopped while empty may have been asked for again since.
        let is_wanted = self.is_writing(turn.request.reply);
        match ending {
            Ok(StopReason::Limit) if turn.limit == Limit::Default => {
                with.outbox.notice(self.told(&format!(
                    "The reply stopped at the default limit of {DEFAULT_LIMIT} tokens; \
                     n-predict -1 lifts it"
                )));
            }
            Ok(StopReason::Cancel) if !is_wanted => {
                turn.request.drop_if_empty(&mut self.session.tree)
            }
            Ok(_) => {}
            Err(reason) => {
                // The others in a comparison were stopped because the first of them failed.
                if turn.is_live() || turn.request.variant.is_none() {
                    with.outbox.error(self.told(&reason));
                    self.turns.steer(Steer::Stop, &mut with.outbox);
                    self.unqueue(with);
                }
                match (is_wanted, turn.is_accepted()) {
                    (true, _) => {}
                    (false, true) => turn.request.drop_if_empty(&mut self.session.tree),
                    (false, false) => self.withdraw(&turn.request, with),
                }
            }
        }
        with.persistence.save_at_once();
    }

    /// Names the session if it is not the one that the user is looking at.
    fn told(&self, text: &str) -> String {
        if self.on_screen {
            text.into()
        } else {
            format!("In “{}”: {text}", self.session.label())
        }
    }

    // Saving.

    pub fn save(&mut self, with: &mut Services) {
        let deletes = self.session.erasures() != self.saved_erasures;
        if let Some(synced) = with.persistence.save(&mut self.session, deletes) {
            self.on_synced(synced, with);
        }
    }

    /// `copy` is what was saved on another thread.
    pub fn finish_save(
        &mut self,
        copy: Session,
        result: Result<Synced, StoreError>,
        with: &mut Services,
    ) {
        let (id, erasures) = (self.id(), copy.erasures());
        self.session.finish_save(copy, &result);
        if let Some(synced) = with.persistence.note_save(id, result) {
            self.on_synced(synced, with);
            // What was deleted during that save is still to be saved.
            self.saved_erasures = erasures;
        }
    }

    /// Takes in what other processes have added or deleted.
    fn refresh(&mut self, with: &mut Services) {
        if self.session.erasures() == self.saved_erasures
            && let Some(synced) = with.persistence.refresh(&mut self.session)
        {
            self.on_synced(synced, with);
        }
    }

    fn on_synced(&mut self, synced: Synced, with: &mut Services) {
        self.saved_erasures = self.session.erasures();
        self.turns.follow_moves(&synced.moved);
        if synced.changed && self.on_screen {
            with.outbox.unprepare();
        }
        if synced.gone {
            self.replace_deleted_session(with);
        } else if synced.dropped {
            let tree = &mut self.session.tree;
            self.turns.cancel_unless(|id, tree| tree.get(id).is_some(), tree, &mut with.outbox);
            (self.comparison, self.deleted) = (None, Vec::new());
            with.outbox.notice(self.told("Another nkeep has deleted messages from this session"));
        }
    }

    /// Another process has removed the session, so only what was written since goes on.
    fn replace_deleted_session(&mut self, with: &mut Services) {
        if self.turns.has_active() {
            // The save after the last event comes back here, with all that was written.
            if with.interactive {
                self.turns.steer(Steer::Stop, &mut with.outbox);
            }
            return;
        }
        let was_due = self.turns.has_due();
        self.cancel_active_reply(with);
        with.outbox.command(Command::Forget(self.id().to_string()));
        with.outbox.notice(self.told(
            "Another nkeep has deleted this session; anything written since is in a new one",
        ));
        let command = self.command.take();
        let salvaged = self.session.salvage();
        let old = std::mem::replace(&mut self.session, salvaged);
        self.session.model = old.model;
        self.session.settings = SessionSettings { system: None, ..old.settings };
        self.put_draft(command.unwrap_or_else(|| self.session.draft.clone()));
        self.saved_erasures = self.session.erasures();
        (self.comparison, self.deleted, self.stats) = Default::default();
        self.resolve_settings(&with.defaults);
        if self.on_screen {
            with.outbox.update(Update::SessionSwitched);
        }
        if was_due { self.commit_and_answer(OnRefusal::DropEmpty, with) } else { self.save(with) }
    }
}
