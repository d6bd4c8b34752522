//! The flags that come from the engine's and the sampler's tables.

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use super::BadUsage;
use crate::config::ENGINE_KEYS;
use crate::engine::EngineOptions;
use crate::sampling::{Key, Overrides};

#[derive(Clone, Debug)]
pub struct SamplingFlags(pub Overrides);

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
        command.args(Key::all().map(sampling_flag))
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
        _ => flag.value_name("TEXT").action(ArgAction::Append),
    }
}

impl FromArgMatches for SamplingFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut sampling = Overrides::default();
        for key in Key::all() {
            for text in matches.get_many::<String>(key.name()).into_iter().flatten() {
                sampling
                    .set_key(key, text)
                    .map_err(|error| clap::Error::raw(ErrorKind::ValueValidation, error))?;
            }
        }
        Ok(Self(sampling))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
