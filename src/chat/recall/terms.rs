//! Text to the terms that it is searched by.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Words that start alike for this many letters are taken to be related, in any language.
const ROOT: usize = 4;
/// The weight of what is usually only part of a word, or a particle.
const FRAGMENT: f32 = 0.3;

/// Words of asking and answering, which say nothing of the subject.
const FILLERS: &str = "would could might shall us also get got kind type many much tell told please \
    remember recall remind mention mentioned say said earlier thanks thank hi hello hey ok okay yes";
/// The same for Chinese, where they also part one word from the next.
const HAN_FILLERS: &str = "的了是我你他她它们們吗嗎呢吧啊什么麼哪这這那和在有个個请請";

/// Forms that a stemmer cannot trace, after the word that they stand for.
const IRREGULAR: &str = "go went gone,meet met,buy bought,take took taken,make made,give gave given,\
    see saw seen,find found,lose lost,begin began begun,write wrote written,run ran,feel felt,\
    think thought,bring brought,teach taught,leave left,come came,eat ate eaten,choose chose chosen,\
    build built,send sent,spend spent,pay paid,sell sold,keep kept,drive drove driven,fly flew flown,\
    break broke broken,draw drew drawn,sing sang sung,hide hid hidden,grow grew grown,speak spoke,\
    wear wore worn,hold held,child children,person people,favorite favourite,color colour";

/// Words by which people commonly ask for a fact that they told in other words.
const RELATED: [&str; 14] = [
    "name call",
    "job work occupation profession career employer",
    "live home move hometown city town",
    "birthday born birth",
    "age old",
    "favorite love prefer enjoy",
    "pet dog cat puppy kitten",
    "child kid son daughter",
    "mother mom mum",
    "father dad",
    "wife husband spouse partner marry",
    "car drive vehicle",
    "trip travel holiday vacation",
    "photo picture pic",
];

static STEMMER: LazyLock<Stemmer> = LazyLock::new(|| Stemmer::create(Algorithm::English));
static ENGLISH: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    stop_words::get("en").iter().copied().chain(FILLERS.split_whitespace()).collect()
});
/// The stop words of the other languages, folded as words are. Hinglish has most English words.
static FOREIGN: LazyLock<Vec<HashSet<String>>> = LazyLock::new(|| {
    let codes =
        stop_words::available_languages().iter().filter(|c| !["en", "hinglish"].contains(c));
    codes.map(|code| stop_words::get(code).iter().map(|word| fold(word)).collect()).collect()
});
static PLAIN_FORMS: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    let groups = IRREGULAR.split(',').filter_map(|group| group.split_once(' '));
    groups.flat_map(|(plain, forms)| forms.split(' ').map(move |form| (form, plain))).collect()
});
static FAMILIES: LazyLock<HashMap<String, &str>> = LazyLock::new(|| {
    let members = |family: &'static str| family.split(' ').map(move |word| (stem(word), family));
    RELATED.into_iter().flat_map(members).collect()
});

/// Digests, so that the index holds no text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    pub exact: u64,
    /// Shared with related words.
    pub loose: Option<u64>,
    /// Whether a related word is enough to say that a passage is on the subject.
    pub is_close: bool,
}

impl Term {
    /// `None` for an English stop word.
    pub fn of(word: &str) -> Option<Self> {
        if ENGLISH.contains(word) {
            return None;
        }
        let stem = stem(PLAIN_FORMS.get(word).unwrap_or(&word));
        let family = FAMILIES.get(&stem).copied();
        let root = stem.char_indices().nth(ROOT - 1).map(|(at, c)| &stem[..at + c.len_utf8()]);
        let root = root.filter(|root| root.chars().all(char::is_alphabetic));
        Some(Self {
            exact: xxh3_64_with_seed(stem.as_bytes(), 0),
            loose: family.or(root).map(|loose| xxh3_64_with_seed(loose.as_bytes(), 1)),
            // Other alphabets have no stemmer here but their roots.
            is_close: family.is_some() || !stem.is_ascii(),
        })
    }
}

fn stem(word: &str) -> String {
    STEMMER.stem(word).into_owned()
}

/// The stop words of the language that `words` are in, unless that is English.
pub fn foreign_stop_words(words: &[&str]) -> Option<&'static HashSet<String>> {
    let english = words.iter().filter(|word| ENGLISH.contains(**word)).count();
    let hits = |list: &HashSet<String>| words.iter().filter(|word| list.contains(**word)).count();
    FOREIGN.iter().max_by_key(|list| hits(list)).filter(|list| hits(list) > english)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Script {
    Spaced,
    /// Han and Hangul, where one character may be a word.
    Dense,
    Hiragana,
    Katakana,
    /// Thai, Lao, Burmese and Khmer.
    Unspaced,
}

fn script(c: char) -> Option<Script> {
    match c {
        _ if c.is_ascii() => c.is_ascii_alphanumeric().then_some(Script::Spaced),
        '\u{0E00}'..='\u{0EFF}' | '\u{1000}'..='\u{109F}' | '\u{1780}'..='\u{17FF}' => {
            Some(Script::Unspaced)
        }
        '\u{3041}'..='\u{309F}' => Some(Script::Hiragana),
        '\u{30A1}'..='\u{30FA}' | 'ー' => Some(Script::Katakana),
        '\u{3400}'..='\u{9FFF}' | '\u{AC00}'..='\u{D7A3}' | '\u{20000}'..='\u{323AF}' => {
            (!HAN_FILLERS.contains(c)).then_some(Script::Dense)
        }
        _ => (c.is_alphanumeric() || is_combining_mark(c)).then_some(Script::Spaced),
    }
}

/// Whether more letters of the same word may follow `c`, with a space to mark its end.
pub fn is_spaced(c: char) -> bool {
    script(c) == Some(Script::Spaced)
}

/// In lower case and without accents.
fn fold(word: &str) -> String {
    let is_accent = |c: &char| ('\u{300}'..='\u{36F}').contains(c);
    word.nfkd().filter(|c| !is_accent(c)).flat_map(char::to_lowercase).collect()
}

/// Gives `take` each word, folded, with its weight in a query. Scripts without spaces give their
/// overlapping runs of characters instead.
pub fn each_word(mut text: &str, mut take: impl FnMut(&str, f32)) {
    let mut lower = String::new();
    while let Some((start, kind)) = text.char_indices().find_map(|(at, c)| Some((at, script(c)?))) {
        let rest = &text[start..];
        let run;
        (run, text) = rest.split_at(rest.find(|c| script(c) != Some(kind)).unwrap_or(rest.len()));
        match kind {
            Script::Spaced if run.is_ascii() => {
                lower.replace_range(.., run);
                lower.make_ascii_lowercase();
                take(&lower, 1.0);
                // `parseHeader` is also `parse` and `header`, as `parse_header` is.
                let (bytes, mut from) = (run.as_bytes(), 0);
                for at in 1..bytes.len() {
                    if bytes[at].is_ascii_uppercase() && bytes[at - 1].is_ascii_lowercase() {
                        take(&lower[std::mem::replace(&mut from, at)..at], 1.0);
                    }
                }
                if from > 0 {
                    take(&lower[from..], 1.0);
                }
            }
            Script::Spaced => take(&fold(run), 1.0),
            Script::Dense => {
                let weight = if run.chars().nth(1).is_some() { FRAGMENT } else { 1.0 };
                grams(run, 1).for_each(|gram| take(gram, weight));
                grams(run, 2).for_each(|gram| take(gram, 1.0));
            }
            Script::Hiragana => grams(run, 2).for_each(|gram| take(gram, FRAGMENT / 2.0)),
            Script::Katakana => grams(run, 2).for_each(|gram| take(gram, 1.0)),
            Script::Unspaced => grams(run, 3).for_each(|gram| take(gram, 1.0)),
        }
    }
}

/// Every run of `length` characters.
fn grams(run: &str, length: usize) -> impl Iterator<Item = &str> {
    let bounds = || run.char_indices().map(|(at, _)| at).chain([run.len()]);
    bounds().zip(bounds().skip(length)).map(|(start, end)| &run[start..end])
}
