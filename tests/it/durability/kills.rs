//! `kill -9` at any moment. `NKEEP_KILLS` sets how many each test deals out.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{ask_args, home_with, open_tui, replies_on_screen, reply_to, stored, tui_args};
use crate::support::binary::Home;
use crate::support::pty::Pty;
use crate::support::{Kind, number_from_env};

/// How much of a reply may be lost.
const GRACE: Duration = Duration::from_secs(1);
/// A longer silence means that the machine did not let nkeep run, and so not save either.
const LONGEST_GAP: Duration = Duration::from_millis(100);
const SESSIONS: [&str; 3] = ["a", "b", "c"];

/// One run of nkeep, which is killed.
struct Round {
    session: &'static str,
    question: String,
    /// Whether to wait for the reply to start before the clock does.
    mid_reply: bool,
    /// A short reply puts the kill near the exit, where the snapshot is written.
    limit: &'static str,
    delay: Duration,
    /// Whether to wait, too, until some of the reply is older than `GRACE`.
    outlasts_grace: bool,
}

/// What a reply showed, on a clock that runs only while the reply does.
#[derive(Default)]
struct Witness {
    seen: Vec<(Duration, String)>,
    clock: Duration,
    last: Option<Instant>,
}

impl Witness {
    fn see(&mut self, text: String) {
        if self.seen.last().is_none_or(|(_, last)| *last != text) {
            let gap = self.last.replace(Instant::now()).map(|last| last.elapsed());
            self.clock += gap.unwrap_or_default().min(LONGEST_GAP);
            self.seen.push((self.clock, text));
        }
    }

    fn old(&self) -> Option<&String> {
        self.seen.iter().rfind(|(at, _)| *at + GRACE <= self.clock).map(|(_, text)| text)
    }
}

/// The sessions in which the question was seen to be sent, each with some of its reply, from
/// before `GRACE`.
type Witnessed = Vec<(&'static str, String)>;

/// The store is read only at the end, so that each start has to recover from the kill itself.
fn kill_repeatedly(kind: Kind, kill: fn(&Home, &Round) -> Witnessed) {
    let home = home_with(kind);
    for session in SESSIONS {
        home.run(&ask_args(session, "5", "Hello.")).ok();
    }
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(kind as u64);
    let play = |number| {
        let (mid_reply, limit, millis) = match number % 4 {
            0 => (false, "30", 0..60),
            1 => (true, "-1", 1100..1500),
            2 => (true, "30", 0..20),
            _ => (true, "-1", 0..500),
        };
        let round = Round {
            session: SESSIONS[rng.random_range(0..SESSIONS.len())],
            question: format!("Question {number}."),
            mid_reply,
            limit,
            outlasts_grace: number % 4 == 1,
            delay: Duration::from_millis(rng.random_range(millis)),
        };
        (kill(&home, &round), round)
    };
    let rounds: Vec<_> = (0..number_from_env("NKEEP_KILLS", 4)).map(play).collect();

    for session in SESSIONS {
        assert_eq!(home.run(&ask_args(session, "5", "Still there?")).ok().stdout.trim().len(), 5);
        let tree = stored(&home, session);
        for (witnessed, round) in &rounds {
            let Some((_, shown)) = witnessed.iter().find(|&&(seen_in, _)| seen_in == session)
            else {
                continue;
            };
            let reply = reply_to(&tree, &round.question);
            assert!(reply.is_some(), "{} was lost", round.question);
            assert!(reply.unwrap().contains(shown), "the reply to {} lost text", round.question);
        }
    }
    let sent = rounds.iter().flat_map(|(witnessed, _)| witnessed);
    let old = sent.clone().filter(|(_, shown)| !shown.is_empty()).count();
    println!("{} kills, {} replies begun, {old} over a second in", rounds.len(), sent.count());
    assert!(old > 0);
}

#[test]
fn killing_a_question_loses_at_most_a_second() {
    kill_repeatedly(Kind::Hybrid, |home, round| {
        let args = ask_args(round.session, round.limit, &round.question);
        let mut child = home.command(&args).spawn().unwrap();
        drop(child.stdin.take());
        let mut stdout = child.stdout.take().unwrap();
        let (mut witness, mut shown, mut bytes) = (Witness::default(), String::new(), [0; 4096]);
        let mut read = |witness: &mut Witness| {
            let count = stdout.read(&mut bytes).unwrap();
            assert!(count > 0, "the reply ended early");
            shown.extend(bytes[..count].iter().map(|&byte| char::from(byte)));
            witness.see(shown.clone());
        };
        if round.mid_reply {
            read(&mut witness);
        }
        let start = Instant::now();
        while round.outlasts_grace && (witness.old().is_none() || start.elapsed() < round.delay) {
            read(&mut witness);
        }
        std::thread::sleep(round.delay.saturating_sub(start.elapsed()));
        child.kill().unwrap();
        let ended = child.wait_with_output().unwrap();
        assert!(ended.status.success() || ended.status.signal() == Some(9), "{ended:?}");
        stdout.read_to_string(&mut shown).unwrap();
        let old = witness.old().cloned().unwrap_or_default();
        Vec::from_iter((!shown.is_empty()).then_some((round.session, old)))
    });
}

#[test]
fn killing_the_tui_loses_at_most_a_second_of_each_of_three_replies() {
    kill_repeatedly(Kind::Sliding, |home, round| {
        let mut tui = open_tui(home, &tui_args(round.session, "-1"));
        if !round.mid_reply {
            std::thread::sleep(round.delay);
            return Vec::new();
        }
        tui.wait_for("tok/s");
        let mut witnessed = Vec::new();
        for session in SESSIONS.into_iter().filter(|&session| session != round.session) {
            let earlier = ask_in(&mut tui, session, &round.question);
            tui.wait_until("a reply", |tui| newest(tui, &earlier).is_some());
            // All the time from here on passes with this reply behind the screen.
            let shown = newest(&tui, &earlier).filter(|_| round.outlasts_grace);
            witnessed.push((session, shown.unwrap_or_default()));
        }
        tui.send(&format!("/set n-predict {}\r", round.limit));
        let earlier = ask_in(&mut tui, round.session, &round.question);

        let (start, mut witness) = (Instant::now(), Witness::default());
        tui.wait_until("the time pass", |tui| {
            newest(tui, &earlier).into_iter().for_each(|line| witness.see(line));
            start.elapsed() >= round.delay && (!round.outlasts_grace || witness.old().is_some())
        });
        tui.signal(libc::SIGKILL);
        witnessed.push((round.session, witness.old().cloned().unwrap_or_default()));
        witnessed
    });
}

/// Waits for the reply's first token, and returns the replies that were on screen before it.
fn ask_in(tui: &mut Pty, session: &str, question: &str) -> Vec<String> {
    tui.send(&format!("/open {session}\r"));
    tui.wait_for(&format!("nkeep · {session} "));
    let earlier = replies_on_screen(tui);
    tui.send(&format!("{question}\r"));
    tui.wait_for("first token");
    earlier
}

fn newest(tui: &Pty, earlier: &[String]) -> Option<String> {
    replies_on_screen(tui).pop().filter(|line| !earlier.contains(line))
}
