//! A session's draft, kept in pieces so that an edit anywhere in it rewrites only those it touches.
//!
//! Two processes may each have a draft in one session. Both are stored, and the next to open the
//! session gets them as one.

use std::collections::HashSet;
use std::ops::Range;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::spans::{self, StoredSpan};
use super::sql::{lookup, read_field, run, write_field};
use super::{Fault, SessionId};
use crate::chat::Content;

const PIECE_BYTES: usize = 16 << 10;
/// A shorter piece is written again with the edit beside it, so that typing leaves no crumbs.
const SHORTEST_KEPT: usize = PIECE_BYTES / 4;
/// Between two edits, a piece is looked for this far from where it should be.
const SEARCH_BYTES: usize = 4 * PIECE_BYTES;

/// The `draft` field.
#[derive(Default, Serialize, Deserialize)]
struct Drafts {
    #[serde(flatten)]
    latest: Manifest,
    /// Those of other processes, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier: Vec<Manifest>,
}

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    /// Of the whole text. It tells a writer whether the stored draft is still the one it knows.
    digest: u64,
    /// The key and length of each piece, in order.
    pieces: Vec<(i64, usize)>,
    spans: Vec<StoredSpan>,
}

impl Manifest {
    fn read(&self, db: &Connection) -> Result<Content, Fault> {
        let mut text = String::new();
        for &(key, _) in &self.pieces {
            let piece: Option<String> =
                lookup(db, "SELECT text FROM draft_pieces WHERE key = ?", [key])?;
            text += &piece.ok_or_else(|| Fault::Damaged("part of a draft is missing".into()))?;
        }
        Ok(Content::with_spans(text, spans::read(db, self.spans.clone())?))
    }

    fn delete_pieces(&self, db: &Connection, except: &HashSet<i64>) -> Result<(), Fault> {
        for (key, _) in self.pieces.iter().filter(|(key, _)| !except.contains(key)) {
            run(db, "DELETE FROM draft_pieces WHERE key = ?", [key])?;
        }
        Ok(())
    }
}

pub(super) fn read(db: &Connection, id: SessionId) -> Result<Content, Fault> {
    let Drafts { latest, earlier } = read_field(db, id, "draft")?;
    let drafts = earlier.iter().chain([&latest]).map(|manifest| manifest.read(db));
    Ok(Content::paragraphs(drafts.collect::<Result<Vec<_>, _>>()?))
}

/// Stores `draft` in the place of `before`, which is what this process last read or wrote. A
/// stored draft that is part of neither is another process's, and stays.
pub(super) fn write(
    db: &Connection,
    id: SessionId,
    draft: &Content,
    before: &Content,
) -> Result<(), Fault> {
    let Drafts { mut latest, earlier: mut others } = read_field(db, id, "draft")?;
    let is_ours = latest.digest == xxh3_64(before.text().as_bytes())
        && latest.spans == spans::to_stored(before.spans());
    if !is_ours {
        others.push(std::mem::take(&mut latest));
    }
    let (mut earlier, mut all_spans) = (Vec::new(), draft.spans().to_vec());
    for manifest in others {
        let other = manifest.read(db)?;
        if includes(before, &other) || includes(draft, &other) {
            manifest.delete_pieces(db, &HashSet::new())?;
        } else {
            all_spans.extend_from_slice(other.spans());
            earlier.push(manifest);
        }
    }
    let latest = write_pieces(db, id, draft, &latest, before.text())?;
    spans::write_images(db, id, None, &all_spans)?;
    write_field(db, id, "draft", &Drafts { latest, earlier })
}

/// Whether `whole` has the images of `part`, and its text as whole lines.
fn includes(whole: &Content, part: &Content) -> bool {
    let lines = |content: &Content| format!("\n{}\n", content.text());
    let has = |digest| spans::images(whole.spans()).any(|image| image.digest() == digest);
    (part.text().is_empty() || lines(whole).contains(&lines(part)))
        && spans::images(part.spans()).all(|image| has(image.digest()))
}

/// Replaces the pieces of `stored`, which spell `stored_text`, and keeps those that still fit.
fn write_pieces(
    db: &Connection,
    id: SessionId,
    draft: &Content,
    stored: &Manifest,
    stored_text: &str,
) -> Result<Manifest, Fault> {
    let (text, mut rest) = (draft.text(), stored_text);
    let old = stored.pieces.iter().map_while(|&(key, length)| {
        let piece;
        (piece, rest) = rest.split_at_checked(length)?;
        Some((key, piece))
    });
    let kept = locate(&old.collect::<Vec<_>>(), text);
    stored.delete_pieces(db, &kept.iter().map(|&(key, _)| key).collect())?;

    let (mut pieces, mut at) = (Vec::new(), 0);
    let kept = kept.into_iter().map(|(key, range)| (Some(key), range));
    for (key, range) in kept.chain([(None, text.len()..text.len())]) {
        while at < range.start {
            let end = text.floor_char_boundary(range.start.min(at + PIECE_BYTES));
            let sql = "INSERT INTO draft_pieces (session, text) VALUES (?, ?)";
            run(db, sql, (id.0, &text[at..end]))?;
            pieces.push((db.last_insert_rowid(), end - at));
            at = end;
        }
        pieces.extend(key.map(|key| (key, range.len())));
        at = range.end;
    }
    let (digest, spans) = (xxh3_64(text.as_bytes()), spans::to_stored(draft.spans()));
    Ok(Manifest { digest, pieces, spans })
}

/// Where `text` still has each of the stored pieces that are worth keeping, in order.
fn locate(mut pieces: &[(i64, &str)], text: &str) -> Vec<(i64, Range<usize>)> {
    // Matching from both ends first finds everything around one edit of any size.
    let (mut found, mut open) = (Vec::new(), 0..text.len());
    while let [(key, piece), rest @ ..] = pieces
        && text[open.clone()].starts_with(piece)
    {
        found.push((*key, open.start..open.start + piece.len()));
        (pieces, open.start) = (rest, open.start + piece.len());
    }
    while let [rest @ .., (key, piece)] = pieces
        && text[open.clone()].ends_with(piece)
    {
        found.push((*key, open.end - piece.len()..open.end));
        (pieces, open.end) = (rest, open.end - piece.len());
    }
    let mut missed = 0;
    for &(key, piece) in pieces.iter().filter(|(_, piece)| piece.len() >= SHORTEST_KEPT) {
        let reach = open.start + piece.len() + SEARCH_BYTES + missed.min(SEARCH_BYTES);
        match text[open.start..text.floor_char_boundary(reach.min(open.end))].find(piece) {
            Some(offset) => {
                let start = open.start + offset;
                (open.start, missed) = (start + piece.len(), 0);
                found.push((key, start..open.start));
            }
            None => missed += piece.len(),
        }
    }
    found.retain(|(_, range)| range.len() >= SHORTEST_KEPT);
    found.sort_unstable_by_key(|(_, range)| range.start);
    found
}
