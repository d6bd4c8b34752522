//! What the TUI costs: frames, opening, resizing and pasting on a silent engine, and then the real
//! binary's start-up, share of a core and wake-ups (Linux only).
//!
//! `cargo bench --bench screen -- MODEL.gguf`, or set `NKEEP_BENCH_MODEL`.

#[cfg(target_os = "linux")]
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/it/support/pty.rs"]
mod pty;

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossterm::event::{Event as Input, KeyCode, KeyEvent, KeyModifiers};
use nkeep::app::{App, AppEvent, Events, Launch, Start};
use nkeep::chat::{Message, Role, StopReason, Token, TokenKind, Usage, Vocabulary};
use nkeep::config::{Config, Paths};
use nkeep::engine::{Command, Engine, Event, ModelInfo, TurnEvent, TurnId};
use nkeep::store::{Session, Store};
use nkeep::tui::{Colours, Ui};
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Rect;
use ratatui::{Terminal, TerminalOptions, Viewport};

const SIZE: Rect = Rect::new(0, 0, 120, 35);
const FRAMES: u32 = 2000;
const KEYS: usize = 200;
/// After this long with no event, work in the background is taken to be over.
const QUIET: Duration = Duration::from_secs(5);
const PROSE: &str =
    "A line of **ordinary** prose, with `some code`, as a model would write it.\n\n";
const CODE: &str = "let total: usize = items.iter().map(|item| item.len() + 1).sum(); // bytes\n";
const SENTENCE: &str = "The story goes on and on, without ever reaching the end of a line. ";

/// Notes only which turn is running.
struct Silent(Rc<Cell<TurnId>>);

impl Engine for Silent {
    fn send(&self, command: Command) {
        if let Command::Generate(turn) = command {
            self.0.set(turn.id);
        }
    }
}

struct Screen {
    ui: Ui,
    events: Events,
    turn: Rc<Cell<TurnId>>,
    terminal: Terminal<CrosstermBackend<std::io::Sink>>,
}

fn terminal(area: Rect) -> Result<Terminal<CrosstermBackend<std::io::Sink>>> {
    let options = TerminalOptions { viewport: Viewport::Fixed(area) };
    Ok(Terminal::with_options(CrosstermBackend::new(std::io::sink()), options)?)
}

impl Screen {
    /// From the store to the first frame.
    fn open(home: &Path, model: &str) -> Result<Self> {
        let mut launch =
            Launch { start: Start::Latest, ..Launch::new(Paths::under(home), Config::default()) };
        launch.flags.model = Some(model.into());
        let turn = Rc::new(Cell::new(0));
        let (app, events) = App::start(launch, |_, _| Box::new(Silent(turn.clone())))?;
        let mut screen =
            Self { ui: Ui::new(app, Colours::Sixteen)?, events, turn, terminal: terminal(SIZE)? };
        screen.frame()?;
        Ok(screen)
    }

    fn frame(&mut self) -> Result<()> {
        self.ui.layout(self.terminal.get_frame().area());
        self.terminal.draw(|frame| self.ui.render(frame))?;
        Ok(())
    }

    fn load_model(&mut self) {
        self.ui.handle(AppEvent::Engine(Event::Loaded(Arc::new(ModelInfo {
            name: "Silent".into(),
            quantization: "F32".into(),
            device: "CPU".into(),
            uses_gpu: false,
            threads: 1,
            window: 4096,
            trained_window: 4096,
            has_template: true,
            hides_reasoning_opener: false,
            sees: false,
            calls_tools: false,
            adapters: Vec::new(),
            sampling: Default::default(),
            vocabulary: Arc::new(Vocabulary::new([("a", TokenKind::Text)])),
            notices: Vec::new(),
        }))));
    }

    fn start_reply(&mut self) {
        self.load_model();
        self.ui.input(Input::Paste("Go on".into()));
        self.ui.input(Input::Key(KeyCode::Enter.into()));
        self.play(TurnEvent::Accepted {
            usage: Usage::default(),
            cut: None,
            opened_reasoning: false,
            format: Default::default(),
            recalled: Vec::new(),
        });
    }

    fn press(&mut self, key: KeyCode) -> Result<()> {
        self.ui.input(Input::Key(key.into()));
        self.frame()
    }

    /// The longest that one turn of the event loop takes, from `keys` until all is quiet again.
    fn longest_frame(&mut self, typed: &str, keys: &[KeyCode]) -> Result<f64> {
        let (mut longest, mut last_event) = (0.0_f64, Instant::now());
        let mut keys = typed.chars().map(KeyCode::Char).chain(keys.iter().copied()).peekable();
        while keys.peek().is_some() || last_event.elapsed() < QUIET {
            let ((), time) = timed(|| {
                if let Some(key) = keys.next() {
                    self.ui.input(Input::Key(key.into()));
                    last_event = Instant::now();
                }
                while let Ok(event) = self.events.try_recv() {
                    self.ui.handle(event);
                    last_event = Instant::now();
                }
                self.ui.tick(Instant::now());
                self.frame()
            })?;
            longest = longest.max(time);
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(longest)
    }

    /// The mean time from a key to its frame.
    fn keystroke(&mut self) -> Result<f64> {
        let mut keys = SENTENCE.chars().cycle().take(KEYS).map(KeyCode::Char);
        Ok(timed(|| keys.try_for_each(|key| self.press(key)))?.1 / KEYS as f64)
    }

    fn play(&mut self, event: TurnEvent) {
        self.ui.handle(AppEvent::Engine(Event::Turn(self.turn.get(), event)));
    }

    fn write(&mut self, text: &str) -> Result<()> {
        self.play(TurnEvent::Token {
            token: Token { whole: true, ..Token::default() },
            text: text.into(),
            used: 1,
            at: Duration::ZERO,
        });
        self.frame()
    }
}

/// Stores a session with a token record for each word of a reply. A paragraph is two lines.
fn store_turns(home: &Path, turns: usize, paragraphs: usize) -> Result<()> {
    let mut session = Session::new(None);
    for _ in 0..turns {
        let question = session.tree.add(Message::new(session.tree.leaf(), Role::User, PROSE));
        let mut reply = Message::new(Some(question), Role::Assistant, "");
        for word in PROSE.repeat(paragraphs).split_inclusive(' ') {
            reply.push_token(Token { whole: true, ..Token::default() }, word);
        }
        reply.begin_reply(0).stop = Some(StopReason::Eos);
        session.tree.add(reply);
    }
    Store::open(&Paths::under(home).data, Duration::ZERO)?.save(&mut session)?;
    Ok(())
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64() * 1000.0))
}

fn main() -> Result<()> {
    let argument = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let model =
        argument.or(std::env::var("NKEEP_BENCH_MODEL").ok()).context("name a GGUF model")?;
    let model = std::path::absolute(model)?.display().to_string();

    waiting(&model)?;
    println!(
        "{:<26}{:>10}{:>10}{:>10}{:>10}{:>12}",
        "ms, at 120×35", "frame", "inspect", "resize", "open", "1 MB paste"
    );
    let replies = [
        ("100 lines", 0, PROSE.repeat(50), PROSE),
        ("100,000 lines", 0, PROSE.repeat(50_000), PROSE),
        ("the same, in 5,000 turns", 5000, PROSE.into(), PROSE),
        ("5,000 lines of code", 0, format!("```rust\n{}", CODE.repeat(5000)), CODE),
        ("one 5 MB paragraph", 0, SENTENCE.repeat(75_000), SENTENCE),
    ];
    for (name, earlier_turns, text, more) in replies {
        let home = tempfile::tempdir()?;
        store_turns(home.path(), earlier_turns, 9)?;
        let mut screen = Screen::open(home.path(), &model)?;
        screen.start_reply();
        screen.write(&text)?;
        let mut words = more.split_inclusive(' ').cycle().take(FRAMES as usize);
        let ((), frames) = timed(|| words.try_for_each(|word| screen.write(word)))?;
        let toggle_inspector = Input::Key(KeyEvent::new(KeyCode::Char('i'), KeyModifiers::ALT));
        screen.ui.input(toggle_inspector.clone());
        screen.press(KeyCode::End)?;
        let ((), moves) = timed(|| (0..FRAMES).try_for_each(|_| screen.press(KeyCode::Left)))?;
        screen.ui.input(toggle_inspector);
        screen.terminal = terminal(Rect::new(0, 0, 100, 40))?;
        let ((), resize) = timed(|| screen.frame())?;
        screen.ui.into_app().shutdown(screen.events)?;

        let (mut screen, open) = timed(|| Screen::open(home.path(), &model))?;
        let pasted = Input::Paste("0123456789abcde\r".repeat(1 << 16));
        let ((), paste) = timed(|| {
            screen.ui.input(pasted);
            screen.frame()
        })?;
        println!(
            "{name:<26}{:>10.3}{:>10.3}{resize:>10.1}{open:>10.1}{paste:>12.1}",
            frames / f64::from(FRAMES),
            moves / f64::from(FRAMES)
        );
    }
    #[cfg(target_os = "linux")]
    real_binary(&model)?;
    Ok(())
}

/// A keystroke, and the longest frame during slow work, in a short and a long session.
fn waiting(model: &str) -> Result<()> {
    println!("{:<26}{:>10}{:>14}{:>10}{:>10}", "ms", "key", "in 10 MB", "/model", "delete");
    for turns in [500, 50_000] {
        let home = tempfile::tempdir()?;
        store_turns(home.path(), turns, 1)?;
        let mut screen = Screen::open(home.path(), model)?;
        screen.load_model();
        let key = screen.keystroke()?;
        screen.ui.input(Input::Paste("0123456789abcde\r".repeat(10 << 16)));
        let in_large_draft = screen.keystroke()?;
        screen.ui.edited(Ok(String::new()));
        screen.ui.save_now();
        let listing = screen.longest_frame("/model", &[KeyCode::Enter])?;
        screen.press(KeyCode::Esc)?;
        let confirm = [KeyCode::Enter, KeyCode::Down, KeyCode::Enter];
        let deleting = screen.longest_frame("/delete-session", &confirm)?;
        anyhow::ensure!(screen.ui.app().session().tree.is_empty(), "the session was not deleted");
        screen.ui.save_now();
        screen.ui.into_app().shutdown(screen.events)?;
        let name = format!("{turns} turns");
        println!("{name:<26}{key:>10.3}{in_large_draft:>14.3}{listing:>10.1}{deleting:>10.1}");
    }
    Ok(())
}

#[cfg(target_os = "linux")]
fn real_binary(model: &str) -> Result<()> {
    let home = tempfile::tempdir()?;
    let flags = ["-m", model, "--ignore-eos", "-c", "1024"];
    let command = pty::command(env!("CARGO_BIN_EXE_nkeep"), home.path(), &flags);
    let (mut nkeep, first_frame) = timed(|| {
        let mut nkeep = pty::Pty::spawn(command, SIZE.width, SIZE.height);
        nkeep.wait_for("F1 help");
        Ok(nkeep)
    })?;
    println!("first frame: {first_frame:.0} ms after launch");

    // The UI thread's share of a core, and how often it ran, over `span`.
    let watch = |nkeep: &mut pty::Pty, span: Duration| -> Result<(f64, f64)> {
        let path = format!("/proc/{0}/task/{0}/schedstat", nkeep.pid());
        let read = || -> Result<Vec<f64>> {
            Ok(std::fs::read_to_string(&path)?.split_whitespace().flat_map(str::parse).collect())
        };
        let (before, start) = (read()?, Instant::now());
        nkeep.wait_until("the time pass", |_| start.elapsed() > span);
        let after = read()?;
        Ok(((after[0] - before[0]) / start.elapsed().as_nanos() as f64, after[2] - before[2]))
    };
    nkeep.wait_for("tok/s");
    nkeep.send("Tell me a long story.\r");
    nkeep.wait_for("first token");
    let (share, _) = watch(&mut nkeep, Duration::from_secs(4))?;
    println!("streaming: the UI takes {:.2}% of a core", share * 100.0);
    nkeep.send(pty::ESC);
    watch(&mut nkeep, Duration::from_secs(2))?;
    println!("idle: {} wake-ups in 2 s", watch(&mut nkeep, Duration::from_secs(2))?.1);
    Ok(())
}
