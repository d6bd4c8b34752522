//! Changes the settings of the session on screen. Sampling applies to the next token, and the rest
//! to the next reply.

use anyhow::Result;

use super::reply_control::ReplyControl;
use super::session::Activity;
use super::settings::{Choices, Defaults};
use super::state::AppState;
use crate::sampling::{Key, Param, loop_remedy};

/// From [`App::tune`](super::App::tune), for one action. An error changes nothing.
pub struct SettingsControl<'a>(pub(super) &'a mut AppState);

impl SettingsControl<'_> {
    /// Sets a sampling key or one of [`SETTING_NAMES`](super::SETTING_NAMES) from text as typed.
    pub fn set(self, name: &str, text: &str) -> Result<()> {
        let size = self.0.model_info().map(|model| model.vocabulary.size());
        let mut choices = self.0.current().choices();
        self.0.services.defaults.set(&mut choices, name, text, size)?;
        self.0.act(|open, with| open.change(choices, with));
        Ok(())
    }

    pub fn set_param(self, param: Param, value: f64) -> Result<()> {
        let mut choices = self.0.current().choices();
        choices.layer.sampling.set_value(param, value)?;
        self.0.act(|open, with| open.change(choices, with));
        Ok(())
    }

    /// Back to the preset's value.
    pub fn reset(mut self, key: Key) {
        self.change(|choices, _| choices.layer.sampling.unset_key(key));
    }

    pub fn reset_all(mut self) {
        self.change(|choices, _| choices.layer.sampling = Default::default());
    }

    /// The answer to [`Stats::looping`](super::Stats::looping); stronger each time. A paused reply
    /// goes on.
    pub fn break_loop(mut self) {
        let remedy = loop_remedy(&self.0.current().setup().effective().sampling);
        self.change(|choices, _| choices.layer.sampling.merge(&remedy));
        if self.0.current().turns().activity() == Activity::Paused {
            ReplyControl(self.0).resume();
        }
    }

    /// Writes the current sampling values, but not the seed, to the config file, and selects them.
    pub fn save_preset(mut self, name: &str) -> Result<()> {
        let (choices, with) = (self.0.current().choices(), &mut self.0.services);
        let name =
            with.defaults.save_preset(&with.persistence.paths().config_file, name, &choices)?;
        self.change(|choices, defaults| defaults.apply_preset(choices, &name));
        Ok(())
    }

    fn change(&mut self, change: impl FnOnce(&mut Choices, &Defaults)) {
        self.0.act(|open, with| {
            let mut choices = open.choices();
            change(&mut choices, &with.defaults);
            open.change(choices, with);
        });
    }
}
