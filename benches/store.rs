//! Times the store at the sizes it promises to handle: `cargo bench --bench store`.

use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nkeep::chat::{Message, MessageId, Role, StopReason, Token};
use nkeep::store::{Session, Store};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const SESSIONS: usize = 10_000;
const TURNS: usize = 4;
const QUESTION_WORDS: usize = 25;
const REPLY_WORDS: usize = 200;
const TARGET: Duration = Duration::from_millis(100);
const WAIT: Duration = Duration::from_secs(5);

const COMMON_WORDS: &str = "the of and to a in is that it for you with this they there then";
const VOCABULARY: f64 = 50_000.0;

/// Made-up prose whose word frequencies follow Zipf's law.
struct Writer(Xoshiro256PlusPlus);

impl Writer {
    fn word(&mut self, chinese: bool) -> String {
        let rank = VOCABULARY.powf(self.0.random()) as usize - 1;
        if chinese {
            return char::from_u32(0x4e00 + rank as u32 % 6000).into_iter().collect();
        }
        let mut word = COMMON_WORDS.split(' ').nth(rank).unwrap_or_default().to_owned();
        let mut rest = if word.is_empty() { rank } else { 0 };
        while rest > 0 {
            word.push(b"tnsrlcdmpbgk"[rest % 12].into());
            word.push(b"aeiou"[rest / 12 % 5].into());
            rest /= 60;
        }
        word + [".\n", ", ", " "][self.0.random_range(0..16).min(2)]
    }

    /// Adds a question and an empty reply.
    fn ask(&mut self, session: &mut Session, chinese: bool) -> MessageId {
        let text: String = (0..QUESTION_WORDS).map(|_| self.word(chinese)).collect();
        let question = session.tree.add(Message::new(session.tree.leaf(), Role::User, text));
        session.tree.add(Message::new(Some(question), Role::Assistant, ""))
    }

    fn stream(&mut self, session: &mut Session, reply: MessageId, words: usize, chinese: bool) {
        for _ in 0..words {
            let token = Token { whole: true, ..Token::default() };
            session.tree.update(reply, |message| message.push_token(token, &self.word(chinese)));
        }
    }

    fn session(&mut self, turns: usize, chinese: bool) -> Session {
        let mut session = Session::new(None);
        for _ in 0..turns {
            let reply = self.ask(&mut session, chinese);
            self.stream(&mut session, reply, REPLY_WORDS, chinese);
            session
                .tree
                .update(reply, |message| message.begin_reply(0).stop = Some(StopReason::Eos));
        }
        session
    }
}

fn time<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let start = Instant::now();
    black_box(work()?);
    Ok(start.elapsed())
}

fn report(what: &str, mut times: Vec<Duration>) -> Duration {
    times.sort();
    let (median, worst) = (times[times.len() / 2], times[times.len() - 1]);
    println!("{what:46} median {median:>9.2?}   worst {worst:>9.2?}");
    median
}

fn measure<T>(what: &str, work: impl Fn() -> Result<T>) -> Result<Duration> {
    Ok(report(what, (0..7).map(|_| time(&work)).collect::<Result<_>>()?))
}

fn fill(store: &Store, writer: &mut Writer) -> Result<()> {
    let mut saves = Vec::new();
    for number in 0..SESSIONS {
        let mut session = writer.session(TURNS, number % 10 == 0);
        session.name = (number % 4 == 0).then(|| format!("Project notes {number}"));
        if number == 1 {
            session.tree.add(Message::new(session.tree.leaf(), Role::User, "A xylophone, in C++"));
        }
        // Some replies are cut off by a crash, and so stay out of the index.
        if number % 100 == 2 {
            let reply = writer.ask(&mut session, false);
            writer.stream(&mut session, reply, REPLY_WORDS, false);
        }
        saves.push(time(|| Ok(store.save(&mut session)?))?);
    }
    let megabytes = store.path().metadata()?.len() >> 20;
    println!("{SESSIONS} sessions of {} messages, {megabytes} MiB", 2 * TURNS);
    report("save a new session", saves);
    Ok(())
}

/// Each case opens the store, as a command would. Returns the slowest.
fn library(dir: &Path) -> Result<Duration> {
    let open = || Store::open(dir, WAIT);
    let mut slowest = measure("open, find the latest, load it", || {
        let store = open()?;
        Ok(store.latest()?.map(|id| store.load(id)).transpose()?)
    })?;
    slowest = slowest.max(measure("list", || Ok(open()?.list()?))?);
    slowest = slowest.max(measure("recent prompts", || Ok(open()?.recent_prompts(200)?))?);
    for (kind, query) in [
        ("common", "the"),
        ("several common", "the and that with"),
        ("rare", "xylophone"),
        ("rare and common", "the xylophone"),
        ("short", "a"),
        ("punctuation", "c++"),
        ("CJK", "一"),
        ("CJK", "丁七"),
    ] {
        let hits = open()?.search(query, 50)?.len();
        let what = format!("search, {kind}: {query} ({hits})");
        slowest = slowest.max(measure(&what, || Ok(open()?.search(query, 50)?))?);
    }
    Ok(slowest)
}

fn long_sessions(store: &Store, writer: &mut Writer) -> Result<()> {
    let mut session = writer.session(100_000 * 16 / (QUESTION_WORDS + REPLY_WORDS), false);
    let what = format!("100,000 lines in {} messages", session.tree.len());
    report(&format!("save {what}"), vec![time(|| Ok(store.save(&mut session)?))?]);
    measure(&format!("load {what}"), || Ok(store.load(session.id)?))?;
    report(&format!("delete {what}"), vec![time(|| Ok(store.delete(session.id)?))?]);

    let mut session = Session::new(None);
    let reply = writer.ask(&mut session, false);
    for (length, words) in [("short", 0), ("1,000,000-token", 1_000_000)] {
        writer.stream(&mut session, reply, words, false);
        store.save(&mut session)?;
        let saves = (0..200).map(|_| {
            writer.stream(&mut session, reply, 50, false);
            time(|| Ok(store.save(&mut session)?))
        });
        report(&format!("save 50 more of a {length} reply"), saves.collect::<Result<_>>()?);
    }
    measure("load a 1,000,000-token reply", || Ok(store.load(session.id)?))?;

    let oldest = store.list()?.into_iter().rev().take(7);
    let deletes = oldest.map(|session| time(|| Ok(store.delete(session.id)?)));
    report("delete a session", deletes.collect::<Result<_>>()?);
    Ok(())
}

fn main() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let mut writer = Writer(Xoshiro256PlusPlus::seed_from_u64(1));
    fill(&Store::open(dir.path(), WAIT)?, &mut writer)?;
    let slowest = library(dir.path())?;
    long_sessions(&Store::open(dir.path(), WAIT)?, &mut writer)?;
    ensure!(slowest < TARGET, "start-up, listing or search took {slowest:.0?}, over {TARGET:?}");
    Ok(())
}
