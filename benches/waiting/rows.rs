//! The scenarios. Contenders take turns within each, so that they meet the same machine.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::ValueEnum;

use crate::chats::{Chat, Chats, STORIES, TO_EDIT, TO_PROOFREAD, TYPED};
use crate::ours::{BUSY, Home, OneShot, Tui};
use crate::peers::{Server, llama_completion};
use crate::results::{Results, Unit};
use crate::stock::{self, Stock};
use crate::{Ask, Contender, Setup, alone, pty, serving, stopping};

const PROSE_TOKENS: usize = 100;
/// Short of the end of each text.
const REWRITE_TOKENS: usize = 125;
const READING_TIME: Duration = Duration::from_secs(5);
/// A contender that takes longer than this over one measurement is not asked to repeat it.
const PATIENCE: Duration = Duration::from_secs(12);
const SHORT_QUESTIONS: [&str; 3] = ["Why is that?", "What comes next?", "Give me an example."];

/// In the order that costs the peers the least re-evaluation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Row {
    Short,
    Cold,
    Prose,
    Proofread,
    Edit,
    Typed,
    Recall,
    Launch,
    Deep,
    Switch,
    Swap,
    Stop,
    Gap,
    Together,
    Serve,
    Draft,
    Busy,
}

struct Field<'a> {
    setup: &'a Setup,
    chats: &'a Chats,
    /// This build first.
    homes: Vec<Home>,
    /// Stock first.
    peers: Vec<Box<dyn Contender>>,
}

pub fn run(setup: &Setup) {
    let scratch = tempfile::tempdir().expect("a scratch folder");
    let chats = Chats::new(setup);
    let mut peers: Vec<Box<dyn Contender>> =
        vec![Box::new(Stock::start(&scratch.path().join("no-state")))];
    let servers = [Server::llama(setup), Server::ollama(setup, scratch.path())];
    peers
        .extend(servers.into_iter().flatten().map(|server| Box::new(server) as Box<dyn Contender>));
    peers.iter_mut().for_each(|peer| peer.warm(&chats.empty));
    let builds = [("nkeep", Some(&setup.nkeep)), ("baseline", setup.baseline.as_ref())];
    let home = |(name, binary): (_, Option<&PathBuf>)| {
        Some(Home::new(setup, name, binary?, scratch.path()))
    };
    let homes = builds.into_iter().filter_map(home).collect();
    let mut field = Field { setup, chats: &chats, homes, peers };
    println!(
        "{} threads, chats of {} tokens. Each ratio is the first line's against that line.",
        setup.threads, setup.depth
    );

    for &row in
        Row::value_variants().iter().filter(|row| setup.rows.is_empty() || setup.rows.contains(row))
    {
        let stories = STORIES.map(String::from);
        let proofs = TO_PROOFREAD.map(|text| {
            format!("Fix the spelling in this text, and write it out in full:\n\n{text}")
        });
        let edits = TO_EDIT.map(|text| {
            format!("Change Anna to Maria in this text, and write it out in full:\n\n{text}")
        });
        match row {
            Row::Short => field
                .decode(&chats.empty, &stories, 3 * PROSE_TOKENS)
                .print("Decoding in a short chat"),
            Row::Cold => field.cold(),
            Row::Prose => field
                .decode(&chats.first, &stories, PROSE_TOKENS)
                .print("Decoding prose, one chat deep"),
            Row::Edit => field
                .decode(&chats.first, &edits, REWRITE_TOKENS)
                .print("Changing a name in a text, one chat deep"),
            Row::Proofread => field
                .decode(&chats.first, &proofs, REWRITE_TOKENS)
                .print("Proofreading, one chat deep"),
            Row::Typed => field.typed().print("Enter to first token, after typing"),
            Row::Recall => field.recall().print("The same, with recalled passages"),
            Row::Launch => field.launch(scratch.path()).print("Launch to first token"),
            Row::Deep => field
                .decode(&chats.both, &stories, PROSE_TOKENS)
                .print("Decoding prose, two chats deep"),
            Row::Switch => field.switch().print("Back to another chat, to first token"),
            Row::Swap => field.swap().print("First token of the turn that needs a swap"),
            Row::Stop => field.stop().print("Esc"),
            Row::Gap => alone::swap_gap(setup, &chats, &field.homes),
            Row::Together => {
                alone::together(setup, &chats, &field.homes[0]).print("Replies at once, in total")
            }
            Row::Serve => serving::run(setup, scratch.path())
                .print("Four clients with 1,000-token prompts, replies in total"),
            Row::Draft => {
                if let Some(results) = alone::draft_model(setup, &chats, &field.homes[0]) {
                    results.print("Greedy prose");
                }
            }
            Row::Busy => {
                alone::busy(setup, &chats, &field.homes[0]).print("Decoding beside a busy process")
            }
        }
    }
}

impl<'a> Field<'a> {
    fn warm_ours(&self, chat: &Chat) {
        self.homes.iter().for_each(|home| OneShot::new(home, &[]).warm(chat));
    }

    fn warm_all(&mut self, chat: &Chat) {
        self.warm_ours(chat);
        self.peers.iter_mut().for_each(|peer| peer.warm(chat));
    }

    fn decode(&mut self, chat: &Chat, questions: &[String], tokens: usize) -> Results {
        self.warm_all(chat);
        let mut ours: Vec<Box<dyn Contender>> = Vec::new();
        for home in &self.homes {
            ours.extend([Box::new(Tui(home.clone())) as _, Box::new(OneShot::new(home, &[])) as _]);
        }
        ours.push(Box::new(OneShot::new(&self.homes[0], &["--no-speculate"])));
        ours.retain(|contender| self.setup.includes(&contender.name()));
        // Those up to here always repeat, since the closest ratios are theirs.
        let stock = ours.len();
        let mut too_slow = Vec::new();
        let mut results = Results::new(Unit::TokensPerSecond);
        for ask in self.setup.asks(chat, questions, tokens) {
            for (index, contender) in ours.iter_mut().chain(&mut self.peers).enumerate() {
                if !too_slow.contains(&index) {
                    let started = Instant::now();
                    results.add(&contender.name(), contender.ask(ask).tokens_per_second);
                    too_slow
                        .extend((index > stock && started.elapsed() > PATIENCE).then_some(index));
                }
            }
        }
        results
    }

    fn cold(&mut self) {
        let (mut speed, mut memory) =
            (Results::new(Unit::TokensPerSecond), Results::new(Unit::Megabytes));
        let one_shot = |home| Box::new(OneShot::new(home, &[])) as Box<dyn Contender>;
        let mut ours: Vec<_> = self.homes.iter().map(one_shot).collect();
        for chat in [&self.chats.second, &self.chats.first] {
            for contender in ours.iter_mut().chain(&mut self.peers) {
                let timing = contender.ask(Ask { chat, question: "Thanks.", tokens: 1, seed: 0 });
                speed.add(
                    &contender.name(),
                    self.setup.depth as f64 / timing.first_token.as_secs_f64(),
                );
                contender
                    .peak_memory()
                    .into_iter()
                    .for_each(|peak| memory.add(&contender.name(), peak));
            }
        }
        speed.print("Evaluating a cold prompt");
        memory.print("Peak memory while doing so");
    }

    fn typed(&mut self) -> Results {
        self.warm_all(&self.chats.first);
        let mut results = Results::new(Unit::Millis);
        for ask in self.setup.asks(&self.chats.first, &TYPED, 1) {
            for home in &self.homes {
                let mut screen = home.open(ask, &[]);
                screen.type_slowly(ask.question);
                results.add_time(home.name, screen.send(""));
            }
            self.peers
                .iter_mut()
                .for_each(|peer| results.add_time(&peer.name(), peer.ask(ask).first_token));
        }
        results
    }

    /// nkeep's chat is twice as long as its window. The peers have a chat of that window's length.
    fn recall(&mut self) -> Results {
        let (chat, window) = (self.chats.both.with_facts(), self.setup.depth.to_string());
        let flags = ["-c", &window];
        OneShot::new(&self.homes[0], &flags).warm(&chat);
        self.peers.iter_mut().for_each(|peer| peer.warm(&self.chats.first));
        let mut results = Results::new(Unit::Millis);
        for ask in self.setup.asks(&chat, &TYPED, 1) {
            let mut screen = self.homes[0].open(ask, &flags);
            screen.idle(READING_TIME);
            screen.type_slowly(ask.question);
            results.add_time(self.homes[0].name, screen.send(""));
            screen.pty.wait_for("recalled");
            for peer in &mut self.peers {
                let timing = peer.ask(Ask { chat: &self.chats.first, ..ask });
                results.add_time(&peer.name(), timing.first_token);
            }
        }
        results
    }

    fn launch(&mut self, scratch: &Path) -> Results {
        let (chat, cache) = (&self.chats.first, &scratch.join("prompt.cache"));
        self.warm_ours(chat);
        let state = scratch.join("stock.state");
        let mut stock = Stock::start(&state);
        stock.warm(chat);
        stock.save();
        drop(stock);
        let complete = |question| {
            llama_completion(
                self.setup,
                cache,
                &stock::render(&self.chats.vocabulary, &chat.messages(question)),
            )
        };
        complete("Thanks.");
        let mut results = Results::new(Unit::Millis);
        for ask in self.setup.asks(chat, &SHORT_QUESTIONS, 1) {
            for home in &self.homes {
                let mut screen = home.launch(ask, &[]);
                screen.send(ask.question);
                results.add_time(home.name, screen.launched.elapsed());
                drop(screen);
                let mut one_shot = OneShot::new(home, &[]);
                one_shot.ask(ask);
                results.add_time(&one_shot.name(), one_shot.launch_time);
            }
            let launched = Instant::now();
            let mut stock = Stock::start(&state);
            stock.ask(ask);
            results.add_time("stock", launched.elapsed());
            drop(stock);
            complete(ask.question)
                .into_iter()
                .for_each(|time| results.add_time("llama-completion", time));
        }
        results
    }

    /// A turn in one chat, a turn in the other, and back with no pause to type.
    fn switch(&mut self) -> Results {
        let Chats { first, second, .. } = self.chats;
        self.warm_ours(second);
        self.warm_all(first);
        let mut results = Results::new(Unit::Millis);
        let mut too_slow = Vec::new();
        for ask in self.setup.asks(first, &SHORT_QUESTIONS, 1) {
            for home in &self.homes {
                let mut screen = home.open(ask, &[]);
                let mut visit = |chat: &Chat, question| {
                    let started = Instant::now();
                    screen.pty.send(&format!("/open {}\r", chat.name));
                    screen.pty.wait_for(&format!("nkeep · {}", chat.name));
                    screen.send(question);
                    let waited = started.elapsed();
                    screen.idle(Duration::from_secs(1));
                    waited
                };
                visit(first, "Thanks.");
                visit(second, "Thanks.");
                results.add_time(home.name, visit(first, ask.question));
            }
            for peer in &mut self.peers {
                if !too_slow.contains(&peer.name()) {
                    peer.warm(second);
                    let started = Instant::now();
                    results.add_time(&peer.name(), peer.ask(ask).first_token);
                    too_slow.extend((started.elapsed() > PATIENCE).then_some(peer.name()));
                }
            }
        }
        results
    }

    /// The chat just fits the window, and the question does not.
    fn swap(&mut self) -> Results {
        let chat = &self.chats.first;
        self.warm_ours(chat);
        self.peers[0].warm(chat);
        let ask = self.setup.asks(chat, &TYPED, 1)[0];
        let mut results = Results::new(Unit::Millis);
        for home in &self.homes {
            let mut screen = home.open(ask, &["-c", &(self.setup.depth + 48).to_string()]);
            screen.idle(READING_TIME);
            screen.type_slowly(ask.question);
            results.add_time(home.name, screen.send(""));
        }
        results.add_time(
            "stock",
            self.peers[0].ask(Ask { chat: &chat.newer_half(), ..ask }).first_token,
        );
        results
    }

    fn stop(&mut self) -> Results {
        let mut results = Results::new(Unit::Millis);
        for ask in self.setup.asks(&self.chats.empty, &TO_PROOFREAD, 1000) {
            let mut screen = self.homes[0].open(ask, &[]);
            screen.pty.paste(ask.question);
            screen.pty.send("\r");
            screen.wait_for_status(BUSY, true);
            let pressed = Instant::now();
            screen.pty.send(pty::ESC);
            screen.wait_for_status(BUSY, false);
            results.add_time("shown", pressed.elapsed());
            drop(screen);
            for (stage, time) in stopping::engine_free_after_stop(self.setup, &ask.question[..256])
            {
                results.add_time(stage, time);
            }
        }
        results
    }
}
