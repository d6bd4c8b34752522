//! The panel's list of settings.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::knob::{HIGHEST_SCALE, Knob, Values};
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
    Knob(Knob),
}

/// At rest the panel leaves out the rarer settings, unless they are in use.
pub fn entries(Values { settings: values, adapters }: Values, all: bool) -> Vec<PanelRow> {
    let defaults = Settings::default();
    let (mut entries, mut last_group) = (Vec::new(), Some(Group::Basics));
    if !adapters.is_empty() {
        entries.push(PanelRow::Title("LoRA adapters"));
        entries.extend((0..adapters.len()).map(|index| PanelRow::Knob(Knob::Adapter(index))));
        last_group = None;
    }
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
            entries.push(PanelRow::Knob(Knob::Setting(key)));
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
pub fn name(knob: Knob, values: Values, selected: bool, theme: &Theme) -> Line<'static> {
    let (name, mark) = match knob {
        Knob::Setting(key) => {
            (key.name().into(), if differs(key, values.settings) { "*" } else { "" })
        }
        Knob::Adapter(index) => {
            let stem = values.adapters.get(index).and_then(|adapter| adapter.path.file_stem());
            (stem.unwrap_or_default().to_string_lossy(), "")
        }
    };
    let name = text::clip(&name, NAME_COLUMNS - mark.len());
    let room = NAME_COLUMNS - text::width(&name);
    Line::from(vec![
        Span::styled(if selected { "› " } else { "  " }, theme.accent),
        Span::styled(name, if selected { theme.selected } else { Style::new() }),
        Span::styled(format!("{mark:room$}"), theme.changed),
    ])
}

impl PanelRow {
    pub fn knob(self) -> Option<Knob> {
        match self {
            Self::Knob(knob) => Some(knob),
            Self::Title(_) => None,
        }
    }

    pub fn line(
        self,
        values: Values,
        selected: bool,
        columns: usize,
        theme: &Theme,
    ) -> Line<'static> {
        let knob = match self {
            Self::Title(title) => return Span::styled(title, theme.muted).into(),
            Self::Knob(knob) => knob,
        };
        let mut line = name(knob, values, selected, theme);
        let mut with_slider =
            |shown: String, position, (value_style, bar_style): (Style, Style)| {
                let mut line = std::mem::take(&mut line);
                // A long value takes its room from the blanks after the name.
                if let Some(mark) = line.spans.last_mut() {
                    mark.content = mark.content.trim_end().to_owned().into();
                }
                let room = NAME_END + VALUE_COLUMNS - line.width();
                line.push_span(Span::styled(format!("{shown:>room$} "), value_style));
                let track = columns.saturating_sub(line.width());
                line.spans.extend(paint::bar(position, track, bar_style, theme));
                line
            };
        let key = match knob {
            Knob::Setting(key) => key,
            Knob::Adapter(index) => {
                let scale = values.scale(index);
                let shown = if scale == 0.0 { "off".into() } else { format!("{scale:.2}") };
                return with_slider(shown, scale / HIGHEST_SCALE, (Style::new(), theme.accent));
            }
        };
        let (values, settings) = (values.settings, &values.settings.sampling);
        let idle = match key {
            Key::Param(param) => param.is_off(settings.get(param)) || !settings.has_effect(param),
            _ => settings.format(key) == Settings::default().format(key),
        };
        let (value_style, bar_style) = match () {
            () if differs(key, values) => (theme.changed, theme.changed),
            () if idle => (theme.muted, theme.muted),
            () => (Style::new(), theme.accent),
        };
        let Key::Param(param) = key else {
            let shown = text::clip(&settings.format(key), columns.saturating_sub(line.width() + 1));
            line.push_span(Span::styled(format!(" {shown}"), value_style));
            return line;
        };
        let value = settings.get(param);
        let shown = if param.is_off(value) { "off".into() } else { param.format(value) };
        with_slider(shown, param.slider_position(value), (value_style, bar_style))
    }
}

pub fn help(knob: Knob, settings: &Settings, typing: bool) -> String {
    let Knob::Setting(key) = knob else {
        return "How strongly this adapter acts. A change processes the prompt again.".into();
    };
    match key {
        Key::Param(param) if typing => format!("Type {}", param.valid_values()),
        Key::Param(param) if !settings.has_effect(param) => format!("{} (idle now)", key.help()),
        _ => key.help().into(),
    }
}
