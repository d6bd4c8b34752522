//! No summary, recalled passage or snapshot outlives a message that it was made from.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::time::Duration;

use nkeep::chat::Tree;
use nkeep::config::Paths;
use nkeep::store::Store;

#[derive(Default)]
pub struct Traces {
    /// Each summary that was seen, by its text and its message's age, and the texts that it covered.
    summaries: HashMap<(String, i64), Vec<String>>,
    marks: Vec<String>,
    /// The files that the walk itself wrote, which may be another session's.
    planted: HashSet<Vec<u8>>,
}

impl Traces {
    /// A word by which a message can be found in a snapshot.
    pub fn new_mark(&mut self) -> &str {
        self.marks.push(format!("{{{}}}", self.marks.len()));
        &self.marks[self.marks.len() - 1]
    }

    pub fn note_planted(&mut self, bytes: Vec<u8>) {
        self.planted.insert(bytes);
    }

    pub fn check_tree(&mut self, tree: &Tree) {
        for message in tree.messages() {
            let earlier = || tree.ancestry(message.id);
            for passage in message.reply.iter().flat_map(|reply| &reply.recalled) {
                assert!(earlier().any(|it| it.id == passage.message), "a passage lost its message");
            }
            if let Some(summary) = &message.summary {
                let texts: Vec<_> = earlier().skip(1).map(|it| it.text.clone()).collect();
                let key = (summary.text.clone(), message.created);
                let covered = self.summaries.entry(key).or_insert_with(|| texts.clone());
                let is_whole = covered.len() == texts.len()
                    && texts.iter().zip(&*covered).all(|(now, then)| now.starts_with(then));
                assert!(is_whole, "a summary outlived a message");
            }
        }
    }

    /// For when nkeep has quit. Returns how many marks the snapshots hold.
    pub fn check_snapshots(&self, home: &Path) -> usize {
        let paths = Paths::under(home);
        let store = Store::open(&paths.data, Duration::from_secs(10)).unwrap();
        let mut found = 0;
        for entry in fs::read_dir(paths.snapshots()).into_iter().flatten() {
            let path = entry.unwrap().path();
            let bytes = fs::read(&path).unwrap();
            if self.planted.contains(&bytes) || path.extension() != Some("snapshot".as_ref()) {
                continue;
            }
            let id = path.file_stem().unwrap().to_str().unwrap().parse().unwrap();
            let tree = store.load(id).map(|session| session.tree).unwrap_or_default();
            let held = ascii_tokens(&bytes);
            for mark in self.marks.iter().filter(|mark| held.contains(*mark)) {
                let is_said = tree.messages().any(|message| message.text.contains(mark));
                assert!(is_said, "the snapshot of {id} outlived {mark}: {held:?}");
                found += 1;
            }
        }
        found
    }
}

/// The fixtures spell ASCII a byte to a token. Any other token becomes a space.
fn ascii_tokens(snapshot: &[u8]) -> String {
    /// More than a header and the tokens of the walk's largest window.
    const ENOUGH: usize = 2000;
    let ids = snapshot.as_chunks().0.iter().take(ENOUGH).map(|&id| u32::from_le_bytes(id));
    ids.map(|id| u8::try_from(id.wrapping_sub(229)).map_or(' ', char::from)).collect()
}
