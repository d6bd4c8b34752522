//! Decides which runs of `*`, `_` and `~` are emphasis.

use std::ops::Range;

use super::context::{char_after, char_before, ends_line, is_unspaced, is_word, starts_line};
use super::token::{Effect, Kind, Token};

/// How many unpaired openers a closer looks back over.
const REACH: usize = 8;
/// How much of a span is read to see whether it is code.
const CHECKED_BYTES: usize = 200;

/// A run of marks. What is left of it after pairing is text.
#[derive(Clone)]
struct Run<'a> {
    token: usize,
    bytes: Range<usize>,
    /// `*`, `\*`, `_` or `~`.
    mark: &'a str,
    line: usize,
    before: char,
    after: char,
}

impl Run<'_> {
    fn count(&self) -> usize {
        self.bytes.len() / self.mark.len()
    }

    fn is_bold(&self) -> bool {
        self.mark == "*" && self.count() > 1
    }

    fn is_possible(&self) -> bool {
        let counts = match self.mark {
            "~" => 2..=2,
            "_" => 1..=2,
            _ => 1..=3,
        };
        // As in `'*'` and `COUNT(*)`.
        let enclosed = matches!(
            (self.before, self.after),
            ('"', '"') | ('\'', '\'') | ('(', ')') | ('[', ']') | ('{', '}') | ('“', '”')
        );
        counts.contains(&self.count()) && !enclosed
    }

    fn can_open(&self, text: &str) -> bool {
        let Self { before, after, .. } = *self;
        let sets_off = before.is_whitespace()
            || "([\"'*_~|>".contains(before)
            || !before.is_ascii() && !before.is_alphanumeric();
        let starts_text = after.is_alphanumeric() || !after.is_ascii();
        // As in `***-**-1234` and `sk-***abc`.
        let masks = self.count() == 3 && (before == '-' || matches!(after, '-' | '@' | '.' | '/'));
        if masks || after.is_whitespace() || matches!(after, ')' | ']' | '}' | ',' | ';') {
            false
        } else if self.is_bold() || self.mark == "~" {
            let joins_words = "/-:.,;=$+!?".contains(before) && starts_text;
            sets_off || joins_words || is_unspaced(before) || is_unspaced(after)
        } else {
            let previous = text[..self.bytes.start].trim_end_matches(' ').chars().next_back();
            let multiplies = after.is_ascii_digit() && previous.is_some_and(|c| c.is_ascii_digit());
            sets_off
                && !multiplies
                && (starts_text
                    || "\"'([`$*_".contains(after)
                    || text[self.bytes.end..].starts_with("~~"))
        }
    }

    fn can_close(&self, text: &str) -> bool {
        let Self { before, after, .. } = *self;
        if before.is_whitespace() || matches!(before, '(' | '[' | '{') {
            false
        } else if self.is_bold() || self.mark == "~" {
            let ends_label = matches!(before, ':' | '!' | '?')
                || before == '.' && after.is_uppercase()
                || !before.is_ascii() && !is_word(before);
            // As in `x**(1/2)` and `x**-1`.
            let next = char_after(text, self.bytes.end + usize::from(matches!(after, '(' | '-')));
            let is_power = after == '(' && next.is_ascii() && !next.is_ascii_uppercase()
                || after == '-' && next.is_ascii_digit();
            let is_glob = before == '/' && after == '/';
            !is_word(after) && !is_power && !is_glob || ends_label
        } else {
            // As in `test*.py`, `src/*` and `a*(b + c)`.
            let rest = text[self.bytes.end..].trim_start_matches(['*', '_']);
            let after = char_after(rest, 0);
            let extension = after == '.' && is_word(char_after(rest, 1));
            let continues = is_word(after) || extension || "(/\\={$".contains(after);
            !continues && !"/\\-=".contains(before)
        }
    }
}

/// What a pair of runs does, once it is known to belong together.
enum Verdict {
    Emphasis,
    /// Both runs are text, and pair with nothing else.
    Text,
    /// The opener is text; the closer may belong to an earlier one.
    NoOpener,
}

fn judge(text: &str, opener: &Run, closer: &Run) -> Verdict {
    let whole = &text[opener.bytes.end..closer.bytes.start];
    let start = &whole[..whole.floor_char_boundary(CHECKED_BYTES)];
    let is_name = |c: char| is_word(c) || c == '_';
    let first_word = start.split(|c| !is_name(c)).next().unwrap_or_default();
    let one_word = first_word.len() == whole.len();
    let unbalanced = |open, close| start.matches(open).count() < start.matches(close).count();
    let is_verse = || starts_line(text, opener.bytes.start) && ends_line(text, closer.bytes.end);
    let lists_names = start.starts_with(char::is_lowercase)
        && [" and ", " or ", ", "].iter().any(|word| start.contains(word));
    let is_sum = start.contains(['+', '-', '=']) && closer.before.is_alphanumeric();
    match (opener.mark, opener.count()) {
        _ if opener.line != closer.line && !is_verse() => Verdict::NoOpener,
        // Python's `__init__`.
        ("_", 2) if one_word => Verdict::Text,
        // The wildcards of SQL's `LIKE '_a_'`.
        ("_", 1) if opener.before == '\'' && closer.after == '\'' => Verdict::Text,
        // `_private_name_`, and `_id and class_`.
        ("_", _) if start.contains('_') || lists_names => Verdict::Text,
        // The powers in `长**2 + 宽**2`.
        ("*", 2) if opener.after.is_ascii_digit() && closer.after.is_ascii_digit() && is_sum => {
            Verdict::Text
        }
        // The products in `3 *x + 2* y`.
        ("*", 1) if is_sum && follows_number(&text[..opener.bytes.start]) => Verdict::Text,
        // The glob `**/target/**`.
        ("*", _) if whole.starts_with('/') && whole.ends_with('/') => Verdict::Text,
        ("*", _) if !one_word && ["args", "kwargs", "kw", "argv", "ptr"].contains(&first_word) => {
            Verdict::NoOpener
        }
        //  `(*f)(void*)` and `"*a" or "b*"`.
        _ if unbalanced('(', ')') && opener.before == '(' => Verdict::NoOpener,
        (_, 1) if matches!(opener.before, '"' | '\'') && start.contains(opener.before) => {
            Verdict::NoOpener
        }
        ("*", 1) if is_glob(&text[..opener.bytes.start], whole, one_word) => Verdict::Text,
        ("*", 1) if !one_word && is_c(start, whole) => Verdict::Text,
        _ => Verdict::Emphasis,
    }
}

fn follows_number(before: &str) -> bool {
    before.trim_end_matches(' ').ends_with(|c: char| c.is_ascii_digit())
}

/// As in `*_test*`, `"*log*"` and `ls *log*`.
fn is_glob(before: &str, inside: &str, one_word: bool) -> bool {
    let leads = ["\"", "'", "-name ", "-iname ", "ls ", "rm ", "glob ", "pattern ", "wildcard "];
    let is_led =
        |lead: &&str| before.strip_suffix(lead).is_some_and(|rest| !rest.ends_with(is_word));
    let is_title = inside.starts_with(char::is_uppercase);
    inside.starts_with('_') != inside.ends_with('_')
        || one_word && !is_title && leads.iter().any(is_led)
}

/// As in `*p = q; x*` and `*p, char*`. `start` is the start of `text`.
fn is_c(start: &str, text: &str) -> bool {
    let has_pointer = start.split(' ').any(|word| word.matches('*').count() == 1);
    let types = ["char", "int", "void", "float", "double", "_t", "FILE", "T"];
    has_pointer
        || start.contains(';') && start.contains(['=', '('])
        || types
            .iter()
            .filter_map(|name| Some((name, text.strip_suffix(name)?)))
            .any(|(name, rest)| name.starts_with('_') || !rest.ends_with(is_word))
}

/// Replaces the marks that pair up with what they stand for.
pub fn pair(text: &str, tokens: Vec<Token>) -> Vec<Token> {
    let mut openers: Vec<Run> = Vec::new();
    // The parts of runs that are markup, with the token that each is in.
    let mut found: Vec<(usize, Token)> = Vec::new();
    // Where the last bold start of a word ended, as in `**H**yper**T**ext`.
    let mut initial_end = None;
    let (mut line, mut counted) = (0, 0);
    for (token, Token { bytes, .. }) in
        tokens.iter().enumerate().filter(|(_, t)| t.kind == Kind::Marks)
    {
        let width = if text[bytes.clone()].starts_with('\\') { 2 } else { 1 };
        line += text[counted..bytes.start].matches('\n').count();
        counted = bytes.start;
        let mut run = Run {
            token,
            line,
            bytes: bytes.clone(),
            mark: &text[bytes.start..bytes.start + width],
            before: char_before(text, bytes.start),
            after: char_after(text, bytes.end),
        };
        if !run.is_possible() {
            continue;
        }
        let in_one_word = |from: usize| {
            from < bytes.start && text[from..bytes.start].chars().all(char::is_alphanumeric)
        };
        let ends_initial = run.is_bold()
            && (run.after.is_lowercase() || run.after == '(')
            && openers.last().is_some_and(|last| last.is_bold() && in_one_word(last.bytes.end));
        let starts_initial =
            run.is_bold() && run.after.is_uppercase() && initial_end.is_some_and(in_one_word);
        initial_end = initial_end.filter(|_| !starts_initial);
        let closes = ends_initial || run.can_close(text);
        let mut index = openers.len();
        let furthest = index.saturating_sub(REACH);
        while closes && !run.bytes.is_empty() && index > furthest {
            index -= 1;
            let opener = &mut openers[index];
            let counts = (opener.count(), run.count());
            if opener.mark != run.mark || counts.0 != counts.1 && counts.0 != 3 && counts.1 != 3 {
                continue;
            }
            match judge(text, opener, &run) {
                Verdict::NoOpener => continue,
                Verdict::Text => (opener.bytes, run.bytes) = (0..0, 0..0),
                Verdict::Emphasis => take_pair(opener, &mut run, &mut found),
            }
            let spent = opener.bytes.is_empty();
            openers.truncate(index + usize::from(!spent));
            initial_end = ends_initial.then_some(bytes.end);
        }
        if run.bytes == *bytes && (starts_initial || run.can_open(text)) {
            openers.push(run);
        }
    }
    merge(tokens, found)
}

/// Takes as many marks as both runs have, from their inner ends.
fn take_pair(opener: &mut Run, closer: &mut Run, found: &mut Vec<(usize, Token)>) {
    let effects: &[Effect] = match opener.count().min(closer.count()) {
        _ if opener.mark == "~" => &[Effect::Struck],
        1 => &[Effect::Italic],
        2 => &[Effect::Bold],
        _ => &[Effect::Bold, Effect::Italic],
    };
    for &effect in effects {
        let length = opener.mark.len() * if effect == Effect::Italic { 1 } else { 2 };
        opener.bytes.end -= length;
        let ends = [
            (opener.token, opener.bytes.end, Kind::Open(effect)),
            (closer.token, closer.bytes.start, Kind::Close(effect)),
        ];
        closer.bytes.start += length;
        for (token, at, kind) in ends {
            match opener.mark {
                // `\*this\*` asks for the asterisks to be shown.
                r"\*" => found.extend(
                    (at..at + length)
                        .step_by(2)
                        .map(|at| (token, Token { bytes: at..at + 1, kind: Kind::Hidden })),
                ),
                _ => found.push((token, Token { bytes: at..at + length, kind })),
            }
        }
    }
}

fn merge(tokens: Vec<Token>, mut found: Vec<(usize, Token)>) -> Vec<Token> {
    found.sort_by_key(|(_, part)| part.bytes.start);
    let mut found = found.into_iter().peekable();
    let mut merged = Vec::with_capacity(tokens.len());
    for (index, mut token) in tokens.into_iter().enumerate() {
        while let Some((_, part)) = found.next_if(|(within, _)| *within == index) {
            merged.push(Token { bytes: token.bytes.start..part.bytes.start, kind: Kind::Text });
            token.bytes.start = part.bytes.end;
            merged.push(part);
        }
        merged.push(token);
    }
    merged
}
