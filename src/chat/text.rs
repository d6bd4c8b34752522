//! Untrusted text, made safe for a terminal.

use std::borrow::Cow;

/// `text` without the control characters that a terminal would act on. Line feeds and tabs stay.
/// It keeps no state, so a stream may be passed through it piece by piece.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |c: char| c.is_control() && c != '\n' && c != '\t';
    if text.contains(acts) { Cow::Owned(text.replace(acts, "")) } else { Cow::Borrowed(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_lose_their_introducers() {
        assert_eq!(printable("a\x1b[2J\u{9b}1m\x07\r\n\té"), "a[2J1m\n\té");
    }
}
