//! How tokens and their probabilities are shown.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::theme::Theme;
use crate::chat::{TokenKind, Vocabulary};
use crate::sampling::TokenId;

/// Below this probability the model was in doubt.
pub const DOUBT: f32 = 0.4;

/// Each grade of confidence with its least probability, surest first.
fn grades(theme: &Theme) -> [(f32, Style); 4] {
    [(0.8, theme.sure), (DOUBT, theme.likely), (0.1, theme.unsure), (0.0, theme.unlikely)]
}

pub fn confidence(p: f32, theme: &Theme) -> Style {
    grades(theme).into_iter().find(|&(least, _)| p >= least).map_or(theme.unlikely, |grade| grade.1)
}

pub fn legend(theme: &Theme) -> Line<'static> {
    let mut above = 1.0;
    let spans = grades(theme).map(|(least, style)| {
        let most = std::mem::replace(&mut above, least);
        [Span::styled(format!("{:.0}–{:.0}%", least * 100.0, most * 100.0), style), "  ".into()]
    });
    spans.into_iter().flatten().collect()
}

/// `text` with its white space spelled out, since that is often all that tells two tokens apart.
pub fn visible(text: &str) -> String {
    text.replace(' ', "·").replace('\n', "↵").replace('\t', "→").replace('\r', "←")
}

/// A token's name in a list, given its text.
pub fn label(token: TokenId, text: &str, vocabulary: Option<&Vocabulary>) -> String {
    let vocabulary = vocabulary.filter(|vocabulary| (token as usize) < vocabulary.size());
    match text {
        _ if vocabulary.is_some_and(|all| all.kind(token) == TokenKind::End) => "[the end]".into(),
        "" => "[no text]".into(),
        _ => visible(text),
    }
}

/// At most four columns. Rounding never makes a token look certain or impossible.
pub fn percent(p: f32) -> String {
    match p * 100.0 {
        ..=0.0 => "0%".into(),
        ..0.05 => "<.1%".into(),
        share @ ..0.95 => format!("{share:.1}%"),
        99.5..100.0 => ">99%".into(),
        share => format!("{:.0}%", share.min(100.0)),
    }
}

/// A bar in half cells, which any chance at all leaves visible. Blocks would merge with the next row's.
pub fn bar(p: f32, columns: usize) -> String {
    let halves = (p.clamp(0.0, 1.0) * 2.0 * columns as f32).ceil() as usize;
    "━".repeat(halves / 2) + &"╸".repeat(halves % 2)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tui::theme::Colours;

    #[test]
    fn only_certainty_reads_as_certain() {
        let shown = [0.0, 1e-9, 0.004, 0.0096, 0.614, 0.9999, 1.0].map(percent);
        assert_eq!(shown, ["0%", "<.1%", "0.4%", "1%", "61%", ">99%", "100%"]);
    }

    #[test]
    fn every_theme_tells_the_grades_apart_with_any_colours() {
        for name in Theme::names() {
            for colours in [Colours::None, Colours::Sixteen, Colours::Many] {
                let theme = Theme::named(name, colours).unwrap();
                let styles = [0.9, 0.5, 0.2, 0.01].map(|p| confidence(p, &theme));
                assert_eq!(std::collections::HashSet::from(styles).len(), 4, "{name}");
            }
        }
    }
}
