//! How the terminal shows images.

use ratatui_image::picker::ProtocolType;

use super::theme::Colours;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Graphics {
    pub protocol: ProtocolType,
    /// The width and height of a cell in pixels.
    pub cell: (u16, u16),
    /// Half blocks may use 24-bit colours, rather than the 256 indexed ones.
    pub true_colour: bool,
}

impl Default for Graphics {
    fn default() -> Self {
        // Few cells are smaller, so sixels for this size stay inside their rows.
        Self { protocol: ProtocolType::Halfblocks, cell: (8, 16), true_colour: false }
    }
}

impl Graphics {
    /// `None` if the user wants no colour, and so no thumbnails.
    pub fn for_colours(colours: Colours) -> Option<Self> {
        (colours != Colours::None).then(Self::default)
    }
}

/// The protocol that these environment variables settle. Sixel terminals have to be asked.
pub fn named_protocol(var: impl Fn(&str) -> String) -> Option<ProtocolType> {
    let (term, program) = (var("TERM"), var("TERM_PROGRAM"));
    // A multiplexer inherits the variables of the terminal that it was first started in.
    let is_multiplexed = term.starts_with("tmux")
        || term.starts_with("screen")
        || ["TMUX", "ZELLIJ"].iter().any(|name| !var(name).is_empty());
    if is_multiplexed {
        Some(ProtocolType::Halfblocks)
    } else if term.contains("kitty") || term.contains("ghostty") {
        Some(ProtocolType::Kitty)
    } else if matches!(&*program, "iTerm.app" | "WezTerm" | "mintty" | "rio" | "WarpTerminal")
        || (program.is_empty() && var("LC_TERMINAL") == "iTerm2")
        || term == "wezterm"
        || !var("KONSOLE_VERSION").is_empty()
    {
        Some(ProtocolType::Iterm2)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_multiplexer_hides_the_terminal_around_it() {
        let named = |vars: &[(&str, &str)]| {
            named_protocol(|name| {
                vars.iter().find(|(set, _)| *set == name).map_or("", |(_, value)| value).into()
            })
        };
        assert_eq!(named(&[("TERM", "xterm-ghostty")]), Some(ProtocolType::Kitty));
        assert_eq!(named(&[("LC_TERMINAL", "iTerm2")]), Some(ProtocolType::Iterm2));
        let in_tmux = [("LC_TERMINAL", "iTerm2"), ("TERM", "tmux-256color")];
        assert_eq!(named(&in_tmux), Some(ProtocolType::Halfblocks));
        assert_eq!(named(&[("TERM", "foot")]), None);
    }
}
