//! nkeep's own binary: `ask` through a pipe, and the TUI through a terminal.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::chats::Chat;
use crate::pty::{self, Pty};
use crate::{Ask, Contender, Setup, Timing};

/// 150 words a minute. Enter comes as quickly as any other key.
const KEYSTROKE: Duration = Duration::from_millis(80);
/// What the user takes to find the keys again, and more than restoring a session needs.
const SETTLE: Duration = Duration::from_millis(1500);
pub const BUSY: &str = "Esc stop";

/// A folder of saved sessions. Each measurement gets a copy, and saves into it as usual.
#[derive(Clone)]
pub struct Home {
    pub name: &'static str,
    binary: PathBuf,
    setup: Setup,
    threads: Option<usize>,
    dir: PathBuf,
}

impl Home {
    pub fn new(setup: &Setup, name: &'static str, binary: &Path, scratch: &Path) -> Self {
        let dir = scratch.join(name);
        fs::create_dir_all(&dir).expect("a scratch folder");
        Self {
            name,
            binary: binary.into(),
            setup: setup.clone(),
            threads: Some(setup.threads),
            dir,
        }
    }

    pub fn with_default_threads(&self) -> Self {
        Self { threads: None, ..self.clone() }
    }

    fn flags(&self, ask: Ask, extra: &[&str]) -> Vec<String> {
        let model = &self.setup.model;
        let numbers = [("-c", self.setup.window()), ("-n", ask.tokens), ("-s", ask.seed)];
        let numbers = numbers
            .into_iter()
            .chain(self.threads.map(|count| ("-t", count)))
            .flat_map(|(flag, number)| [flag.to_owned(), number.to_string()]);
        let words = [
            "-m",
            model.to_str().expect("a UTF-8 path"),
            "--ignore-eos",
            "--session",
            ask.chat.name,
        ];
        // `--ignore-eos` turns DRY on, and the peers run without it.
        let no_penalties = ["--dry-multiplier", "0"];
        numbers
            .chain(words.iter().chain(&no_penalties).chain(extra).map(|&word| word.to_owned()))
            .collect()
    }

    fn marker(&self, chat: &Chat) -> PathBuf {
        self.dir.join(format!("{}.json", chat.name))
    }

    fn copy(&self) -> TempDir {
        fn copy_into(from: &Path, to: &Path) -> std::io::Result<()> {
            fs::create_dir_all(to)?;
            for entry in fs::read_dir(from)? {
                let (source, target) =
                    entry.map(|entry| (entry.path(), to.join(entry.file_name())))?;
                match source.extension() {
                    _ if source.is_dir() => copy_into(&source, &target)?,
                    // Snapshots are replaced, never written to.
                    Some(extension) if extension == "snapshot" => fs::hard_link(source, target)?,
                    _ => drop(fs::copy(source, target)?),
                }
            }
            Ok(())
        }
        let copy = TempDir::new_in(self.dir.parent().expect("a parent")).expect("a scratch folder");
        copy_into(&self.dir, copy.path()).expect("the sessions can be copied");
        copy
    }

    /// Starts the TUI on a session, without waiting for it.
    pub fn launch(&self, ask: Ask, extra: &[&str]) -> Screen {
        let home = self.copy();
        let flags = self.flags(ask, extra);
        let mut command = pty::command(
            &self.binary,
            home.path(),
            &flags.iter().map(String::as_str).collect::<Vec<_>>(),
        );
        std::env::vars()
            .filter(|(name, _)| name.starts_with("GGML_") || name == "LD_LIBRARY_PATH")
            .for_each(|(name, value)| command.env(name, value));
        let launched = Instant::now();
        let mut pty = Pty::spawn(command, 120, 35);
        pty.wait_for("nkeep");
        Screen { pty, launched, _home: home }
    }

    /// The same, once the model has loaded and the user has had a look.
    pub fn open(&self, ask: Ask, extra: &[&str]) -> Screen {
        let mut screen = self.launch(ask, extra);
        screen.wait_for_status("tok/s", true);
        screen.idle(SETTLE);
        screen
    }
}

pub struct Screen {
    pub pty: Pty,
    pub launched: Instant,
    _home: TempDir,
}

impl Screen {
    pub fn idle(&mut self, time: Duration) {
        std::thread::sleep(time);
        while self.pty.pump() {}
    }

    /// Waits until the hints and the status line have `text`, or lack it. The chats are made from
    /// the manual, so the transcript can have the same words.
    pub fn wait_for_status(&mut self, text: &str, is_shown: bool) {
        self.pty.wait_until(text, |pty| {
            pty.text().lines().rev().take(2).any(|row| row.contains(text)) == is_shown
        });
    }

    pub fn type_slowly(&mut self, text: &str) {
        for key in text.chars() {
            let next = Instant::now() + KEYSTROKE;
            self.pty.send(key.encode_utf8(&mut [0; 4]));
            self.pty.pump();
            std::thread::sleep(next.saturating_duration_since(Instant::now()));
        }
    }

    /// Pastes `text`, presses Enter, and returns the time until a frame shows the first token.
    pub fn send(&mut self, text: &str) -> Duration {
        let pressed = Instant::now();
        if !text.is_empty() {
            self.pty.paste(text);
        }
        self.pty.send("\r");
        self.wait_for_status("first token", true);
        pressed.elapsed()
    }

    /// Keeps the first of several replies.
    pub fn leave_comparison(&mut self, replies: usize) {
        if replies > 1 {
            self.pty.send(pty::ESC);
        }
        self.idle(Duration::from_millis(500));
    }

    /// The status line's figure for the whole reply.
    fn final_rate(&mut self) -> f64 {
        self.wait_for_status(BUSY, false);
        let text = self.pty.text();
        let before =
            text.rsplit_once(" tok/s").and_then(|(before, _)| before.split_whitespace().last());
        before.and_then(|rate| rate.parse().ok()).unwrap_or(f64::NAN)
    }
}

pub struct Tui(pub Home);

impl Contender for Tui {
    fn name(&self) -> String {
        self.0.name.into()
    }

    fn ask(&mut self, ask: Ask) -> Timing {
        let mut screen = self.0.open(ask, &[]);
        Timing { first_token: screen.send(ask.question), tokens_per_second: screen.final_rate() }
    }

    fn warm(&mut self, chat: &Chat) {
        OneShot::new(&self.0, &[]).warm(chat);
    }
}

pub struct OneShot {
    home: Home,
    name: String,
    flags: Vec<String>,
    peak_memory: Option<f64>,
    /// From the last launch to its first token.
    pub launch_time: Duration,
    /// In the last reply, as a multiple of the median gap between its tokens.
    pub longest_gap: f64,
}

impl OneShot {
    /// The flags are part of its name.
    pub fn new(home: &Home, flags: &[&str]) -> Self {
        let name = [&[home.name, "ask"], flags].concat().join(" ");
        let (peak_memory, launch_time, longest_gap) = Default::default();
        Self { home: home.clone(), name, flags: Vec::new(), peak_memory, launch_time, longest_gap }
            .with_hidden(flags)
    }

    pub fn with_hidden(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|&flag| flag.to_owned()));
        self
    }
}

impl Contender for OneShot {
    fn name(&self) -> String {
        self.name.clone()
    }

    /// The first question after a chat saves it, and so is answered cold.
    fn ask(&mut self, ask: Ask) -> Timing {
        let (messages, copy) = (self.home.marker(ask.chat), self.home.copy());
        let mut command = Command::new(&self.home.binary);
        command.args(["ask", "--json"]).args(self.home.flags(ask, &[])).args(&self.flags);
        if messages.exists() {
            command.arg(ask.question).env("NKEEP_HOME", copy.path());
        } else {
            fs::write(&messages, ask.chat.messages(ask.question).to_string())
                .expect("a scratch file");
            command.arg("--messages").arg(&messages).env("NKEEP_HOME", &self.home.dir);
        }
        let launched = Instant::now();
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().expect("nkeep starts");
        let (mut tokens, mut last) = (Vec::new(), String::new());
        for line in
            BufReader::new(child.stdout.take().expect("a pipe")).lines().map_while(Result::ok)
        {
            tokens.extend(line.starts_with(r#"{"event":"token""#).then(Instant::now));
            if tokens.len() == 1 && last.is_empty() {
                self.peak_memory = crate::peak_memory_of(child.id());
            }
            last = line;
        }
        assert!(child.wait().is_ok_and(|status| status.success()), "{last}");
        self.launch_time = tokens[0] - launched;
        let mut gaps: Vec<_> =
            tokens.windows(2).map(|two| (two[1] - two[0]).as_secs_f64()).collect();
        if let Some(longest) = gaps.iter().copied().max_by(f64::total_cmp) {
            self.longest_gap = longest / crate::results::median(&mut gaps);
        }
        // The peers have their model loaded already.
        let done: Value = serde_json::from_str(&last).expect("a summary");
        let first_token =
            Duration::from_secs_f64(done["first_token_ms"].as_f64().expect("a time") / 1e3);
        Timing { first_token, ..Timing::of(launched, &tokens) }
    }

    fn warm(&mut self, chat: &Chat) {
        if !self.home.marker(chat).exists() {
            self.ask(Ask { chat, question: "Thanks.", tokens: 1, seed: 0 });
        }
    }

    fn peak_memory(&self) -> Option<f64> {
        self.peak_memory
    }
}
