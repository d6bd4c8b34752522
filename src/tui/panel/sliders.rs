//! The panel's selection, scrolling and drawing. It asks for changes, and makes none itself.

use crossterm::event::{MouseButton, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::bars::{self, Bars};
use super::knob::{Knob, Slider, Values};
use super::rows::{self, PanelRow, TRACK_START};
use crate::app::Effective;
use crate::sampling::Key;
use crate::tui::commands::Action;
use crate::tui::field::Field;
use crate::tui::theme::Theme;
use crate::tui::{paint, text};

const HELP_ROWS: u16 = 3;
/// The basic sliders get their rows before the help and the bars do.
const FEWEST_ROWS: u16 = 4;

/// What the user asked of the panel.
pub enum SliderAction {
    Slide(Slider, f64),
    /// What was typed stays in the panel until [`Sliders::cancel_typing`].
    Typed(Knob, String),
    Reset(Knob),
    Focus,
    Presets,
}

#[derive(Default)]
pub struct Sliders {
    /// An index into [`Values::knobs`].
    selected: usize,
    typed: Option<Field>,
    /// The slider that the mouse holds.
    held: Option<Slider>,
    focused: bool,
    /// How many entries are scrolled out above.
    top: usize,
    /// How many settings lie below the last row.
    below: usize,
    /// Those on screen, one a row.
    entries: Vec<PanelRow>,
    area: Rect,
    list: Rect,
    help: Rect,
    bars: Rect,
}

impl Sliders {
    fn knob(&self, values: Values) -> Knob {
        values.knobs().nth(self.selected).unwrap_or(Knob::Setting(Key::Seed))
    }

    fn step_selection(&mut self, step: isize, values: Values) {
        let count = values.knobs().count() as isize;
        self.selected = (self.selected as isize + step).rem_euclid(count) as usize;
        self.typed = None;
    }

    pub fn is_typing(&self) -> bool {
        self.typed.is_some()
    }

    /// False if `typed` is no part of a value. A number needs no Enter before it.
    pub fn type_text(&mut self, typed: &str) -> bool {
        let accepted = self.is_typing() || matches!(typed.as_bytes(), [b'0'..=b'9' | b'.' | b'-']);
        if accepted {
            self.typed.get_or_insert_default().insert(typed);
        }
        accepted
    }

    pub fn cancel_typing(&mut self) {
        self.typed = None;
    }

    pub fn act(&mut self, action: Action, values: Values) -> Option<SliderAction> {
        match (action, self.knob(values), &mut self.typed) {
            (Action::Previous, ..) => self.step_selection(-1, values),
            (Action::Next, ..) => self.step_selection(1, values),
            (Action::Choose, _, None) => self.typed = Some(Field::default()),
            (Action::Choose, knob, Some(typed)) if knob.is_list() || !typed.text().is_empty() => {
                return Some(SliderAction::Typed(knob, typed.text().into()));
            }
            (Action::Choose, ..) => self.typed = None,
            (_, _, Some(typed)) => typed.act(action),
            (Action::Slide(steps), knob, _) => {
                return knob.slider().map(|it| SliderAction::Slide(it, it.stepped(values, steps)));
            }
            (Action::ResetSetting, knob, _) => return Some(SliderAction::Reset(knob)),
            _ => {}
        }
        None
    }

    /// A held slider follows the mouse outside the panel too.
    pub fn wants_mouse(&self, kind: MouseEventKind, at: Position) -> bool {
        let dragging = matches!(kind, MouseEventKind::Drag(_) | MouseEventKind::Up(_));
        self.area.contains(at) || (dragging && self.held.is_some())
    }

    /// Moving a slider leaves the keys where they are, so that the user can go on writing.
    pub fn mouse(
        &mut self,
        kind: MouseEventKind,
        at: Position,
        values: Values,
    ) -> Option<SliderAction> {
        let track = paint::split_left(self.list, TRACK_START).1;
        let row = self.list.contains(at).then(|| usize::from(at.y - self.list.y));
        let knob = row.and_then(|row| self.entries.get(row)?.knob());
        let slider = knob.and_then(Knob::slider).filter(|_| track.contains(at));
        match kind {
            MouseEventKind::Down(MouseButton::Left) => {
                self.held = slider;
                let Some(knob) = knob else {
                    return (at.y == self.area.y).then_some(SliderAction::Presets);
                };
                self.selected = values.knobs().position(|other| other == knob)?;
                self.typed = None;
                if slider.is_none() {
                    return Some(SliderAction::Focus);
                }
            }
            MouseEventKind::Drag(MouseButton::Left) => {}
            MouseEventKind::ScrollUp | MouseEventKind::ScrollDown => {
                let up = if kind == MouseEventKind::ScrollUp { 1 } else { -1 };
                match slider {
                    Some(slider) => {
                        return Some(SliderAction::Slide(slider, slider.stepped(values, up)));
                    }
                    None if self.focused => self.step_selection(-up as isize, values),
                    None => self.top = self.top.saturating_add_signed(-up as isize),
                }
                return None;
            }
            _ => self.held = None,
        }
        let position = f64::from(at.x.saturating_sub(track.x)) / f64::from(track.width.max(2) - 1);
        self.held.map(|slider| SliderAction::Slide(slider, slider.at(position)))
    }

    /// An empty `area` hides the panel.
    pub fn layout(&mut self, values: Values, area: Rect, focused: bool) {
        if self.focused && !focused {
            self.top = 0;
        }
        (self.area, self.focused) = (area, focused);
        self.entries = if area.is_empty() { Vec::new() } else { rows::entries(values, focused) };

        let (_, inside) = paint::split_left(area, 2);
        let (_, room) = paint::split_top(inside, 1);
        let spare = room.height.saturating_sub(FEWEST_ROWS);
        let bars = bars::rows_wanted(room.height).min(spare);
        let help = if focused && spare >= bars + HELP_ROWS { HELP_ROWS } else { 0 };
        let list = (room.height - bars - help).min(self.entries.len() as u16);
        let (list, below) = paint::split_top(room, list);
        (self.help, self.bars) = paint::split_top(below, help);
        self.list = list;

        let height = usize::from(list.height);
        if let Some(row) = self.selected_row(values).filter(|_| focused && self.held.is_none()) {
            let margin = usize::from(height > 2);
            self.top = self.top.min(row.saturating_sub(margin));
            self.top = self.top.max((row + margin + 1).saturating_sub(height));
        }
        self.top = self.top.min(self.entries.len() - height);
        self.below = self.entries[self.top + height..].iter().filter_map(|e| e.knob()).count();
        self.entries.drain(..self.top);
        self.entries.truncate(height);
        self.entries.pop_if(|last| last.knob().is_none());
    }

    pub fn shows_bars(&self) -> bool {
        bars::fit(self.bars)
    }

    fn selected_row(&self, values: Values) -> Option<usize> {
        let knob = self.knob(values);
        self.entries.iter().position(|entry| entry.knob() == Some(knob))
    }

    /// Returns where the cursor is.
    pub fn draw(
        &self,
        buffer: &mut Buffer,
        values: Values,
        bars: Bars,
        theme: &Theme,
    ) -> Option<Position> {
        let inside = paint::side_pane(buffer, self.area, self.focused, theme);
        let columns = usize::from(inside.width);
        paint::lines(buffer, inside, [self.title(values.settings, columns, theme)]);
        bars.draw(buffer, self.bars, theme);

        let selected = self.selected_row(values).filter(|_| self.focused);
        let mut cursor = None;
        let lines = self.entries.iter().enumerate().map(|(row, entry)| {
            let typed = self.typed.as_ref().filter(|_| selected == Some(row));
            let Some(typed) = typed else {
                return entry.line(values, selected == Some(row), columns, theme);
            };
            let mut line = rows::name(self.knob(values), values, true, theme);
            line.push_span(" ");
            line.push_span(typed.span(columns.saturating_sub(line.width()), theme));
            cursor = Some(Position::new(inside.x + line.width() as u16, self.list.y + row as u16));
            line
        });
        paint::lines(buffer, self.list, lines);
        if self.focused {
            let help = rows::help(self.knob(values), &values.settings.sampling, self.is_typing());
            let mut lines = text::wrap(&help, theme.muted.italic(), columns);
            if lines.len() < HELP_ROWS.into() {
                lines.insert(0, Line::default());
            }
            paint::lines(buffer, self.help, lines);
        }
        cursor
    }

    fn title(&self, values: &Effective, columns: usize, theme: &Theme) -> Line<'static> {
        let preset = text::clip(values.preset.as_deref().unwrap_or("defaults"), 18);
        let title = Line::from(vec![
            "Sampling".bold(),
            Span::styled(" · ", theme.muted),
            Span::styled(preset, if values.preset.is_some() { theme.accent } else { theme.muted }),
            Span::styled(if values.any_differs_from_preset() { "*" } else { "" }, theme.changed),
        ]);
        let more = match (self.below, self.top) {
            (0, 0) => String::new(),
            (0, _) => "↑ more".into(),
            (below, _) => format!("↓ {below} more"),
        };
        text::spread(title, Span::styled(more, theme.muted).into(), columns)
    }
}
