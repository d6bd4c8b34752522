//! The whole screen: it routes input to an overlay, a pane or a command, and the app's updates to
//! those that show them.

mod burst;
mod code;
mod command_line;
mod context;
mod messages;
mod panes;
mod perform;
mod serve;
mod sessions;
mod settings;
mod tools;

use std::collections::VecDeque;
use std::time::Instant;

use anyhow::Result;
use crossterm::event::{Event as Input, MouseEvent, MouseEventKind};
use ratatui::Frame;
use ratatui::layout::{Position, Rect};

pub(super) use burst::presses;
use command_line::CommandLine;
use panes::Panes;

use super::approval::Question;
use super::commands::{Action, Call, Command, Key, Scope};
use super::graphics::Graphics;
use super::look::Look;
use super::overlay::Outcome;
use super::pane::{Pane, Response};
use super::shared::{Effect, Focus, Shared};
use super::theme::Colours;
use super::transcript::Thumbnails;
use super::{arguments, models, text};
use crate::app::{Activity, App, AppEvent, ModelState, Update};
use crate::engine::{Event, TurnEvent};

/// Events of a burst that are taken before signals and the screen get their turn again.
const BURST_SLICE: usize = 512;

pub struct Ui {
    shared: Shared,
    panes: Panes,
    /// The user's choice of a model that is on its way. Its failure leads back to the list.
    chosen_model: Option<Call>,
    /// The terminal has said that the user is in another window.
    user_is_away: bool,
    /// The next event of a burst starts a line, where a paste may start too.
    starts_line: bool,
}

impl Ui {
    /// Fails on a theme or a key binding in the config file that does not exist.
    pub fn new(app: App, colours: Colours) -> Result<Self> {
        let look = Look::new(app.config(), &app.paths().config_file, colours)?;
        let (shared, panes) = (Shared::new(app, look), Panes::default());
        let mut ui =
            Self { shared, panes, chosen_model: None, user_is_away: false, starts_line: true };
        *ui.thumbnails() = Thumbnails::new(Graphics::for_colours(colours));
        ui.enter_session();
        ui.take_updates();
        models::offer_if_none(&mut ui.shared);
        Ok(ui)
    }

    pub(super) fn name_mac_keys(&mut self) {
        self.shared.look.keymap.is_mac = true;
    }

    pub fn app(&self) -> &App {
        &self.shared.app
    }

    pub fn into_app(mut self) -> App {
        self.panes.writer.share(&mut self.shared.app);
        self.shared.app
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.shared.effects)
    }

    fn thumbnails(&mut self) -> &mut Thumbnails {
        &mut self.panes.messages.transcript().thumbnails
    }

    /// The answer to [`Effect::Graphics`].
    pub(super) fn use_graphics(&mut self, graphics: Graphics) {
        self.thumbnails().use_graphics(graphics);
    }

    /// The terminal may have dropped the images that it was sent.
    pub(super) fn forget_graphics(&mut self) {
        self.thumbnails().forget_graphics();
    }

    /// Tokens are coming, and on screen the first of them has been seen.
    pub fn is_streaming(&self) -> bool {
        match self.app().activity() {
            Activity::Writing => self.app().stats().first_token.is_some(),
            _ => self.app().background_replies() + self.app().guest_turns() > 0,
        }
    }

    /// Fits the panes to the screen, and tells the app what is in view. Call it before each
    /// [`Self::render`].
    pub fn layout(&mut self, screen: Rect) {
        let room = self.panes.layout(screen, &mut self.shared);
        self.shared.overlays.layout(room, self.panes.writer.area(), &self.shared.look);
        if self.thumbnails().is_about_to_make() {
            self.shared.effects.push(Effect::Graphics);
        }
    }

    pub fn render(&self, frame: &mut Frame) {
        let (screen, buffer) = (frame.area(), frame.buffer_mut());
        let cursor = self.panes.draw(buffer, &self.shared);
        let cursor = self.shared.overlays.draw(buffer, &self.shared.look, cursor);
        if let Some(cursor) = cursor.filter(|&at| screen.contains(at)) {
            frame.set_cursor_position(cursor);
        }
    }

    /// When [`Self::tick`] is next needed; `None` while there is nothing to do.
    pub fn next_tick(&self) -> Option<Instant> {
        let sidebar = self.panes.sidebar.is_stale(self.app()).then(Instant::now);
        let question = self.panes.question.as_ref().and_then(Question::next_tick);
        let thumbnails = self.panes.messages.thumbnails().next_tick();
        let others = [self.panes.writer.next_tick(), self.app().next_tick()];
        [sidebar, question, thumbnails].into_iter().chain(others).flatten().min()
    }

    pub fn tick(&mut self, now: Instant) {
        self.panes.writer.poll(&mut self.shared);
        let app = &mut self.shared.app;
        self.panes.writer.tick(now, app);
        app.tick(now);
        if self.panes.sidebar.is_stale(app) {
            self.panes.sidebar.read(app);
        }
        self.panes.question.iter_mut().for_each(|question| question.tick(now));
        self.thumbnails().tick();
        self.take_updates();
    }

    /// Saves all that is due, before the terminal is lent out.
    pub fn save_now(&mut self) {
        self.panes.writer.share(&mut self.shared.app);
        if let Some(due) = self.app().next_tick() {
            self.tick(due);
        }
        self.shared.app.flush();
    }

    pub fn handle(&mut self, event: AppEvent) {
        use TurnEvent::{Candidates, Evaluating, Token};
        let loaded = matches!(event, AppEvent::Engine(Event::Loaded(_)));
        let only_streams = matches!(
            event,
            AppEvent::Engine(Event::Turn(_, Token { .. } | Candidates(_) | Evaluating { .. }))
        );
        // A message that is handed back joins the app's copy of the draft.
        if !only_streams && self.shared.is_busy() {
            self.panes.writer.share(&mut self.shared.app);
        }
        self.shared.app.handle(event);
        self.take_updates();
        // A list that opened under someone's fingers would take their keys.
        if loaded && self.panes.writer.is_empty() && self.shared.overlays.is_empty() {
            models::offer_templates(&mut self.shared);
        }
    }

    fn take_updates(&mut self) {
        for update in self.shared.app.take_updates() {
            self.apply(update);
        }
        let Shared { overlays, app, is_compacting, .. } = &mut self.shared;
        if let Some(overlay) = overlays.top() {
            overlay.follow(app, self.panes.messages.transcript());
        }
        *is_compacting &= app.is_summarising();
        self.chosen_model.take_if(|_| app.model_info().is_some());
        if self.panes.follow_question(app) && self.user_is_away {
            self.shared.effects.push(Effect::Bell);
        }
        self.panes.follow_focus(&mut self.shared);
    }

    fn apply(&mut self, update: Update) {
        let shared = &mut self.shared;
        match update {
            Update::Notice(text) => shared.inform(text),
            Update::Error(reason) => {
                let has_failed = matches!(shared.app.model(), ModelState::Failed { .. });
                match self.chosen_model.is_some() || has_failed {
                    true => models::offer_again(shared, reason, self.chosen_model.take()),
                    false => shared.notices.error(reason),
                }
            }
            Update::Crashed(reason) => shared.effects.push(Effect::Fail(reason)),
            Update::DraftReturned => self.panes.writer.show_app_draft(&shared.app),
            Update::SessionSwitched => self.enter_session(),
            Update::ReplyFinished { label, on_screen } => {
                shared.effects.extend(self.user_is_away.then_some(Effect::Bell));
                if !on_screen {
                    shared
                        .inform(format!("The reply in “{}” has finished", text::clip(&label, 40)));
                }
            }
            Update::Turn(..) | Update::ToolResults(_) | Update::Reading { .. } => {}
            answer => {
                let outcome = shared.overlays.update(&answer);
                if let Err(error) = self.conclude(outcome) {
                    self.report(error);
                }
            }
        }
    }

    fn enter_session(&mut self) {
        if self.shared.app.server().is_some() {
            models::offer_if_none(&mut self.shared);
        }
        let session = self.shared.app.session();
        self.panes.messages.transcript().open(&session.tree, session.scroll);
        self.panes.writer.show_app_draft(&self.shared.app);
        self.shared.focus = Focus::Composer;
    }

    /// Takes some of the events that arrived together: fewer if one has an effect. Call it again
    /// while any are left.
    pub fn burst(&mut self, events: &mut VecDeque<Input>) {
        for _ in 0..BURST_SLICE {
            let is_writing =
                self.shared.focus == Focus::Composer && self.shared.overlays.is_empty();
            let starts_command = |line: &str| self.panes.writer.starts_command(line);
            let may_be_paste = self.starts_line && is_writing;
            let paste = may_be_paste.then(|| burst::take_paste(events, starts_command)).flatten();
            let Some(event) = paste.map(Input::Paste).or_else(|| events.pop_front()) else { break };
            self.starts_line = events.is_empty() || burst::ends_line(&event);
            self.input(event);
            if !self.shared.effects.is_empty() {
                break;
            }
        }
    }

    pub fn input(&mut self, event: Input) {
        let done = match event {
            Input::Key(key) => {
                let was_warned = self.shared.warned_of_quitting;
                let done = self.key(key.into());
                self.shared.warned_of_quitting &= !was_warned;
                done
            }
            Input::Mouse(mouse) => self.mouse(mouse),
            Input::Paste(text) => self.paste(&text),
            Input::FocusGained | Input::FocusLost => {
                self.user_is_away = event == Input::FocusLost;
                Ok(())
            }
            Input::Resize(..) => {
                self.forget_graphics();
                Ok(())
            }
        };
        self.settle(done);
    }

    /// The answer to [`Effect::Edit`].
    pub fn edited(&mut self, edited: Result<String, String>) {
        let done = edited.map(|text| self.panes.writer.take_from_editor(&text));
        self.settle(done.map_err(anyhow::Error::msg));
    }

    fn settle(&mut self, done: Result<()>) {
        let failed = done.map_err(|error| self.report(error)).is_err();
        // In this order, because an update can put the app's draft in the composer.
        self.take_updates();
        self.panes.writer.follow(&mut self.shared);
        if failed {
            self.panes.writer.close_list();
        }
    }

    fn report(&mut self, error: anyhow::Error) {
        // One that stayed open would cover the reason.
        self.shared.overlays.close_all();
        self.shared.notices.error(format!("{error:#}"));
    }

    /// What the question about a tool call makes of the key. Any other key keeps it waiting.
    fn ask_question(&mut self, key: Key) -> Option<Outcome> {
        let question = self.panes.question.as_mut()?;
        let is_text = key.character().is_some() || self.panes.panel.is_typing();
        let action = self.shared.look.keymap.action(key, &[Scope::Approval, Scope::Lists]);
        let action = action.filter(|_| !is_text && self.shared.overlays.is_empty());
        let outcome = action.and_then(|action| question.act(action));
        if outcome.is_none() {
            question.disturb();
        }
        outcome
    }

    fn key(&mut self, key: Key) -> Result<()> {
        if let Some(outcome) = self.ask_question(key) {
            self.panes.writer.share(&mut self.shared.app);
            return self.conclude(outcome);
        }
        match key.character() {
            Some(typed) if self.type_text(typed.encode_utf8(&mut [0; 4])) => return Ok(()),
            _ if !self.shared.overlays.is_empty() => {}
            Some(typed) if self.shared.focus == Focus::Composer => {
                return self.panes.writer.type_char(typed, &mut self.shared);
            }
            Some('/') => {
                self.shared.open(CommandLine::new(self.shared.look.keymap.clone()));
                return Ok(());
            }
            _ => {}
        }
        let pane = self.panes.get(self.shared.focus);
        let scopes = self.shared.overlays.top().map_or(pane.scopes(), |overlay| overlay.scopes());
        self.shared.look.keymap.action(key, scopes).map_or(Ok(()), |action| self.route(action))
    }

    /// False if no overlay, and no value that is being typed, takes the text.
    fn type_text(&mut self, text: &str) -> bool {
        match self.shared.overlays.top() {
            Some(overlay) => overlay.type_text(text),
            None => self.panes.get_mut(self.shared.focus).type_text(text),
        }
    }

    fn paste(&mut self, text: &str) -> Result<()> {
        self.panes.question.iter_mut().for_each(Question::disturb);
        self.panes.writer.check_room(text)?;
        if !self.type_text(text) {
            self.shared.overlays.close_all();
            self.shared.focus = Focus::Composer;
            self.panes.writer.paste(text, &mut self.shared);
        }
        Ok(())
    }

    fn mouse(&mut self, MouseEvent { kind, column, row, .. }: MouseEvent) -> Result<()> {
        match kind {
            _ if self.shared.overlays.is_empty() => {
                self.panes.writer.share(&mut self.shared.app);
                let at = Position::new(column, row);
                let response = self.panes.mouse(kind, at, &mut self.shared)?;
                self.follow_up(response)
            }
            MouseEventKind::ScrollUp => self.route(Action::Previous),
            MouseEventKind::ScrollDown => self.route(Action::Next),
            _ => Ok(()),
        }
    }

    fn route(&mut self, action: Action) -> Result<()> {
        if !matches!(action, Action::Edit(_)) {
            self.panes.writer.share(&mut self.shared.app);
        }
        let outcome = match (self.shared.overlays.top(), action) {
            (None, _) | (_, Action::Quit | Action::Suspend | Action::Repaint) => {
                Outcome::Also(action.into())
            }
            (_, Action::Stop | Action::Interrupt) => Outcome::Close,
            (Some(overlay), _) => overlay.act(action),
        };
        self.conclude(outcome)
    }

    fn conclude(&mut self, outcome: Outcome) -> Result<()> {
        if matches!(outcome, Outcome::Close | Outcome::Run(_)) {
            self.shared.overlays.close_top();
            self.panes.messages.transcript().clear_match();
        }
        let (Outcome::Run(call) | Outcome::Also(call)) = outcome else { return Ok(()) };
        if !matches!(call.action, Action::Edit(_) | Action::PageUp | Action::PageDown) {
            self.shared.notices.clear();
            self.panes.messages.transcript().clear_match();
        }
        self.run(call)
    }

    fn run(&mut self, call: Call) -> Result<()> {
        let (action, shared) = (call.action, &mut self.shared);
        let command = Command::of(action).filter(|command| command.needs_argument());
        if let Some(command) = command.filter(|_| call.argument.is_empty() && action != Action::Set)
        {
            let picker = arguments::ask(&mut shared.app, command);
            shared.open(picker);
            return Ok(());
        }
        let response = match self.panes.get_mut(shared.focus).act(action, shared)? {
            Response::Ignored => perform::perform(&call, &mut self.panes, shared)?,
            response => response,
        };
        if action == Action::LoadModel {
            self.chosen_model = Some(call);
        }
        self.follow_up(response)
    }

    fn follow_up(&mut self, response: Response) -> Result<()> {
        match response {
            Response::Ignored | Response::Done => Ok(()),
            Response::Then(call) => {
                self.take_updates();
                self.run(call)
            }
            Response::Typed(call, text) => {
                self.panes.writer.follow(&mut self.shared);
                self.panes.writer.share(&mut self.shared.app);
                self.run(call).inspect_err(|_| self.panes.writer.put_back(&text))
            }
        }
    }
}
