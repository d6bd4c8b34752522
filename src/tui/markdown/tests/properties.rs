//! Every character other than intended markup is shown: whole, at every prefix, and at any width.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::inline::LITERALS;
use super::{SAMPLE, Screen, shown};
use crate::fuzz;
use crate::tui::text;

const WIDTHS: [usize; 3] = [9, 31, 120];

/// What SmolLM2-360M-Instruct wrote, each with the markup that it meant.
const REPLIES: [(&str, &[&str]); 4] = [
    (include_str!("replies/shell.md"), &["`"]),
    (include_str!("replies/regex.md"), &["`", "\n- "]),
    (include_str!("replies/prices.md"), &["*", "|", "---"]),
    (include_str!("replies/latex.md"), &[r"\begin{align*}", r"\end{align*}", r"\\", "&", "^2"]),
];

/// What may stand around a text, and what the screen makes of it.
const MARKUP: [[&str; 4]; 8] = [
    ["so ", "", "so ", ""],
    ["**see ", " here**", "see ", " here"],
    ["*do* ", " _not_", "do ", " not"],
    ["`a*b` ", " ~~no~~", "a*b ", " no"],
    ["[it](a.md) ", "", "it (a.md) ", ""],
    ["\n- one ", "", "• one ", ""],
    ["\n\n## On ", " now\n", "On ", " now"],
    ["\n7. and ", "\n\n", "7. and ", ""],
];

fn visible(text: &str) -> String {
    text.split_whitespace().collect()
}

/// The first character of `wanted` that `shown` lacks, if each is looked for after the one before.
fn first_missing(wanted: &str, shown: &str) -> Option<char> {
    let mut shown = shown.chars();
    wanted.chars().filter(|c| !c.is_whitespace()).find(|&c| !shown.any(|other| other == c))
}

fn prefixes(text: &str) -> impl Iterator<Item = &str> {
    text.char_indices().map(|(at, c)| &text[..at + c.len_utf8()])
}

#[test]
fn text_without_markup_is_shown_whole_at_every_prefix() {
    let mut rng = fuzz::rng();
    for round in fuzz::rounds(150) {
        let mut literal = || *LITERALS.choose(&mut rng).unwrap();
        let text = format!("Use {}, then {} and\nalso {}.", literal(), literal(), literal());
        let mut screen = Screen::new(WIDTHS[round % WIDTHS.len()]);
        assert_eq!(visible(&Screen::new(80).text(&text)), visible(&text), "{text}");
        for prefix in prefixes(&text) {
            let shown = visible(&screen.text(prefix));
            // Until the next character comes, `$A$` and `*_test*` may well be markup.
            let may_close = prefix.trim_end_matches('.').ends_with(['$', '*', '_', '`', ')', '>']);
            assert!(shown == visible(prefix) || may_close, "{prefix}\n{shown}");
        }
    }
}

#[test]
fn no_two_such_texts_make_markup_together() {
    let pairs =
        LITERALS.iter().flat_map(|a| LITERALS.iter().map(move |b| format!("Use {a} or {b} now")));
    let wrong: Vec<_> = pairs.filter(|text| visible(&shown(text)) != visible(text)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn only_the_markup_around_such_text_goes() {
    let mut rng = fuzz::rng();
    for round in fuzz::rounds(150) {
        let mut screen = Screen::new(WIDTHS[round % WIDTHS.len()]);
        let (mut text, mut expected) = (String::new(), String::new());
        for _ in 0..3 {
            // A lone backtick would pair with the one of the markup.
            let literal = LITERALS[..LITERALS.len() - 1].choose(&mut rng).unwrap();
            let [open, close, before, after] = MARKUP.choose(&mut rng).unwrap();
            for c in format!("{open}{literal}{close} ").chars() {
                text.push(c);
                let shown = screen.text(&text);
                let settled = !text.ends_with(['$', '*', '_', ')', '.']);
                assert!(
                    !settled || first_missing(&expected, &shown).is_none(),
                    "{text}\n--\n{shown}"
                );
            }
            expected += &format!("{before}{literal}{after}");
        }
        assert_eq!(visible(&screen.text(&text)), visible(&expected), "{text}");
    }
}

#[test]
fn real_replies_lose_nothing_while_they_stream() {
    for (reply, markup) in REPLIES {
        // Each byte that is markup, so that half of a marker counts as such too.
        let blank = |text: String, mark: &&str| text.replace(mark, &" ".repeat(mark.len()));
        let content = markup.iter().fold(reply.to_owned(), blank);
        // A table's cells keep their order only where none is wrapped.
        for columns in if reply.contains("| ---") { [20, 120] } else { [WIDTHS[0], 80] } {
            let mut screen = Screen::new(columns);
            for prefix in prefixes(reply) {
                let shown = screen.text(prefix);
                let missing = match columns {
                    20 => content[..prefix.len()]
                        .split_whitespace()
                        .find(|word| !shown.contains(word))
                        .and_then(|word| word.chars().next()),
                    _ => first_missing(&content[..prefix.len()], &shown),
                };
                assert_eq!(missing, None, "{prefix}\n--\n{shown}");
            }
        }
    }
}

const PIECES: &[&str] = &[
    "\n",
    "\n",
    "\n\n",
    "\r\n",
    "```",
    "```json\n",
    "```md\n",
    "`",
    "~~~",
    "~~",
    "- ",
    "+ ",
    "1. ",
    "  ",
    "    ",
    "> ",
    "# ",
    "|a|b|\n",
    "|-|-|\n",
    "|",
    "**",
    "*",
    "_",
    "\\*",
    "word ",
    "é",
    "你",
    "\t",
    "[a](b.c)",
    "[",
    "](",
    ")",
    "![",
    "[^1]",
    ": ",
    "\"",
    "<p>",
    "<br>",
    "\x1b[2J",
    "---",
    "[!TIP]",
    "http://",
    "$",
    "$$",
    "\\",
    "\\(",
    "\\)",
    "\\[",
    "\\]",
    "^2",
    "\\begin{cases}",
    "\\end{cases}",
    "\\boxed{",
    "}",
];

#[test]
fn any_chunking_renders_like_the_whole_and_fits() {
    let mut rng = fuzz::rng();
    let texts: Vec<_> = fuzz::rounds(600).map(|_| fuzz::text(&mut rng, PIECES, 30)).collect();
    for (round, text) in texts.iter().map(String::as_str).chain([SAMPLE]).enumerate() {
        let columns = WIDTHS[round % WIDTHS.len()];
        let mut screen = Screen::new(columns);
        for prefix in prefixes(text).filter(|_| rng.random_bool(0.4)) {
            screen.rows(prefix);
        }
        assert_eq!(screen.rows(text), Screen::new(columns).rows(text), "{text:?}");
        let shown = screen.text(text);
        for row in shown.lines() {
            assert!(text::width(row) <= columns && !row.contains(char::is_control), "{text:?}");
        }
        for letter in ['w', 'é', '你', 'J'] {
            assert!(shown.matches(letter).count() >= text.matches(letter).count(), "{text:?}");
        }
    }
}

#[test]
fn hostile_text_makes_no_more_rows_than_it_has_bytes() {
    let wide_header = format!("|{}|\n|-|\n", "a ".repeat(2500));
    let many_columns = format!("{}\n{}\n", "|a".repeat(2500), "|-".repeat(2500));
    let tables = [wide_header, many_columns].map(|header| header + &"|b|\n".repeat(1000));
    let nested = format!("${}x{}$ ", "x^{".repeat(14), "}".repeat(14));
    let units = PIECES.iter().copied().chain(["*a ", "[a](", "$a ", "\\sqrt[", "$$\n\n", &nested]);
    for text in units.map(|unit| unit.repeat(8000 / unit.len())).chain(tables) {
        assert!(Screen::new(31).rows(&text).len() <= text.len(), "{:?}", &text[..12]);
    }
}
