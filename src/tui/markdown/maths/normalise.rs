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
            _ if REFUSED.contains(&command) => return None,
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
