//! What every view needs in order to draw: the colours, and the keys to name in its hints.

use ratatui::text::{Line, Span};

use super::commands::{Action, Keymap};
use super::theme::Theme;

const ARROWS: [(&str, &str); 4] = [("Left", "←"), ("Right", "→"), ("Up", "↑"), ("Down", "↓")];

/// An action, and a word or two for what it does in this view.
pub type Hint = (Action, &'static str);

#[cfg_attr(test, derive(Default))]
pub struct Look {
    pub theme: Theme,
    pub keymap: Keymap,
}

impl Look {
    /// As many of `hints` as fit, in order. Those that have no key are left out.
    pub fn hints(&self, hints: &[Hint], columns: usize) -> Line<'static> {
        let mut line = Line::default();
        for (key, label) in
            hints.iter().filter_map(|&(a, label)| Some((self.keymap.first(a)?, label)))
        {
            let key =
                ARROWS.iter().find(|(name, _)| *name == key).map_or(&*key, |(_, arrow)| arrow);
            let gap = if line.spans.is_empty() { "" } else { "  " };
            let key = Span::styled(format!("{gap}{key}"), self.theme.accent);
            if line.width() + key.width() + label.len() < columns {
                line.spans.extend([key, Span::styled(format!(" {label}"), self.theme.muted)]);
            }
        }
        line
    }
}
