//! Finds text in the branch, and marks it on screen.

use std::collections::HashSet;
use std::ops::Range;

use super::message::stretches;
use crate::chat::{Message, MessageId, Tree};
use crate::tui::markdown::{self, Markup};
use crate::tui::text;

/// A message, and a byte of its text.
pub type Place = (MessageId, usize);

/// Where `query` stands in `text`, in any letter case.
pub fn matches<'a>(text: &'a str, query: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let same = |a: char, b: char| match a.is_ascii() && b.is_ascii() {
        true => a.eq_ignore_ascii_case(&b),
        false => a.to_lowercase().eq(b.to_lowercase()),
    };
    let mut end = 0;
    text.char_indices().filter_map(move |(start, _)| {
        let mut rest = text[start..].chars();
        let found = start >= end
            && !query.is_empty()
            && query.chars().all(|wanted| rest.next().is_some_and(|c| same(c, wanted)));
        found.then(|| {
            end = text.len() - rest.as_str().len();
            start..end
        })
    })
}

/// The match that was gone to, and the text to mark.
pub struct Match {
    pub place: Place,
    pub query: String,
}

/// A query that is being typed. As it grows, only the messages that still match are read again.
#[derive(Default)]
pub struct Search {
    query: String,
    /// The messages without a match, each with its length, since a reply may be growing.
    misses: HashSet<(MessageId, usize)>,
}

impl Search {
    pub fn query(&self) -> &str {
        &self.query
    }

    /// Each place where the branch shows `query`, in any letter case, folded or not.
    pub fn run(&mut self, tree: &Tree, query: &str, plain: bool) -> Vec<Place> {
        self.narrow(tree, query, |message| places(message, query, plain))
    }

    fn narrow(
        &mut self,
        tree: &Tree,
        query: &str,
        mut read: impl FnMut(&Message) -> Vec<Place>,
    ) -> Vec<Place> {
        if !query.starts_with(&self.query) {
            self.misses.clear();
        }
        query.clone_into(&mut self.query);
        let mut found = Vec::new();
        for message in tree.branch() {
            let version = (message.id, message.text.len());
            if query.is_empty() || self.misses.contains(&version) {
                continue;
            }
            let places = read(message);
            self.misses.extend(places.is_empty().then_some(version));
            found.extend(places);
        }
        found
    }
}

/// Where the message shows `query`. Markup does not count, and maths counts as it is rendered.
fn places(message: &Message, query: &str, plain: bool) -> Vec<Place> {
    let mut places = Vec::new();
    for stretch in stretches(message, plain) {
        let (start, source) = (stretch.bytes.start, &message.text[stretch.bytes]);
        // Rendering is the slow part, and only these characters let it change a word.
        let words_survive = !source.contains(['$', '\\', '<']) && !has_mark_in_word(source);
        let words = || query.split(|c: char| !c.is_alphanumeric());
        let markup = match words().max_by_key(|word| word.len()) {
            Some(word) if words_survive && word == query => Markup::None,
            Some(word)
                if words_survive && !word.is_empty() && matches(source, word).next().is_none() =>
            {
                continue;
            }
            _ => stretch.markup,
        };
        let mut add =
            |byte: usize| places.push((message.id, message.text.floor_char_boundary(start + byte)));
        match markup {
            Markup::None => matches(source, query).for_each(|found| add(found.start)),
            _ => markdown::visit_shown(source, markup, |shown, block| {
                for found in matches(shown.text(), query) {
                    add(block + shown.source_of(found.start));
                }
            }),
        }
    }
    places
}

/// Whether emphasis may start or end between two letters, as in `**R**ed` and in Chinese.
fn has_mark_in_word(source: &str) -> bool {
    source.match_indices(['*', '~', '_', '[', ']', '`']).any(|(at, mark)| {
        source[..at].ends_with(char::is_alphanumeric)
            && source[at..].trim_start_matches(mark).starts_with(char::is_alphanumeric)
    })
}

/// The row and the columns of each match of `query`, which may run on from one row into the next.
/// Rows that are `None` hold no text of a message.
pub fn on_screen(rows: &[Option<String>], query: &str) -> Vec<(usize, Range<usize>)> {
    let mut found = Vec::new();
    // A break took the place of a space, or of nothing.
    for joint in [" ", ""] {
        // Each row with the width of its margin, and its bytes in the joined text.
        let (mut joined, mut spans) = (String::new(), Vec::new());
        for row in rows {
            let row = row.as_deref().unwrap_or("\n");
            let content = row.trim_start_matches([' ', '▎', '│', '↪']);
            let margin = text::width(&row[..row.len() - content.len()]);
            spans.push((margin, joined.len()..joined.len() + content.len()));
            joined.extend([content, joint]);
        }
        for bytes in matches(&joined, query) {
            let first = spans.partition_point(|(_, row)| row.end <= bytes.start);
            let touched = spans.iter().enumerate().skip(first);
            for (index, (margin, row)) in touched.take_while(|(_, (_, row))| row.start < bytes.end)
            {
                let column = |byte: usize| {
                    margin + text::width(&joined[row.start..byte.clamp(row.start, row.end)])
                };
                found.push((index, column(bytes.start)..column(bytes.end)));
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::Role;

    #[test]
    fn a_longer_query_reads_only_the_messages_that_matched_or_have_grown() {
        let (mut tree, mut search) = (Tree::default(), Search::default());
        for text in ["a fox", "a fog", "a hen"] {
            tree.add(Message::new(tree.leaf(), Role::User, text));
        }
        let mut read_and_found = |tree: &Tree, query| {
            let mut read = 0;
            let found = search.narrow(tree, query, |message| {
                read += 1;
                places(message, query, false)
            });
            (read, found.len())
        };
        let counts = ["", "f", "fo", "fox", "fo"].map(|query| read_and_found(&tree, query));
        assert_eq!(counts, [(0, 0), (3, 2), (2, 2), (2, 1), (3, 2)]);
        tree.update(tree.leaf().unwrap(), |message| message.text.push_str(" and a fox"));
        assert_eq!(read_and_found(&tree, "fox"), (3, 2));
    }

    #[test]
    fn matches_ignore_case_and_do_not_overlap() {
        let found = |text: &'static str, query| -> Vec<_> {
            matches(text, query).map(|bytes| &text[bytes]).collect()
        };
        assert_eq!(found("İ Été, éTÉ", "été"), ["Été", "éTÉ"]);
        assert_eq!(found("aaa", "aa"), ["aa"]);
        assert_eq!(found("东京a.*b", "京a.*"), ["京a.*"]);
        assert!(found("text", "").is_empty());
    }
}
