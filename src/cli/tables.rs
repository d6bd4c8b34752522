//! The flags that come from the engine's and the sampler's tables.

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use super::report::BadUsage;
use crate::config::ENGINE_KEYS;
use crate::engine::EngineOptions;
use crate::sampling::{Key, Order, Overrides, Presets, SettingError};

const SAMPLING_SEQ: &str = "sampling-seq";
const REVERSE_PROMPT: &str = "reverse-prompt";

#[derive(Clone, Debug)]
pub struct SamplingFlags {
    overrides: Overrides,
    /// These two are as typed, since other flags say whether they have escapes.
    dry_breakers: Vec<String>,
    reverse_prompts: Vec<String>,
}

impl SamplingFlags {
    /// The values that go on top of `preset`, which must be one of `presets`.
    pub fn read(
        &self,
        preset: Option<&str>,
        presets: &Presets,
        read_escapes: impl Fn(Key, &str) -> String,
    ) -> Result<Overrides, BadUsage> {
        let bad = |error: SettingError| BadUsage(error.to_string());
        preset.map(|name| presets.get(name)).transpose().map_err(bad)?;
        let mut overrides = self.overrides.clone();
        let breakers = self.dry_breakers.iter().map(|typed| (Key::DryBreaker, typed));
        let stops = self.reverse_prompts.iter().map(|typed| (Key::Stop, typed));
        for (key, typed) in breakers.chain(stops) {
            overrides.set_key(key, &read_escapes(key, typed)).map_err(bad)?;
        }
        Ok(overrides)
    }
}

/// What was typed for each of [`ENGINE_KEYS`].
#[derive(Clone, Debug)]
pub struct EngineFlags(Vec<Option<String>>);

impl EngineFlags {
    pub fn apply_to(&self, options: &mut EngineOptions) -> Result<(), BadUsage> {
        for (key, text) in ENGINE_KEYS.iter().zip(&self.0) {
            if let Some(text) = text {
                (key.set)(options, text)
                    .map_err(|why| BadUsage(format!("--{} {text}: {why}", key.name)))?;
            }
        }
        Ok(())
    }
}

impl Args for EngineFlags {
    fn augment_args(command: Command) -> Command {
        let engine = ENGINE_KEYS.iter().map(|key| {
            let flag = Arg::new(key.name).long(key.name).short(key.short).help(key.help);
            match key.value {
                Some(value) if key.name == "override-tensor" => {
                    flag.value_name(value).action(ArgAction::Append)
                }
                Some(value) => flag.value_name(value).allow_negative_numbers(true),
                None => flag.action(ArgAction::Set).num_args(0).default_missing_value("on"),
            }
            .help_heading("Engine")
        });
        command.args(engine)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for EngineFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let typed =
            |name| Some(Vec::from_iter(matches.get_many::<String>(name)?.cloned()).join(","));
        Ok(Self(ENGINE_KEYS.iter().map(|key| typed(key.name)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl Args for SamplingFlags {
    fn augment_args(command: Command) -> Command {
        let flag = |name| Arg::new(name).long(name).value_name("TEXT").help_heading("Sampling");
        command.args(Key::all().map(sampling_flag)).args([
            flag(SAMPLING_SEQ)
                .help("--samplers with a letter for each, such as edskypmxt")
                .overrides_with(Key::Samplers.name()),
            flag(REVERSE_PROMPT)
                .short('r')
                .help("A stop string in which \\n and the like are escapes")
                .action(ArgAction::Append),
        ])
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

fn sampling_flag(key: Key) -> Arg {
    let flag = Arg::new(key.name())
        .long(key.name())
        .visible_aliases(key.aliases().iter().copied())
        .help(key.help())
        .help_heading("Sampling")
        .value_name("N")
        .allow_hyphen_values(true);
    match key {
        Key::Param(param) => {
            flag.help(format!("{} [built-in: {}]", key.help(), param.spec().default))
        }
        Key::Seed => flag.short('s'),
        Key::Samplers => flag.value_name("NAMES"),
        _ => flag.value_name("TEXT").action(ArgAction::Append),
    }
}

impl FromArgMatches for SamplingFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        read_sampling(matches).map_err(|error| clap::Error::raw(ErrorKind::ValueValidation, error))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

fn read_sampling(matches: &ArgMatches) -> Result<SamplingFlags, SettingError> {
    let typed = |name| matches.get_many::<String>(name).into_iter().flatten();
    let mut overrides = Overrides::default();
    for key in Key::all().filter(|&key| key != Key::DryBreaker) {
        typed(key.name()).try_for_each(|text| overrides.set_key(key, text))?;
    }
    for letters in typed(SAMPLING_SEQ) {
        overrides.set_samplers(Order::from_letters(letters)?);
    }
    Ok(SamplingFlags {
        overrides,
        dry_breakers: typed(Key::DryBreaker.name()).cloned().collect(),
        reverse_prompts: typed(REVERSE_PROMPT).cloned().collect(),
    })
}
