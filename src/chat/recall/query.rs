//! What a text asks for, one sentence at a time.

use super::split::sentences;
use super::terms::{Term, each_word, foreign_stop_words, is_spaced};

/// A long text is searched by this many sentences at each end, where the request usually is.
const ENDS: usize = 8;
const MOST_TERMS: usize = 40;
/// The weight of a statement beside a question, and of the question before a follow-up.
const CONTEXT: f32 = 0.6;
/// A message with one of these and few terms of its own follows up the one before.
const PRONOUNS: [&str; 13] = [
    "it", "its", "that", "this", "those", "they", "them", "their", "he", "him", "his", "she", "her",
];

/// A sentence with one of these is about the people in the chat, or about what they said.
#[rustfmt::skip]
const PERSONAL: [&str; 15] = [
    "i", "my", "mine", "we", "our", "ours", "us", "you", "your", "earlier", "again",
    "remember", "remind", "recall", "mentioned",
];

#[derive(Clone, Copy, PartialEq)]
pub struct Asked {
    pub term: Term,
    pub weight: f32,
    /// It follows "my" or "our", so any passage that has it bears on the sentence.
    pub is_own: bool,
    pub is_name: bool,
    /// A small number, which turns up anywhere.
    pub is_trivial: bool,
}

pub struct Sentence {
    pub terms: Vec<Asked>,
    pub weight: f32,
    /// Its terms are runs of characters, many of which span two words and so match nothing.
    pub is_unspaced: bool,
    /// It is in English and could be asked in any chat, as a question of fact could.
    pub is_impersonal: bool,
    /// Its capitalised words.
    pub names: Vec<String>,
}

#[derive(Default)]
pub struct Query {
    pub(super) sentences: Vec<Sentence>,
    /// It is what the model has just written.
    pub(super) is_written: bool,
    has_pronoun: bool,
    /// It is not a draft that waits for its next word.
    is_finished: bool,
}

impl Query {
    pub fn of(text: &str) -> Self {
        let mut all: Vec<_> = sentences(text).map(|range| text[range].trim()).collect();
        all.drain(ENDS.min(all.len())..all.len().saturating_sub(ENDS).max(ENDS.min(all.len())));
        let is_question = |sentence: &str| sentence.ends_with(['?', '？', '؟']);
        let asks = all.iter().any(|sentence| is_question(sentence));
        let is_finished = !text.is_empty() && !text.ends_with(' ');
        let mut query = Self { is_finished, ..Self::default() };
        for sentence in all {
            query.add(sentence, if asks && !is_question(sentence) { CONTEXT } else { 1.0 }, 1);
        }
        query
    }

    /// The last sentences of a story, which often start with a name.
    pub fn of_end(text: &str) -> Self {
        const ENOUGH: usize = 2000;
        let end = &text[text.ceil_char_boundary(text.len().saturating_sub(ENOUGH))..];
        let all: Vec<_> = sentences(end).collect();
        let mut query = Self { is_written: true, ..Self::default() };
        all.into_iter().rev().take(2 * ENDS).for_each(|range| query.add(&end[range], 1.0, 0));
        query
    }

    /// Names are looked for from the word at `names_from` on.
    fn add(&mut self, sentence: &str, weight: f32, names_from: usize) {
        const LONGEST: usize = 2000;
        let sentence =
            &sentence[sentence.ceil_char_boundary(sentence.len().saturating_sub(LONGEST))..];
        let mut words = Vec::new();
        each_word(sentence, |word, weight| words.push((word.to_owned(), weight)));
        let plain: Vec<_> = words.iter().map(|(word, _)| word.as_str()).collect();
        let foreign = foreign_stop_words(&plain);
        let typed = sentence.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty());
        let is_name =
            |word: &&str| word.starts_with(char::is_uppercase) && !terms_of(word).is_empty();
        let names: Vec<_> = typed.skip(names_from).filter(is_name).map(String::from).collect();

        let mut terms: Vec<Asked> = Vec::new();
        for (at, (word, weight)) in words.iter().enumerate() {
            // After more terms, it probably stands for one of those.
            self.has_pronoun |= terms.len() < 2 && PRONOUNS.contains(&plain[at]);
            let term = Term::of(word).filter(|_| foreign.is_none_or(|list| !list.contains(word)));
            if let Some(term) = term.filter(|term| terms.iter().all(|it| it.term != *term)) {
                let is_own = at > 0 && ["my", "our"].contains(&plain[at - 1]);
                let is_name = names.iter().any(|name| name.eq_ignore_ascii_case(word));
                let is_trivial = word.parse::<u8>().is_ok();
                terms.push(Asked { term, weight: *weight, is_own, is_name, is_trivial });
            }
        }
        terms.drain(..terms.len().saturating_sub(MOST_TERMS));
        if !terms.is_empty() && self.sentences.iter().all(|known| known.terms != terms) {
            let is_unspaced = plain.iter().any(|word| !word.starts_with(is_spaced));
            let is_impersonal = foreign.is_none()
                && plain.iter().all(|word| word.is_ascii() && !PERSONAL.contains(word));
            self.sentences.push(Sentence { terms, weight, is_unspaced, is_impersonal, names });
        }
    }

    /// Whether it leans on the question before, as "Why?" and "Who calls it?" do.
    pub fn is_follow_up(&self) -> bool {
        let terms: usize = self.sentences.iter().map(|sentence| sentence.terms.len()).sum();
        if terms == 0 { self.is_finished } else { self.has_pronoun && terms <= 3 }
    }

    /// Also searches by `other`, with less weight.
    pub fn add_context(&mut self, other: Self) {
        let lesser = |it: Sentence| Sentence { weight: it.weight * CONTEXT, ..it };
        self.sentences.extend(other.sentences.into_iter().map(lesser));
    }

    pub(super) fn terms(&self) -> impl Iterator<Item = u64> {
        self.sentences.iter().flat_map(|sentence| &sentence.terms).map(|asked| asked.term.exact)
    }

    /// How many of its terms `text` has.
    pub(super) fn matches(&self, text: &str) -> usize {
        let found = terms_of(text);
        self.terms().filter(|term| found.contains(term)).count()
    }
}

/// Each exact term of `text`, once.
pub fn terms_of(text: &str) -> Vec<u64> {
    let mut terms = Vec::new();
    each_word(text, |word, _| terms.extend(Term::of(word).map(|term| term.exact)));
    terms.sort_unstable();
    terms.dedup();
    terms
}
