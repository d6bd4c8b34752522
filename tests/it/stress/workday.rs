//! Rounds of work that use every feature, in one conversation that grows. It prints the processor
//! time and memory for every tenth. `NKEEP_SOAK_ROUNDS` sets how many run.

use std::time::Duration;

use crossterm::event::Event;
use nkeep::app::App;
use serde_json::json;

use super::desk::{ATTACHMENTS, Desk, FEATURES, attaching, key};
use super::{part_to_play, rerun, resident_bytes};
use crate::server::client::{CHAT, question};
use crate::support::binary::{Home, wait_until};
use crate::support::{Kind, number_from_env};

const REPLY_TOKENS: usize = 40;
/// Its messages and their tokens' records, with room to spare.
const BYTES_PER_ROUND: u64 = 256 << 10;
const SLACK: u64 = 32 << 20;

struct Worker(Desk);

impl Worker {
    fn round(&mut self, number: u64) {
        self.enter(&format!("/note Round {number}"));
        self.enter(["/profile terse", "/preset creative"][number as usize % 2]);
        for name in ATTACHMENTS {
            attaching(name).into_iter().for_each(|event| self.0.input(event));
            self.send(&format!("My {name} number {number} is here"));
            self.finish_work();
        }
        self.0.calls_a_tool = true;
        self.send("Add one and two");
        self.finish_work();
        self.enter("/compact");
        self.finish_work();

        self.send(&format!("Where is my paper number {}?", number / 2));
        self.enter("/new");
        self.send("Meanwhile");
        let client = self.0.client().expect("a port");
        let body = question("Hi", json!({"max_tokens": REPLY_TOKENS, "ignore_eos": true}));
        let request = std::thread::spawn(move || client.send(CHAT, &body).ok());
        self.work_until(|_| request.is_finished());
        request.join().unwrap();
        self.finish_work();
        self.enter("/open disc");

        self.enter("/compare 3");
        self.finish_work();
        self.0.input(key("2"));
        self.enter("/pin");
        self.send("Go on");
        self.finish_work();
        // Pins may take only half of the window, so that one is undone.
        for name in ["shift+tab", "up", "up", "p", "esc"] {
            self.0.input(key(name));
        }
    }

    fn enter(&mut self, command: &str) {
        self.0.input(Event::Paste(command.into()));
        self.0.input(key("enter"));
        assert!(self.0.ui.app().draft().is_empty(), "{}", self.0.shown(120, 35));
        self.0.catch_up(Duration::ZERO);
    }

    /// With whatever is attached. It returns before the reply has been seen to end.
    fn send(&mut self, text: &str) {
        let is_sent = |app: &App| app.draft().is_empty();
        self.0.input(Event::Paste(text.into()));
        self.0.input(key("enter"));
        if !is_sent(self.0.ui.app()) {
            self.work_until(is_sent);
        }
    }

    fn finish_work(&mut self) {
        self.work_until(|app| {
            let uses_a_tool = app.approval().is_some() || app.running_tool().is_some();
            !(app.has_open_turn()
                || app.background_replies() > 0
                || app.is_summarising()
                || uses_a_tool)
        });
    }

    fn work_until(&mut self, is_done: impl Fn(&App) -> bool) {
        wait_until(|| {
            self.0.catch_up(Duration::from_secs(1));
            if self.0.ui.app().approval().is_some() {
                self.0.draw();
                self.0.catch_up(Duration::from_secs(2));
                self.0.input(key("f6"));
            }
            is_done(self.0.ui.app())
        });
        self.0.draw();
    }
}

/// Of this process, which does not count the time that other programs take.
fn processor_millis() -> u64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let ticks = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2);
    ticks.map(|ticks| 10 * ticks.parse::<u64>().unwrap()).sum()
}

fn work(rounds: u64) {
    let mut worker = Worker(Desk::start(Kind::Plain, REPLY_TOKENS, false));
    worker.work_until(|app| app.model_info().is_some() && !app.toolbox().is_starting());
    worker.enter("/serve on");
    let (step, mut sizes, mut spent) = (rounds.div_ceil(10), Vec::new(), processor_millis());
    println!("\nsoak: rounds messages ms/round memory");
    for number in 1..=rounds {
        worker.round(number);
        if number % step == 0 {
            let each = (processor_millis() - spent) / step;
            let (memory, app) = (resident_bytes("self"), worker.0.ui.app());
            let messages = app.session().tree.messages().count();
            println!("soak: {number:6} {messages:8} {each:8} {:3} MB", memory / 1_000_000);
            sizes.push(memory);
            spent = processor_millis();
        }
    }
    let unused = FEATURES.iter().filter(|(name, _)| !worker.0.used.contains(name));
    assert_eq!(Vec::from_iter(unused.map(|&(name, _)| name)), [""; 0]);
    assert!(sizes[sizes.len() - 1] <= sizes[0] + rounds * BYTES_PER_ROUND + SLACK);
    let Desk { ui, events, .. } = worker.0;
    ui.into_app().shutdown(events).unwrap();
}

#[test]
fn every_feature_in_turn_keeps_working_in_bounded_memory() {
    if let Some(rounds) = part_to_play() {
        return work(rounds.parse().unwrap());
    }
    let (home, rounds) = (Home::new(), number_from_env("NKEEP_SOAK_ROUNDS", 2));
    let mut soak = rerun(home.path(), &rounds.to_string());
    // Each wait inside has its own deadline.
    while soak.pump() || !soak.has_exited() {}
    let (status, text) = (soak.wait_for_exit(), soak.text());
    assert!(status.success(), "{}", text.trim());
    text.lines().filter_map(|line| line.strip_prefix("soak:")).for_each(|line| println!("{line}"));
}
