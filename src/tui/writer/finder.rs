//! Finds the paths that an `@` may mean: at once those that start as it does, and then, from
//! another thread, those anywhere in the working folder that have its letters in order.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

use crate::attach::{is_url, walk, with_slashes};
use crate::tui::paths::completions;

/// How long Tab waits for a search that has found nothing yet.
pub const PATIENCE: Duration = Duration::from_secs(1);
const MOST_PATHS: usize = 300_000;
const MOST_MATCHES: usize = 50;
const LONGEST_QUERY: usize = 200;
/// The walk pauses this often to answer with what it has.
const WALK_SLICE: Duration = Duration::from_millis(60);

#[derive(Default)]
pub struct Finder {
    /// It lasts for one mention, so the next one sees files that are new.
    worker: Option<(Sender<String>, Receiver<Matches>)>,
    /// The query whose last answer is still to come.
    awaited: Option<String>,
    /// How many paths start as the query does.
    prefixed: usize,
}

struct Matches {
    query: String,
    paths: Vec<String>,
    is_final: bool,
}

impl Finder {
    /// Returns the paths that start with `typed`, and starts looking for others.
    pub fn search(&mut self, typed: &str) -> Vec<String> {
        let typed = &*with_slashes(typed);
        let paths = completions(typed);
        let is_elsewhere =
            Path::new(typed).has_root() || typed.starts_with('~') || typed.starts_with("..");
        let is_word = (1..=LONGEST_QUERY).contains(&typed.len()) && !typed.contains(' ');
        let lists_folder = typed.ends_with('/') && !paths.is_empty();
        let is_fuzzy = is_word && !is_elsewhere && !lists_folder && !is_url(typed);
        (self.awaited, self.prefixed) = (is_fuzzy.then(|| typed.into()), paths.len());
        if is_fuzzy {
            let (queries, _) = self.worker.get_or_insert_with(|| {
                let ((queries, asked), (answers, answered)) = (mpsc::channel(), mpsc::channel());
                std::thread::spawn(move || serve(Path::new("."), &asked, &answers));
                (queries, answered)
            });
            drop(queries.send(typed.into()));
        }
        paths
    }

    pub fn is_searching(&self) -> bool {
        self.awaited.is_some()
    }

    /// Any new matches, with the number of paths that go before them. It waits up to `patience`
    /// for the search to end.
    pub fn found(&mut self, patience: Duration) -> Option<(usize, Vec<String>)> {
        let ((_, answers), deadline) = (self.worker.as_ref()?, Instant::now() + patience);
        let mut latest = None;
        while let Some(query) = &self.awaited
            && let Ok(answer) = answers.recv_timeout(deadline.duration_since(Instant::now()))
        {
            if answer.query == *query {
                latest = Some((self.prefixed, answer.paths));
                self.awaited.take_if(|_| answer.is_final);
            }
        }
        latest
    }

    pub fn stop(&mut self) {
        *self = Self::default();
    }
}

/// Ends when either channel closes.
fn serve(root: &Path, queries: &Receiver<String>, answers: &Sender<Matches>) -> Option<()> {
    let entries = walk(root).build().flatten().skip(1).take(MOST_PATHS);
    let mut unseen = entries.filter_map(|entry| {
        let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
        Some(format!("{}{slash}", with_slashes(entry.path().strip_prefix(root).ok()?.to_str()?)))
    });
    let (mut paths, mut is_final, mut query) = (Vec::new(), false, queries.recv().ok()?);
    loop {
        let pause = Instant::now() + WALK_SLICE;
        while !is_final && Instant::now() < pause {
            is_final = unseen.next().map(|path| paths.push(path)).is_none();
        }
        query = queries.try_iter().last().unwrap_or(query);
        answers
            .send(Matches { paths: best(&paths, &query), query: query.clone(), is_final })
            .ok()?;
        if is_final {
            query = queries.recv().ok()?;
        }
    }
}

/// A match in the file's own name comes first, and then the shorter path.
fn best(paths: &[String], query: &str) -> Vec<String> {
    let query = query.trim_start_matches("./");
    let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let (mut matcher, mut scratch) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
    let mut score = |text: &str| pattern.score(Utf32Str::new(text, &mut scratch), &mut matcher);
    let ranked = paths.iter().filter_map(|path| {
        let whole = score(path)?;
        let name = score(path.trim_end_matches('/').rsplit('/').next()?);
        Some((Reverse(whole + name.unwrap_or(0)), path.len(), path))
    });
    let mut ranked: Vec<_> = ranked.collect();
    if ranked.len() > MOST_MATCHES {
        ranked.select_nth_unstable(MOST_MATCHES);
        ranked.truncate(MOST_MATCHES);
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., path)| path.clone()).collect()
}
