//! Cuts a paragraph into text, code, links, maths and the marks that may be emphasis.

use std::ops::Range;

use super::context::{Context, char_after, char_before, is_word};
use super::formulas::Finder;
use super::token::{Effect, Kind, Token};

struct Scanner<'a> {
    text: &'a str,
    context: Context,
    tokens: Vec<Token>,
    /// The tokens of the `[` on this line that no `]` has closed.
    brackets: Vec<usize>,
    formulas: Finder<'a>,
    /// The paragraph shows HTML, so a `<br>` is part of that.
    has_html: bool,
    /// The bytes up to here are in a token.
    end: usize,
}

/// The tokens cover the text, in order.
pub fn tokens(text: &str, context: Context) -> Vec<Token> {
    let mut scanner = Scanner {
        text,
        context,
        tokens: Vec::new(),
        brackets: Vec::new(),
        formulas: Finder::new(text),
        has_html: context == Context::Paragraph && text.contains("</"),
        end: 0,
    };
    for (at, byte) in text.bytes().enumerate() {
        if at >= scanner.end {
            scanner.step(at, byte);
        }
    }
    scanner.push(text.len()..text.len(), Kind::Text);
    scanner.tokens
}

impl Scanner<'_> {
    fn push(&mut self, bytes: Range<usize>, kind: Kind) {
        if self.end < bytes.start {
            self.tokens.push(Token { bytes: self.end..bytes.start, kind: Kind::Text });
        }
        self.end = bytes.end;
        self.tokens.push(Token { bytes, kind });
    }

    fn step(&mut self, at: usize, byte: u8) {
        match byte {
            b'`' => self.code(at),
            b'*' | b'_' | b'~' => self.push(run(self.text, at, &self.text[at..=at]), Kind::Marks),
            b'$' | b'\\' => match self.formulas.find(at) {
                Some(token) => self.push(token.bytes, token.kind),
                None if byte == b'$' => self.push(run(self.text, at, "$"), Kind::Text),
                None => self.backslash(at),
            },
            b'[' => self.open_bracket(at),
            b']' => self.close_bracket(at),
            b'<' => self.line_break(at),
            b'h' => self.url(at),
            b'\n' => self.brackets.clear(),
            _ => {}
        }
    }

    fn code(&mut self, at: usize) {
        let (text, opener) = (self.text, run(self.text, at, "`"));
        let mut closer = opener.clone();
        while let Some(next) = text[closer.end..].find(['`', '\n']) {
            closer = run(text, closer.end + next, "`");
            if closer.is_empty() {
                break;
            } else if closer.len() != opener.len() {
                continue;
            }
            let inner = &text[opener.end..closer.start];
            let padded = inner.starts_with(' ') && inner.ends_with(' ') && !inner.trim().is_empty();
            // "Press ` or ` again", "it`s", and quotes in the style of `this' and `that'.
            let stray = padded
                || (inner.trim() != inner || is_word(char_before(text, at)))
                    && is_word(char_after(text, closer.end));
            if opener.len() == 1 && stray {
                break;
            }
            let inner = opener.end + usize::from(padded)..closer.start - usize::from(padded);
            return self.push(at..closer.end, Kind::Code(inner));
        }
        self.push(opener, Kind::Text);
    }

    /// A backslash is text, as in a path or a regex, and keeps the next mark from being markup.
    fn backslash(&mut self, at: usize) {
        let starts_word = || matches!(char_before(self.text, at), ' ' | '\n' | '(' | '*');
        match self.text.as_bytes()[at + 1..] {
            [b'*', ..] => self.push(run(self.text, at, r"\*"), Kind::Marks),
            [b'$', b'0'..=b'9', ..] if starts_word() => {
                self.push(at..at + 1, Kind::Hidden);
                self.push(at + 1..at + 2, Kind::Text);
            }
            [next, ..] if next.is_ascii_punctuation() => self.push(at..at + 2, Kind::Text),
            _ => {}
        }
    }

    fn open_bracket(&mut self, at: usize) {
        let text = self.text;
        // `[^0-9]` and `[^1]+` are regexes, and `x = items[^1];` is an index from the end in C#.
        let is_assigned = || {
            let name = text[..at].trim_end_matches(|c| is_word(c) || c == '_' || c == '.');
            name.ends_with("= ") && text[name.len()..].starts_with(char::is_alphabetic)
        };
        if let Some(label) = footnote_label(&text[at..])
            && label.parse::<u16>().is_ok()
            && !label.starts_with('0')
            && let after = &text[at + label.len() + 3..]
            && !["+", "*", "{", ");", " =", " + "].iter().any(|code| after.starts_with(code))
            && !is_assigned()
        {
            return self.push(at..at + label.len() + 3, Kind::Footnote);
        }
        let is_image = text[..at].strip_suffix('!').is_some_and(|before| {
            self.end < at && (before.is_empty() || before.ends_with([' ', '\n', '[']))
        });
        self.push(at - usize::from(is_image)..at + 1, Kind::Text);
        self.brackets.push(self.tokens.len() - 1);
    }

    fn close_bracket(&mut self, at: usize) {
        let Some(opener) = self.brackets.pop() else { return };
        let (text, bytes) = (self.text, self.tokens[opener].bytes.clone());
        let before = char_before(text, bytes.start);
        let is_index = is_word(before) || matches!(before, ']' | ')');
        let is_link = |target: &&str| !is_index || before == ')' && target.contains("://");
        let Some(target) = link_target(&text[at + 1..]).filter(is_link) else { return };
        self.tokens[opener].kind = Kind::Open(Effect::Link);
        self.push(at..at + 1, Kind::Close(Effect::Link));
        let repeated = &text[bytes.end..at] == target;
        self.push(
            at + 1..at + 3 + target.len(),
            if repeated { Kind::Hidden } else { Kind::Address },
        );
    }

    fn line_break(&mut self, at: usize) {
        let (before, rest) = self.text.split_at(at);
        let is_tag =
            |tag: &&str| rest.get(..tag.len()).is_some_and(|s| s.eq_ignore_ascii_case(tag));
        let Some(tag) = ["<br>", "<br/>", "<br />"].into_iter().find(is_tag) else { return };
        let after = &rest[tag.len()..];
        let mentioned = [" the ", " a ", "se ", "sing "].iter().any(|word| before.ends_with(word))
            && !after.starts_with(char::is_alphanumeric)
            || [" tag", " element", " is ", ",", ".", "\""]
                .iter()
                .any(|word| after.starts_with(word))
            || self.context == Context::Cell && tag.len() == self.text.len();
        if !mentioned && !self.has_html {
            // At the end of a line it adds nothing.
            let kind = if after.starts_with(['\n', '\r']) { Kind::Hidden } else { Kind::Break };
            self.push(at..at + tag.len(), kind);
        }
    }

    fn url(&mut self, at: usize) {
        let rest = &self.text[at..];
        if rest.starts_with("https://") || rest.starts_with("http://") {
            let ends = |c: char| !c.is_ascii_graphic() || "<>\"`]|*".contains(c);
            let url = &rest[..rest.find(ends).unwrap_or(rest.len())];
            let url = url.trim_end_matches(['.', ',', ';', ':', '!', '?', '_', '~', ')', '\'']);
            self.push(at..at + url.len(), Kind::Url);
        }
    }
}

/// The bytes from `at` on that repeat `unit`.
fn run(text: &str, at: usize, unit: &str) -> Range<usize> {
    at..text.len() - text[at..].trim_start_matches(unit).len()
}

/// The `note` of a text that starts with `[^note]`.
pub fn footnote_label(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("[^")?;
    let length = rest.find(|c: char| !c.is_alphanumeric() && !"-_".contains(c))?;
    (length > 0 && rest[length..].starts_with(']')).then(|| &rest[..length])
}

/// What stands in the parentheses that `text` starts with, if that is an address rather than the
/// arguments of a call such as `[f, g](x)`.
fn link_target(text: &str) -> Option<&str> {
    let (rest, mut depth) = (text.strip_prefix('(')?, 0);
    let end = rest.find(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth < 0 || matches!(c, '[' | ']' | '\n')
    })?;
    let target = Some(&rest[..end]).filter(|_| depth < 0)?;
    let address = target.split(" \"").next()?;
    let is_address = address.contains(['/', '#', '@', '.', ':'])
        // Single letters are variables, as in `[n](n/2)`.
        && (address.contains('#') || address.split(|c: char| !c.is_alphabetic()).any(|word| word.len() > 1))
        && !address.contains(' ')
        && (!address.contains("::") || address.contains('/'));
    is_address.then_some(target)
}
