//! `nkeep ask`: one reply, streamed to stdout.

mod driver;
mod input;
mod interrupt;
mod output;
mod printer;
mod sorter;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, anyhow, bail};
use clap::Args;

use super::flags::{ChatFlags, Escapes};
use super::progress::with_progress_bar;
use super::report::{INTERRUPTED, tell};
use super::start::start_app;
use crate::app::{App, Launch, ModelState, Start, Update};
use crate::chat::{Message, StopReason};
use crate::engine::{self, Command, Engine, TurnEvent, TurnStats};
use crate::models::{Cancelled, Capacity, catalogue_for};
use crate::store::read_messages;
pub(super) use driver::Driver;
use input::Input;
pub(super) use interrupt::{Interrupt, POLL};
use output::{Output, Style};
use printer::Printer;

pub use output::report_failure;

#[derive(Debug, Args)]
#[command(args_override_self = true)]
pub struct AskArgs {
    /// What to ask. Piped stdin is added to it, or is the prompt
    prompt: Option<String>,
    /// The same, as llama.cpp spells it
    #[arg(short = 'p', long = "prompt", value_name = "PROMPT", conflicts_with = "prompt")]
    #[arg(allow_hyphen_values = true)]
    flagged_prompt: Option<String>,
    /// Attach a text file; repeatable
    #[arg(short, long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Answer a JSON array of {"role", "content"}
    #[arg(long, value_name = "FILE")]
    messages: Option<PathBuf>,
    /// Print one JSON object for each token, then a summary
    #[arg(long)]
    json: bool,
    /// Print what the chat template renders, and exit
    #[arg(long, conflicts_with_all = ["json", "server"])]
    print_prompt: bool,
    #[command(flatten)]
    pub chat: ChatFlags,
}

/// One question, as llama.cpp's tools ask it with `-st` or `-no-cnv`.
pub struct Once {
    pub prompt: Option<String>,
    pub reads_stdin: bool,
    /// Print the question before the reply.
    pub echo: bool,
}

/// For what needs the model's file but not its weights.
struct NoEngine;

impl Engine for NoEngine {
    fn send(&self, _: Command) {}
}

pub fn run(args: &AskArgs, mut launch: Launch) -> Result<ExitCode> {
    let interrupt = Interrupt::install(INTERRUPTED)?;
    let prompt = args.prompt.as_ref().or(args.flagged_prompt.as_ref());
    let mode = &args.chat.mode;
    prompt.and_then(|prompt| mode.marker_warning(prompt)).inspect(|warning| tell(warning));
    let prompt = prompt.map(|typed| mode.read(typed, Escapes::OnRequest));
    let mut input =
        Input { earlier: Vec::new(), files: args.files.clone(), prompt, reads_stdin: true };
    if let Some(path) = &args.messages {
        let transcript = read_messages(path)?;
        launch.flags.system = launch.flags.system.or(transcript.system);
        input.earlier = transcript.messages;
    }
    let style = if args.json { Style::Json } else { Style::Plain };
    Question::ask(input, launch, style, args.print_prompt, interrupt)
}

pub fn run_once(Once { prompt, reads_stdin, echo }: Once, launch: Launch) -> Result<ExitCode> {
    let input = Input { prompt, reads_stdin, ..Input::default() };
    let style = if echo { Style::Echo } else { Style::Plain };
    Question::ask(input, launch, style, false, Interrupt::install(INTERRUPTED)?)
}

enum Ending {
    Prompt(String),
    Reply(StopReason, TurnStats),
}

struct Question {
    driver: Driver,
    output: Output,
    interrupt: Interrupt,
}

impl Question {
    fn ask(
        input: Input,
        launch: Launch,
        style: Style,
        only_renders: bool,
        interrupt: Interrupt,
    ) -> Result<ExitCode> {
        input.check_there_is_some()?;
        let continues = launch.start == Start::Latest;
        let launch =
            Launch { interactive: false, no_save: launch.no_save || only_renders, ..launch };
        let mut output = Output::new(style, Printer::new(interrupt.clone())?);
        let driver = Driver::new(match only_renders {
            true => App::start(launch, |_, _| Box::new(NoEngine))?,
            false => start_app(launch)?,
        })?;
        if continues {
            output.tell(&match driver.app.continued_session() {
                Some(label) => {
                    format!("continuing the session \"{label}\" ({})", driver.app.session().id)
                }
                None => "there is no session to continue, so this starts one".into(),
            });
        }
        let mut question = Self { driver, output, interrupt };
        let ending = question.answer(input, only_renders);
        question.end(ending)
    }

    /// `None` if a signal came first.
    fn answer(&mut self, input: Input, only_renders: bool) -> Result<Option<Ending>> {
        let raw = self.driver.app.settings().raw;
        let Some(messages) = self.read(input, raw)? else { return Ok(None) };
        check_model(&mut self.driver.app)?;
        // The model may have failed to load meanwhile.
        self.show_updates()?;
        self.output.expect_reply(&messages, raw);
        self.driver.app.send_messages(messages)?;
        wait_for_fetch(&mut self.driver, || self.interrupt.has_come());
        loop {
            if let Some(ending) = self.show_updates()? {
                return Ok(Some(ending));
            }
            if self.interrupt.has_come() {
                return Ok(None);
            }
            let app = &self.driver.app;
            if let Some(model) = app.model_file().filter(|_| only_renders) {
                let template = app.template_source(&model.spec);
                let text = engine::render_prompt(&model.path, template, &app.conversation())?;
                return Ok(Some(Ending::Prompt(text)));
            }
            if !self.driver.step(POLL) {
                self.output.poll()?;
            }
        }
    }

    /// Reads on another thread, since the model loads meanwhile and stdin may never end.
    fn read(&mut self, input: Input, raw: bool) -> Result<Option<Vec<Message>>> {
        let reading = std::thread::Builder::new().spawn(move || input.read(raw))?;
        let started = Instant::now();
        while !reading.is_finished() {
            if self.interrupt.has_come() {
                return Ok(None);
            }
            // Most input is there at once, and should not wait for a whole poll.
            self.driver.step(started.elapsed().min(POLL));
        }
        reading.join().map_err(|_| anyhow!("nkeep crashed reading the question"))?.map(Some)
    }

    /// Returns how the reply ended, once it has.
    fn show_updates(&mut self) -> Result<Option<Ending>> {
        let (app, mut ending) = (&mut self.driver.app, None);
        self.output.note_seed(app);
        for update in app.take_updates() {
            match update {
                Update::Notice(text) => self.output.tell(&text),
                Update::Error(text) => bail!(text),
                Update::Turn(_, TurnEvent::Done { stop, stats }) => {
                    ending = Some(Ending::Reply(stop, stats));
                }
                Update::Turn(_, event) => self.output.show(app, &event)?,
                _ => {}
            }
        }
        Ok(ending)
    }

    /// The summary waits for the save, whose failure would have to come last instead.
    fn end(mut self, ending: Result<Option<Ending>>) -> Result<ExitCode> {
        let saved = self.interrupt.protect(|| self.driver.finish(|| !self.interrupt.has_come()));
        let ending = match ending {
            // Whatever else the stop has made fail, it was asked for.
            Ok(None) => Ok(self.show_updates().unwrap_or(None)),
            ending => ending,
        };
        match saved.and(ending) {
            Ok(Some(Ending::Prompt(text))) => self.output.finish_with(&text)?,
            Ok(Some(Ending::Reply(stop, stats))) => self.output.finish(Some((stop, stats)))?,
            Ok(None) => self.output.finish(Some((StopReason::Cancel, TurnStats::default())))?,
            Err(error) => {
                self.output.finish(None).ok();
                return Err(error);
            }
        }
        Ok(if self.interrupt.has_come() { INTERRUPTED.into() } else { ExitCode::SUCCESS })
    }
}

/// The file of the model that a question would be answered by, downloaded if need be.
pub fn model_file(launch: Launch) -> Result<PathBuf> {
    let launch = Launch { interactive: false, no_save: true, ..launch };
    let mut driver = Driver::new(App::start(launch, |_, _| Box::new(NoEngine))?)?;
    check_model(&mut driver.app)?;
    // Ctrl+C simply ends the process: nothing is to be saved, and a download resumes.
    wait_for_fetch(&mut driver, || false);
    match (driver.app.model_file(), driver.app.model()) {
        (Some(model), _) => Ok(model.path.clone()),
        (_, ModelState::Failed { reason, .. }) => bail!("{reason}"),
        _ => Err(Cancelled.into()),
    }
}

pub(super) fn check_model(app: &mut App) -> Result<()> {
    if !matches!(app.model(), ModelState::None) {
        return Ok(());
    }
    let cause = match app.take_updates().pop() {
        Some(Update::Notice(missing)) => missing,
        _ => "no model has been chosen yet".to_owned(),
    };
    let example = catalogue_for(Capacity::probe(0)).remove(0).spec;
    bail!("{cause}; pass -m with a GGUF file or a repository, such as -m {example}")
}

pub(super) fn wait_for_fetch(driver: &mut Driver, gives_up: impl Fn() -> bool) {
    with_progress_bar(|report| {
        while let ModelState::Fetching { progress, .. } = driver.app.model()
            && !gives_up()
        {
            progress.cloned().into_iter().for_each(report);
            driver.step(POLL);
        }
    });
}
