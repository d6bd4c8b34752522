//! The model and the settings that a session runs with, and the prompts and turns that they make.

use std::sync::Arc;

use super::request::{ReplyRequest, Variant, random_seed};
use crate::app::models::{Models, Target};
use crate::app::reply_options::ReplyOptions;
use crate::app::services::Services;
use crate::app::settings::{Choices, Defaults, Effective};
use crate::chat::{Conversation, Message, Recall, Role, ToolChoice, ToolSpec};
use crate::engine::{ModelInfo, Prompt, Turn};
use crate::models::Resolved;
use crate::store::{Session, SessionSettings};
use crate::tools::Permissions;

/// The next exchange is expected to be as long as the mean of this many replies, plus a question.
const RECENT_REPLIES: usize = 3;
const QUESTION_TOKENS: usize = 100;
const BYTES_PER_TOKEN: usize = 4;
/// In bytes. The engine indexes less than this in a few milliseconds.
const QUICK_TO_INDEX: usize = 64 << 10;

pub(in crate::app) struct Setup {
    options: ReplyOptions,
    effective: Effective,
    /// What a single question puts back if it is refused, since a flag may have been the cause.
    settings_before_flags: Option<SessionSettings>,
    /// It differs from the one that the session has stored if that is missing.
    model: Option<Resolved>,
    /// The user chose `model`, so it is stored once it has loaded.
    model_is_chosen: bool,
    recall: Recall,
    permissions: Permissions,
    /// The model of the compared replies that are being written, or are next.
    compared_model: Option<Resolved>,
}

impl Setup {
    pub(super) fn new(session: &Session, options: ReplyOptions, with: &Services) -> Self {
        let mut setup = Self {
            effective: with.defaults.resolve(&Choices::of(session, &options), session),
            options,
            settings_before_flags: (!with.interactive).then(|| session.settings.clone()),
            model: None,
            model_is_chosen: false,
            compared_model: None,
            recall: Recall::default(),
            permissions: Permissions::default(),
        };
        setup.follow_switches(&session.settings);
        setup
    }

    fn follow_switches(&mut self, settings: &SessionSettings) {
        self.permissions.switch("*", true);
        settings.tools.iter().for_each(|(rule, on)| self.permissions.switch(rule, *on));
    }

    pub fn permissions(&self) -> &Permissions {
        &self.permissions
    }

    pub(super) fn permissions_mut(&mut self) -> &mut Permissions {
        &mut self.permissions
    }

    /// Approvals of tools are never stored, and a chosen model only once it has loaded.
    pub(super) fn has_unstored_choices(&self) -> bool {
        self.permissions.allows_any() || self.model_is_chosen
    }

    /// Indexes a long branch on another thread, so that the first question does not wait for it.
    pub(super) fn warm_recall(&self, session: &Session) {
        let branch = session.tree.branch();
        if self.effective.recall
            && branch.iter().map(|m| m.text.len()).sum::<usize>() > QUICK_TO_INDEX
        {
            let (recall, branch) = (self.recall.clone(), branch.to_vec());
            std::thread::spawn(move || recall.warm(&branch));
        }
    }

    /// A server may charge for each request, so there it takes the session's own switch.
    pub fn writes_summaries(&self, with: &Services) -> bool {
        let by_default =
            with.defaults.config().summary == Some(true) && with.models.abilities().runs_idle_jobs;
        with.interactive && self.effective.recall && self.effective.summary.unwrap_or(by_default)
    }

    pub fn effective(&self) -> &Effective {
        &self.effective
    }

    pub fn options(&self) -> &ReplyOptions {
        &self.options
    }

    pub fn model(&self) -> Option<&Resolved> {
        self.model.as_ref()
    }

    /// False while it only goes on with the local model of the session before.
    pub fn has_own_model(&self, session: &Session) -> bool {
        let is_its_own = self.model_is_chosen || session.model.is_some();
        self.model().is_some_and(|model| is_its_own || model.server().is_some())
    }

    /// Its own model, or the one that a comparison needs now.
    pub fn wanted(&self) -> Option<&Resolved> {
        self.compared_model.as_ref().or(self.model.as_ref())
    }

    /// Takes the reply options of the session that was `left`, and its model if this has none.
    pub(super) fn inherit(&mut self, left: &Self, session: &Session, with: &mut Services) {
        self.options = ReplyOptions { endless: false, ..left.options.clone() };
        if !self.model_is_chosen {
            self.model = with.models.routing.model_for(session, left.model(), &mut with.outbox);
        }
    }

    pub(super) fn resolve(&mut self, session: &Session, defaults: &Defaults) {
        self.effective = defaults.resolve(&Choices::of(session, &self.options), session);
    }

    pub(super) fn store(&mut self, choices: Choices, session: &mut Session, defaults: &Defaults) {
        (session.settings, self.options) = choices.into_parts();
        self.follow_switches(&session.settings);
        self.resolve(session, defaults);
    }

    /// Stores a system prompt that came from the config file, so that a later change there does
    /// not rewrite this conversation.
    pub(super) fn store_system_prompt(&mut self, session: &mut Session, defaults: &Defaults) {
        let system = &mut session.settings.system;
        *system = system.take().or(self.effective.system.clone());
        self.resolve(session, defaults);
    }

    /// `None` lets the engine choose, even if the config file names a size.
    pub(super) fn set_ctx_size(
        &mut self,
        size: Option<usize>,
        session: &mut Session,
        defaults: &Defaults,
    ) {
        let automatic = defaults.config().layer.ctx_size.map(|_| 0);
        session.settings.ctx_size = size.or(automatic);
        self.resolve(session, defaults);
    }

    pub(super) fn take_back_flags(&mut self, session: &mut Session) {
        if let Some(settings) = self.settings_before_flags.take() {
            session.settings = settings;
        }
    }

    pub(super) fn set_model(&mut self, model: Resolved, is_chosen: bool) {
        (self.model, self.model_is_chosen) = (Some(model), is_chosen);
    }

    pub(super) fn set_compared_model(&mut self, model: Option<&Resolved>) {
        self.compared_model = model.cloned();
    }

    pub(super) fn is_comparing_model(&self) -> bool {
        self.compared_model.is_some()
    }

    /// What must be loaded for it; `None` while it has no model, or waits for a download.
    pub(super) fn target(&self, session: &Session, models: &Models) -> Option<Target> {
        let model = self.wanted().filter(|_| !models.is_fetching_for(session.id))?;
        Some(models.target_for(model, self.effective.ctx_size))
    }

    pub fn is_ready(&self, session: &Session, models: &Models) -> bool {
        self.ready_model(session, models).is_some()
    }

    pub(super) fn ready_model(&self, session: &Session, models: &Models) -> Option<Arc<ModelInfo>> {
        let loaded = models.loaded()?;
        (self.target(session, models)? == loaded.target).then(|| loaded.info.clone())
    }

    /// Stores the model in the session once it has loaded, if the user chose it, or if it `answers`
    /// a session that has none. A stand-in for a missing model, as on an unplugged disk, is not
    /// stored. Leaving a server is stored at once, so that no failure or exit undoes it.
    pub(super) fn record_model(
        &mut self,
        session: &mut Session,
        answers: bool,
        with: &mut Services,
    ) {
        let Some(model) = &self.model else { return };
        let is_wanted = self.model_is_chosen || (answers && session.model.is_none());
        let leaves_server = || with.models.routing.leaves_server(model, session);
        if is_wanted && (self.is_ready(session, &with.models) || leaves_server()) {
            self.model_is_chosen = false;
            with.models.routing.record(model, session);
            if !answers && !session.tree.is_empty() {
                with.persistence.save_soon();
            }
        }
    }

    /// For the branch as it is.
    pub fn branch_prompt(&self, session: &Session, with: &Services) -> Prompt {
        self.prompt(session, session.tree.branch().to_vec(), with)
    }

    /// For the branch with these messages added.
    pub fn next_prompt(&self, session: &Session, added: Vec<Message>, with: &Services) -> Prompt {
        let mut messages = session.tree.branch().to_vec();
        for message in added {
            let parent = messages.last().map(|last| last.id);
            messages.push(Arc::new(Message { parent, ..message }));
        }
        self.prompt(session, messages, with)
    }

    fn prompt(&self, session: &Session, messages: Vec<Arc<Message>>, with: &Services) -> Prompt {
        let Self { effective, options, .. } = self;
        Prompt {
            reserve: if with.interactive { expected_exchange(&messages) } else { 0 },
            cache: with.persistence.cache_key(session),
            conversation: Conversation {
                system: effective.system.clone(),
                messages,
                raw: effective.raw,
                keep: effective.keep,
                // A constraint covers the whole reply, so the engine leaves no place to think.
                thinking: options.constraint.as_ref().map_or(effective.thinking, |_| Some(false)),
                template_kwargs: options.template_kwargs.clone(),
                date: session.created,
                recall: effective.recall.then(|| self.recall.clone()),
                note: Some(session.note.clone()).filter(|note| !note.is_empty()),
                tools: self.offered_tools(&self.permissions, with),
                ..Conversation::default()
            },
        }
    }

    fn offered_tools(&self, permissions: &Permissions, with: &Services) -> Arc<[ToolSpec]> {
        let cannot_call = with.models.loaded().is_some_and(|loaded| !loaded.info.calls_tools);
        let has_tools = !(cannot_call || self.effective.raw);
        if has_tools { with.tools.toolbox().specs(permissions) } else { Arc::default() }
    }

    /// The turn for a request, with the name of its preset.
    pub(super) fn turn(
        &self,
        session: &Session,
        request: &ReplyRequest,
        with: &mut Services,
    ) -> (Turn, Option<String>) {
        let options = &self.options;
        let mut choices = Choices::of(session, options);
        match &request.variant {
            Some(Variant::Preset(name)) => with.defaults.apply_preset(&mut choices, name),
            Some(Variant::Profile(profile, _)) => {
                with.defaults.apply_profile(&mut choices, profile)
            }
            _ => {}
        }
        let Effective { sampling: settings, preset, system, .. } =
            with.defaults.resolve(&choices, session);
        let seed = match request.variant {
            Some(Variant::Seed(seed)) => seed,
            _ => settings.seed.filter(|_| !request.new_seed).unwrap_or_else(random_seed),
        };
        let mut messages: Vec<_> = session.tree.ancestry(request.reply).cloned().collect();
        messages.reverse();
        let mut prompt = self.prompt(session, messages, with);
        prompt.conversation.system = system;
        if choices.stored.tools != session.settings.tools {
            let mut theirs = Permissions::default();
            choices.stored.tools.iter().for_each(|(rule, on)| theirs.switch(rule, *on));
            prompt.conversation.tools = self.offered_tools(&theirs, with);
        }
        // The session's snapshot stays that of its own model.
        prompt.cache.take_if(|_| request.model().is_some());
        if let Some(conversation) = request.notes.as_deref() {
            prompt = Prompt { conversation: conversation.clone(), ..Prompt::default() };
        }
        // Several replies at once would each run their calls, and only one is kept.
        if request.variant.is_some() {
            prompt.conversation.tool_choice = ToolChoice::None;
        }
        let turn = Turn {
            id: with.outbox.next_turn_id(),
            prompt,
            settings,
            seed,
            limit: options.token_limit(),
            ignore_eos: options.ignore_eos || options.endless,
            endless: options.endless,
            constraint: options.constraint.clone(),
            reasoning_budget: options.reasoning_budget,
            first_token: request.first_token,
            ..Turn::default()
        };
        (turn, preset)
    }
}

/// In tokens. Sending a message does not change it, so the prefill and the turn agree.
fn expected_exchange(branch: &[Arc<Message>]) -> usize {
    let replies = branch.iter().rev().filter(|m| m.role == Role::Assistant && !m.text.is_empty());
    let lengths = replies.take(RECENT_REPLIES).map(|reply| match reply.tokens().len() {
        0 => reply.text.len() / BYTES_PER_TOKEN,
        tokens => tokens,
    });
    let (count, sum) = lengths.fold((0, 0), |(count, sum), length| (count + 1, sum + length));
    QUESTION_TOKENS + sum / count.max(1)
}
