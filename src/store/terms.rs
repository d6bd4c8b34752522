//! Splits text into search terms, the same way for the index and for a query.
//!
//! A term is a word, one mark of punctuation, or one character of a script that is written
//! without spaces. Each word of a query is then a phrase of terms, so `c++` and `東京` are found
//! like any other word, and nothing in a query is syntax.

use std::ops::Range;

/// Shorter words must match whole: as prefixes they would match most of the index.
const SHORTEST_PREFIX: usize = 3;

/// FTS5's `ascii` tokenizer skips ASCII punctuation, so that moves to this private-use block.
const PUNCTUATION_BLOCK: u32 = 0xe000;

/// `text` without letter case.
pub(super) fn fold(text: &str) -> String {
    text.chars().flat_map(fold_char).collect()
}

/// By way of upper case, so that ß meets ss, and ς meets σ.
fn fold_char(c: char) -> impl Iterator<Item = char> {
    c.to_uppercase().flat_map(char::to_lowercase)
}

fn joins_words(c: char) -> bool {
    let unspaced = matches!(
        c,
        '\u{0e00}'..='\u{109f}' // Thai, Lao, Tibetan, Myanmar
        | '\u{1780}'..='\u{17ff}' // Khmer
        | '\u{2e80}'..='\u{9fff}' // Kana, Han
        | '\u{ac00}'..='\u{d7ff}' // Hangul, whose particles attach to the word
        | '\u{f900}'..='\u{faff}' // more Han
        | '\u{ff66}'..='\u{ff9f}' // half-width Kana
        | '\u{20000}'..='\u{3ffff}' // rare Han
    );
    !unspaced && c.is_alphanumeric()
}

/// Where each term lies in `text`.
fn spans(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut chars = text.char_indices().peekable();
    std::iter::from_fn(move || {
        let (start, first) = chars.find(|(_, c)| !c.is_whitespace() && !c.is_control())?;
        if joins_words(first) {
            while chars.next_if(|&(_, c)| joins_words(c)).is_some() {}
        }
        Some(start..chars.peek().map_or(text.len(), |&(end, _)| end))
    })
}

/// The terms of `text`, with a space before and after each.
pub(super) fn index_form(text: &str) -> String {
    let mut form = String::with_capacity(text.len() + text.len() / 4 + 1);
    form.push(' ');
    for span in spans(text) {
        for c in text[span].chars() {
            // Models write curly quotes, and people type straight ones.
            match c {
                '‘' | '’' => form.extend(punctuation('\'')),
                '“' | '”' => form.extend(punctuation('"')),
                _ if c.is_ascii_alphanumeric() => form.push(c.to_ascii_lowercase()),
                _ if c.is_ascii() => form.extend(punctuation(c)),
                _ => form.extend(fold_char(c)),
            }
        }
        form.push(' ');
    }
    form
}

fn punctuation(c: char) -> Option<char> {
    char::from_u32(PUNCTUATION_BLOCK + u32::from(c))
}

/// Words that must all appear.
pub(super) struct Query {
    /// In index form; one that may match the start of a longer word lacks the final space.
    phrases: Vec<String>,
}

impl Query {
    /// `None` if there is nothing to look for.
    pub fn parse(text: &str) -> Option<Self> {
        let phrases = text.split_whitespace().filter_map(|word| {
            let last = &word[spans(word).last()?];
            let mut phrase = index_form(word);
            if last.chars().count() >= SHORTEST_PREFIX {
                phrase.pop();
            }
            Some(phrase)
        });
        let phrases: Vec<_> = phrases.collect();
        (!phrases.is_empty()).then_some(Self { phrases })
    }

    /// The query in FTS5's syntax. No term holds a quote, so none can escape its phrase.
    pub fn to_fts(&self) -> String {
        let quote = |phrase: &String| {
            format!("\"{}\"{} ", phrase.trim(), if phrase.ends_with(' ') { "" } else { "*" })
        };
        self.phrases.iter().map(quote).collect()
    }

    /// Where the first word of the query is, if `text` has them all.
    pub fn find_in(&self, text: &str) -> Option<Range<usize>> {
        let form = index_form(text);
        let (first, rest) = self.phrases.split_first()?;
        let at = form.find(first).filter(|_| rest.iter().all(|phrase| form.contains(phrase)))?;
        let before = form[..at].matches(' ').count();
        let matched = spans(text).skip(before).take(first.trim().split(' ').count());
        matched.reduce(|start, end| start.start..end.end)
    }
}
