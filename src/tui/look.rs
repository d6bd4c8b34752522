//! What every view needs in order to draw: the colours, and the keys to name in its hints.

use std::path::Path;

use anyhow::{Result, anyhow};
use ratatui::text::{Line, Span};

use super::commands::{Action, Keymap};
use super::theme::{Colours, Theme};
use crate::config::Config;

const ARROWS: [(&str, &str); 4] = [("Left", "←"), ("Right", "→"), ("Up", "↑"), ("Down", "↓")];

/// An action, and a word or two for what it does in this view.
pub type Hint = (Action, &'static str);

pub struct Look {
    pub theme: Theme,
    pub keymap: Keymap,
    /// The app gets the mouse's events, rather than the terminal.
    pub mouse: bool,
    colours: Colours,
}

/// Fails as the chat screen would, on a theme or a key binding that does not exist or cannot work.
pub fn check_config(config: &Config, file: &Path) -> Result<()> {
    Look::new(config, file, Colours::Many).map(drop)
}

impl Look {
    pub fn new(Config { ui, .. }: &Config, file: &Path, colours: Colours) -> Result<Self> {
        let mistake = |why| anyhow!("{}: {why}", file.display());
        let theme = Theme::named(ui.theme.as_deref().unwrap_or("terminal"), colours);
        Ok(Self {
            theme: theme.map_err(mistake)?,
            keymap: Keymap::new(&ui.keys).map_err(mistake)?,
            mouse: ui.mouse,
            colours,
        })
    }

    pub fn set_theme(&mut self, name: &str) -> Result<(), String> {
        self.theme = Theme::named(name, self.colours)?;
        Ok(())
    }

    /// As many of `hints` as fit, in order. Those that have no key are left out.
    pub fn hints(&self, hints: &[Hint], columns: usize) -> Line<'static> {
        let mut line = Line::default();
        for &(action, label) in hints {
            let Some(key) = self.keymap.first(action) else { continue };
            let label = label.to_owned() + &Keymap::other_way(&key, action);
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

#[cfg(test)]
impl Default for Look {
    fn default() -> Self {
        Self::new(&Config::default(), Path::new(""), Colours::Sixteen).unwrap()
    }
}
