//! Tells maths from prices, shell variables and regexes, which use the same delimiters.

use std::collections::HashMap;
use std::ops::Range;

use super::context::{
    Context, char_after, char_before, ends_line, is_unspaced, is_word, starts_line,
};
use super::token::{Kind, Token};
use crate::tui::markdown::maths::{self, Formula};

const DISPLAY_DELIMITERS: [(&str, &str); 3] =
    [("$$", "$$"), (r"\[", r"\]"), (r"\begin{", r"\end{")];

/// Maths that needs no delimiters, and is the last line of many a solution.
const BOXED: &str = r"\boxed{";

/// The closer that later lines must supply, if `line` starts display maths and does not end it.
pub fn unclosed_display(line: &str) -> Option<&'static str> {
    let line = line.trim();
    DISPLAY_DELIMITERS.into_iter().find_map(|(open, close)| {
        let (before, after) = line.split_once(open)?;
        // Not "`$$` is the process id".
        let begins = before.is_empty() && (!after.starts_with(' ') || has_notation(after));
        let ends = after.is_empty() && before.ends_with([' ', ':', '：']);
        ((begins || ends) && !after.contains(close) && !after.starts_with('$')).then_some(close)
    })
}

/// Whether `text` ends like the label of a price range, as in `Price: $$`, and like no formula.
pub fn ends_in_label(text: &str) -> bool {
    text.trim_end().ends_with([':', '：']) || text.trim_end().ends_with("**")
}

pub fn render(latex: &str, context: Context) -> Option<Formula> {
    // A table needs each `|` escaped. In pairs, `\|` is more likely a norm.
    match context == Context::Cell && latex.matches(r"\|").count() % 2 == 1 {
        true => maths::formula(&latex.replace(r"\|", "|")),
        false => maths::formula(latex),
    }
}

pub struct Finder<'a> {
    text: &'a str,
    /// For each closer, the bytes that are known not to hold it, so that no search is repeated.
    searched: HashMap<&'static str, Range<usize>>,
}

impl<'a> Finder<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, searched: HashMap::new() }
    }

    /// The maths that starts at `at`, which only ever grows from call to call.
    pub fn find(&mut self, at: usize) -> Option<Token> {
        let (text, rest) = (self.text, &self.text[at..]);
        if rest.starts_with(BOXED) {
            return self.boxed(at);
        }
        let delimiters = DISPLAY_DELIMITERS.into_iter().chain([(r"\(", r"\)"), ("$", "$")]);
        let (open, close) = delimiters.into_iter().find(|(open, _)| rest.starts_with(open))?;
        let start = at + open.len();
        if open == r"\begin{" {
            return self.environment(at);
        }
        let end = self.next(close, start)?;
        // The closer belongs to the opener that is nearest to it.
        if open != close && self.next(open, start).is_some_and(|next| next < end) {
            return None;
        }
        let (latex, bytes) = (&text[start..end], at..end + close.len());
        let around = (char_before(text, at), char_after(text, bytes.end));
        let display = !matches!(open, "$" | r"\(");
        let plausible = latex.contains(char::is_alphanumeric) || latex.contains('\\');
        let is_maths = match open {
            _ if matches!(latex.trim(), "=" | "<" | ">" | "+") => {
                // Not make's `$< $^`.
                let is_even = latex.starts_with(' ') == latex.ends_with(' ');
                is_even && !display && !is_word(around.1) && !ends_in_number(&text[..at], latex)
            }
            _ if !plausible || latex.contains('`') || display && ends_in_label(latex) => false,
            _ if latex.contains('\n') && open != "$" => {
                has_notation(latex) || has_only_symbols(latex)
            }
            "$" => {
                is_between_dollars(latex, around)
                    && !ends_in_number(&text[..at], latex)
                    && !is_between_prices(latex, &text[bytes.end..])
            }
            "$$" if around.1 == '$' || latex.starts_with('$') => false,
            "$$" => has_notation(latex) || has_only_symbols(latex) && !latex.contains("**"),
            r"\["
                if starts_line(text, at)
                    && ends_line(text, bytes.end)
                    && latex.parse::<f64>().is_ok() =>
            {
                true
            }
            _ => is_between_escapes(latex, around, display),
        };
        is_maths.then_some(Token { bytes, kind: Kind::Maths { latex: start..end, display } })
    }

    /// Where `mark` next stands. A dollar sign after a backslash does not count.
    fn next(&mut self, mark: &'static str, from: usize) -> Option<usize> {
        let text = self.text;
        let clear = self.searched.entry(mark).or_default();
        if !clear.contains(&from) {
            let mut found = text[from..].match_indices(mark).map(|(at, _)| from + at);
            *clear = from..found.find(|&at| !text[..at].ends_with('\\')).unwrap_or(text.len());
        }
        Some(clear.end).filter(|&at| at < text.len())
    }

    fn boxed(&mut self, at: usize) -> Option<Token> {
        let limit = self.next(BOXED, at + 1).unwrap_or(self.text.len());
        let (start, mut depth) = (at + BOXED.len(), 0);
        let length = self.text[start..limit].find(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth < 0 || c == '\n'
        })?;
        let bytes = at..start + length + 1;
        (depth < 0).then(|| Token {
            bytes: bytes.clone(),
            kind: Kind::Maths { latex: bytes, display: false },
        })
    }

    /// From a `\begin{…}` to its `\end{…}`.
    fn environment(&mut self, at: usize) -> Option<Token> {
        let (mut from, mut depth) = (at + 1, 1);
        while depth > 0 {
            let end = self.next(r"\end{", from)?;
            let begin = self.next(r"\begin{", from).filter(|&begin| begin < end);
            depth += if begin.is_some() { 1 } else { -1 };
            from = begin.unwrap_or(end) + 1;
            if depth > 4 {
                return None;
            }
        }
        let bytes = at..self.next("}", from)? + 1;
        Some(Token { bytes: bytes.clone(), kind: Kind::Maths { latex: bytes, display: true } })
    }
}

/// Whether `latex` has a command such as `\pi` or `\,`. A regex's `\d` is none, nor is `\\server`.
fn has_command(latex: &str) -> bool {
    let mut commands = latex.split(r"\\").flat_map(|row| row.split('\\').skip(1));
    commands.any(|rest| match rest.as_bytes() {
        [first, second, ..] if first.is_ascii_alphabetic() => second.is_ascii_alphabetic(),
        [first, ..] => b",;%{".contains(first),
        [] => false,
    })
}

fn has_notation(latex: &str) -> bool {
    has_command(latex) || latex.contains(['=', '^', '_'])
}

/// Whether words stand side by side in `latex`, as in `5 and 10`.
fn is_prose(latex: &str) -> bool {
    let is_a_word = |word: &str| word.len() > 1 && word.chars().all(char::is_alphabetic);
    let words: Vec<_> = latex.split_whitespace().collect();

    let adjacent = words.windows(2).any(|pair| {
        is_a_word(pair[0]) && pair[1].starts_with(char::is_alphanumeric)
            || is_a_word(pair[1]) && pair[0].ends_with(char::is_alphanumeric)
    });
    words.iter().copied().any(is_english) || adjacent || latex.contains(is_unspaced)
}

fn is_english(word: &str) -> bool {
    ["and", "or", "to", "vs", "is", "in", "for", "not", "of"].contains(&word)
}

/// The length of the longest run of letters outside braces.
fn longest_name(latex: &str) -> usize {
    let outside = latex.split('}').filter_map(|part| part.split('{').next());
    let names = outside.flat_map(|part| part.split(|c: char| !c.is_ascii_alphabetic()));
    names.map(str::len).max().unwrap_or(0)
}

/// Whether `latex` has no names longer than `sin`, or the corners `ABCD` of a figure.
fn has_only_symbols(latex: &str) -> bool {
    let is_figure =
        latex.bytes().all(|byte| byte.is_ascii_uppercase()) && latex.bytes().is_sorted();
    is_figure || longest_name(latex) <= 3 && !is_prose(latex)
}

/// Whether the opener follows an amount, as in `5 $ + 10 $`.
fn ends_in_number(before: &str, latex: &str) -> bool {
    latex.starts_with(' ')
        && before.trim_end_matches(' ').ends_with(|c: char| c.is_ascii_digit())
        && !latex.trim_start().starts_with(['\\', '^'])
}

/// Whether both signs lead to amounts, with no formula between them. A path can look like one.
fn is_between_prices(latex: &str, after: &str) -> bool {
    let is_amount =
        |text: &str| text.trim_start_matches(' ').starts_with(|c: char| c.is_ascii_digit());
    is_amount(latex) && is_amount(after) && maths::formula(latex).is_none()
}

fn is_between_dollars(latex: &str, (before, after): (char, char)) -> bool {
    let content = latex.trim();
    // As in `H$_2$O` and `5$\times$10`.
    let inside_word =
        content.starts_with(['\\', '^']) || content.starts_with('_') && is_word(before);
    let closes = !is_word(after) && !"_{(@$".contains(after) || after == 't' && content.len() == 1;
    if latex.contains(['\n', '"'])
        || latex.starts_with(' ') != latex.ends_with(' ') && !content.starts_with('\\')
        || !inside_word && (is_word(before) || !closes)
    {
        return false;
    }

    // As in `$PATH:$` and the regex `(a)$|^(b)$`, a formula neither starts nor ends with an operator.
    let starts_well = !content.starts_with([')', ']', ',', ';', ':', '/', '?', '!', '@', '#', '&'])
        && !content.starts_with("|^");
    let script_sign = ["^+", "^-", "^*", "_+", "_-", "_*"].iter().any(|end| content.ends_with(end));
    let ends_well = script_sign
        || content.contains('=') && content.ends_with(['.', ','])
        || content.starts_with('\\') && has_command(content)
        || !content.ends_with(|c| "+-–—~*/=:;,.([{<>&#^_".contains(c));
    let is_variable = content.starts_with('{') && !has_notation(content);
    let balanced = content.matches(['(', '[']).count() == content.matches([')', ']']).count();
    // As in `$ 5 y $ 10`.
    let is_price = latex.starts_with(' ')
        && content.starts_with(|c: char| c.is_ascii_digit())
        && content.contains(' ')
        && !content.contains(|c| "=^_+-*/<>,".contains(c));
    // As in `$4 or US$ 5`.
    let is_price =
        is_price || [" US", " CA", " AU", " NZ", " HK"].iter().any(|end| latex.ends_with(end));
    let has_markdown = content.contains("**") || content.contains(" _");
    let reads_as_maths = has_only_symbols(content) || content.contains(" = ") && !is_prose(content);
    let notation = has_command(content) || reads_as_maths && balanced && !is_price && !has_markdown;
    starts_well && ends_well && !is_variable && notation
}

/// Whether `\(…\)` or `\[…\]` holds maths, rather than a regex or brackets that were escaped.
fn is_between_escapes(latex: &str, (before, after): (char, char), display: bool) -> bool {
    let padded = latex.starts_with(' ') && latex.ends_with(' ');
    if has_command(latex) || padded && !is_prose(latex) {
        return true;
    }
    let script = latex.starts_with(['^', '_']) && !latex.contains(['[', '.']);
    let in_pattern = is_word(before) && !script
        || "/^'".contains(before) && !latex.contains(' ')
        || "\\+${".contains(after)
        || latex.contains(".*")
        || latex.ends_with(['*', '+', '?']) && !latex.contains('^')
        || latex.contains(r"\|") && longest_name(latex) > 1
        || latex.contains("[^")
        || ["a-z", "A-Z", "[0-9"].iter().any(|range| latex.contains(range));
    let named = latex.contains('=') || has_only_symbols(latex);
    let notation = !display || latex.contains(['=', '^', '_', '+', '<', '>']);
    !in_pattern && named && notation && (latex.contains('=') || !is_prose(latex))
}
