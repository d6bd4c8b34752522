//! The chat screen on the real engine, in this process, with every feature within reach.

use std::net::Ipv4Addr;
use std::path::Path;
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyEvent};
use image::ImageFormat;
use nkeep::app::{App, AppEvent, Events, Limit, Start};
use nkeep::chat::{Message, Part, Role, Span, SpanKind, StopReason, ToolCall};
use nkeep::cli::start_app;
use nkeep::config::Config;
use nkeep::engine::{self, Constraint, TurnEvent};
use nkeep::tui::{Colours, Key, Ui};
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use crate::attach::samples::{pdf, picture, typeset};
use crate::server::client::Client;
use crate::support::scripted::launch;
use crate::support::{Encoder, Kind, fixture, projector_fixture};

/// A PDF, an image, a folder and a text. None has an extension, so that no dot is in play.
pub const ATTACHMENTS: [&str; 4] = ["paper", "photo", "folder", "notes"];

type IsInUse = fn(&App) -> bool;

/// Each with whether the app shows it in use.
pub const FEATURES: [(&str, IsInUse); 13] = [
    ("background", |app| app.background_replies() > 0),
    ("recall", |app| any(app, |m| m.reply.as_ref().is_some_and(|it| !it.recalled.is_empty()))),
    ("summary", |app| any(app, |m| m.summary.is_some())),
    ("pin", |app| any(app, |m| m.is_pinned())),
    ("note", |app| !app.session().note.is_empty()),
    ("pdf", |app| any(app, |m| m.text.contains("[Page 1]\nQuinces"))),
    ("folder", |app| any(app, |m| m.text.contains("Second leaf"))),
    ("image", |app| {
        any(app, |m| m.parts().any(|p| matches!(p, Part::Image(i) if i.name == "photo")))
    }),
    ("approval", |app| app.approval().is_some()),
    ("tool", |app| any(app, |m| m.role == Role::Tool)),
    ("compare", |app| app.comparison().is_some()),
    ("profile", |app| app.session().settings.profile.is_some()),
    ("serve", |app| app.guest_turns() > 0),
];

/// Of the newest messages.
fn any(app: &App, is_so: impl Fn(&Message) -> bool) -> bool {
    app.session().tree.branch().iter().rev().take(6).any(|message| is_so(message))
}

/// nkeep converts a document by starting its own program again, which here is the tests.
#[used]
#[allow(unsafe_code)]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn convert() {
        nkeep::attach::convert_if_asked().inspect(|_| std::process::exit(0));
    }
    convert
};

/// It lives in the working folder. Effects, such as the editor, are dropped.
pub struct Desk {
    pub ui: Ui,
    pub events: Events,
    pub screen: Terminal<TestBackend>,
    /// A random model writes no calls, so the next reply that ends is given one.
    pub calls_a_tool: bool,
    /// The names of the features that have been seen in use.
    pub used: std::collections::BTreeSet<&'static str>,
}

impl Desk {
    pub fn start(kind: Kind, reply_tokens: usize, writes_summaries: bool) -> Self {
        let mut launch = launch(Path::new("."));
        launch.config = write_files();
        launch.flags.model = Some(fixture(kind).display().to_string());
        launch.flags.ctx_size = Some(512);
        (launch.reply.limit, launch.reply.ignore_eos) = (Limit::Tokens(reply_tokens), true);
        launch.reply.constraint = Some(Constraint::Gbnf("root ::= [^/.~]*".into()));
        launch.start = Start::Named("disc".into());
        let config = &mut launch.config;
        (config.titles, config.summary) = (writes_summaries, Some(writes_summaries));
        config.engine.projector = Some(projector_fixture(Encoder::Grid));
        config.engine.image_tokens.max = Some(16);
        config.mcp = vec![crate::mcp::server::config("demo", &std::env::current_dir().unwrap())];
        crate::mcp::server::only(&mut config.mcp[0], "add");
        let (app, events) = start_app(launch).unwrap();
        Self {
            ui: Ui::new(app, Colours::Sixteen).unwrap(),
            events,
            screen: Terminal::new(TestBackend::new(120, 35)).unwrap(),
            calls_a_tool: false,
            used: Default::default(),
        }
    }

    pub fn input(&mut self, event: Event) {
        self.ui.input(event);
        self.ui.take_effects();
    }

    /// After a `pause`, a question takes an answer and what is due is saved.
    pub fn catch_up(&mut self, pause: Duration) {
        self.note_features();
        for _ in 0..self.events.len() {
            let mut event = self.events.try_recv().unwrap();
            self.add_a_call(&mut event);
            self.ui.handle(event);
            self.note_features();
        }
        self.ui.tick(Instant::now() + pause);
    }

    fn note_features(&mut self) {
        let in_use = FEATURES.iter().filter(|(_, is_used)| is_used(self.ui.app()));
        self.used.extend(in_use.map(|&(name, _)| name));
    }

    fn add_a_call(&mut self, event: &mut AppEvent) {
        if let AppEvent::Engine(engine::Event::Turn(turn, TurnEvent::Done { stop, .. })) = event
            && *stop == StopReason::Limit
            && self.ui.app().active_reply().is_some()
            && std::mem::take(&mut self.calls_a_tool)
        {
            let arguments = r#"{"a":1,"b":2,"c":"\u001b[2J\u200b"}"#.into();
            let call = ToolCall { id: turn.to_string(), name: "add".into(), arguments };
            let call = TurnEvent::ToolCall(Span { range: 0..0, kind: SpanKind::ToolCall(call) });
            self.ui.handle(AppEvent::Engine(engine::Event::Turn(*turn, call)));
            *stop = StopReason::Eos;
        }
    }

    pub fn draw(&mut self) {
        self.ui.layout(self.screen.size().unwrap().into());
        let frame = self.screen.draw(|frame| self.ui.render(frame)).unwrap();
        assert!(frame.buffer.content.iter().all(|cell| !cell.symbol().contains(char::is_control)));
    }

    /// The text that a screen of this size would show.
    pub fn shown(&mut self, columns: u16, rows: u16) -> String {
        let mut screen = Terminal::new(TestBackend::new(columns, rows)).unwrap();
        self.ui.layout(screen.get_frame().area());
        screen.draw(|frame| self.ui.render(frame)).unwrap();
        screen.backend().to_string()
    }

    /// For the port that the status line shows as served.
    pub fn client(&mut self) -> Option<Client> {
        let shown = self.shown(200, 16);
        let port = shown.split_once("serving :")?.1.split(|c: char| !c.is_ascii_digit()).next()?;
        Some(Client((Ipv4Addr::LOCALHOST, port.parse().ok()?).into()))
    }
}

pub fn key(name: &str) -> Event {
    let Key { code, modifiers } = Key::parse(name).unwrap();
    Event::Key(KeyEvent::new(code, modifiers))
}

/// What attaches one of the [`ATTACHMENTS`].
pub fn attaching(name: &str) -> [Event; 5] {
    [Event::Paste(" ".into()), key("@"), Event::Paste(name.into()), key("tab"), key("space")]
}

fn write_files() -> Config {
    let other = fixture(Kind::Sliding);
    let config = format!(
        "engine.threads = 1\nserve.port = 0\n\
         profiles.terse = {{ system = 'Be terse', preset = 'precise' }}\n\
         profiles.other = {{ model = {other:?}, tools = [] }}"
    );
    std::fs::create_dir("folder").unwrap();
    for (name, bytes) in [
        ("paper", pdf(&[typeset("Quinces ripen late").as_str(); 2])),
        ("photo", picture(ImageFormat::Png)),
        ("folder/first", "First leaf".into()),
        ("folder/second", "Second leaf".into()),
        ("notes", "Notes that are larger than the window\n".repeat(40).into()),
        ("profiles", config.into()),
    ] {
        std::fs::write(name, bytes).unwrap();
    }
    Config::load(Path::new("profiles")).unwrap()
}
