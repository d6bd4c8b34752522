//! Tracks message text through a template, so that it can be told from the template's own.
//!
//! Two Unicode noncharacters go in with the text and are taken out of the result. They are placed
//! where they do not change what a template's `trim` or `split` does.

/// The next character is the message's, even if it starts a marker.
const LITERAL: char = '\u{FDD0}';
/// A pair of these encloses the number of an anchor: a place to be found again.
const ANCHOR: char = '\u{FDD1}';

pub fn is_mark(c: char) -> bool {
    c == LITERAL || c == ANCHOR
}

/// `text` with a mark at each of the sorted `markers` offsets.
pub fn protect(text: &str, markers: &[usize]) -> String {
    let mut marked = String::with_capacity(text.len());
    let mut markers = markers.iter().peekable();
    for (at, c) in text.char_indices() {
        if markers.next_if_eq(&&at).is_some() || is_mark(c) {
            marked.push(LITERAL);
        }
        marked.push(c);
    }
    marked
}

pub fn anchor(number: usize) -> String {
    format!("{ANCHOR}{number}{ANCHOR}")
}

/// A rendering with the marks taken out, and where they were.
#[derive(Debug, Default, PartialEq)]
pub struct Unmarked {
    pub text: String,
    /// Offsets at which a marker is only text.
    pub literal: Vec<usize>,
    /// The number of each anchor, and its offset.
    pub anchors: Vec<(usize, usize)>,
}

pub fn unmark(mut rest: &str) -> Unmarked {
    let mut out = Unmarked::default();
    while let Some(at) = rest.find([LITERAL, ANCHOR]) {
        out.text.push_str(&rest[..at]);
        let mut chars = rest[at..].chars();
        let mark = chars.next();
        rest = chars.as_str();
        if mark == Some(LITERAL) {
            out.literal.push(out.text.len());
            out.text.extend(chars.next());
            rest = chars.as_str();
        } else if let Some((number, after)) = rest.split_once(ANCHOR)
            && let Ok(number) = number.parse()
        {
            out.anchors.push((number, out.text.len()));
            rest = after;
        }
    }
    out.text.push_str(rest);
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_come_out_and_typed_noncharacters_stay() {
        let typed = "a<x>\u{FDD1}7\u{FDD1}";
        let rendered = format!("<x>{}{}<x>", anchor(3), protect(typed, &[1]));
        let expected = Unmarked {
            text: format!("<x>{typed}<x>"),
            literal: vec![4, 7, 11],
            anchors: vec![(3, 3)],
        };
        assert_eq!(unmark(&rendered), expected);
    }
}
