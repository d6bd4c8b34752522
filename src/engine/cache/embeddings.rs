//! Images as the projector encoded them: in RAM, and beside the snapshots of stored sessions.
//!
//! Each piece is kept as a snapshot whose state is its embeddings, so the files share the
//! snapshots' checksum, budget and erasure.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::Result;

use super::snapshot::Snapshot;
use super::snapshot_files::{self as files, FileName};
use crate::engine::cells::PieceKey;
use crate::engine::llama::projector::Piece;
use crate::engine::options::SnapshotOptions;
use crate::engine::protocol::CacheKey;

/// About 25,000 cells of a 30B model.
const RAM_BYTES: usize = 512 << 20;

/// A piece with an embedding for each of its cells.
#[derive(Clone)]
pub struct Encoded {
    pub piece: Rc<Piece>,
    rows: Arc<Snapshot>,
}

impl Encoded {
    pub fn rows(&self) -> &[f32] {
        bytemuck::cast_slice(self.rows.state())
    }
}

struct Held {
    encoded: Encoded,
    /// The sessions that have used it, and those of them that have it on disk.
    users: HashSet<String>,
    stored_for: HashSet<String>,
    last_used: u64,
}

#[derive(Default)]
struct State {
    held: HashMap<PieceKey, Held>,
    /// The pieces that are not on disk. They are asked for at every step until they are encoded.
    absent: HashSet<PieceKey>,
    clock: u64,
    writers: Vec<JoinHandle<()>>,
}

pub struct Embeddings {
    options: SnapshotOptions,
    state: RefCell<State>,
}

impl Embeddings {
    pub fn new(options: SnapshotOptions) -> Self {
        Self { options, state: RefCell::default() }
    }

    pub fn get(&self, key: PieceKey) -> Option<Encoded> {
        self.state.borrow().held.get(&key).map(|held| held.encoded.clone())
    }

    /// Notes a use by `session`, and reads its file if need be. False if it must be encoded.
    pub fn fetch(&self, key: PieceKey, piece: &Rc<Piece>, session: Option<&CacheKey>) -> bool {
        if let Some(session) = session.filter(|_| self.get(key).is_none()) {
            self.read(key, piece, &session.name);
        }
        let State { held, clock, .. } = &mut *self.state.borrow_mut();
        let Some(held) = held.get_mut(&key) else { return false };
        *clock += 1;
        held.last_used = *clock;
        held.users.extend(session.map(|session| session.name.clone()));
        true
    }

    fn read(&self, key: PieceKey, piece: &Rc<Piece>, session: &str) -> Option<()> {
        let dir = self.options.dir.as_ref()?;
        self.state.borrow_mut().absent.insert(key).then_some(())?;
        let read = |name: FileName| {
            let rows = files::read(dir, &name, key.0)?;
            let _ = files::touch(dir, &name, true);
            Some(rows)
        };
        let (rows, stored_for) = match read(FileName::piece(session, key)) {
            Some(rows) => (rows, HashSet::from([session.into()])),
            None => (read(files::find_piece(dir, key)?)?, HashSet::new()),
        };
        self.insert(key, piece.clone(), rows, stored_for);
        Some(())
    }

    pub fn put(&self, key: PieceKey, piece: Rc<Piece>, rows: &[f32]) -> Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(rows);
        let rows =
            Snapshot::build(key.0, &[], &[], bytes.len(), |mut out| Ok(out.write_all(bytes)?));
        self.insert(key, piece, rows?, HashSet::new());
        Ok(())
    }

    fn insert(&self, key: PieceKey, piece: Rc<Piece>, rows: Snapshot, stored_for: HashSet<String>) {
        let State { held, absent, clock, .. } = &mut *self.state.borrow_mut();
        absent.remove(&key);
        let size = |held: &Held| held.encoded.rows.size();
        while held.values().map(size).sum::<usize>() + rows.size() > RAM_BYTES
            && let Some((&oldest, _)) = held.iter().min_by_key(|(_, held)| held.last_used)
        {
            held.remove(&oldest);
        }
        *clock += 1;
        let encoded = Encoded { piece, rows: Arc::new(rows) };
        held.insert(key, Held { encoded, users: HashSet::new(), stored_for, last_used: *clock });
    }

    /// Writes these pieces of a message that `session` has sent, if it is a stored one.
    pub fn store(&self, keys: impl Iterator<Item = PieceKey>, session: &CacheKey) {
        let State { held, writers, .. } = &mut *self.state.borrow_mut();
        let mut unstored = Vec::new();
        for key in keys {
            let Some(held) = held.get_mut(&key) else { continue };
            held.users.insert(session.name.clone());
            if session.persistent && held.stored_for.insert(session.name.clone()) {
                unstored.push((FileName::piece(&session.name, key), held.encoded.rows.clone()));
            }
        }
        if unstored.is_empty() {
            return;
        }
        let (options, session) = (self.options.clone(), session.clone());
        writers.retain(|writer| !writer.is_finished());
        writers.push(std::thread::spawn(move || {
            unstored
                .iter()
                .for_each(|(name, rows)| files::write_for(&options, &session, name, rows));
        }));
    }

    /// Drops what the session has used. Its files go with its snapshot, after this.
    pub fn forget(&self, session: &str) {
        self.finish_writing();
        self.state.borrow_mut().held.retain(|_, held| !held.users.contains(session));
    }

    fn finish_writing(&self) {
        self.state.borrow_mut().writers.drain(..).for_each(|writer| drop(writer.join()));
    }
}

impl Drop for Embeddings {
    fn drop(&mut self) {
        self.finish_writing();
    }
}
