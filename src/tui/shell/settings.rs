//! The commands that change settings, and those that steer the reply.

use anyhow::{Result, anyhow, bail, ensure};

use crate::app::Activity;
use crate::config::parse_switch;
use crate::sampling::{Key, Param};
use crate::tui::arguments::suggest;
use crate::tui::commands::{Action, Call};
use crate::tui::overlay::{Confirm, Field, Picker};
use crate::tui::shared::{Focus, Shared};

/// Without an argument, the other way from how it is.
pub fn switch(argument: &str, is_on: bool) -> Result<bool> {
    match argument {
        "" => Ok(!is_on),
        _ => parse_switch(argument).map_err(|why| anyhow!("{why}, not {argument:?}")),
    }
}

/// `argument` is a name and a value. Without one, the panel opens.
pub fn set(argument: &str, shared: &mut Shared) -> Result<()> {
    let (name, value) = argument.split_once(char::is_whitespace).unwrap_or((argument, ""));
    if name.is_empty() {
        shared.focus = Focus::Panel;
        return Ok(());
    }
    if let (Ok(param), "") = (Param::from_name(name), value) {
        let now = param.format(shared.app.settings().sampling.get(param));
        bail!("{param} is {now}; to change it, add {}", param.valid_values());
    }
    let value = value.trim_start();
    shared.app.tune().set(name, value)?;
    shared.inform(match Key::from_name(name) {
        Ok(key) => format!("{} is {}", key.name(), shared.app.settings().sampling.format(key)),
        Err(_) => format!("{name} is {}", if value.is_empty() { "none" } else { value }),
    });
    Ok(())
}

/// Without an argument, turns the setting the other way.
pub fn toggle(name: &str, argument: &str, is_on: bool, shared: &mut Shared) -> Result<()> {
    let other = if is_on { "off" } else { "on" };
    set(&format!("{name} {}", if argument.is_empty() { other } else { argument }), shared)
}

pub fn set_system(text: &str, shared: &mut Shared) -> Result<()> {
    let none = text.is_empty() || text.eq_ignore_ascii_case("none");
    shared.app.tune().set("system", if none { "" } else { text })?;
    shared.inform(if none { "System prompt removed" } else { "System prompt set" });
    Ok(())
}

pub fn edit_system(shared: &mut Shared) {
    let present = shared.app.settings().system.as_deref().unwrap_or_default();
    let field = Field::line("System prompt", present, Action::SaveSystem);
    shared.open(field.prose("How the model should behave; empty for no system prompt"));
}

pub fn choose_template(name: &str, shared: &mut Shared) -> Result<()> {
    if name.eq_ignore_ascii_case("raw") {
        return set("raw on", shared);
    }
    shared.app.models().choose_template(name)?;
    shared.inform(format!("The template is {name}, for this model from now on"));
    Ok(())
}

pub fn choose_preset(name: &str, panel_is_shown: bool, shared: &mut Shared) -> Result<()> {
    if name.is_empty() {
        let presets = suggest(&mut shared.app, Action::Preset);
        shared.open(Picker::new("Sampling presets", presets));
        return Ok(());
    }
    shared.app.tune().set("preset", name)?;
    if !panel_is_shown {
        let preset = shared.app.settings().preset.as_deref().unwrap_or("none");
        shared.inform(format!("preset is {preset}"));
    }
    Ok(())
}

/// Asks first if the name is taken.
pub fn save_preset(name: &str, shared: &mut Shared) -> Result<()> {
    if shared.app.config().presets.get(name).is_err() {
        return write_preset(name, shared);
    }
    let question = format!("There is already a preset named {name}. Its values would be lost.");
    let write = Call::new(Action::WritePreset, name);
    shared.open(Confirm::new("Replace this preset?", question, ["Keep it", "Replace it"], write));
    Ok(())
}

pub fn write_preset(name: &str, shared: &mut Shared) -> Result<()> {
    shared.app.tune().save_preset(name)?;
    shared.inform(format!("Saved the preset {name} in the config file"));
    Ok(())
}

/// Pausing opens the panel, since its bars are what there is to see.
pub fn toggle_pause(shared: &mut Shared) {
    if shared.app.is_paused() {
        return shared.app.replies().resume();
    }
    shared.app.replies().pause();
    if shared.app.activity() != Activity::Idle {
        show_candidates(shared);
    } else if shared.focus != Focus::Panel {
        shared.inform("The next reply will wait at its first token");
    }
}

pub fn step_token(shared: &mut Shared) -> Result<()> {
    ensure!(
        shared.app.activity() != Activity::Idle,
        "no reply is being written; /pause holds the next one at its first token"
    );
    shared.app.replies().step();
    show_candidates(shared);
    Ok(())
}

/// Moves to the panel, unless that would hide the comparison which the user paused to read.
fn show_candidates(shared: &mut Shared) {
    if shared.focus != Focus::Compare {
        shared.focus = Focus::Panel;
    }
}

pub fn break_loop(shared: &mut Shared) {
    let before = shared.app.settings().sampling.clone();
    shared.app.tune().break_loop();
    let changes = shared.app.settings().sampling.changes_from(&before);
    let changes: Vec<_> = changes.iter().map(ToString::to_string).collect();
    shared.inform(match changes.is_empty() {
        true => "The penalties are at their highest; try a higher temperature".into(),
        false => changes.join(", "),
    });
}
