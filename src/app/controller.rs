//! What a front end holds. It reads the state here, and changes it through one of the controls.
//! Unless a method takes a session's id, it is about the session on screen.

use std::time::Instant;

use anyhow::Result;

use super::context_control::ContextControl;
use super::events::{AppEvent, EventSink, Events};
use super::guests::GuestHandle;
use super::launch::Launch;
use super::loading::{self, Blocker};
use super::model_control::ModelControl;
use super::models::{Abilities, ModelState};
use super::open_sessions::{OpenSessions, SessionStatus};
use super::outbox::Update;
use super::reply_control::ReplyControl;
use super::reply_options::ReplyOptions;
use super::services::Services;
use super::session::{Activity, Approval, Comparison, OpenSession, Wait, prefill, sending};
use super::session_control::SessionControl;
use super::settings::Effective;
use super::settings_control::SettingsControl;
use super::state::AppState;
use super::stats::Stats;
use super::tool_control::ToolControl;
use super::{dispatch, exit};
use crate::chat::{Content, Conversation, MessageId};
use crate::config::{Config, Paths};
use crate::engine::{Adapter, Engine, ModelInfo, Server, SnapshotOptions};
use crate::models::{Library, Progress, Resolved};
use crate::store::{Scroll, Session, SessionId};
use crate::tools::{Permissions, Tool, Toolbox};

pub struct App {
    state: AppState,
    /// The label of the stored session that it started in.
    continued: Option<String>,
}

impl App {
    /// Opens the session and starts loading its model; it does not wait for the model.
    pub fn start(
        launch: Launch,
        start_engine: impl FnOnce(SnapshotOptions, EventSink) -> Box<dyn Engine>,
    ) -> Result<(Self, Events)> {
        let (sender, events) = Events::channel();
        let mut services = Services::start(&launch, sender, start_engine);
        let session = services.persistence.database.first_session(&launch.start)?;
        let continued = session.is_stored().then(|| session.label());
        let mut open = OpenSession::new(session, launch.reply, &services);
        open.adopt_flags(&services.defaults);
        open.enter(None, &mut services);
        let state = AppState { sessions: OpenSessions::new(open), services };
        let mut app = Self { state, continued };
        if let Some(message) = launch.first_message.filter(|message| !message.is_blank()) {
            app.state.act(|open, with| sending::send(open, message, false, with));
        }
        app.models().choose_first();
        Ok((app, events))
    }

    pub fn handle(&mut self, event: AppEvent) {
        dispatch::handle(event, &mut self.state);
    }

    pub fn take_updates(&mut self) -> Vec<Update> {
        self.state.services.outbox.take_updates()
    }

    /// When [`Self::tick`] is next needed; `None` while there is nothing to do.
    pub fn next_tick(&self) -> Option<Instant> {
        let Services { persistence, tools, .. } = &self.state.services;
        persistence.next_tick().into_iter().chain(tools.next_tick()).min()
    }

    /// Does whatever can be done now: saves what is due, and gives the engine its next work.
    pub fn tick(&mut self, now: Instant) {
        self.state.tick(now);
    }

    /// Saves now, and waits for the slow writes too.
    pub fn flush(&mut self) {
        self.state.flush();
    }

    /// Stops all work and saves, within two seconds. The error names what could not be saved.
    pub fn shutdown(mut self, mut events: Events) -> Result<()> {
        self.finish(&mut events, || false)
    }

    /// The same as `shutdown`, but the last updates can still be taken. While it `is_patient`, it
    /// waits up to ten seconds for snapshots and for another process's lock.
    pub fn finish(&mut self, events: &mut Events, is_patient: impl Fn() -> bool) -> Result<()> {
        exit::stop_and_save(events, is_patient, &mut self.state);
        let AppState { sessions, services: with } = &mut self.state;
        let session = sessions.current().session();
        let made_by_question = !with.interactive && self.continued.is_none();
        if made_by_question && with.persistence.is_touched() && session.tree.is_empty() {
            with.persistence.database.discard_if_empty(session.id);
        }
        with.persistence.close(sessions.iter().map(OpenSession::session))
    }

    pub fn config(&self) -> &Config {
        self.state.services.defaults.config()
    }

    pub fn paths(&self) -> &Paths {
        self.state.services.persistence.paths()
    }

    /// Stands for as long as something could not be saved.
    pub fn save_warning(&self) -> Option<&str> {
        self.state.services.persistence.warning()
    }

    /// False under `--no-save`.
    pub fn is_saving(&self) -> bool {
        self.state.services.persistence.writes()
    }

    /// Lets other threads run turns on the loaded local model.
    pub fn guests(&self) -> GuestHandle {
        self.state.services.guests.handle()
    }

    /// How many turns of guests are running or waiting.
    pub fn guest_turns(&self) -> usize {
        self.state.services.guests.count()
    }

    // Models.

    pub fn models(&mut self) -> ModelControl<'_> {
        ModelControl(&mut self.state)
    }

    pub fn library(&self) -> &Library {
        self.state.services.models.library()
    }

    /// For display: the server that writes the replies, if this machine does not.
    pub fn server(&self) -> Option<&Server> {
        self.state.services.models.server()
    }

    pub fn abilities(&self) -> Abilities {
        self.state.services.models.abilities()
    }

    pub fn model(&self) -> ModelState<'_> {
        let (models, wanted) = (&self.state.services.models, self.state.current().setup().wanted());
        let waits_for_fetch = wanted.is_none() || models.is_fetching_for(self.session().id);
        if let Some((spec, progress)) = models.fetching().filter(|_| waits_for_fetch) {
            return ModelState::Fetching { spec, progress };
        }
        let held = models.target().map(|target| &target.model);
        match (models.state(), wanted) {
            // The server of the session that was left is not this one's to use.
            (ModelState::Ready(_), None) => ModelState::None,
            (ModelState::Ready(_) | ModelState::Loading { .. }, Some(model)) if wanted != held => {
                ModelState::Queued { spec: &model.spec }
            }
            (state, _) => state,
        }
    }

    /// A download or an import of a model that this session does not wait for.
    pub fn background_fetch(&self) -> Option<(&str, Option<&Progress>)> {
        let is_own = matches!(self.model(), ModelState::Fetching { .. });
        self.state.services.models.fetching().filter(|_| !is_own)
    }

    /// Only when this session's model is ready, and the session does not wait for a download.
    pub fn model_info(&self) -> Option<&ModelInfo> {
        self.state.model_info()
    }

    /// The servers that the user has named, each with its model.
    pub fn servers(&self) -> Vec<Resolved> {
        self.state.services.models.routing.servers()
    }

    /// The model that is loaded or loading.
    pub fn model_file(&self) -> Option<&Resolved> {
        self.state.services.models.target().map(|target| &target.model)
    }

    /// Asks for the models on this machine, which come as [`Update::Models`].
    pub fn list_models(&self) {
        self.state.services.models.list(self.state.services.persistence.database.used_models());
    }

    /// The loaded model's LoRA adapters, with their present scales.
    pub fn adapters(&self) -> &[Adapter] {
        self.state.services.models.adapters()
    }

    pub fn session_model(&self) -> Option<&Resolved> {
        self.state.current().setup().model()
    }

    /// Asks the hub, whose answer comes as [`Update::Searched`].
    pub fn search_models(&self, words: &str) {
        self.state.services.models.search(words);
    }

    /// The loaded model cannot chat until a template is chosen for it.
    pub fn lacks_template(&self) -> bool {
        self.model_info().is_some_and(|info| !info.has_template)
    }

    /// The name that was chosen for the model.
    pub fn chat_template(&self) -> Option<&'static str> {
        self.state.services.models.templates.name_for(&self.session_model()?.spec)
    }

    /// What replaces this model's own template, if anything does.
    pub fn template_source(&self, spec: &str) -> Option<&str> {
        self.state.services.models.templates.source_for(spec)
    }

    // Settings.

    pub fn tune(&mut self) -> SettingsControl<'_> {
        SettingsControl(&mut self.state)
    }

    pub fn settings(&self) -> &Effective {
        self.state.current().setup().effective()
    }

    pub fn reply_options(&self) -> &ReplyOptions {
        self.state.current().setup().options()
    }

    // Sessions.

    /// The transcript is `session().tree.branch()`. Read the draft from [`Self::draft_content`].
    pub fn session(&self) -> &Session {
        self.state.current().session()
    }

    /// The label of the stored session that the launch joined, if it joined one.
    pub fn continued_session(&self) -> Option<String> {
        self.continued.clone()
    }

    pub fn sessions(&mut self) -> SessionControl<'_> {
        SessionControl(&mut self.state)
    }

    /// Changes with [`SessionControl::list`], except for messages in the session on screen.
    pub fn sessions_revision(&self) -> u64 {
        self.state.sessions.revision()
    }

    pub fn session_status(&self, id: SessionId) -> SessionStatus {
        self.state.sessions.status(id)
    }

    /// Every session in memory, the one on screen first.
    pub fn open_sessions(&self) -> impl Iterator<Item = &Session> {
        self.state.sessions.iter().map(OpenSession::session)
    }

    /// How many other sessions are writing.
    pub fn background_replies(&self) -> usize {
        self.state.sessions.background_replies()
    }

    /// The other sessions whose replies keep this one's model from loading.
    pub fn blockers(&self) -> Vec<Blocker> {
        loading::blockers(&self.state.sessions, &self.state.services.models)
    }

    /// A long file is being imported on another thread.
    pub fn is_importing(&self) -> bool {
        self.state.services.import.is_some()
    }

    pub fn is_warm(&self, id: SessionId) -> bool {
        self.state.sessions.is_warm(id)
    }

    pub fn set_scroll(&mut self, scroll: Scroll) {
        self.state
            .sessions
            .current_mut()
            .document_mut()
            .set_scroll(scroll, &mut self.state.services.persistence);
    }

    // The draft and the queue.

    pub fn draft(&self) -> &str {
        self.draft_content().text()
    }

    pub fn draft_content(&self) -> &Content {
        self.state.current().document().draft()
    }

    pub fn set_draft(&mut self, draft: impl Into<Content>) {
        prefill::set_draft(
            self.state.sessions.current_mut(),
            draft.into(),
            &mut self.state.services,
        );
    }

    /// The text of an edit that is under way, or nothing. If the session is left, it joins the draft.
    pub fn set_unsent_edit(&mut self, edit: impl Into<Content>) {
        let document = self.state.sessions.current_mut().document_mut();
        document.set_unsent_edit(edit.into(), &mut self.state.services.persistence);
    }

    /// Messages that wait for the reply to end, oldest first.
    pub fn queued(&self) -> &[Content] {
        &self.session().queue
    }

    /// Moves the queued messages back into the draft.
    pub fn unqueue(&mut self) {
        self.state.act(OpenSession::unqueue);
    }

    /// The current branch, with everything else that decides its prompt.
    pub fn conversation(&self) -> Conversation {
        self.state
            .current()
            .setup()
            .branch_prompt(self.session(), &self.state.services)
            .conversation
    }

    // Replies.

    pub fn replies(&mut self) -> ReplyControl<'_> {
        ReplyControl(&mut self.state)
    }

    /// The last comparison, until another reply starts.
    pub fn comparison(&self) -> Option<&Comparison> {
        self.state.current().replies().comparison()
    }

    pub fn stats(&self) -> &Stats {
        self.state.current().replies().stats()
    }

    pub fn activity(&self) -> Activity {
        self.state.current().turns().activity()
    }

    /// Only while the activity is `Waiting`.
    pub fn wait_reason(&self) -> Option<Wait> {
        self.state.current().wait_reason(&self.state.services.models)
    }

    /// The reply that is being written or waited for. It may still be empty.
    pub fn active_reply(&self) -> Option<MessageId> {
        self.state.current().active_reply()
    }

    /// Unlike [`Self::active_reply`], this knows of every reply in a comparison.
    pub fn is_writing(&self, reply: MessageId) -> bool {
        self.state.current().turns().is_writing(reply)
    }

    /// The engine still owes the last event of a turn, if only of a stopped one.
    pub fn has_open_turn(&self) -> bool {
        self.state.current().turns().has_active()
    }

    /// The seed of the reply being written.
    pub fn seed(&self) -> Option<u64> {
        self.state.current().turns().seed()
    }

    pub fn is_paused(&self) -> bool {
        self.state.current().turns().is_paused()
    }

    /// Whether [`Stats::candidates`] is filled.
    pub fn watch_candidates(&mut self, watch: bool) {
        if std::mem::replace(&mut self.state.services.watch, watch) != watch {
            self.state.advance();
        }
    }

    // The context.

    /// For notes, summaries, pins, deletions, and reading a document whole.
    pub fn context(&mut self) -> ContextControl<'_> {
        ContextControl(&mut self.state)
    }

    pub fn is_summarising(&self) -> bool {
        self.state.current().jobs().summariser.is_running()
    }

    /// The messages that a summary has yet to cover, while it catches up with a long chat.
    pub fn summary_backlog(&self) -> Option<usize> {
        self.state.current().jobs().summariser.backlog()
    }

    // Tools.

    pub fn tools(&mut self) -> ToolControl<'_> {
        ToolControl(&mut self.state)
    }

    pub fn toolbox(&self) -> &Toolbox {
        self.state.services.tools.toolbox()
    }

    pub fn permissions(&self) -> &Permissions {
        self.state.current().setup().permissions()
    }

    /// In tokens, once the model has measured it.
    pub fn tool_cost(&self, tool: &Tool) -> Option<usize> {
        self.state.services.tools.cost(tool)
    }

    pub fn approval(&self) -> Option<Approval<'_>> {
        self.state.current().turns().approval()
    }

    pub fn running_tool(&self) -> Option<&Tool> {
        self.state.current().turns().running_tool()
    }
}
