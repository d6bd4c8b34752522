//! What every view needs in order to draw: the colours, and the keys to name in its hints.

use std::path::Path;

use anyhow::{Result, anyhow};
use ratatui::text::{Line, Span};

use super::commands::{Action, Keymap};
use super::theme::{Colours, Theme};
use crate::config::Config;

const ARROWS: [(&str, &str); 4] = [("Left", "←"), ("Right", "→"), ("Up", "↑"), ("Down", "↓")];
const HINT_GAP: &str = "  ";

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

    /// As many of `hints` as fit, in order. Those that have no key are left out. Help, which leads
    /// to the rest, gets its room first.
    pub fn hints(&self, hints: &[Hint], columns: usize) -> Line<'static> {
        let is_help = |(action, _): &&Hint| *action == Action::Help;
        let help = hints.iter().find(is_help).and_then(|&hint| self.hint(hint));
        let mut room =
            (columns + HINT_GAP.len()).saturating_sub(help.as_ref().map_or(0, Line::width));
        let others = hints.iter().filter(|hint| !is_help(hint)).filter_map(|&hint| self.hint(hint));
        let fits = |hint: &Line| room.checked_sub(hint.width()).map(|left| room = left).is_some();
        others.filter(fits).chain(help).flat_map(|hint| hint.spans).skip(1).collect()
    }

    /// With the gap that goes before it.
    fn hint(&self, (action, label): Hint) -> Option<Line<'static>> {
        let key = self.keymap.first(action)?;
        let label = format!(" {label}{}", Keymap::other_way(&key, action));
        let key = ARROWS.iter().find(|(name, _)| *name == key).map_or(&*key, |(_, arrow)| arrow);
        Some(Line::from(vec![
            HINT_GAP.into(),
            Span::styled(key.to_owned(), self.theme.accent),
            Span::styled(label, self.theme.muted),
        ]))
    }
}

#[cfg(test)]
impl Default for Look {
    fn default() -> Self {
        Self::new(&Config::default(), Path::new(""), Colours::Sixteen).unwrap()
    }
}
