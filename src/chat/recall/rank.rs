//! Which passages bear on a query, and how much.

use std::collections::HashSet;
use std::sync::Arc;

use super::corrections::{FOLLOWED, with_corrections};
use super::index::{Index, PassageId};
use super::query::{Query, Sentence};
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
/// A passage with this share of a sentence's terms, by rarity, is surely on its subject.
const MOST: f32 = 0.7;
/// The weight of a name that the chat never had, which suggests a question about something else.
const STRANGER: f32 = 4.0;
/// Only so many of the best passages lend to their neighbours.
const CANDIDATES: usize = 400;

/// The shares of its score that a passage lends to those one and two away. An answer need not
/// repeat the words of its question, so the passage after a question gets the first share twice.
const NEIGHBOURS: [f32; 2] = [0.3, 0.15];
/// Talk stays on a subject for a while: the share at no distance, and the bytes that halve it.
const SUBJECT: (f32, f32) = (0.5, 900.0);
/// A neighbour of more bytes than this gets less, since it would say so if it were on the subject.
const SHORT: f32 = 250.0;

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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// The model sees it before the gap.
    Head,
    Hidden,
    /// It is said again later, as "Go on." is.
    Repeated,
    Live,
}

/// Whether a match is more than chance.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
enum Bearing {
    None,
    Slight,
    Firm,
}

/// How one passage matches one sentence.
#[derive(Clone, Copy, Default)]
struct Match {
    score: f32,
    /// The rarities of the terms that it has, and their number.
    rarity: f32,
    terms: u8,
    is_own: bool,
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
        let standings = self.standings(query);
        let (mut own, mut beats_window) = (vec![0.0; standings.len()], false);
        let mut corrected = Vec::new();
        for sentence in &query.sentences {
            let (matches, rarity) = self.matches(sentence);
            let matched = |standing| {
                let all = matches.iter().zip(&standings).enumerate();
                all.filter(move |(_, (found, it))| found.last > 0 && **it == standing)
                    .map(|(id, (found, _))| (id, found))
            };
            let best = |standing| matched(standing).map(|it| it.1.score).fold(0.0, f32::max);
            let bearing = |&(id, found): &(PassageId, &Match)| match is_sure {
                true => Bearing::Firm,
                false => self.bearing(id, found, sentence, rarity),
            };
            let in_head = matched(Standing::Head).filter(|it| bearing(it) > Bearing::None);
            corrected.extend(in_head.map(|(id, _)| id).take(FOLLOWED));

            // A firm match vouches for the weaker ones, which may be on the same subject.
            let is_firm = matched(Standing::Hidden).any(|it| bearing(&it) == Bearing::Firm);
            // Each sentence gets its answer, but a strong match goes before a weak one.
            let hidden = best(Standing::Hidden);
            let scale = sentence.weight / hidden.sqrt();
            let is_best = hidden >= best(Standing::Head).max(best(Standing::Live));
            for (id, found) in
                matched(Standing::Hidden).filter(|it| is_firm || bearing(it) > Bearing::None)
            {
                own[id] += found.score * scale;
                beats_window |= is_best;
            }
        }

        let leads: Vec<_> = query.terms().filter_map(|term| self.index.term_id(term)).collect();
        let mut scores = self.with_neighbours(&own);
        for (id, score) in scores.iter_mut().enumerate().filter(|(_, score)| **score > 0.0) {
            let leads = self.index.passages()[id].lead.is_some_and(|lead| leads.contains(&lead));
            *score *= match standings[id] {
                Standing::Hidden if leads => LEAD,
                Standing::Hidden => 1.0,
                _ => 0.0,
            };
        }
        let hits = self.as_shares(best_of(&scores));
        Ranking { hits: with_corrections(self, &corrected, hits), beats_window }
    }

    fn standings(&self, query: &Query) -> Vec<Standing> {
        let mut later = HashSet::new();
        let newest_first = self.index.passages().iter().enumerate().rev().map(|(id, passage)| {
            let is_last_copy = later.insert(passage.digest);
            match self.hides(id) {
                true if is_last_copy => Standing::Hidden,
                true => Standing::Repeated,
                false if self.index.place(id).0 < self.sight.live => Standing::Head,
                false => Standing::Live,
            }
        });
        let mut standings: Vec<_> = newest_first.collect();
        standings.reverse();
        if query.is_written {
            // Shown what it has just written once more, a model falls into a loop.
            let echoes = self.index.made_of(query.terms().collect());
            for id in echoes.filter(|&id| !self.index.is_document(id)) {
                standings[id] = Standing::Repeated;
            }
        }
        standings
    }

    /// Scores as shares of the best, without those below the floor.
    fn as_shares(&self, mut hits: Vec<Hit>) -> Vec<Hit> {
        let best = hits.first().map_or(1.0, |hit| hit.score);
        // An earlier question in the same words scores far above the document that answers it.
        let document = hits.iter().find(|hit| self.index.is_document(hit.id));
        let document = document.map_or(best, |hit| hit.score.max(FLOOR * best));
        for hit in &mut hits {
            hit.score /= if self.index.is_document(hit.id) { document } else { best };
        }
        hits.sort_by(|a, b| b.score.total_cmp(&a.score));
        hits.retain(|hit| hit.score >= FLOOR);
        hits
    }

    /// `rarity` is that of all the sentence's terms together.
    fn bearing(&self, id: PassageId, found: &Match, sentence: &Sentence, rarity: f32) -> Bearing {
        let share = found.rarity / rarity;
        // Any long chat has a word or two of a question that is about something else.
        let is_general = sentence.is_impersonal && !self.index.is_document(id);
        let needed = match (found.terms, sentence.terms.len()) {
            _ if sentence.is_unspaced => 0.22,
            (..=1, _) if is_general => 0.55,
            (..=1, _) => 0.45,
            (2, _) if is_general => 0.35,
            (_, ..=6) => 0.2,
            _ => 0.27,
        };
        if !found.has_word {
            Bearing::None
        } else if found.is_own || sentence.names.iter().any(|name| self.text(id).contains(name)) {
            Bearing::Firm
        } else if share < needed {
            Bearing::None
        } else if share < MOST && (is_general || found.terms == 1) {
            Bearing::Slight
        } else {
            Bearing::Firm
        }
    }

    pub fn hides(&self, id: PassageId) -> bool {
        let (depth, range) = self.index.place(id);
        self.sight.hides(depth, &range)
    }

    fn starts_turn(&self, id: PassageId) -> bool {
        // The last question is not indexed, so the reply to it starts a turn too.
        let since = self.index.place(id - 1).0 + 1..self.index.place(id).0 + 1;
        self.messages[since].iter().any(|message| message.role == Role::User)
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
            let is_stranger = asked.is_name && self.index.frequency(asked.term.exact) == 0;
            total += rarity * if is_stranger && sentence.is_impersonal { STRANGER } else { 1.0 };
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
                        found.is_own |= asked.is_own;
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
                let (mut from, mut bytes, mut in_exchange) = (id, 0.0, true);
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
                    bytes += length;
                    in_exchange &= answers || !self.starts_turn(from.max(next));
                    if in_exchange || own[next] > 0.0 {
                        scores[next] += lent * share + if answers { score * share } else { 0.0 };
                        subject[next] =
                            subject[next].max(lent * SUBJECT.0 / (bytes / SUBJECT.1).exp2());
                    }
                    from = next;
                }
            }
        }
        scores.iter_mut().zip(subject).for_each(|(score, subject)| *score += subject);
        scores
    }
}

/// The highest of `scores` above zero, best first, and of two equals the later.
pub fn best_of(scores: &[f32]) -> Vec<Hit> {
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
