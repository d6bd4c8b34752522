//! Finding the passages that a message needs, among those that the model no longer sees.

mod corrections;
mod index;
mod query;
mod quote;
mod rank;
mod sight;
mod split;
mod terms;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use index::{Index, PassageId};
pub(super) use query::Query;
pub(super) use quote::{GAP, Quote, write_quotes};
use rank::{Hit, LIKELY, Ranker};
pub(super) use sight::Sight;
pub(super) use split::split;
pub(super) use terms::is_spaced;

use super::Message;
use super::source::Source;

/// About the tokens that say whose a passage is, or from where in a document.
const SPEAKER_TOKENS: usize = 3;
const CITATION_TOKENS: usize = 20;

/// Past this many tokens only likely passages of talk are taken, since the reply waits for each.
pub(super) const PLENTY: usize = 1024;

/// The index of one open session. A clone shares it.
#[derive(Clone, Default)]
pub struct Recall(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    index: Index,
    /// What was last chosen for the reply at this depth, best first.
    held: (usize, Vec<Pick>),
}

#[derive(Clone)]
struct Pick {
    hit: Hit,
    /// The passage, or as much of it as fits.
    quote: Quote,
}

pub(super) struct Search<'a> {
    /// They end with the open reply.
    pub messages: &'a [Arc<Message>],
    pub raw: bool,
    /// The bytes of the open reply that may be recalled.
    pub written: usize,
    pub query: &'a Query,
    pub sight: &'a Sight,
    /// Passages that the window has already.
    pub present: &'a [Quote],
    /// The depth of a message of this turn that is seen only as excerpts.
    pub about: Option<usize>,
    /// The query may be a draft, or what a draft became.
    pub is_typed: bool,
    /// In tokens, which `count` counts.
    pub budget: usize,
    pub count: &'a dyn Fn(&str) -> usize,
}

#[derive(Default)]
pub(super) struct Found {
    /// In order.
    pub quotes: Vec<Quote>,
    /// Nothing that the model sees already matches better.
    pub beats_window: bool,
}

impl Recall {
    /// Indexes `branch` now, which spares the first search that work.
    pub fn warm(&self, branch: &[Arc<Message>]) {
        self.state().update(sources(branch));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn find(&self, search: &Search) -> Found {
        let Search { messages, sight, .. } = *search;
        let reply = messages.len() - 1;
        let searched = sources(messages).filter_map(|(depth, mut source)| {
            if depth == reply {
                let end = search.written.checked_sub(source.start)?;
                source.text = &source.text[..source.text.floor_char_boundary(end)];
            }
            let range = source.start..source.start + source.text.len();
            // The question is no answer to itself, and changes with every key.
            let is_question = depth + 1 == reply && !source.is_document();
            (!is_question || sight.hides(depth, &range)).then_some((depth, source))
        });
        let mut state = self.state();
        state.update(searched);
        let State { index, held } = &mut *state;

        let ranker = Ranker { index, messages, sight };
        let mut ranking = ranker.rank(search.query, search.about.is_some());
        if let Some(depth) = search.about.filter(|_| ranking.hits.is_empty()) {
            ranking.hits = openings(index, sight, depth);
        }
        let mut picks = search.pick(&ranker, &ranking.hits);
        if search.is_typed && !picks.is_empty() {
            if held.0 == reply && search.still_serve(&held.1, &picks, &ranking.hits) {
                picks.clone_from(&held.1);
            }
            *held = (reply, picks.clone());
        }
        loop {
            let quotes = joined(messages, &picks);
            if (search.count)(&write_quotes(messages, &quotes, search.raw)) <= search.budget {
                let beats_window = ranking.beats_window || search.about.is_some();
                return Found { quotes, beats_window };
            }
            picks.pop();
        }
    }
}

impl fmt::Debug for Recall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Recall")
    }
}

impl State {
    fn update<'a>(&mut self, sources: impl Iterator<Item = (usize, Source<'a>)>) {
        let unchanged = self.index.update(sources);
        let has_moved = |Pick { hit, quote }: &Pick| {
            hit.id >= unchanged || !whole(&self.index, hit.id).contains(quote)
        };
        if self.held.1.iter().any(has_moved) {
            self.held.1.clear();
        }
    }
}

impl Search<'_> {
    fn has(&self, quote: &Quote) -> bool {
        self.present.iter().any(|present| present.contains(quote))
    }

    /// The best of `hits` that about fit. Those that are present take their room too, so that
    /// asking again does not bring worse ones.
    fn pick(&self, ranker: &Ranker, hits: &[Hit]) -> Vec<Pick> {
        const MOST_MISSES: usize = 8;
        let (mut picks, mut misses) = (Vec::new(), 0);
        let mut left = self.budget.saturating_sub(2 * SPEAKER_TOKENS);
        for &hit in hits {
            let is_document = ranker.index.is_document(hit.id);
            if !is_document && hit.score < LIKELY && self.budget - left > PLENTY {
                continue;
            }
            let label = if is_document { CITATION_TOKENS } else { SPEAKER_TOKENS };
            let cost = |quote: &Quote| {
                label + (self.count)(&self.messages[quote.depth].text[quote.range.clone()])
            };
            let mut quote = whole(ranker.index, hit.id);
            if hit.score >= LIKELY && cost(&quote) > left {
                quote = self.narrowed(quote);
            }
            match left.checked_sub(cost(&quote)) {
                Some(rest) => {
                    left = rest;
                    picks.extend((!self.has(&quote)).then_some(Pick { hit, quote }));
                }
                None if misses == MOST_MISSES => break,
                None => misses += 1,
            }
        }
        picks
    }

    /// Its sentence, or line of code, that matches best.
    fn narrowed(&self, Quote { depth, range }: Quote) -> Quote {
        let text = &self.messages[depth].text[range.clone()];
        let sentences = split::sentences(text).flat_map(|sentence| {
            let start = sentence.start;
            let pieces = split(&text[sentence], 200);
            pieces.map(move |piece| start + piece.range.start..start + piece.range.end)
        });
        let best = sentences.min_by_key(|it| usize::MAX - self.query.matches(&text[it.clone()]));
        let best = best.unwrap_or(0..text.len());
        Quote { depth, range: range.start + best.start..range.start + best.end }
    }

    /// Whether the passages that a draft has been evaluated with will do instead of `best`. Any
    /// change would evaluate them and the whole draft again.
    fn still_serve(&self, held: &[Pick], best: &[Pick], hits: &[Hit]) -> bool {
        const NEEDED: usize = 6;
        let mut likely = best.iter().take(NEEDED).filter(|pick| pick.hit.score >= LIKELY);
        let bearing = held.iter().filter(|pick| hits.iter().any(|hit| hit.id == pick.hit.id));
        likely.all(|pick| held.iter().any(|held| held.quote.contains(&pick.quote)))
            && bearing.count() * 2 > held.len()
            && !held.iter().any(|pick| self.has(&pick.quote))
    }
}

fn sources(messages: &[Arc<Message>]) -> impl Iterator<Item = (usize, Source<'_>)> {
    let messages = messages.iter().enumerate();
    messages.flat_map(|(depth, message)| Source::all_in(message).map(move |it| (depth, it)))
}

fn whole(index: &Index, id: PassageId) -> Quote {
    let (depth, range) = index.place(id);
    Quote { depth, range }
}

/// How each document of the message at `depth` starts, for a request that names nothing in them.
fn openings(index: &Index, sight: &Sight, depth: usize) -> Vec<Hit> {
    let mut ids: Vec<_> = (0..index.passages().len())
        .filter(|&id| index.place(id).0 == depth && sight.hides(depth, &index.place(id).1))
        .collect();
    ids.sort_by_key(|&id| index.position(id));
    ids.into_iter().take(200).map(|id| Hit { id, score: LIKELY }).collect()
}

/// In order, with those that follow each other on one page as one.
fn joined(messages: &[Arc<Message>], picks: &[Pick]) -> Vec<Quote> {
    let mut quotes: Vec<_> = picks.iter().map(|pick| pick.quote.clone()).collect();
    quotes.sort_by_key(|quote| (quote.depth, quote.range.start));
    quotes.dedup_by(|next, last| {
        let message = &messages[last.depth];
        let source = |quote: &Quote| Source::at(message, quote.range.start).map(|it| it.start);
        let between = message.text.get(last.range.end..next.range.start).unwrap_or("?");
        let follows = next.depth == last.depth
            && between.chars().all(|c| c.is_whitespace() && c != '\x0c')
            && source(next) == source(last);
        if follows {
            last.range.end = next.range.end;
        }
        follows
    });
    quotes
}
