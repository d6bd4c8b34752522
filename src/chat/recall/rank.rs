//! Which passages bear on a query, and how much.

use std::sync::Arc;

use super::index::{Index, PassageId};
use super::query::{Query, Sentence, terms_of};
use super::sight::Sight;
use crate::chat::{Message, Role};

/// What a related word counts for, beside the word itself.
const RELATED: f32 = 0.6;
/// The gain of a passage that starts with a term of the query.
const LEAD: f32 = 1.5;
/// A passage is left out below this share of the best score.
const FLOOR: f32 = 0.3;
/// A passage with this share of the best score may well be the answer.
pub const LIKELY: f32 = 0.7;
/// Only so many of the best passages lend to their neighbours.
const CANDIDATES: usize = 400;

/// The shares of its score that a passage lends to those one and two away. An answer need not
/// repeat the words of its question, so the passage after a question gets the first share twice.
const NEIGHBOURS: [f32; 2] = [0.3, 0.15];
/// Talk stays on a subject for a while: the share at no distance, and the bytes that halve it.
const SUBJECT: (f32, f32) = (0.4, 600.0);
/// A neighbour of more bytes than this gets less, since it would say so if it were on the subject.
const SHORT: f32 = 250.0;

/// Signs that a passage takes back an earlier one.
#[rustfmt::skip]
const CORRECTING: [&str; 40] = [
    "actually", "correction", "sorry", "oops", "mistake", "wrong", "i meant", "misspoke", "instead",
    "no longer", "anymore", "any more", "changed", "moved", "renamed", "rescheduled", "postponed",
    "update", "scratch that", "make that", ", not ", "is now", "are now", "no, ", "typo",
    "perdón", "en realidad", "en fait", "pardon", "eigentlich", "korrektur", "на самом деле",
    "其实", "不是", "更正", "错", "改", "訂正", "間違", "ではなく",
];

#[derive(Clone, Copy, Debug)]
pub struct Hit {
    pub id: PassageId,
    /// As a share of the best.
    pub score: f32,
}

#[derive(Default)]
pub struct Ranking {
    /// Best first, but a correction before what it corrects.
    pub hits: Vec<Hit>,
    /// Nothing that the model sees already matches better.
    pub beats_window: bool,
}

/// How one passage matches one sentence.
#[derive(Clone, Copy, Default)]
struct Match {
    score: f32,
    /// The rarities of the terms that it has, and their number.
    rarity: f32,
    terms: u8,
    is_telling: bool,
    has_word: bool,
    /// The last term that counted, from 1, so that a word is not also its own relative.
    last: u8,
}

pub struct Ranker<'a> {
    pub index: &'a Index,
    pub messages: &'a [Arc<Message>],
    pub sight: &'a Sight,
}

impl Ranker<'_> {
    /// With `is_sure`, any match will do, since the query is known to be about what is hidden.
    pub fn rank(&self, query: &Query, is_sure: bool) -> Ranking {
        let count = self.index.passages().len();
        let hidden: Vec<_> = (0..count).map(|id| self.hides(id)).collect();
        let (mut own, mut beats_window) = (vec![0.0; count], false);
        for sentence in &query.sentences {
            let (matches, rarity) = self.matches(sentence);
            let (mut best, mut best_seen, mut bears) = (0f32, 0f32, is_sure);
            for (found, &is_hidden) in matches.iter().zip(&hidden).filter(|it| it.0.last > 0) {
                let best = if is_hidden { &mut best } else { &mut best_seen };
                *best = best.max(found.score);
                bears |= is_hidden && bears_on(found, sentence, rarity);
            }
            if bears && best > 0.0 {
                beats_window |= best >= best_seen;
                // Each sentence gets its answer, but a strong match goes before a weak one.
                let scale = sentence.weight / best.sqrt();
                own.iter_mut().zip(&matches).for_each(|(sum, found)| *sum += found.score * scale);
            }
        }
        own.iter_mut().zip(&hidden).filter(|it| !it.1).for_each(|(score, _)| *score = 0.0);

        let leads: Vec<_> = (query.sentences.iter().flat_map(|sentence| &sentence.terms))
            .filter_map(|asked| self.index.term_id(asked.term.exact))
            .collect();
        let mut scores = self.with_neighbours(&own);
        for (id, score) in scores.iter_mut().enumerate().filter(|(_, score)| **score > 0.0) {
            let leads = self.index.passages()[id].lead.is_some_and(|lead| leads.contains(&lead));
            *score *= if !hidden[id] {
                0.0
            } else if leads {
                LEAD
            } else {
                1.0
            };
        }
        let mut hits = best_of(&scores);
        let best = hits.first().map_or(1.0, |hit| hit.score);
        hits.iter_mut().for_each(|hit| hit.score /= best);
        // An earlier question in the same words scores far above the document that answers it.
        let document = hits.iter().find(|hit| self.index.is_document(hit.id));
        let document = document.map_or(1.0, |hit| hit.score.max(FLOOR));
        hits.iter_mut()
            .filter(|hit| self.index.is_document(hit.id))
            .for_each(|hit| hit.score /= document);
        hits.sort_by(|a, b| b.score.total_cmp(&a.score));
        hits.retain(|hit| hit.score >= FLOOR);
        Ranking { hits: self.with_corrections(hits), beats_window }
    }

    fn hides(&self, id: PassageId) -> bool {
        let (depth, range) = self.index.place(id);
        self.sight.hides(depth, &range)
    }

    pub fn text(&self, id: PassageId) -> &str {
        let (depth, range) = self.index.place(id);
        &self.messages[depth].text[range]
    }

    /// For each passage, and the rarities of all the sentence's terms together.
    fn matches(&self, sentence: &Sentence) -> (Vec<Match>, f32) {
        let (mut matches, mut total) = (vec![Match::default(); self.index.passages().len()], 0.0);
        for (asked, number) in sentence.terms.iter().zip(1..) {
            let rarity = asked.weight * self.index.rarity(asked.term.exact);
            total += rarity;
            let related = asked.term.loose.map(|loose| (loose, RELATED, asked.term.is_close));
            for (term, share, counts) in [(asked.term.exact, 1.0, true)].into_iter().chain(related)
            {
                for (id, score) in self.index.scores(term) {
                    let found = &mut matches[id];
                    if std::mem::replace(&mut found.last, number) == number {
                        continue;
                    }
                    found.score += score * share * asked.weight;
                    if counts {
                        found.rarity += rarity * share;
                        found.terms += 1;
                        found.is_telling |= asked.is_telling;
                        found.has_word |= !asked.is_trivial;
                    }
                }
            }
        }
        (matches, total)
    }

    fn with_neighbours(&self, own: &[f32]) -> Vec<f32> {
        let (mut scores, mut subject) = (own.to_vec(), vec![0f32; own.len()]);
        for Hit { id, score } in best_of(own) {
            let text = self.text(id);
            let asks = text.chars().rev().take(80).any(|c| matches!(c, '?' | '？'));
            for step in [-1, 1] {
                let (mut from, mut bytes) = (id, 0.0);
                for distance in 0..8 {
                    let Some(next) = from.checked_add_signed(step).filter(|&next| next < own.len())
                    else {
                        break;
                    };
                    let is_document = self.index.is_document(id) || self.index.is_document(next);
                    if is_document && !self.index.passages()[from.max(next)].continues {
                        break;
                    }
                    let length = self.index.place(next).1.len() as f32;
                    let lent = score * if is_document { 1.0 } else { (SHORT / length).min(1.0) };
                    let answers = asks && !is_document && (step, distance) == (1, 0);
                    let share = NEIGHBOURS.get(distance).unwrap_or(&0.0);
                    scores[next] += lent * share + if answers { score * share } else { 0.0 };
                    bytes += length;
                    subject[next] =
                        subject[next].max(lent * SUBJECT.0 / (bytes / SUBJECT.1).exp2());
                    from = next;
                }
            }
        }
        scores.iter_mut().zip(subject).for_each(|(score, subject)| *score += subject);
        scores
    }

    /// A correction comes even if the model still sees it, or the older words would come last.
    fn with_corrections(&self, hits: Vec<Hit>) -> Vec<Hit> {
        const FOLLOWED: usize = 3;
        const LONGEST_CHAIN: usize = 4;
        let mut all: Vec<Hit> = Vec::new();
        for (place, hit) in hits.into_iter().enumerate() {
            let mut chain = vec![hit.id];
            if place < FOLLOWED && hit.score >= LIKELY && !self.index.is_document(hit.id) {
                while let Some(later) = self.linked(chain[0], true)
                    && chain.len() < LONGEST_CHAIN
                {
                    chain.insert(0, later);
                }
                let earlier = self.corrects(hit.id).then(|| self.linked(hit.id, false)).flatten();
                chain.extend(earlier.filter(|&id| self.hides(id)));
            }
            chain.retain(|&id| all.iter().all(|known| known.id != id));
            all.extend(chain.into_iter().map(|id| Hit { id, ..hit }));
        }
        all
    }

    fn corrects(&self, id: PassageId) -> bool {
        let text = self.text(id).to_lowercase();
        CORRECTING.iter().any(|sign| text.contains(sign))
    }

    /// The `later` passage that corrects this one, or else the earlier one that this corrects: the
    /// one that shares most of its rare terms, or failing that the same speaker's next or last.
    fn linked(&self, id: PassageId, later: bool) -> Option<PassageId> {
        const NEAR: usize = 6;
        let count = self.index.passages().len();
        let (depth, _) = self.index.place(id);
        let role = |id| self.messages[self.index.place(id).0].role;
        let qualifies = |&other: &PassageId| {
            (if later { other > id } else { other < id })
                && !self.index.is_document(other)
                && (role(other) == role(id) || role(other) == Role::User)
                && (!later || self.corrects(other))
        };
        let mut shared = vec![0.0; count];
        for term in terms_of(self.text(id)) {
            if self.index.frequency(term) <= (count / 200).max(6) {
                self.index.scores(term).for_each(|(other, score)| shared[other] += score);
            }
        }
        let beside =
            (1..=NEAR).filter_map(|n| if later { Some(id + n) } else { id.checked_sub(n) });
        let beside = beside.filter(|&other| {
            other < count
                && self.index.place(other).0.abs_diff(depth) <= 2
                && role(other) == Role::User
        });
        best_of(&shared).into_iter().map(|hit| hit.id).chain(beside).find(qualifies)
    }
}

/// Whether a match is more than chance. One word in common must be most of what was asked.
fn bears_on(found: &Match, sentence: &Sentence, rarity: f32) -> bool {
    let needed = match (found.terms, sentence.terms.len()) {
        _ if sentence.is_unspaced => 0.22,
        (..=1, _) => 0.5,
        (_, ..=6) => 0.2,
        _ => 0.27,
    };
    found.has_word && (found.is_telling || found.rarity >= needed * rarity)
}

/// The highest of `scores` above zero, best first, and of two equals the later.
fn best_of(scores: &[f32]) -> Vec<Hit> {
    let scored = scores.iter().enumerate().filter(|(_, score)| **score > 0.0);
    let mut hits: Vec<_> = scored.map(|(id, &score)| Hit { id, score }).collect();
    let order = |a: &Hit, b: &Hit| b.score.total_cmp(&a.score).then(b.id.cmp(&a.id));
    if hits.len() > CANDIDATES {
        hits.select_nth_unstable_by(CANDIDATES, order);
        hits.truncate(CANDIDATES);
    }
    hits.sort_unstable_by(order);
    hits
}
