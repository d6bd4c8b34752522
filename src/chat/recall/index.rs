//! An inverted index of one branch. It knows texts by their digests, so whatever happened to the
//! branch, it keeps the passages before the first difference and reads only the rest.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ops::Range;

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64, xxh3_64_with_seed};

use super::split::{Piece, split};
use super::terms::{Term, each_word};
use crate::chat::source::{Origin, Source};

/// The most bytes in a passage, and in one of a message that takes several.
const PASSAGE_BYTES: usize = 600;
const PROSE_BYTES: usize = 400;
/// BM25's usual constants.
const K1: f32 = 1.2;
const B: f32 = 0.75;

/// A place in [`Index::passages`].
pub type PassageId = usize;

struct Indexed {
    digest: u64,
    depth: usize,
    /// Where it starts in its message.
    start: usize,
    first_passage: PassageId,
    is_document: bool,
}

pub struct Passage {
    source: usize,
    pub digest: u64,
    /// In its source.
    range: Range<usize>,
    terms: u32,
    /// Its first term, which tends to name the speaker or the subject.
    pub lead: Option<u32>,
    /// It goes on with the section of the passage before.
    pub continues: bool,
}

#[derive(Clone, Copy)]
struct Posting {
    passage: u32,
    count: u32,
}

#[derive(Default)]
pub struct Index {
    sources: Vec<Indexed>,
    passages: Vec<Passage>,
    /// Of all passages together.
    terms: u64,
    term_ids: HashMap<u64, u32>,
    /// The exact and the loose term of each word seen, by its digest, so that it is stemmed once.
    words: HashMap<u64, [Option<u32>; 2]>,
    /// For each term, in the order of the passages.
    postings: Vec<Vec<Posting>>,
}

impl Index {
    /// Makes this the index of `sources`, each with its message's depth. Returns how many passages
    /// stayed as they were.
    pub fn update<'a>(&mut self, sources: impl Iterator<Item = (usize, Source<'a>)>) -> usize {
        let (mut count, mut unchanged) = (0, self.passages.len());
        for (depth, source) in sources {
            let mut origin = Xxh3Default::new();
            source.origin.hash(&mut origin);
            let digest = xxh3_64_with_seed(source.text.as_bytes(), origin.digest());
            match self.sources.get_mut(count).filter(|known| known.digest == digest) {
                Some(known) => (known.depth, known.start) = (depth, source.start),
                None => {
                    let first_passage = self.first_passage_of(count);
                    let (start, is_document) = (source.start, source.is_document());
                    self.sources.truncate(count);
                    self.sources.push(Indexed { digest, depth, start, first_passage, is_document });
                    unchanged = unchanged.min(self.read(&source, origin.digest(), first_passage));
                }
            }
            count += 1;
        }
        self.truncate(self.first_passage_of(count));
        self.sources.truncate(count);
        unchanged.min(self.passages.len())
    }

    fn first_passage_of(&self, source: usize) -> PassageId {
        self.sources.get(source).map_or(self.passages.len(), |source| source.first_passage)
    }

    /// Indexes the last source, whose passages start at `id`. Returns the first that is new.
    fn read(&mut self, source: &Source, seed: u64, mut id: PassageId) -> PassageId {
        let is_long_prose = !source.is_document() && source.text.len() > PASSAGE_BYTES;
        let longest = if is_long_prose { PROSE_BYTES } else { PASSAGE_BYTES };
        let number = self.sources.len() - 1;
        let digest =
            |piece: &Piece| xxh3_64_with_seed(source.text[piece.range.clone()].as_bytes(), seed);
        let mut pieces = split(source.text, longest).peekable();
        while let Some(known) = self.passages.get(id).filter(|known| known.source == number)
            && pieces.next_if(|it| it.range == known.range && digest(it) == known.digest).is_some()
        {
            id += 1;
        }
        self.truncate(id);
        let name = if let Origin::File(name) = source.origin { name } else { "" };
        for piece in pieces {
            let (digest, Piece { range, title, continues }) = (digest(&piece), piece);
            let texts = [&source.text[range.clone()], title, name];
            let mut passage =
                Passage { source: number, digest, range, terms: 0, lead: None, continues };
            texts.into_iter().for_each(|text| self.post(text, &mut passage));
            self.terms += u64::from(passage.terms);
            self.passages.push(passage);
        }
        id
    }

    /// Adds the words of `text` to the passage that is about to be pushed.
    fn post(&mut self, text: &str, passage: &mut Passage) {
        let Self { passages, term_ids, words, postings, .. } = self;
        let id = passages.len() as u32;
        each_word(text, |word, _| {
            let terms = *words.entry(xxh3_64(word.as_bytes())).or_insert_with(|| {
                let digests = Term::of(word).map_or([None; 2], |it| [Some(it.exact), it.loose]);
                digests.map(|digest| {
                    Some(*term_ids.entry(digest?).or_insert_with(|| {
                        postings.push(Vec::new());
                        postings.len() as u32 - 1
                    }))
                })
            });
            passage.lead = passage.lead.or(terms[0]);
            passage.terms += u32::from(terms[0].is_some());
            for term in terms.into_iter().flatten() {
                let list = &mut postings[term as usize];
                match list.last_mut().filter(|last| last.passage == id) {
                    Some(last) => last.count += 1,
                    None => list.push(Posting { passage: id, count: 1 }),
                }
            }
        });
    }

    fn truncate(&mut self, length: usize) {
        if length < self.passages.len() {
            self.terms -= self.passages.drain(length..).map(|it| u64::from(it.terms)).sum::<u64>();
            for list in &mut self.postings {
                while list.pop_if(|last| last.passage as usize >= length).is_some() {}
            }
        }
    }

    pub fn passages(&self) -> &[Passage] {
        &self.passages
    }

    /// The depth of its message, and its bytes there.
    pub fn place(&self, id: PassageId) -> (usize, Range<usize>) {
        let Passage { source, range, .. } = &self.passages[id];
        let Indexed { depth, start, .. } = self.sources[*source];
        (depth, start + range.start..start + range.end)
    }

    pub fn is_document(&self, id: PassageId) -> bool {
        self.sources[self.passages[id].source].is_document
    }

    /// How many passages of its source come before it.
    pub fn position(&self, id: PassageId) -> usize {
        id - self.sources[self.passages[id].source].first_passage
    }

    pub fn term_id(&self, digest: u64) -> Option<u32> {
        self.term_ids.get(&digest).copied()
    }

    fn postings(&self, digest: u64) -> &[Posting] {
        self.term_id(digest).map_or(&[], |id| &self.postings[id as usize])
    }

    /// How many passages have the term.
    pub fn frequency(&self, digest: u64) -> usize {
        self.postings(digest).len()
    }

    /// The inverse document frequency. A term that is nowhere counts as the rarest.
    pub fn rarity(&self, digest: u64) -> f32 {
        let (all, with) = (self.passages.len() as f32, self.frequency(digest).max(1) as f32);
        ((all + 1.0) / (with + 0.5)).ln().max(0.05)
    }

    /// The passages that are mostly made of these terms.
    pub fn made_of(&self, terms: HashSet<u64>) -> impl Iterator<Item = PassageId> {
        let mut counts = vec![0; self.passages.len()];
        for posting in terms.into_iter().flat_map(|term| self.postings(term)) {
            counts[posting.passage as usize] += posting.count;
        }
        (0..counts.len()).filter(move |&id| counts[id] * 2 > self.passages[id].terms)
    }

    /// Each passage that has the term, with its BM25 score.
    pub fn scores(&self, digest: u64) -> impl Iterator<Item = (PassageId, f32)> {
        let usual = (self.terms as f32 / self.passages.len() as f32).max(1.0);
        let rarity = self.rarity(digest);
        self.postings(digest).iter().map(move |posting| {
            let (id, count) = (posting.passage as usize, posting.count as f32);
            let length = self.passages[id].terms as f32 / usual;
            (id, rarity * count * (K1 + 1.0) / (count + K1 * (1.0 - B + B * length)))
        })
    }
}
