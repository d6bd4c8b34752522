//! One question, from reading it to the end of its last reply.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use super::input::Input;
use super::output::{Output, Style};
use super::printer::Printer;
use crate::app::{Activity, App, Launch, Start, Update};
use crate::attach::Reader;
use crate::chat::{Content, Part};
use crate::cli::driver::{Driver, NoEngine, check_model, wait_for_fetch};
use crate::cli::files::Files;
use crate::cli::interrupt::{Interrupt, POLL};
use crate::cli::report::INTERRUPTED;
use crate::cli::start::start_app;
use crate::cli::tools::unknown_rule;
use crate::engine::{self, WindowText};
use crate::models::Resolved;

/// A shorter wait for the MCP servers goes unmentioned.
const NOTICEABLE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Reply,
    /// A reply, after reading the documents in parts.
    Whole,
    PrintPrompt,
    PrintWindow,
}

/// A signal has come.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
struct Interrupted;

pub struct Question {
    driver: Driver,
    output: Output,
    interrupt: Interrupt,
    window: Option<WindowText>,
}

impl Question {
    pub fn ask(
        input: Input,
        launch: Launch,
        style: Style,
        goal: Goal,
        interrupt: Interrupt,
    ) -> Result<ExitCode> {
        input.check_there_is_some()?;
        let continues = launch.start == Start::Latest;
        let no_save = launch.no_save || matches!(goal, Goal::PrintPrompt | Goal::PrintWindow);
        let launch = Launch { interactive: false, no_save, ..launch };
        let is_constrained = launch.reply.constraint.is_some();
        let mut output = Output::new(style, Printer::new(interrupt.clone())?, is_constrained);
        let driver = Driver::new(match goal {
            Goal::PrintPrompt => App::start(launch, |_, _| Box::new(NoEngine))?,
            _ => start_app(launch)?,
        })?;
        if continues {
            output.tell(&match driver.app.continued_session() {
                Some(label) => {
                    format!("continuing the session \"{label}\" ({})", driver.app.session().id)
                }
                None => "there is no session to continue, so this starts one".into(),
            });
        }
        let mut question = Self { driver, output, interrupt, window: None };
        let outcome = question.answer(input, goal);
        question.end(outcome)
    }

    /// Returns what is to be printed instead of a reply.
    fn answer(&mut self, input: Input, goal: Goal) -> Result<Option<String>> {
        let raw = self.driver.app.settings().raw;
        let attached = self.attach(&input.files, goal)?;
        let messages = self.in_background(move || input.read(attached, raw))?;
        check_model(&mut self.driver.app)?;
        self.wait_for_servers()?;
        // The model may have failed to load meanwhile.
        self.show_updates()?;
        self.output.expect_reply(&messages, raw);
        match goal {
            Goal::Reply | Goal::PrintPrompt => self.driver.app.replies().send_messages(messages)?,
            Goal::Whole => self.driver.app.context().read_whole(messages)?,
            Goal::PrintWindow => {
                self.wait_for_model()?;
                self.driver.app.context().preview(messages)?;
                return self.wait_for(|question| question.window.take().map(|w| Some(w.text)));
            }
        }
        if goal == Goal::PrintPrompt {
            let (model, sees) = self.wait_for_file()?;
            let app = &self.driver.app;
            let (template, conversation) = (app.template_source(&model.spec), app.conversation());
            return Ok(Some(engine::render_prompt(&model.path, template, sees, &conversation)?));
        }
        self.wait_for(|Self { driver: Driver { app, .. }, .. }| {
            (app.activity() == Activity::Idle && !app.has_open_turn()).then_some(None)
        })
    }

    /// A scan or a folder reads differently for a model that cannot see, which is known only once
    /// it has loaded.
    fn attach(&mut self, files: &Files, goal: Goal) -> Result<Content> {
        if files.is_empty() {
            return Ok(Content::default());
        }
        let read = |question: &mut Self, sees| {
            let reader = Reader::new(sees).cancelled_by(question.interrupt.as_cancel());
            let files = files.clone();
            question.in_background(move || files.read(&reader))
        };
        let (mut content, mut listing) = read(self, true)?;
        let has_images = content.parts().any(|part| matches!(part, Part::Image(_)));
        let sees = |question: &mut Self| match goal {
            Goal::PrintPrompt => question.wait_for_file().map(|(_, sees)| sees),
            _ => question.wait_for_model(),
        };
        if has_images && !sees(self)? {
            (content, listing) = read(self, false)?;
        }
        listing.iter().for_each(|line| self.output.tell(line));
        Ok(content)
    }

    /// Works on another thread, since the model loads meanwhile and stdin may never end.
    fn in_background<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (thread, started) = (std::thread::Builder::new().spawn(work)?, Instant::now());
        while !thread.is_finished() && !self.interrupt.has_come() {
            // Most input is there at once, and should not wait for a whole poll.
            self.driver.step(started.elapsed().min(POLL));
        }
        if self.interrupt.has_come() {
            bail!(Interrupted);
        }
        thread.join().map_err(|_| anyhow!("nkeep crashed reading the question"))?
    }

    /// Returns whether it can see.
    fn wait_for_model(&mut self) -> Result<bool> {
        check_model(&mut self.driver.app)?;
        self.wait_for(|question| question.driver.app.model_info().map(|info| info.sees))
    }

    /// The model's file, and whether it could see if it were loaded.
    fn wait_for_file(&mut self) -> Result<(Resolved, bool)> {
        check_model(&mut self.driver.app)?;
        let model = self.wait_for(|question| question.driver.app.model_file().cloned())?;
        let app = &self.driver.app;
        let sees = app.config().engine.projector.is_some()
            || app.library().projector(&model.path).is_some();
        Ok((model, sees))
    }

    /// A script must not get an answer without the tools that it named.
    fn wait_for_servers(&mut self) -> Result<()> {
        let started = Instant::now();
        while self.driver.app.toolbox().is_starting() {
            if started.elapsed() > NOTICEABLE {
                self.output.show_status("waiting for the MCP servers to start");
            }
            self.step()?;
        }
        let app = &self.driver.app;
        for rule in &app.config().allowed_tools {
            app.toolbox().check(rule).map_err(|why| unknown_rule(rule, &why))?;
            if let Some((server, why)) = app.toolbox().failure(rule) {
                bail!("the MCP server {server} did not start: {why}");
            }
        }
        Ok(())
    }

    fn wait_for<T>(&mut self, outcome: impl Fn(&mut Self) -> Option<T>) -> Result<T> {
        loop {
            self.show_updates()?;
            match outcome(self) {
                Some(outcome) => return Ok(outcome),
                None => self.step()?,
            }
        }
    }

    fn step(&mut self) -> Result<()> {
        if self.interrupt.has_come() {
            bail!(Interrupted);
        }
        if !wait_for_fetch(&mut self.driver, || self.interrupt.has_come())
            && !self.driver.step(POLL)
        {
            self.output.poll()?;
        }
        Ok(())
    }

    fn show_updates(&mut self) -> Result<()> {
        let app = &mut self.driver.app;
        self.output.note_seed(app);
        for update in app.take_updates() {
            match update {
                Update::Notice(text) => self.output.tell(&text),
                Update::Error(text) | Update::WindowText(Err(text)) => bail!(text),
                Update::Turn(event) => self.output.show(app, &event)?,
                Update::ToolResults(id) => self.output.show_results(app, id)?,
                Update::Reading { done, total } => self.output.show_reading(done, total),
                Update::WindowText(Ok(window)) => {
                    self.output.explain_window(app, &window.usage);
                    self.window = Some(window);
                }
                _ => {}
            }
        }
        if let Some((done, total)) = app.stats().encoding {
            self.output.show_status(&format!("encoding the image: {}%", 100 * done / total.max(1)));
        }
        Ok(())
    }

    /// The summary waits for the save, whose failure would have to come last instead.
    fn end(mut self, outcome: Result<Option<String>>) -> Result<ExitCode> {
        let saved = self.interrupt.protect(|| self.driver.finish(|| !self.interrupt.has_come()));
        let was_stopped = outcome.as_ref().is_err_and(|error| error.is::<Interrupted>());
        if was_stopped {
            // Whatever else the stop has made fail, it was asked for.
            self.show_updates().ok();
        }
        match saved.and(if was_stopped { Ok(None) } else { outcome }) {
            Ok(Some(text)) => self.output.finish_with(&text)?,
            Ok(None) => self.output.finish(was_stopped)?,
            Err(error) => {
                self.output.abandon().ok();
                return Err(error);
            }
        }
        Ok(if self.interrupt.has_come() { INTERRUPTED.into() } else { ExitCode::SUCCESS })
    }
}
