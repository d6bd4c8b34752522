//! A passage that takes back an earlier one is recalled with it.

use super::index::PassageId;
use super::query::terms_of;
use super::rank::{Hit, LIKELY, Ranker, best_of};
use crate::chat::Role;

/// Corrections are looked for of this many of the best passages.
pub const FOLLOWED: usize = 8;
const LONGEST_CHAIN: usize = 4;

/// Signs that a passage takes back an earlier one.
#[rustfmt::skip]
const CORRECTING: [&str; 40] = [
    "actually", "correction", "sorry", "oops", "mistake", "wrong", "i meant", "misspoke", "instead",
    "no longer", "anymore", "any more", "changed", "moved", "renamed", "rescheduled", "postponed",
    "update", "scratch that", "make that", ", not ", "is now", "are now", "no, ", "typo",
    "perdón", "en realidad", "en fait", "pardon", "eigentlich", "korrektur", "на самом деле",
    "其实", "不是", "更正", "错", "改", "訂正", "間違", "ではなく",
];

/// Puts each correction before what it corrects, which may be one of the `hits` or else is in the
/// `head`. That of a hit comes even if the model still sees it, or the older words would come last.
pub fn with_corrections(ranker: &Ranker, head: &[PassageId], hits: Vec<Hit>) -> Vec<Hit> {
    let mut all: Vec<Hit> = Vec::new();
    let mut add = |id, score| {
        if all.iter().all(|known| known.id != id) {
            all.push(Hit { id, score });
        }
    };
    let of_head = head.iter().flat_map(|&id| corrections_of(ranker, id));
    of_head.filter(|&id| ranker.hides(id)).for_each(|id| add(id, 1.0));
    for (place, Hit { id, score }) in hits.into_iter().enumerate() {
        let mut chain = vec![id];
        if place < FOLLOWED && !ranker.index.is_document(id) {
            chain.splice(..0, corrections_of(ranker, id));
            let is_correction = score >= LIKELY && corrects(ranker, id);
            let earlier = is_correction.then(|| linked(ranker, id, false)).flatten();
            chain.extend(earlier.filter(|&id| ranker.hides(id)));
        }
        chain.into_iter().for_each(|id| add(id, score));
    }
    all
}

/// The last one first.
fn corrections_of(ranker: &Ranker, id: PassageId) -> Vec<PassageId> {
    let later = |&id: &PassageId| linked(ranker, id, true);
    let mut chain: Vec<_> = std::iter::successors(Some(id), later).take(LONGEST_CHAIN).collect();
    chain.reverse();
    chain.pop();
    chain
}

fn corrects(ranker: &Ranker, id: PassageId) -> bool {
    let text = ranker.text(id).to_lowercase();
    CORRECTING.iter().any(|sign| text.contains(sign))
}

/// The `later` passage that corrects this one, or else the earlier one that this corrects: the
/// one that shares most of its rare terms, or failing that the same speaker's next or last.
fn linked(ranker: &Ranker, id: PassageId, later: bool) -> Option<PassageId> {
    const NEAR: usize = 6;
    let count = ranker.index.passages().len();
    let (depth, _) = ranker.index.place(id);
    let role = |id| ranker.messages[ranker.index.place(id).0].role;
    let qualifies = |&other: &PassageId| {
        (if later { other > id } else { other < id })
            && !ranker.index.is_document(other)
            && (role(other) == role(id) || role(other) == Role::User)
            && (!later || corrects(ranker, other))
    };
    let mut shared = vec![0.0; count];
    for term in terms_of(ranker.text(id)) {
        if ranker.index.frequency(term) <= (count / 200).max(6) {
            ranker.index.scores(term).for_each(|(other, score)| shared[other] += score);
        }
    }
    let beside = (1..=NEAR).filter_map(|n| if later { Some(id + n) } else { id.checked_sub(n) });
    let beside = beside.filter(|&other| {
        other < count
            && ranker.index.place(other).0.abs_diff(depth) <= 2
            && role(other) == Role::User
    });
    best_of(&shared).into_iter().map(|hit| hit.id).chain(beside).find(qualifies)
}
