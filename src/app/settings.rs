//! Settings as they apply now, and changing them live.

use anyhow::{Result, anyhow, bail, ensure};

use super::{App, Limit, ReplyOptions};
use crate::chat::Keep;
use crate::config::{self, Layer, parse_ctx_size, parse_keep, parse_switch, parse_switch_or_auto};
use crate::names::{nearest, normal_key};
use crate::sampling::{Key, Param, Settings, loop_prevention, loop_remedy};
use crate::store::SessionSettings;

/// What [`App::set`] takes besides the sampling keys, each with a line of help.
pub const SETTING_NAMES: [(&str, &str); 9] = [
    ("preset", "A named set of sampling values, or none"),
    ("system", "The system prompt: its text, or a name from the config file; empty for none"),
    ("keep", "Tokens that survive every swap: a number, -1 for the first prompt, or auto"),
    ("ctx-size", "The window in tokens, or auto"),
    ("thinking", "Whether a reasoning model thinks first: on, off or auto"),
    ("raw", "on continues the text without a chat template"),
    ("endless", "on writes until you stop it"),
    ("n-predict", "The most tokens in a reply, or -1 for no limit"),
    ("ignore-eos", "on never lets the model end its turn"),
];

/// Every layer resolved, for the current session and model.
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
}

impl Effective {
    pub fn differs_from_preset(&self, key: Key) -> bool {
        self.sampling.format(key) != self.baseline.format(key)
    }

    pub fn any_differs_from_preset(&self) -> bool {
        self.sampling != self.baseline
    }
}

impl App {
    pub fn settings(&self) -> &Effective {
        &self.effective
    }

    pub fn reply_options(&self) -> &ReplyOptions {
        &self.reply_options
    }

    /// Sets a sampling key or one of [`SETTING_NAMES`] from text as typed. Sampling applies to
    /// the next token and the rest to the next reply. An error changes nothing.
    pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
        let name = normal_key(name);
        let word = text.trim();
        let refused = |why: String| anyhow!("{name}: {why}, not {word:?}");
        let mut layer = self.session_layer();
        match name.as_str() {
            "preset" if word.eq_ignore_ascii_case("none") => layer.preset = None,
            "preset" => layer = self.layer_with_preset(&self.preset_name(word)?),
            "system" => layer.system = Some(self.config.system_prompt(word).to_owned()),
            "keep" => layer.keep = Some(parse_keep(word).map_err(refused)?),
            "ctx-size" => layer.ctx_size = Some(parse_ctx_size(word).map_err(refused)?),
            "thinking" => layer.thinking = parse_switch_or_auto(word).map_err(refused)?,
            "raw" => layer.raw = Some(parse_switch(word).map_err(refused)?),
            "endless" => self.reply_options.endless = parse_switch(word).map_err(refused)?,
            "ignore-eos" => self.reply_options.ignore_eos = parse_switch(word).map_err(refused)?,
            "n-predict" => self.reply_options.limit = Limit::parse(word).map_err(refused)?,
            _ => self.set_sampling(&mut layer, sampling_key(&name)?, text)?,
        }
        self.change_layer(layer);
        Ok(())
    }

    pub fn set_param(&mut self, param: Param, value: f64) -> Result<()> {
        let mut layer = self.session_layer();
        layer.sampling.set_value(param, value)?;
        self.change_layer(layer);
        Ok(())
    }

    /// Back to the preset's value.
    pub fn reset(&mut self, key: Key) {
        let mut layer = self.session_layer();
        layer.sampling.unset_key(key);
        self.change_layer(layer);
    }

    pub fn reset_all(&mut self) {
        self.change_layer(Layer { sampling: Default::default(), ..self.session_layer() });
    }

    /// The answer to [`Stats::looping`](super::Stats::looping); stronger each time.
    pub fn break_loop(&mut self) {
        let mut layer = self.session_layer();
        layer.sampling.merge(&loop_remedy(&self.effective.sampling));
        self.change_layer(layer);
    }

    /// Writes the current sampling values, but not the seed, to the config file, and selects them.
    pub fn save_preset(&mut self, name: &str) -> Result<()> {
        let name = self.preset_name(name.trim()).unwrap_or_else(|_| name.trim().to_owned());
        let is_word = name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        ensure!(
            is_word && !name.is_empty() && !name.eq_ignore_ascii_case("none"),
            "name the preset with one word other than none, such as my-story"
        );
        let sampling = &self.effective.sampling;
        let mut values = sampling.overrides_from(&Settings::default());
        values.merge(&sampling.overrides_from(&self.sampling_below_session()));
        // Models advise on these, and the preset must mean the same with every model.
        for param in [Param::Temperature, Param::TopK, Param::TopP, Param::MinP] {
            values.set_value(param, sampling.get(param))?;
        }
        values.unset_key(Key::Seed);
        config::save_preset(&self.paths.config_file, &name, &values)?;
        self.config.presets.insert(&name, values);
        self.change_layer(self.layer_with_preset(&name));
        Ok(())
    }

    fn set_sampling(&self, layer: &mut Layer, key: Key, text: &str) -> Result<()> {
        layer.sampling.set_key(key, text)?;
        if let Some(info) = self.model_info() {
            self.sampling_with(layer).check_vocabulary(info.vocabulary.size())?;
        }
        Ok(())
    }

    /// The preset's own spelling of its name.
    pub(super) fn preset_name(&self, typed: &str) -> Result<String> {
        self.config.presets.get(typed)?;
        let known = self.config.presets.names().find(|name| name.eq_ignore_ascii_case(typed));
        Ok(known.unwrap_or(typed).to_owned())
    }

    pub(super) fn layer_with_preset(&self, preset: &str) -> Layer {
        let above = Layer { preset: Some(preset.to_owned()), ..Layer::default() };
        self.session_layer().under(&above, &self.config.presets)
    }

    pub(super) fn sampling_with(&self, session: &Layer) -> Settings {
        session.sampling_over(self.sampling_below_session(), &self.config.presets)
    }

    fn sampling_below_session(&self) -> Settings {
        // A model that may not end its turn soon goes round in circles.
        let is_endless = self.reply_options.endless || self.reply_options.ignore_eos;
        let against_loops = is_endless.then(loop_prevention);
        let model = Settings::layered(against_loops.iter().chain([&self.model.advice]));
        self.config.layer.sampling_over(model, &self.config.presets)
    }

    pub(super) fn session_layer(&self) -> Layer {
        let SessionSettings { system, preset, sampling, ctx_size, keep, raw, thinking } =
            self.session.settings.clone();
        Layer { model: None, system, preset, sampling, ctx_size, keep, raw, thinking }
    }

    pub(super) fn store_layer(&mut self, layer: Layer) {
        let Layer { model: _, system, preset, sampling, ctx_size, keep, raw, thinking } = layer;
        self.session.settings =
            SessionSettings { system, preset, sampling, ctx_size, keep, raw, thinking };
        self.resolve_settings();
    }

    /// For the session that nkeep starts in, and for new ones; others come back as they were left.
    /// From here on a flag is part of the session, so that a live change beats it.
    pub(super) fn adopt_flags(&mut self) {
        let system = self.flags.system.as_deref().map(|s| self.config.system_prompt(s).to_owned());
        let flags = Layer { system, ..self.flags.clone() };
        self.store_layer(self.session_layer().under(&flags, &self.config.presets));
    }

    /// Before a turn: stores a system prompt that came from the config file, so that a later
    /// change there does not rewrite this conversation.
    pub(super) fn settle_settings(&mut self) {
        let layer = self.session_layer();
        let system = layer.system.clone().or(self.effective.system.clone());
        self.store_layer(Layer { system, ..layer });
    }

    pub(super) fn resolve_settings(&mut self) {
        let (session, config) = (self.session_layer(), &self.config);
        let default_system =
            config.layer.system.as_deref().filter(|_| self.session.tree.is_empty());
        let system = session.system.as_deref().or(default_system.map(|s| config.system_prompt(s)));
        let mut presets = [&session.preset, &config.layer.preset].into_iter().flatten();
        self.effective = Effective {
            sampling: self.sampling_with(&session),
            baseline: session.with_preset(self.sampling_below_session(), &config.presets),
            preset: presets.find_map(|name| self.preset_name(name).ok()),
            system: system.filter(|text| !text.is_empty()).map(String::from),
            keep: session.keep.or(config.layer.keep).unwrap_or_default(),
            ctx_size: session.ctx_size.or(config.layer.ctx_size).filter(|&size| size > 0),
            raw: session.raw.unwrap_or(false),
            thinking: session.thinking.or(config.layer.thinking),
        };
    }

    fn change_layer(&mut self, layer: Layer) {
        let before = self.effective.clone();
        self.store_layer(layer);
        self.save_soon();
        if self.effective.sampling != before.sampling {
            self.tune();
        }
        if self.effective.ctx_size != before.ctx_size {
            self.resize_window();
        }
        self.prepare();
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
