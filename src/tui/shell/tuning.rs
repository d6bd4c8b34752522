//! The panel's part: settings, presets, pausing, and the way out of a loop.

use anyhow::{Result, ensure};

use super::{Focus, Ui};
use crate::app::{Activity, App};
use crate::sampling::{Key, Settings};
use crate::tui::commands::{Action, Call};
use crate::tui::look::Hint;
use crate::tui::overlay::{Confirm, Item, Picker};
use crate::tui::panel::{Bars, Request};

/// Each preset with what it sets.
pub(super) fn presets(app: &App) -> Vec<Item> {
    let (presets, current) = (&app.config().presets, app.settings().preset.as_deref());
    let item = |name: &str, detail: String| {
        let tag = if current.unwrap_or("none") == name { "in use" } else { "" };
        Item::new(name, detail, Call::new(Action::Preset, name)).tagged(tag)
    };
    let named = presets.names().filter_map(|name| {
        let layer = presets.get(name).ok()?;
        let (values, defaults) = (Settings::layered([layer]), Settings::default());
        let set = Key::all().filter(|&key| match key {
            Key::Param(param) => layer.get(param).is_some(),
            _ => values.format(key) != defaults.format(key),
        });
        let set: Vec<_> = set.map(|key| format!("{} {}", key.name(), values.format(key))).collect();
        Some(item(name, set.join(", ")))
    });
    named.chain([item("none", "The model's own values, and the config file's".into())]).collect()
}

impl Ui {
    pub(super) fn grant(&mut self, request: Option<Request>) -> Result<()> {
        match request {
            Some(Request::Slide(param, value)) => self.app.set_param(param, value)?,
            Some(Request::Typed(key, text)) => {
                self.app.set(key.name(), &text)?;
                self.panel.cancel_typing();
            }
            Some(Request::Reset(key)) => self.app.reset(key),
            Some(Request::Focus) => self.set_focus(Focus::Panel),
            Some(Request::Presets) => self.choose_preset("")?,
            None => {}
        }
        Ok(())
    }

    pub(super) fn choose_preset(&mut self, name: &str) -> Result<()> {
        if name.is_empty() {
            self.open(Picker::new("Sampling presets", presets(&self.app)));
            return Ok(());
        }
        self.app.set("preset", name)?;
        if !self.areas.shows_panel() {
            let preset = self.app.settings().preset.as_deref().unwrap_or("none");
            self.inform(format!("preset is {preset}"));
        }
        Ok(())
    }

    pub(super) fn save_preset(&mut self, name: &str) -> Result<()> {
        if self.app.config().presets.get(name).is_err() {
            return self.write_preset(name);
        }
        let question = format!("There is already a preset named {name}. Its values would be lost.");
        let write = Call::new(Action::WritePreset, name);
        self.open(Confirm::new("Replace this preset?", question, ["Keep it", "Replace it"], write));
        Ok(())
    }

    pub(super) fn write_preset(&mut self, name: &str) -> Result<()> {
        self.app.save_preset(name)?;
        self.inform(format!("Saved the preset {name} in the config file"));
        Ok(())
    }

    /// Pausing opens the panel, since its bars are what there is to see.
    pub(super) fn toggle_pause(&mut self) {
        if self.app.is_paused() {
            return self.app.resume();
        }
        self.app.pause();
        if self.app.activity() != Activity::Idle {
            self.set_focus(Focus::Panel);
        } else if self.focus != Focus::Panel {
            self.inform("The next reply will wait at its first token");
        }
    }

    pub(super) fn step_token(&mut self) -> Result<()> {
        ensure!(
            self.app.activity() != Activity::Idle,
            "no reply is being written; /pause holds the next one at its first token"
        );
        self.app.step();
        self.set_focus(Focus::Panel);
        Ok(())
    }

    pub(super) fn break_loop(&mut self) {
        let before = self.app.settings().sampling.clone();
        self.app.break_loop();
        let changes = self.app.settings().sampling.changes_from(&before);
        let changes: Vec<_> = changes.iter().map(ToString::to_string).collect();
        self.inform(match changes.is_empty() {
            true => "The penalties are at their highest; try a higher temperature".into(),
            false => changes.join(", "),
        });
    }

    /// A comparison keeps to its presets, so the remedy would not reach it.
    pub(super) fn loop_hint(&self) -> Option<String> {
        (self.app.stats().looping && self.app.comparison().is_none()).then(|| {
            let key = self.look.keymap.while_writing(Action::BreakLoop);
            let key = key.as_deref().unwrap_or("/break-loop");
            format!("The reply is repeating itself; {key} turns up the penalties")
        })
    }

    pub(super) fn bars(&self) -> Bars<'_> {
        let (app, stats) = (&self.app, self.app.stats());
        let why = match (app.activity(), app.model_info()) {
            (Activity::Writing | Activity::Paused, Some(info)) if !stats.candidates.is_empty() => {
                let vocabulary = &info.vocabulary;
                return Bars::Live {
                    candidates: &stats.candidates,
                    drawn: stats.drawn,
                    vocabulary,
                };
            }
            (Activity::Idle, _) if app.is_paused() => {
                "The next reply will wait at its first token."
            }
            _ if app.server().is_some() => {
                "A server does not say what its filters cut; /inspect shows the odds that it sent."
            }
            (Activity::Idle, _) => "Its candidates show here while a reply is written.",
            _ => "Waiting for the model.",
        };
        Bars::Absent(why.into())
    }

    pub(super) fn panel_hints(&self) -> &'static [Hint] {
        const RESET: Hint = (Action::ResetSetting, "reset");
        const PRESET: Hint = (Action::Preset, "preset");
        const TYPE: Hint = (Action::Choose, "type");
        const BACK: Hint = (Action::Tune, "back");
        const STEP: Hint = (Action::Step, "step");
        match self.app.activity() {
            _ if self.panel.is_typing() => &[(Action::Choose, "set"), (Action::Stop, "cancel")],
            _ if self.app.is_paused() => &[(Action::Pause, "resume"), STEP, RESET, BACK, PRESET],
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
}
