//! Settings as they apply now, and changing them live.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};

use super::launch::Launch;
use super::reply_options::{Limit, ReplyOptions};
use crate::chat::Keep;
use crate::config::{
    self, Config, Layer, Profile, parse_ctx_size, parse_keep, parse_switch, parse_switch_or_auto,
};
use crate::names::{nearest, normal_key};
use crate::sampling::{Key, Overrides, Param, Settings, loop_prevention};
use crate::store::{Session, SessionSettings};

/// What [`Defaults::set`] takes besides the sampling keys, each with a line of help.
pub const SETTING_NAMES: [(&str, &str); 11] = [
    ("preset", "A named set of sampling values, or none"),
    ("system", "The system prompt: its text, or a name from the config file; empty for none"),
    ("keep", "Tokens that survive every swap: a number, -1 for the first prompt, or auto"),
    ("recall", "on brings back what has left the window; off is the plain window"),
    ("summary", "Whether the model summarises turns before they leave: on, off or auto"),
    ("ctx-size", "The window in tokens, or auto"),
    ("thinking", "Whether a reasoning model thinks first: on, off or auto"),
    ("raw", "on continues the text without a chat template"),
    ("endless", "on writes until you stop it"),
    ("n-predict", "The most tokens in a reply, or -1 for no limit"),
    ("ignore-eos", "on never lets the model end its turn"),
];

/// Every layer resolved, for one session and the loaded model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Effective {
    pub sampling: Settings,
    /// What `sampling` would be without the session's own values: the target of a reset.
    pub baseline: Settings,
    pub preset: Option<String>,
    pub system: Option<String>,
    pub keep: Keep,
    /// `None` lets the engine choose.
    pub ctx_size: Option<usize>,
    pub raw: bool,
    pub thinking: Option<bool>,
    pub recall: bool,
    /// `None` leaves it to the config file and the kind of model.
    pub summary: Option<bool>,
}

impl Effective {
    pub fn differs_from_preset(&self, key: Key) -> bool {
        self.sampling.format(key) != self.baseline.format(key)
    }

    pub fn any_differs_from_preset(&self) -> bool {
        self.sampling != self.baseline
    }
}

/// What the user can change in one session.
#[derive(Clone)]
pub(super) struct Choices {
    pub layer: Layer,
    pub reply: ReplyOptions,
    /// For the settings that no layer has.
    pub stored: SessionSettings,
}

impl Choices {
    pub fn of(session: &Session, reply: &ReplyOptions) -> Self {
        let SessionSettings { system, preset, sampling, ctx_size, keep, raw, thinking, .. } =
            session.settings.clone();
        let layer = Layer { model: None, system, preset, sampling, ctx_size, keep, raw, thinking };
        Self { layer, reply: reply.clone(), stored: session.settings.clone() }
    }

    /// `rule` is `SERVER`, `SERVER/TOOL` or `*`.
    pub fn switch_tools(&mut self, rule: &str, on: bool) {
        self.stored.tools.retain(|(earlier, _)| rule != "*" && earlier != rule);
        self.stored.tools.push((rule.into(), on));
    }

    /// What a session stores, and what lasts only for this run.
    pub fn into_parts(self) -> (SessionSettings, ReplyOptions) {
        let Layer { model: _, system, preset, sampling, ctx_size, keep, raw, thinking } =
            self.layer;
        let rest = self.stored;
        let settings =
            SessionSettings { system, preset, sampling, ctx_size, keep, raw, thinking, ..rest };
        (settings, self.reply)
    }
}

/// The layers that all sessions share: the model's, the config file's and the flags.
pub(super) struct Defaults {
    config: Config,
    flags: Layer,
    /// `--profile`.
    profile: Option<Profile>,
    recommended_sampling: Overrides,
}

impl Defaults {
    pub fn new(Launch { config, flags, profile, .. }: &Launch) -> Self {
        let (config, flags, profile) = (config.clone(), flags.clone(), profile.clone());
        Self { config, flags, profile, recommended_sampling: Overrides::default() }
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn recommend(&mut self, sampling: Overrides) {
        self.recommended_sampling = sampling;
    }

    /// The config file's system prompt applies only until the session has a message.
    pub fn resolve(&self, choices: &Choices, of: &Session) -> Effective {
        let (session, config) = (&choices.layer, &self.config);
        let default_system = config.layer.system.as_deref().filter(|_| of.tree.is_empty());
        let system = session.system.as_deref().or(default_system.map(|s| config.system_prompt(s)));
        let mut presets = [&session.preset, &config.layer.preset].into_iter().flatten();
        Effective {
            sampling: self.sampling(choices),
            baseline: session.with_preset(self.sampling_below(choices), &config.presets),
            preset: presets.find_map(|name| self.preset_name(name).ok()),
            system: system.filter(|text| !text.is_empty()).map(String::from),
            keep: session.keep.or(config.layer.keep).unwrap_or_default(),
            ctx_size: session.ctx_size.or(config.layer.ctx_size).filter(|&size| size > 0),
            raw: session.raw.unwrap_or(false),
            thinking: session.thinking.or(config.layer.thinking),
            recall: choices.stored.recall.unwrap_or(config.recall),
            summary: choices.stored.summary,
        }
    }

    pub fn sampling(&self, choices: &Choices) -> Settings {
        choices.layer.sampling_over(self.sampling_below(choices), &self.config.presets)
    }

    fn sampling_below(&self, Choices { reply, .. }: &Choices) -> Settings {
        // A model that may not end its turn soon starts to repeat itself.
        let against_loops = (reply.endless || reply.ignore_eos).then(loop_prevention);
        let model = Settings::layered(against_loops.iter().chain([&self.recommended_sampling]));
        self.config.layer.sampling_over(model, &self.config.presets)
    }

    /// Sets a sampling key or one of [`SETTING_NAMES`] from text as typed.
    pub fn set(
        &self,
        choices: &mut Choices,
        name: &str,
        text: &str,
        vocabulary_size: Option<usize>,
    ) -> Result<()> {
        let name = normal_key(name);
        let word = text.trim();
        let refused = |why: String| anyhow!("{name}: {why}, not {word:?}");
        let Choices { layer, reply, stored } = choices;
        match name.as_str() {
            "preset" if word.eq_ignore_ascii_case("none") => layer.preset = None,
            "preset" => self.apply_preset(choices, &self.preset_name(word)?),
            "system" => layer.system = Some(self.config.system_prompt(word).to_owned()),
            "keep" => layer.keep = Some(parse_keep(word).map_err(refused)?),
            "ctx-size" => layer.ctx_size = Some(parse_ctx_size(word).map_err(refused)?),
            "thinking" => layer.thinking = parse_switch_or_auto(word).map_err(refused)?,
            "recall" => stored.recall = Some(parse_switch(word).map_err(refused)?),
            "summary" => stored.summary = parse_switch_or_auto(word).map_err(refused)?,
            "raw" => layer.raw = Some(parse_switch(word).map_err(refused)?),
            "endless" => reply.endless = parse_switch(word).map_err(refused)?,
            "ignore-eos" => reply.ignore_eos = parse_switch(word).map_err(refused)?,
            "n-predict" | "max-tokens" => reply.limit = Limit::parse(word).map_err(refused)?,
            _ => {
                layer.sampling.set_key(sampling_key(&name)?, text)?;
                if let Some(size) = vocabulary_size {
                    self.sampling(choices).check_vocabulary(size)?;
                }
            }
        }
        Ok(())
    }

    /// The preset's own spelling of its name.
    pub fn preset_name(&self, typed: &str) -> Result<String> {
        self.config.presets.get(typed)?;
        let known = self.config.presets.names().find(|name| name.eq_ignore_ascii_case(typed));
        Ok(known.unwrap_or(typed).to_owned())
    }

    pub fn apply_preset(&self, choices: &mut Choices, preset: &str) {
        self.apply(choices, &Layer { preset: Some(preset.to_owned()), ..Layer::default() });
    }

    /// What it leaves out stays as the user set it, but not as the last profile did.
    pub fn apply_profile(&self, choices: &mut Choices, profile: &Profile) {
        let last = choices.stored.profile.replace(profile.name.clone());
        if let Some(last) = last.and_then(|name| self.config.profiles.find(&name)) {
            self.take_back(choices, last);
        }
        profile.tool_switches().iter().for_each(|(rule, on)| choices.switch_tools(rule, *on));
        self.apply(choices, &profile.layer());
    }

    /// Undoes those of the profile's values that the user has not changed since.
    fn take_back(&self, Choices { layer, stored, .. }: &mut Choices, profile: &Profile) {
        if profile.system.is_some() && layer.system == self.system_of(&profile.layer()) {
            layer.system = self.system_of(&self.config.layer);
        }
        layer.preset.take_if(|name| profile.preset.as_ref() == Some(name));
        let switches = profile.tool_switches();
        stored.tools.retain(|switch| !switches.contains(switch));
    }

    fn system_of(&self, layer: &Layer) -> Option<String> {
        Some(self.config.system_prompt(layer.system.as_ref()?).to_owned())
    }

    /// From here on a flag is part of the session, so that a live change beats it.
    pub fn apply_flags(&self, choices: &mut Choices) {
        self.profile.iter().for_each(|profile| self.apply_profile(choices, profile));
        self.apply(choices, &self.flags);
        // `--no-recall` beats a stored switch, but is not itself stored.
        choices.stored.recall.take_if(|on| *on && !self.config.recall);
    }

    /// The flags set only what the session has no value for.
    pub fn apply_flags_below(&self, choices: &mut Choices) {
        let own = std::mem::take(&mut choices.layer);
        self.apply(choices, &self.flags);
        choices.layer = std::mem::take(&mut choices.layer).under(&own, &self.config.presets);
    }

    fn apply(&self, choices: &mut Choices, above: &Layer) {
        let above = Layer { system: self.system_of(above), ..above.clone() };
        choices.layer = std::mem::take(&mut choices.layer).under(&above, &self.config.presets);
    }

    /// Writes the sampling values, but not the seed, to the config file. Returns the preset's name.
    pub fn save_preset(&mut self, file: &Path, name: &str, choices: &Choices) -> Result<String> {
        let name = self.preset_name(name.trim()).unwrap_or_else(|_| name.trim().to_owned());
        let is_word = name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        ensure!(
            is_word && !name.is_empty() && !name.eq_ignore_ascii_case("none"),
            "name the preset with one word other than none, such as my-story"
        );
        let sampling = self.sampling(choices);
        let mut values = sampling.overrides_from(&Settings::default());
        values.merge(&sampling.overrides_from(&self.sampling_below(choices)));
        // Models recommend these, and the preset must mean the same with every model.
        for param in [Param::Temperature, Param::TopK, Param::TopP, Param::MinP] {
            values.set_value(param, sampling.get(param))?;
        }
        values.unset_key(Key::Seed);
        config::save_preset(file, &name, &values)?;
        self.config.presets.insert(&name, values);
        Ok(name)
    }
}

fn sampling_key(name: &str) -> Result<Key> {
    if let Ok(key) = Key::from_name(name) {
        return Ok(key);
    }
    let names = Key::all().map(Key::name).chain(SETTING_NAMES.map(|(name, _)| name));
    let nearest = nearest(name, names).unwrap_or_default();
    bail!("unknown setting {name:?}; did you mean {nearest}?")
}
