//! Styles with fixed meanings, read from `assets/themes`.

use ratatui::style::{Color, Modifier, Style};
use serde::{Deserialize, Deserializer};

struct Builtin {
    name: &'static str,
    source: &'static str,
    colours: Colours,
}

const TERMINAL: Builtin = Builtin {
    name: "terminal",
    source: include_str!("../../assets/themes/terminal.toml"),
    colours: Colours::Sixteen,
};
const MONO: Builtin = Builtin {
    name: "mono",
    source: include_str!("../../assets/themes/mono.toml"),
    colours: Colours::None,
};
const BUILTIN: [Builtin; 4] = [
    TERMINAL,
    Builtin {
        name: "dusk",
        source: include_str!("../../assets/themes/dusk.toml"),
        colours: Colours::Many,
    },
    Builtin {
        name: "paper",
        source: include_str!("../../assets/themes/paper.toml"),
        colours: Colours::Many,
    },
    MONO,
];

/// What the terminal can show, or the user allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Colours {
    None,
    Sixteen,
    Many,
}

impl Colours {
    pub fn from_env() -> Self {
        let var = |name| std::env::var(name).unwrap_or_default();
        if !var("NO_COLOR").is_empty() {
            Self::None
        } else if var("TERM").contains("256color") || !var("COLORTERM").is_empty() {
            Self::Many
        } else {
            Self::Sixteen
        }
    }
}

macro_rules! theme {
    ($($role:ident),*) => {
        /// `assets/themes/terminal.toml` says what each style is for.
        #[derive(Clone, Debug, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct Theme {
            $(#[serde(deserialize_with = "style")] pub $role: Style,)*
        }

        impl Theme {
            /// For when only the text matters.
            pub const UNSTYLED: Self = Self { $($role: Style::new(),)* };
        }
    };
}

theme!(
    accent, user, model, kept, changed, good, error, muted, selected, heading, link, code, keyword,
    string, constant, function, r#type, comment, sure, likely, unsure, unlikely
);

impl Theme {
    pub fn names() -> impl Iterator<Item = &'static str> {
        BUILTIN.iter().map(|theme| theme.name)
    }

    /// The named theme, or a plainer one if it needs more than `colours`.
    pub fn named(name: &str, colours: Colours) -> Result<Self, String> {
        let theme = BUILTIN.iter().find(|theme| theme.name.eq_ignore_ascii_case(name));
        let theme = theme.ok_or_else(|| {
            let names = Self::names().collect::<Vec<_>>().join(", ");
            format!("there is no theme `{name}`; choose one of {names}")
        })?;
        let source = match colours {
            _ if theme.colours <= colours => theme.source,
            Colours::None => MONO.source,
            _ => TERMINAL.source,
        };
        toml::from_str(source).map_err(|error| format!("theme `{name}`: {}", error.message()))
    }
}

fn style<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Style, D::Error> {
    let words = String::deserialize(deserializer)?;
    words.split_whitespace().try_fold(Style::new(), |style, word| {
        match Modifier::from_name(&word.to_uppercase()) {
            Some(modifier) => Ok(style.add_modifier(modifier)),
            None => Ok(style.fg(word.parse::<Color>().map_err(serde::de::Error::custom)?)),
        }
    })
}

#[cfg(test)]
impl Default for Theme {
    fn default() -> Self {
        Self::named("terminal", Colours::Sixteen).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_theme_keeps_to_the_colours_allowed() {
        for name in Theme::names() {
            let shown = |colours| format!("{:?}", Theme::named(name, colours).unwrap());
            assert!(!shown(Colours::Sixteen).contains("Indexed"), "{name}");
            assert!(!shown(Colours::None).contains("cyan"), "{name}");
            assert_eq!(shown(Colours::Many).contains("Indexed"), ["dusk", "paper"].contains(&name));
        }
    }
}
