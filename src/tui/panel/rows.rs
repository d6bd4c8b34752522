//! The panel's list of settings.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::app::Effective;
use crate::sampling::{Group, Key, Settings};
use crate::tui::theme::Theme;
use crate::tui::{paint, text};

const NAME_COLUMNS: usize = 18;
const VALUE_COLUMNS: usize = 5;
/// Past the mark and the name.
const NAME_END: usize = 2 + NAME_COLUMNS;
pub const TRACK_START: u16 = (NAME_END + VALUE_COLUMNS + 1) as u16;

#[derive(Clone, Copy)]
pub enum PanelRow {
    Title(&'static str),
    Setting(Key),
}

/// At rest the panel leaves out the rarer settings, unless they are in use.
pub fn entries(values: &Effective, all: bool) -> Vec<PanelRow> {
    let defaults = Settings::default();
    let (mut entries, mut last_group) = (Vec::new(), Some(Group::Basics));
    for key in Key::all() {
        let (group, in_use) = match key {
            Key::Param(param) => {
                (Some(param.spec().group), values.sampling.get(param) != defaults.get(param))
            }
            _ => (None, values.sampling.format(key) != defaults.format(key)),
        };
        if all || in_use || group.is_some_and(|group| group <= Group::Penalties) {
            if std::mem::replace(&mut last_group, group) != group {
                entries.push(PanelRow::Title(group.map_or("Seed and lists", Group::title)));
            }
            entries.push(PanelRow::Setting(key));
        }
    }
    entries
}

fn differs(key: Key, values: &Effective) -> bool {
    match key {
        // Every frame asks, and comparing is cheaper than formatting.
        Key::Param(param) => values.sampling.get(param) != values.baseline.get(param),
        _ => values.differs_from_preset(key),
    }
}

/// The start of a setting's row, up to [`NAME_END`].
pub fn name(key: Key, values: &Effective, selected: bool, theme: &Theme) -> Line<'static> {
    let mark = if differs(key, values) { "*" } else { "" };
    let name = text::clip(key.name(), NAME_COLUMNS - mark.len());
    let room = NAME_COLUMNS - text::width(&name);
    Line::from(vec![
        Span::styled(if selected { "› " } else { "  " }, theme.accent),
        Span::styled(name, if selected { theme.selected } else { Style::new() }),
        Span::styled(format!("{mark:room$}"), theme.changed),
    ])
}

impl PanelRow {
    pub fn key(self) -> Option<Key> {
        match self {
            Self::Setting(key) => Some(key),
            Self::Title(_) => None,
        }
    }

    pub fn line(
        self,
        values: &Effective,
        selected: bool,
        columns: usize,
        theme: &Theme,
    ) -> Line<'static> {
        let key = match self {
            Self::Title(title) => return Span::styled(title, theme.muted).into(),
            Self::Setting(key) => key,
        };
        let settings = &values.sampling;
        let idle = match key {
            Key::Param(param) => param.is_off(settings.get(param)) || !settings.has_effect(param),
            _ => settings.format(key) == Settings::default().format(key),
        };
        let (value_style, bar_style) = match () {
            () if differs(key, values) => (theme.changed, theme.changed),
            () if idle => (theme.muted, theme.muted),
            () => (Style::new(), theme.accent),
        };
        let mut line = name(key, values, selected, theme);
        let Key::Param(param) = key else {
            let shown = text::clip(&settings.format(key), columns.saturating_sub(line.width() + 1));
            line.push_span(Span::styled(format!(" {shown}"), value_style));
            return line;
        };
        let value = settings.get(param);
        let shown = if param.is_off(value) { "off".into() } else { param.format(value) };
        let room = NAME_END + VALUE_COLUMNS - line.width();
        line.push_span(Span::styled(format!("{shown:>room$} "), value_style));
        let track = columns.saturating_sub(line.width());
        line.spans.extend(paint::bar(param.slider_position(value), track, bar_style, theme));
        line
    }
}

pub fn help(key: Key, settings: &Settings, typing: bool) -> String {
    match key {
        Key::Param(param) if typing => format!("Type {}", param.valid_values()),
        Key::Param(param) if !settings.has_effect(param) => format!("{} (idle now)", key.help()),
        _ => key.help().into(),
    }
}
