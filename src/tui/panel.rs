//! The sampling panel: a slider for each row of the parameter table.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::commands::{Action, Call};
use super::composer::{Edit, Motion};
use super::look::Hint;
use super::theme::Theme;
use super::{paint, text};
use crate::sampling::{Group, Key, Param, Settings};

pub const WIDTH: u16 = 37;
const NAME_COLUMNS: usize = 18;
const VALUE_COLUMNS: usize = 5;
/// The mark, the name and the value, each with a space after it but the name.
const SLIDER_COLUMN: usize = 2 + NAME_COLUMNS + VALUE_COLUMNS + 1;
const HELP_ROWS: u16 = 4;
const LONGEST_VALUE: usize = 10;

/// What the panel shows.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    pub settings: &'a Settings,
    /// The settings without the user's changes.
    pub base: &'a Settings,
    pub preset: Option<&'a str>,
}

impl Values<'_> {
    fn differs(&self, param: Param) -> bool {
        self.settings.get(param) != self.base.get(param)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Entry {
    Blank,
    Title(Group),
    Slider(Param),
    /// A setting that is not a number, while it is in use.
    Other(Key),
}

#[derive(Default)]
pub struct Panel {
    selected: usize,
    /// The value being typed.
    typed: Option<String>,
    focused: bool,
    area: Rect,
    /// Where the entries are, one a row.
    list: Rect,
    entries: Vec<Entry>,
    /// How many settings lie below the last row.
    more: usize,
}

impl Panel {
    fn param(&self) -> Param {
        Param::ALL[self.selected]
    }

    /// False if `typed` is no part of a value.
    pub fn type_char(&mut self, typed: char) -> bool {
        let accepted = self.typed.is_some() || typed.is_ascii_digit() || matches!(typed, '.' | '-');
        if accepted && self.typed.as_ref().is_none_or(|value| value.len() < LONGEST_VALUE) {
            self.typed.get_or_insert_default().push(typed);
        }
        accepted
    }

    /// False if no value was being typed.
    pub fn cancel_typing(&mut self) -> bool {
        self.typed.take().is_some()
    }

    /// The change of setting that `action` asks for, if any.
    pub fn act(&mut self, action: Action, settings: &Settings) -> Option<Call> {
        let param = self.param();
        let set = |value: &str| Some(Call::new(Action::Set, format!("{param} {value}")));
        match (action, self.typed.take()) {
            (Action::Edit(Edit::Delete(Motion::Left)), Some(mut typed)) => {
                typed.pop();
                self.typed = Some(typed);
            }
            (Action::Choose, None) => self.typed = Some(String::new()),
            (Action::Choose, Some(typed)) if !typed.is_empty() => return set(&typed),
            (Action::Slide(steps), _) => {
                return set(&param.format(param.step(settings.get(param), steps)));
            }
            (Action::ResetSetting, _) => return Some(Call::new(Action::Reset, param.name())),
            (Action::Previous, _) => {
                self.selected = (self.selected + Param::COUNT - 1) % Param::COUNT
            }
            (Action::Next, _) => self.selected = (self.selected + 1) % Param::COUNT,
            _ => {}
        }
        None
    }

    pub fn hints(&self) -> &'static [Hint] {
        match self.typed {
            Some(_) => &[(Action::Choose, "set"), (Action::Stop, "cancel")],
            None => &[
                (Action::Slide(-1), "lower"),
                (Action::Slide(1), "raise"),
                (Action::Choose, "type"),
                (Action::ResetSetting, "reset"),
                (Action::Tune, "back"),
            ],
        }
    }

    pub fn contains(&self, position: Position) -> bool {
        self.area.contains(position)
    }

    pub fn layout(&mut self, values: Values, area: Rect, focused: bool) {
        (self.area, self.focused) = (area, focused);
        let (_, inside) = paint::split_left(area, 2);
        let (_, below_title) = paint::split_top(inside, 1);
        self.list = paint::split_bottom(below_title, if focused { HELP_ROWS } else { 0 }).0;

        // At rest the panel leaves out the rarer settings, unless they are in use.
        let in_use = |param: Param| values.settings.get(param) != param.spec().default;
        let shown =
            |param: &Param| focused || param.spec().group <= Group::Penalties || in_use(*param);
        self.entries.clear();
        for group in Group::ALL {
            let params =
                Param::ALL.into_iter().filter(|param| param.spec().group == group).filter(shown);
            let sliders: Vec<_> = params.map(Entry::Slider).collect();
            if group != Group::Basics && !sliders.is_empty() {
                self.entries.extend([Entry::Blank, Entry::Title(group)]);
            }
            self.entries.extend(sliders);
        }
        let defaults = Settings::default();
        let others = Key::all().filter(|key| !matches!(key, Key::Param(_)));
        let others = others.filter(|&key| values.settings.format(key) != defaults.format(key));
        self.entries.extend([Entry::Blank].into_iter().chain(others.map(Entry::Other)));

        let height = usize::from(self.list.height);
        let row = self.selected_row().filter(|_| focused).unwrap_or(0);
        let top = row.saturating_sub(height * 2 / 3).min(self.entries.len().saturating_sub(height));
        self.entries.drain(..top);
        let is_setting = |entry: &Entry| matches!(entry, Entry::Slider(_) | Entry::Other(_));
        self.more = self.entries.iter().skip(height).filter(|entry| is_setting(entry)).count();
        self.entries.truncate(height);
        while self.entries.pop_if(|entry| !is_setting(entry)).is_some() {}
    }

    fn selected_row(&self) -> Option<usize> {
        self.entries.iter().position(|&entry| entry == Entry::Slider(self.param()))
    }

    /// Returns where the cursor is.
    pub fn draw(&self, buffer: &mut Buffer, values: Values, theme: &Theme) -> Option<Position> {
        let (edge, inside) = paint::split_left(self.area, 2);
        let border =
            Line::from(Span::styled("│", if self.focused { theme.accent } else { theme.muted }));
        paint::lines(buffer, edge, std::iter::repeat(&border));

        let mut title = Line::from("Sampling".bold());
        if let Some(preset) = values.preset {
            title.push_span(Span::styled(format!(" · {}", text::clip(preset, 20)), theme.muted));
        }
        if values.settings != values.base {
            title.push_span(Span::styled("*", theme.changed));
        }
        let more =
            (self.more > 0).then(|| Span::styled(format!("↓ {} more", self.more), theme.muted));
        paint::lines(
            buffer,
            inside,
            [text::spread(title, more.into_iter().collect(), inside.width.into())],
        );
        paint::lines(
            buffer,
            self.list,
            self.entries.iter().map(|&entry| self.line(entry, values, theme)),
        );
        if !self.focused {
            return None;
        }

        let param = self.param();
        let help = match self.typed {
            Some(_) => format!("Type {}", param.valid_values()),
            None if !values.settings.has_effect(param) => {
                format!("{} (idle now)", param.spec().help)
            }
            None => param.spec().help.into(),
        };
        let (_, below) = paint::split_top(inside, self.list.height + 2);
        paint::lines(buffer, below, text::wrap(&help, theme.muted, inside.width.into()));

        let column = (SLIDER_COLUMN - VALUE_COLUMNS + text::width(self.typed.as_ref()?)) as u16;
        let cursor = Position::new(self.list.x + column, self.list.y + self.selected_row()? as u16);
        self.list.contains(cursor).then_some(cursor)
    }

    fn line(&self, entry: Entry, values: Values, theme: &Theme) -> Line<'static> {
        let columns = usize::from(self.list.width);
        let param = match entry {
            Entry::Blank => return Line::default(),
            Entry::Title(group) => return Span::styled(group.title(), theme.muted).into(),
            Entry::Other(key) => {
                return text::clip(
                    &format!("  {} {}", key.name(), values.settings.format(key)),
                    columns,
                )
                .into();
            }
            Entry::Slider(param) => param,
        };
        let value = values.settings.get(param);
        let selected = self.focused && param == self.param();
        let idle = param.is_off(value) || !values.settings.has_effect(param);
        let (mark, value_style, bar_style) = match () {
            () if values.differs(param) => ("* ", theme.changed, theme.changed),
            () if idle => ("  ", theme.muted, theme.muted),
            () => ("  ", Style::new(), theme.accent),
        };
        let mut line = Line::from(vec![
            if selected {
                Span::styled("› ", theme.accent)
            } else {
                Span::styled(mark, theme.changed)
            },
            Span::styled(
                text::pad(param.name(), NAME_COLUMNS),
                if selected { theme.selected } else { Style::new() },
            ),
        ]);
        if let Some(typed) = self.typed.as_ref().filter(|_| selected) {
            line.push_span(Span::styled(format!(" {typed}"), theme.accent));
            return line;
        }
        let shown = if param.is_off(value) { "off".into() } else { param.format(value) };
        line.push_span(Span::styled(format!("{shown:>VALUE_COLUMNS$} "), value_style));
        let track = columns.saturating_sub(line.width());
        line.spans.extend(paint::bar(param.slider_position(value), track, bar_style, theme));
        line
    }
}
