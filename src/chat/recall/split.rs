//! Where a text parts into passages: at pages, headings and definitions, and failing those at
//! paragraphs, sentences and lines.

use std::ops::Range;

/// A section shorter than this joins the next, so that a heading stays with its text.
const SHORTEST: usize = 120;
/// A longer line is prose, whatever it starts with.
const LONGEST_TITLE: usize = 160;

const DEFINITIONS: [&str; 26] = [
    "fn",
    "pub",
    "impl",
    "struct",
    "enum",
    "trait",
    "mod",
    "def",
    "class",
    "async",
    "func",
    "fun",
    "function",
    "export",
    "interface",
    "type",
    "public",
    "private",
    "protected",
    "static",
    "void",
    "namespace",
    "Chapter",
    "CHAPTER",
    "Section",
    "Article",
];
/// A full stop after one of these ends no sentence.
const HONORIFICS: [&str; 6] = ["Mr", "Mrs", "Ms", "Dr", "Prof", "St"];
const COMMENTS: [&str; 6] = ["//", "/*", "* ", "*/", "#[", "@"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece<'a> {
    /// Without the blank lines around it.
    pub range: Range<usize>,
    /// The heading or definition that it starts with or lies under.
    pub title: &'a str,
    /// It goes on with the section of the piece before.
    pub continues: bool,
}

/// Pieces of at most `longest` bytes, which leave out only white space.
pub fn split(text: &str, longest: usize) -> impl Iterator<Item = Piece<'_>> {
    let (mut at, mut title, mut continues) = (0, "", false);
    std::iter::from_fn(move || {
        let content = at + text[at..].find(|c: char| !c.is_whitespace())?;
        // Code keeps its indentation.
        let from = text.floor_char_boundary(at.saturating_sub(1));
        let line = text[from..content].rfind(['\n', '\x0c']).map(|feed| from + feed + 1);
        let start = line.filter(|line| content - line < longest / 4).unwrap_or(content);
        let room = &text[start..text.floor_char_boundary(start + longest.max(8))];
        let section = next_section(room);
        let is_last = start + room.len() == text.len();
        let length = section.unwrap_or_else(|| if is_last { room.len() } else { best_break(room) });
        let taken = &room[..length];

        let mut titles = taken.lines().filter(|line| is_title(line));
        let first = titles.next();
        let range = start..start + taken.trim_end().len();
        let piece = Piece { range, title: first.unwrap_or(title), continues };
        title = titles.next_back().unwrap_or(piece.title);
        (at, continues) = (start + length, section.is_none());
        Some(piece)
    })
}

fn is_title(line: &str) -> bool {
    let words = line.trim_start();
    let Some((first, _)) = words.split_once([' ', '(', '<']) else { return false };
    let is_heading = line.starts_with('#') && first.bytes().all(|byte| byte == b'#');
    let is_outer = line.len() - words.len() <= 4;
    line.len() <= LONGEST_TITLE && (is_heading || (is_outer && DEFINITIONS.contains(&first)))
}

/// Where the next page starts, or the next title with the comments above it.
fn next_section(room: &str) -> Option<usize> {
    let (mut at, mut comments) = (0, None);
    for line in room.split_inclusive('\n') {
        let start = comments.unwrap_or(at);
        if at > 0 && line.starts_with('\x0c') {
            return Some(at);
        }
        if start >= SHORTEST && is_title(line) {
            return Some(start);
        }
        let is_comment = COMMENTS.iter().any(|mark| line.trim_start().starts_with(mark));
        comments = is_comment.then_some(start);
        at += line.len();
    }
    None
}

/// The length to take of `room`, which the text goes on past.
fn best_break(room: &str) -> usize {
    let after = |mark: &str| room.rfind(mark).map(|at| at + mark.len());
    let last_of = |marks: &[&str]| marks.iter().filter_map(|mark| after(mark)).max();
    let breaks: [&dyn Fn() -> Option<usize>; 5] = [
        &|| last_of(&["\n\n", "\n\r\n"]),
        &|| last_of(&[";\n", "}\n", "|\n", ";\r\n", "}\r\n", "|\r\n"]),
        &|| sentences(room).map(|range| range.end).filter(|&end| end < room.len()).last(),
        &|| after("\n"),
        &|| after(" "),
    ];
    breaks.iter().find_map(|find| find().filter(|&at| at > room.len() / 3)).unwrap_or(room.len())
}

/// The sentences of `text`, which together cover it. A blank line also ends one.
pub fn sentences(text: &str) -> impl Iterator<Item = Range<usize>> {
    let ends = text.char_indices().filter_map(|(at, c)| {
        let end = at + c.len_utf8();
        let is_end = match c {
            '.' if HONORIFICS.iter().any(|title| text[..at].ends_with(title)) => false,
            '.' | '?' | '!' | '؟' | '।' => text[end..].starts_with(char::is_whitespace),
            '\n' => text[end..].starts_with(['\n', '\r']),
            _ => matches!(c, '。' | '？' | '！'),
        };
        is_end.then_some(end)
    });
    let mut start = 0;
    let ranges = ends.chain([text.len()]).map(move |end| std::mem::replace(&mut start, end)..end);
    ranges.filter(|range| !range.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::recall::query::Query;

    #[test]
    fn any_text_is_split_without_loss_and_can_be_searched_by() {
        let pieces = [
            "word ",
            "Mr. ",
            ". ",
            "?",
            "\n",
            "\n\n",
            "\r\n",
            "\x0c",
            "    ",
            "\u{3000}",
            "# ",
            "fn ",
            "// ",
            "};\n",
            "你的。",
            "İß",
            "e\u{301}",
            "ﬃ",
            "camelCase",
            "ไทย",
            "カナ",
            "😀",
            "my ",
            "7",
        ];
        let (mut rng, ink) =
            (crate::fuzz::rng(), |text: &str| text.replace(char::is_whitespace, ""));
        for round in crate::fuzz::rounds(400) {
            let (text, longest) = (crate::fuzz::text(&mut rng, &pieces, 120), 8 + round % 300);
            let parts = Vec::from_iter(split(&text, longest).map(|piece| &text[piece.range]));
            assert!(parts.iter().all(|part| (1..=longest).contains(&part.len())), "{text:?}");
            assert_eq!(ink(&parts.concat()), ink(&text));
            assert_eq!(String::from_iter(sentences(&text).map(|range| &text[range])), text);
            for query in [Query::of(&text), Query::of_end(&text)] {
                assert_eq!(query.matches(&text), query.terms().count(), "{text:?}");
            }
        }
    }
}
