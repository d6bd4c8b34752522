//! Adapts the LaTeX that models write to what pulldown-latex reads.

/// The parser has no `\boxed`, so that is passed as the accent `\overgroup`, which has this sign.
pub const BOX_ACCENT: &str = "⏠";

/// Commands that the parser lacks or misreads: it gives the micro sign for `\mu`, and takes
/// `\rightarrow` for the end of a `\left`.
const ALIASES: &[(&str, &str)] = &[
    ("mu", "μ"),
    ("boxed", r"\overgroup"),
    ("fbox", r"\overgroup"),
    ("mbox", r"\text"),
    ("textnormal", r"\text"),
    ("bm", r"\boldsymbol"),
    ("mathscr", r"\mathcal"),
    ("mod", r"\bmod"),
    ("dots", r"\ldots"),
    ("rightarrow", r"\to"),
    ("leftarrow", r"\gets"),
    ("leftrightarrow", "↔"),
    ("nonumber", "{}"),
    ("notag", "{}"),
];

/// Commands whose arguments would not all be shown, and those that take a number: the parser can
/// panic on a malformed one.
const REFUSED: &[&str] = &[
    "buildrel",
    "char",
    "cr",
    "kern",
    "mkern",
    "hskip",
    "mskip",
    "Space",
    "colorbox",
    "fcolorbox",
    "genfrac",
    "def",
    "let",
    "futurelet",
    "newcommand",
    "renewcommand",
    "providecommand",
    "sideset",
    "overgroup",
];

/// Whether `token` and the `rest` after it are written as in plain text, where LaTeX would read
/// something else: it takes one character of `2^10` or `max_len`, and hides the braces of `= {1, 2}`.
fn is_plain_notation(token: &str, rest: &str) -> bool {
    let next = rest.trim_start();
    match (token, next.as_bytes()) {
        ("^" | "_" | r"\sqrt", [b'(', ..] | [b'0'..=b'9', b'0'..=b'9', ..]) => true,
        ("^" | "_" | r"\sqrt", [b'0'..=b'9', b'.', b'0'..=b'9', ..]) => true,
        ("^" | "_", [b'-', b'0'..=b'9' | b'a'..=b'z' | b'(' | b'\\', ..]) => true,
        // Two letters with a script each, as in `a_nx^n`.
        ("^" | "_", [_, _, b'^' | b'_', ..]) => false,
        ("^" | "_", [b'a'..=b'z', b'a'..=b'z', ..]) => true,
        // `n!=6` may be a factorial or an inequality.
        ("!", _) => rest.starts_with('='),
        ("=" | r"\in" | r"\notin" | r"\cup" | r"\cap" | r"\subset" | r"\subseteq", [b'{', ..]) => {
            next[1..].split(['{', '}']).next().is_some_and(|members| {
                members.contains([',', '|', ':']) || members.contains(r"\mid")
            })
        }
        _ => false,
    }
}

/// Rewrites what the parser would refuse, or read otherwise than the model meant it.
pub fn normalised(latex: &str) -> Option<String> {
    let (mut out, mut rest) = (String::new(), latex);
    while let Some(first) = rest.chars().next() {
        let letters = |text: &str| text.bytes().take_while(u8::is_ascii_alphabetic).count();
        let length = match first {
            '\\' => 1 + letters(&rest[1..]).max(rest[1..].chars().next()?.len_utf8()),
            _ => letters(rest).max(first.len_utf8()),
        };
        let token;
        (token, rest) = rest.split_at(length);
        let command = token.strip_prefix('\\').unwrap_or_default();
        if command == "operatorname" {
            rest = rest.strip_prefix('*').unwrap_or(rest);
        }
        let takes_text = command.starts_with("text") && command != "textstyle"
            || matches!(command, "mbox" | "operatorname");
        match token {
            // Without braces, the parser takes all that follows as the text, and then reads it again.
            _ if takes_text && !rest.trim_start().starts_with('{') => return None,
            "#" | "alignat" | "alignedat" => return None,
            _ if REFUSED.contains(&command) || is_plain_notation(token, rest) => return None,
            " " if rest.starts_with("!=") => (out, rest) = (out + r" \neq ", &rest[2..]),
            "-" if rest.starts_with('>') => (out, rest) = (out + r"\to ", &rest[1..]),
            // A percentage, though LaTeX would drop the rest of the line as a comment.
            "%" => out += r"\%",
            r"\tag" => {
                let label;
                (label, rest) = rest.strip_prefix('{')?.split_once('}')?;
                out += &format!(r"\qquad\text{{({label})}}");
            }
            r"\hspace" => {
                (_, rest) = rest.strip_prefix('{')?.split_once('}')?;
                out += r"\quad ";
            }
            // The gap of `\\[2pt]`, or else a row that starts with a bracket.
            r"\\" if rest.trim_start().starts_with('[') => {
                let is_length = |text: &str| {
                    ["pt", "em", "ex", "mm", "cm"].iter().any(|unit| text.ends_with(unit))
                };
                let gap = rest.split_once(']').filter(|(gap, _)| gap.len() < 10 && is_length(gap));
                rest = gap.map_or(rest, |(_, after)| after);
                out += r"\\{}";
            }
            // Without braces, only the first symbol counts as the index.
            r"\sqrt" if rest.starts_with('[') => {
                let index;
                (index, rest) = rest[1..].split_once(']')?;
                out += &format!(r"\sqrt[{{{}}}]", normalised(index)?);
            }

            _ => match ALIASES.iter().find(|(name, _)| *name == command) {
                Some((_, alias)) => out += &format!("{alias} "),
                None => out += token,
            },
        }
        // LaTeX would run words together, as in `5 apples` or `total cost`.
        let next = rest.strip_prefix(' ').unwrap_or_default();
        let words = letters(token) > 1 && next.starts_with(char::is_alphanumeric)
            || (first.is_alphanumeric() || token.ends_with('%')) && letters(next) > 1;
        if words || first.is_ascii_digit() && letters(next) > 0 {
            out.push('\\');
        }
    }
    Some(out)
}
