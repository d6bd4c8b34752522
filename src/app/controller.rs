//! The facade that front ends call. Unless a method takes a session's id, it is about the session
//! on screen.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::context::{ContextEditor, check_sees, is_blank};
use super::events::{AppEvent, EventSink, Events};
use super::guests::GuestHandle;
use super::launch::Launch;
use super::model_control::ModelControl;
use super::models::{Abilities, ModelState};
use super::open_sessions::{OpenSessions, SessionStatus};
use super::outbox::Update;
use super::reply_options::ReplyOptions;
use super::services::Services;
use super::session::{
    Activity, Approval, Comparison, OpenSession, Pick, Wait, comparison, prefill, siblings,
};
use super::session_list::SessionList;
use super::settings::{Choices, Defaults, Effective};
use super::stats::Stats;
use super::tooling::ToolControl;
use super::transfer::{self, ExportFormat};
use super::{dispatch, exit, upkeep};
use crate::chat::{Content, Conversation, Message, MessageId, Role};
use crate::config::{Config, Paths};
use crate::engine::{Adapter, Engine, ModelInfo, Server, SnapshotOptions, Steer};
use crate::models::{Library, Resolved};
use crate::sampling::{Key, Param, loop_remedy};
use crate::store::{Scroll, Session, SessionId};
use crate::tools::{Permissions, Tool, Toolbox};

pub struct App {
    sessions: OpenSessions,
    services: Services,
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
        let session = services.persistence.first_session(&launch.start)?;
        let continued = session.is_stored().then(|| session.label());
        let mut open = OpenSession::new(session, launch.reply, &services);
        open.adopt_flags(&services.defaults);
        open.enter(None, &mut services);
        let sessions = OpenSessions::new(open);
        let mut app = Self { sessions, services, continued };
        if let Some(message) = launch.first_message.filter(|message| !is_blank(message)) {
            app.act(|open, with| open.send(message, false, with));
        }
        app.models().choose_first();
        Ok((app, events))
    }

    pub fn handle(&mut self, event: AppEvent) {
        dispatch::handle(event, &mut self.sessions, &mut self.services);
    }

    pub fn take_updates(&mut self) -> Vec<Update> {
        self.services.outbox.take_updates()
    }

    /// When [`Self::tick`] is next needed; `None` while there is nothing to do.
    pub fn next_tick(&self) -> Option<Instant> {
        let Services { persistence, tools, .. } = &self.services;
        persistence.next_tick().into_iter().chain(tools.next_tick()).min()
    }

    /// Does whatever can be done now: saves what is due, and gives the engine its next work.
    pub fn tick(&mut self, now: Instant) {
        upkeep::tick(now, &mut self.sessions, &mut self.services);
    }

    /// Saves now, and waits for the slow writes too.
    pub fn flush(&mut self) {
        upkeep::flush(&mut self.sessions, &mut self.services);
    }

    /// Stops all work and saves, within two seconds. The error names what could not be saved.
    pub fn shutdown(mut self, mut events: Events) -> Result<()> {
        self.finish(&mut events, || false)
    }

    /// The same as `shutdown`, but the last updates can still be taken. While it `is_patient`, it
    /// waits up to ten seconds for snapshots and for another process's lock.
    pub fn finish(&mut self, events: &mut Events, is_patient: impl Fn() -> bool) -> Result<()> {
        let (sessions, with) = (&mut self.sessions, &mut self.services);
        exit::stop_and_save(events, is_patient, sessions, with);
        let session = sessions.current().session();
        let made_by_question = !with.interactive && self.continued.is_none();
        if made_by_question && with.persistence.is_touched() && session.tree.is_empty() {
            with.persistence.discard_if_empty(session.id);
        }
        with.persistence.close(sessions.iter().map(OpenSession::session))
    }

    fn act_on_all<T>(&mut self, action: impl FnOnce(&mut OpenSessions, &mut Services) -> T) -> T {
        upkeep::act(&mut self.sessions, &mut self.services, action)
    }

    fn act<T>(&mut self, action: impl FnOnce(&mut OpenSession, &mut Services) -> T) -> T {
        self.act_on_all(|sessions, with| action(sessions.current_mut(), with))
    }

    /// For an action that needs a model to answer it.
    fn ask(
        &mut self,
        action: impl FnOnce(&mut OpenSession, &mut Services) -> Result<()>,
    ) -> Result<()> {
        self.services.check_model()?;
        self.act(action)
    }

    pub fn config(&self) -> &Config {
        self.services.defaults.config()
    }

    pub fn paths(&self) -> &Paths {
        self.services.persistence.paths()
    }

    /// Stands for as long as something could not be saved.
    pub fn save_warning(&self) -> Option<&str> {
        self.services.persistence.warning()
    }

    /// False under `--no-save`.
    pub fn is_saving(&self) -> bool {
        self.services.persistence.writes()
    }

    /// Lets other threads run turns on the loaded local model.
    pub fn guests(&self) -> GuestHandle {
        self.services.guests.handle()
    }

    /// How many turns of guests are running or waiting.
    pub fn guest_turns(&self) -> usize {
        self.services.guests.count()
    }

    // Models.

    pub fn models(&mut self) -> ModelControl<'_> {
        ModelControl::new(&mut self.sessions, &mut self.services)
    }

    pub fn library(&self) -> &Library {
        self.services.models.library()
    }

    /// For display: the server that writes the replies, if this machine does not.
    pub fn server(&self) -> Option<&Server> {
        self.services.models.server()
    }

    pub fn abilities(&self) -> Abilities {
        self.services.models.abilities()
    }

    pub fn model(&self) -> ModelState<'_> {
        let (models, wanted) = (&self.services.models, self.sessions.current().setup().wanted());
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

    /// Only when this session's model is ready, and the session does not wait for a download.
    pub fn model_info(&self) -> Option<&ModelInfo> {
        let (models, wanted) = (&self.services.models, self.sessions.current().setup().wanted());
        let loaded = models.loaded().filter(|loaded| Some(&loaded.target.model) == wanted)?;
        (!models.is_fetching_for(self.session().id)).then_some(&loaded.info)
    }

    /// The servers that the user has named, each with its model.
    pub fn servers(&self) -> Vec<Resolved> {
        self.services.models.routing.servers()
    }

    /// The model that is loaded or loading.
    pub fn model_file(&self) -> Option<&Resolved> {
        self.services.models.target().map(|target| &target.model)
    }

    /// Asks for the models on this machine, which come as [`Update::Models`].
    pub fn list_models(&self) {
        self.services.models.list(self.services.persistence.used_models());
    }

    /// The loaded model's LoRA adapters, with their present scales.
    pub fn adapters(&self) -> &[Adapter] {
        self.services.models.adapters()
    }

    pub fn session_model(&self) -> Option<&Resolved> {
        self.sessions.current().setup().model()
    }

    /// Asks the hub, whose answer comes as [`Update::Searched`].
    pub fn search_models(&self, words: &str) {
        self.services.models.search(words);
    }

    /// The loaded model cannot chat until a template is chosen for it.
    pub fn lacks_template(&self) -> bool {
        self.model_info().is_some_and(|info| !info.has_template)
    }

    /// The name that was chosen for the model.
    pub fn chat_template(&self) -> Option<&'static str> {
        self.services.models.templates.name_for(&self.session_model()?.spec)
    }

    /// What replaces this model's own template, if anything does.
    pub fn template_source(&self, spec: &str) -> Option<&str> {
        self.services.models.templates.source_for(spec)
    }

    // Settings.

    pub fn settings(&self) -> &Effective {
        self.sessions.current().setup().effective()
    }

    pub fn reply_options(&self) -> &ReplyOptions {
        self.sessions.current().setup().options()
    }

    fn choices(&self) -> Choices {
        self.sessions.current().choices()
    }

    fn change(&mut self, change: impl FnOnce(&mut Choices, &Defaults)) {
        let mut choices = self.choices();
        change(&mut choices, &self.services.defaults);
        self.act(|open, with| open.change(choices, with));
    }

    /// Sets a sampling key or one of [`SETTING_NAMES`](super::SETTING_NAMES) from text as typed.
    /// Sampling applies to the next token and the rest to the next reply. An error changes nothing.
    pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
        let (mut choices, size) = (self.choices(), self.model_info().map(|m| m.vocabulary.size()));
        self.services.defaults.set(&mut choices, name, text, size)?;
        self.act(|open, with| open.change(choices, with));
        Ok(())
    }

    pub fn set_param(&mut self, param: Param, value: f64) -> Result<()> {
        let mut choices = self.choices();
        choices.layer.sampling.set_value(param, value)?;
        self.act(|open, with| open.change(choices, with));
        Ok(())
    }

    /// Back to the preset's value.
    pub fn reset(&mut self, key: Key) {
        self.change(|choices, _| choices.layer.sampling.unset_key(key));
    }

    pub fn reset_all(&mut self) {
        self.change(|choices, _| choices.layer.sampling = Default::default());
    }

    /// The answer to [`Stats::looping`]; stronger each time. A paused reply goes on.
    pub fn break_loop(&mut self) {
        let remedy = loop_remedy(&self.settings().sampling);
        self.change(|choices, _| choices.layer.sampling.merge(&remedy));
        if self.activity() == Activity::Paused {
            self.resume();
        }
    }

    /// Writes the current sampling values, but not the seed, to the config file, and selects them.
    pub fn save_preset(&mut self, name: &str) -> Result<()> {
        let (file, choices) = (self.paths().config_file.clone(), self.choices());
        let name = self.services.defaults.save_preset(&file, name, &choices)?;
        self.change(|choices, defaults| defaults.apply_preset(choices, &name));
        Ok(())
    }

    // Sessions.

    /// The transcript is `session().tree.branch()`. Read the draft from [`Self::draft_content`].
    pub fn session(&self) -> &Session {
        self.sessions.current().session()
    }

    /// The label of the stored session that the launch joined, if it joined one.
    pub fn continued_session(&self) -> Option<String> {
        self.continued.clone()
    }

    pub fn sessions(&mut self) -> SessionList<'_> {
        SessionList::new(&mut self.sessions, &mut self.services)
    }

    /// Changes when [`SessionList::list`] has, other than by a message in the session on screen.
    pub fn sessions_revision(&self) -> u64 {
        self.sessions.revision()
    }

    pub fn session_status(&self, id: SessionId) -> SessionStatus {
        self.sessions.status(id)
    }

    /// Every session in memory, the one on screen first.
    pub fn open_sessions(&self) -> impl Iterator<Item = &Session> {
        self.sessions.iter().map(OpenSession::session)
    }

    /// How many other sessions are writing.
    pub fn background_replies(&self) -> usize {
        self.sessions.background_replies()
    }

    pub fn is_warm(&self, id: SessionId) -> bool {
        self.sessions.is_warm(id)
    }

    pub fn new_session(&mut self, name: Option<&str>) -> Result<()> {
        let persistence = &mut self.services.persistence;
        let name = name.map(|name| self.sessions.free_name(name, None, persistence)).transpose()?;
        self.act_on_all(|sessions, with| sessions.open_new(name, with));
        Ok(())
    }

    pub fn open(&mut self, name_or_id: &str) -> Result<()> {
        let id = match self.sessions.find(name_or_id) {
            Some(id) => id,
            None => self.services.persistence.read(|store| store.resolve(name_or_id))?,
        };
        self.open_id(id)
    }

    pub fn open_id(&mut self, id: SessionId) -> Result<()> {
        self.act_on_all(|sessions, with| sessions.open_id(id, with))
    }

    /// Switches to a new session that holds the branch down to this message.
    pub fn fork(&mut self, message: MessageId) -> Result<()> {
        let fork = self.sessions.current_mut().fork(message, &self.services.defaults)?;
        self.act_on_all(|sessions, with| sessions.open(fork, with));
        Ok(())
    }

    /// Writes the session to a new file.
    pub fn export(&mut self, path: &Path, format: ExportFormat) -> Result<()> {
        transfer::export(self.session(), path, format)
    }

    pub fn set_scroll(&mut self, scroll: Scroll) {
        self.sessions
            .current_mut()
            .document_mut()
            .set_scroll(scroll, &mut self.services.persistence);
    }

    // The draft and the queue.

    pub fn draft(&self) -> &str {
        self.draft_content().text()
    }

    pub fn draft_content(&self) -> &Content {
        self.sessions.current().document().draft()
    }

    pub fn set_draft(&mut self, draft: impl Into<Content>) {
        prefill::set_draft(self.sessions.current_mut(), draft.into(), &mut self.services);
    }

    /// The text of an edit that is under way, or nothing. If the session is left, it joins the draft.
    pub fn set_unsent_edit(&mut self, edit: impl Into<Content>) {
        let document = self.sessions.current_mut().document_mut();
        document.set_unsent_edit(edit.into(), &mut self.services.persistence);
    }

    /// Messages that wait for the reply to end, oldest first.
    pub fn queued(&self) -> &[Content] {
        &self.session().queue
    }

    /// Moves the queued messages back into the draft.
    pub fn unqueue(&mut self) {
        self.act(OpenSession::unqueue);
    }

    /// The current branch, with everything else that decides its prompt.
    pub fn conversation(&self) -> Conversation {
        self.sessions.current().setup().branch_prompt(self.session(), &self.services).conversation
    }

    // Replies.

    /// Sends a message, or queues it during a reply, and clears the draft. An error changes nothing.
    pub fn send(&mut self, message: impl Into<Content>) -> Result<()> {
        let message = message.into();
        ensure!(!is_blank(&message), "type a message first");
        self.model_info().map_or(Ok(()), |model| check_sees(model, &message))?;
        self.ask(|open, with| {
            open.send(message, with.interactive, with);
            Ok(())
        })
    }

    /// Adds these to the branch and answers the last, or continues it if it is the model's.
    pub fn send_messages(&mut self, messages: Vec<Message>) -> Result<()> {
        ensure!(!messages.is_empty(), "there is no message to answer");
        self.ask(|open, with| {
            open.send_messages(messages, with);
            Ok(())
        })
    }

    /// Goes on with the last reply, or answers the last message if it has none.
    pub fn continue_reply(&mut self) -> Result<()> {
        self.ask(OpenSession::continue_reply)
    }

    /// Writes a sibling of this reply, or a new reply to this message, with a new seed.
    pub fn regenerate(&mut self, id: MessageId) -> Result<()> {
        self.ask(|open, with| siblings::regenerate(open, id, with))
    }

    /// Adds a sibling that reads `text`. A user's message is answered again; the model's is
    /// continued from the edit if `go_on`.
    pub fn edit(&mut self, id: MessageId, text: impl Into<Content>, go_on: bool) -> Result<()> {
        let text = text.into();
        ensure!(!is_blank(&text), "a message cannot be empty; delete it instead");
        let answer =
            go_on || self.sessions.current().document().message(id)?.role != Role::Assistant;
        let edit = |open: &mut _, with: &mut _| siblings::edit(open, id, text, answer, with);
        if answer { self.ask(edit) } else { self.act(edit) }
    }

    /// Starts a sibling that follows the reply up to its token `index`, and goes on from `pick`.
    pub fn branch_at_token(&mut self, id: MessageId, index: usize, pick: Pick) -> Result<()> {
        self.ask(|open, with| siblings::branch_at_token(open, id, index, &pick, with))
    }

    /// Answers the last message under each named preset, profile or model, as siblings. One number
    /// instead of names compares that many seeds.
    pub fn compare(&mut self, words: &[impl AsRef<str>]) -> Result<()> {
        let words: Vec<_> = words.iter().map(AsRef::as_ref).collect();
        self.ask(|open, with| comparison::start(open, &words, with))
    }

    /// Asks again for the compared replies that a stop left without a word, if there are any.
    pub fn resume_comparison(&mut self) {
        if self.model_info().is_some() {
            self.act(|open, _| comparison::resume(open));
        }
    }

    /// The last comparison, until another reply starts.
    pub fn comparison(&self) -> Option<&Comparison> {
        self.sessions.current().comparison()
    }

    /// Ends the comparison on its reply `index`, and returns that reply's label. The reply goes on
    /// if it is still being written; the others stop, and stay as its siblings.
    pub fn keep_compared(&mut self, index: usize) -> Result<String> {
        self.act(|open, with| comparison::keep(open, index, with))
    }

    pub fn stats(&self) -> &Stats {
        self.sessions.current().stats()
    }

    pub fn activity(&self) -> Activity {
        self.sessions.current().turns().activity()
    }

    /// Only while the activity is `Waiting`.
    pub fn wait_reason(&self) -> Option<Wait> {
        self.sessions.current().wait_reason(&self.services.models)
    }

    /// The reply that is being written or waited for. It may still be empty.
    pub fn active_reply(&self) -> Option<MessageId> {
        self.sessions.current().active_reply()
    }

    /// Unlike [`Self::active_reply`], this knows of every reply in a comparison.
    pub fn is_writing(&self, reply: MessageId) -> bool {
        self.sessions.current().turns().is_writing(reply)
    }

    /// The engine still owes the last event of a turn, if only of a stopped one.
    pub fn has_open_turn(&self) -> bool {
        self.sessions.current().turns().has_active()
    }

    /// The seed of the reply being written.
    pub fn seed(&self) -> Option<u64> {
        self.sessions.current().turns().seed()
    }

    /// Stops the reply, or the whole comparison, and moves the queue back into the draft. It also
    /// ends tool calls, `/compact`, and the encoding of an image in the draft.
    pub fn stop(&mut self) {
        self.act(OpenSession::interrupt);
    }

    fn steer(&mut self, steer: Steer) {
        self.sessions.current_mut().steer(steer, &mut self.services.outbox);
    }

    /// Between replies, holds the next one before its first token.
    pub fn pause(&mut self) {
        self.steer(Steer::Pause);
    }

    pub fn is_paused(&self) -> bool {
        self.sessions.current().turns().is_paused()
    }

    /// Writes one token, pausing first if need be.
    pub fn step(&mut self) {
        self.steer(Steer::Step);
    }

    pub fn resume(&mut self) {
        self.steer(Steer::Resume);
    }

    /// Cuts the reasoning short.
    pub fn answer_now(&mut self) {
        self.steer(Steer::AnswerNow);
    }

    /// Whether [`Stats::candidates`] is filled.
    pub fn watch_candidates(&mut self, watch: bool) {
        if std::mem::replace(&mut self.services.watch, watch) != watch {
            self.sessions.advance(&mut self.services);
        }
    }

    // The tree.

    /// Moves to the sibling `step` places away and returns it; `None` past either end.
    pub fn step_sibling(&mut self, id: MessageId, step: isize) -> Option<MessageId> {
        let sibling = self.session().tree.sibling(id, step)?;
        self.select(sibling);
        Some(sibling)
    }

    /// Makes the branch run through this message. Leaving a reply that is being written stops it.
    pub fn select(&mut self, id: MessageId) {
        self.act(|open, with| open.select(id, with));
    }

    /// For notes, summaries, pins, deletions, and reading a document whole.
    pub fn context(&mut self) -> ContextEditor<'_> {
        ContextEditor::new(&mut self.sessions, &mut self.services)
    }

    /// Whether the model writes summaries without being asked.
    pub fn writes_summaries(&self) -> bool {
        self.sessions.current().setup().writes_summaries(&self.services)
    }

    pub fn is_summarising(&self) -> bool {
        self.sessions.current().jobs().summariser.is_running()
    }

    // Tools.

    pub fn tools(&mut self) -> ToolControl<'_> {
        ToolControl::new(&mut self.sessions, &mut self.services)
    }

    pub fn toolbox(&self) -> &Toolbox {
        self.services.tools.toolbox()
    }

    pub fn permissions(&self) -> &Permissions {
        self.sessions.current().setup().permissions()
    }

    /// In tokens, once the model has measured it.
    pub fn tool_cost(&self, tool: &Tool) -> Option<usize> {
        self.services.tools.cost(tool)
    }

    pub fn approval(&self) -> Option<Approval<'_>> {
        self.sessions.current().turns().approval()
    }

    pub fn running_tool(&self) -> Option<&Tool> {
        self.sessions.current().turns().running_tool()
    }
}
