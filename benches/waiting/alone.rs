//! The scenarios in which nkeep is measured against itself.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use crate::chats::{Chats, STORIES};
use crate::ours::{BUSY, Home, OneShot};
use crate::results::{Results, Unit};
use crate::{Contender, Setup, stock};

const TOKENS: usize = 150;

/// The longest wait for a token while a reply runs through a swap.
pub fn swap_gap(setup: &Setup, chats: &Chats, homes: &[Home]) {
    let chat = chats.second.newer_half();
    let length = stock::tokenize(&chats.vocabulary, &chat.messages(STORIES[0])).len();
    let window = length + length / 5;
    let (mut gaps, mut speed) = (Results::new(Unit::Gaps), Results::new(Unit::TokensPerSecond));
    for ask in setup.asks(&chat, &STORIES, window - length + 40) {
        for home in homes {
            let mut ours = OneShot::new(home, &[]).with_hidden(&["-c", &window.to_string()]);
            ours.warm(&chat);
            speed.add(&ours.name(), ours.ask(ask).tokens_per_second);
            gaps.add(&ours.name(), ours.longest_gap);
        }
    }
    gaps.print(&format!("The longest gap at a swap, in a window of {window}"));
    speed.print("Decoding through that swap");
}

/// `/compare` with several seeds, against one reply.
pub fn together(setup: &Setup, chats: &Chats, home: &Home) -> Results {
    let mut results = Results::new(Unit::TokensPerSecond);
    for ask in setup.asks(&chats.empty, &STORIES, TOKENS) {
        let mut screen = home.open(ask, &["--no-speculate"]);
        screen.send(ask.question);
        screen.wait_for_status(BUSY, false);
        for (replies, command) in [(3, "/compare 3\r"), (4, "/compare 4\r"), (1, "/regenerate\r")] {
            let started = Instant::now();
            screen.pty.send(command);
            screen.wait_for_status(BUSY, true);
            screen.wait_for_status(BUSY, false);
            let rate = (replies * TOKENS) as f64 / started.elapsed().as_secs_f64();
            results.add(&format!("{replies} at once"), rate);
            screen.leave_comparison(replies);
        }
    }
    results
}

pub fn draft_model(setup: &Setup, chats: &Chats, home: &Home) -> Option<Results> {
    let draft = setup.draft.as_ref()?.to_str()?;
    let greedy = |flags| OneShot::new(home, flags).with_hidden(&["--temp", "0"]);
    let drafted = OneShot::new(home, &[]).with_hidden(&["--temp", "0", "-md", draft]);
    let mut contenders = [("with the draft model", drafted), ("without", greedy(&[]))];
    let mut results = Results::new(Unit::TokensPerSecond);
    for ask in setup.asks(&chats.empty, &STORIES, TOKENS) {
        for (name, ours) in &mut contenders {
            ours.warm(&chats.empty);
            results.add(name, ours.ask(ask).tokens_per_second);
        }
    }
    Some(results)
}

/// The default against fixed numbers of threads, while another thread spins.
pub fn busy(setup: &Setup, chats: &Chats, home: &Home) -> Results {
    let most = nkeep::engine::default_threads();
    let mut counts = vec![most, (most - 1).max(1), most.div_ceil(2)];
    counts.dedup();
    let home = home.with_default_threads();
    let fixed = counts.iter().map(|count| OneShot::new(&home, &["-t", &count.to_string()]));
    let mut contenders: Vec<_> = std::iter::once(OneShot::new(&home, &[])).chain(fixed).collect();
    contenders[0].warm(&chats.empty);

    let (mut results, done) = (Results::new(Unit::TokensPerSecond), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                std::hint::spin_loop()
            }
        });
        for ask in setup.asks(&chats.empty, &STORIES, TOKENS) {
            for ours in &mut contenders {
                results.add(&ours.name(), ours.ask(ask).tokens_per_second);
            }
        }
        done.store(true, Ordering::Relaxed);
    });
    results
}
