//! The sampling panel: a row for each setting, and the next token's candidates under them.

mod bars;
mod knob;
mod rows;
mod sliders;

use anyhow::Result;
use crossterm::event::MouseEventKind;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use bars::Bars;
use knob::{Knob, Slider, Values, parse_scale};
use sliders::{SliderAction, Sliders};

use crate::app::{Activity, App};
use crate::tui::commands::{Action, Scope};
use crate::tui::look::Hint;
use crate::tui::pane::{Pane, Response};
use crate::tui::shared::{Focus, Shared};
use crate::tui::{paint, transcript};

/// From this width on, the panel is shown without being asked for, as it then leaves the
/// conversation a screen of 100 columns.
const WIDE: u16 = 140;
/// It grows wider than this only once the conversation has all the room that it can use.
const USUAL_WIDTH: u16 = 40;

#[derive(Default)]
pub struct Panel {
    sliders: Sliders,
    /// `None` shows the panel if the screen is wide enough.
    wanted: Option<bool>,
    is_shown: bool,
}

impl Panel {
    pub fn is_shown(&self) -> bool {
        self.is_shown
    }

    pub fn show(&mut self, wanted: bool) {
        self.wanted = Some(wanted);
    }

    /// Takes its columns from the right of `room`, and returns the rest.
    pub fn layout(&mut self, room: Rect, Shared { app, focus, .. }: &mut Shared) -> Rect {
        let focused = *focus == Focus::Panel;
        let is_wanted = self.wanted.unwrap_or(room.width >= WIDE) && !focus.covers_transcript();
        let spare = room.width.saturating_sub(transcript::WIDEST + 4).max(USUAL_WIDTH);
        let width = if focused || is_wanted { paint::side_width(room.width).min(spare) } else { 0 };
        let (rest, area) = paint::split_left(room, room.width.saturating_sub(width + 1));
        let area = Rect { width: area.width.saturating_sub(1), ..area };
        self.is_shown = area.width > 0;
        self.sliders.layout(values(app), area, focused);
        app.watch_candidates(self.sliders.shows_bars());
        Rect { width: rest.width.saturating_sub(1), ..rest }
    }

    fn grant(&mut self, request: Option<SliderAction>, shared: &mut Shared) -> Result<Response> {
        let app = &mut shared.app;
        match request {
            Some(SliderAction::Slide(Slider::Param(param), value)) => {
                app.tune().set_param(param, value)?
            }
            Some(SliderAction::Slide(Slider::Adapter(index), to)) => {
                app.models().scale_adapter(index, to as f32)?
            }
            Some(SliderAction::Typed(knob, text)) => {
                match knob {
                    Knob::Setting(key) => app.tune().set(key.name(), &text)?,
                    Knob::Adapter(index) => {
                        app.models().scale_adapter(index, parse_scale(&text)?)?
                    }
                }
                self.sliders.cancel_typing();
            }
            Some(SliderAction::Reset(Knob::Setting(key))) => app.tune().reset(key),
            Some(SliderAction::Reset(Knob::Adapter(index))) => {
                app.models().scale_adapter(index, 1.0)?
            }
            Some(SliderAction::Focus) => shared.focus = Focus::Panel,
            Some(SliderAction::Presets) => return Ok(Action::Preset.into()),
            None => {}
        }
        Ok(Response::Done)
    }
}

impl Pane for Panel {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Panel, Scope::Lists, Scope::Writing]
    }

    fn hints(&self, Shared { app, .. }: &Shared) -> &'static [Hint] {
        const RESET: Hint = (Action::ResetSetting, "reset");
        const PRESET: Hint = (Action::Preset, "preset");
        const TYPE: Hint = (Action::Choose, "type");
        const BACK: Hint = (Action::Tune, "back");
        const STEP: Hint = (Action::Step, "step");
        match app.activity() {
            _ if self.is_typing() => &[(Action::Choose, "set"), (Action::Stop, "cancel")],
            _ if app.is_paused() => &[(Action::Pause, "resume"), STEP, RESET, BACK, PRESET],
            Activity::Idle => &[
                (Action::Slide(1), "raise"),
                TYPE,
                RESET,
                PRESET,
                (Action::SavePreset, "save"),
                BACK,
                (Action::Pause, "pause"),
            ],
            _ => &[(Action::Pause, "pause"), STEP, RESET, BACK, PRESET, TYPE],
        }
    }

    fn guide(&self, _: &Shared) -> &'static str {
        "Up and Down choose a setting; Left and Right move it"
    }

    fn type_text(&mut self, text: &str) -> bool {
        self.sliders.type_text(text)
    }

    fn is_typing(&self) -> bool {
        self.sliders.is_typing()
    }

    fn cancel_typing(&mut self) {
        self.sliders.cancel_typing();
    }

    fn act(&mut self, action: Action, shared: &mut Shared) -> Result<Response> {
        use Action::{Choose, Edit, Next, Previous, ResetSetting, Slide};
        if !matches!(action, Edit(_) | Previous | Next | Choose | Slide(_) | ResetSetting) {
            return Ok(Response::Ignored);
        }
        let request = self.sliders.act(action, values(&shared.app));
        self.grant(request, shared)
    }

    fn mouse(
        &mut self,
        kind: MouseEventKind,
        at: Position,
        shared: &mut Shared,
    ) -> Result<Response> {
        if !self.sliders.wants_mouse(kind, at) {
            return Ok(Response::Ignored);
        }
        let request = self.sliders.mouse(kind, at, values(&shared.app));
        self.grant(request, shared)
    }

    fn draw(&self, buffer: &mut Buffer, Shared { app, look, .. }: &Shared) -> Option<Position> {
        self.sliders.draw(buffer, values(app), bars(app), &look.theme)
    }
}

fn values(app: &App) -> Values<'_> {
    Values { settings: app.settings(), adapters: app.adapters() }
}

fn bars(app: &App) -> Bars<'_> {
    let stats = app.stats();
    let why = match (app.activity(), app.model_info()) {
        (Activity::Writing | Activity::Paused, Some(info)) if !stats.candidates.is_empty() => {
            let (candidates, vocabulary) = (&stats.candidates, &info.vocabulary);
            return Bars::Live { candidates, drawn: stats.drawn, vocabulary };
        }
        (Activity::Idle, _) if app.is_paused() => "The next reply will wait at its first token.",
        _ if app.server().is_some() => {
            "A server does not say what its filters cut; /inspect shows the odds that it sent."
        }
        (Activity::Idle, _) => "Its candidates show here while a reply is written.",
        _ => "Waiting for the model.",
    };
    Bars::Absent(why.into())
}
