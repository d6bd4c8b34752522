//! The flags that `nkeep` and `nkeep ask` share.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;

use super::BadUsage;
use super::tables::{EngineFlags, SamplingFlags};
use crate::app::{Launch, Limit, ReplyOptions, Start};
use crate::chat::Keep;
use crate::config::{Config, Layer, Paths, TEXT_LIMIT, parse_ctx_size, parse_keep, read_text_file};
use crate::engine::{Constraint, Server, grammar};
use crate::models::ModelSpec;
use crate::store::check_name;

// Which model runs and how: all that `nkeep bench` takes of them.
#[derive(Debug, Args)]
pub struct ModelFlags {
    /// A GGUF file, a safetensors folder, a listed name or owner/repo[:quant]
    #[arg(short, long, visible_alias = "hf-repo", value_name = "SPEC")]
    model: Option<ModelSpec>,
    /// The window in tokens (0: automatic)
    #[arg(short, long, value_name = "N", help_heading = "Engine")]
    #[arg(value_parser = parse_ctx_size, allow_negative_numbers = true)]
    ctx_size: Option<usize>,
    #[command(flatten)]
    engine: EngineFlags,
}

impl ModelFlags {
    pub fn launch(&self, paths: Paths, mut config: Config) -> Result<Launch> {
        self.engine.apply_to(&mut config.engine)?;
        let model = self.model.as_ref().map(ModelSpec::to_string);
        let flags = Layer { model, ctx_size: self.ctx_size, ..Layer::default() };
        Ok(Launch { flags, ..Launch::new(paths, config) })
    }
}

#[derive(Debug, Args)]
pub struct ChatFlags {
    #[command(flatten)]
    model: ModelFlags,
    /// Have an OpenAI-compatible server write the replies; -m names its model, NKEEP_API_KEY its key
    // Text, since clap would repeat a bad address together with the password in it.
    #[arg(long, value_name = "URL")]
    server: Option<String>,

    /// Open the session with this name, or create it
    #[arg(long, value_name = "NAME", help_heading = "Session", value_parser = check_name)]
    session: Option<String>,
    /// Open the latest session
    #[arg(long = "continue", help_heading = "Session", conflicts_with = "session")]
    latest: bool,
    /// Write nothing about the conversation to disk
    #[arg(long, help_heading = "Session")]
    no_save: bool,

    /// The system prompt: its text, or a name from the config file
    #[arg(long, visible_alias = "system-prompt", value_name = "TEXT", help_heading = "Reply")]
    #[arg(allow_hyphen_values = true)]
    system: Option<String>,
    /// The most tokens in a reply (-1: no limit) [built-in: 32768]
    #[arg(short, long, alias = "predict", value_name = "N", help_heading = "Reply")]
    #[arg(value_parser = Limit::parse, allow_negative_numbers = true)]
    n_predict: Option<Limit>,
    /// Never let the model end its turn
    #[arg(long, help_heading = "Reply")]
    ignore_eos: bool,
    /// Continue the text, with no chat template
    #[arg(long, help_heading = "Reply")]
    raw: bool,
    /// Let a reasoning model think first
    #[arg(long, help_heading = "Reply", overrides_with = "no_think")]
    think: bool,
    /// Have a reasoning model answer at once
    #[arg(long, help_heading = "Reply")]
    no_think: bool,
    /// A GBNF grammar that the reply must match
    #[arg(long, value_name = "GBNF", help_heading = "Reply", group = "constraint")]
    grammar: Option<String>,
    /// The same, from a file
    #[arg(long, value_name = "FILE", help_heading = "Reply", group = "constraint")]
    grammar_file: Option<PathBuf>,
    /// A JSON schema that the reply must match; {} is any object
    #[arg(short, long, value_name = "SCHEMA", help_heading = "Reply", group = "constraint")]
    json_schema: Option<String>,

    /// Tokens that survive every swap (-1: the whole first prompt)
    #[arg(long, value_name = "N", help_heading = "Engine")]
    #[arg(value_parser = parse_keep, allow_negative_numbers = true)]
    keep: Option<Keep>,

    /// precise, balanced, creative, or one of your own
    #[arg(long, value_name = "NAME", help_heading = "Sampling")]
    preset: Option<String>,
    #[command(flatten)]
    sampling: SamplingFlags,
}

impl ChatFlags {
    pub fn launch(&self, paths: Paths, config: Config) -> Result<Launch> {
        let launch = self.model.launch(paths, config)?;
        if let Some(name) = &self.preset {
            launch.config.presets.get(name).map_err(|error| BadUsage(error.to_string()))?;
        }
        let flags = Layer {
            system: self.system.clone(),
            preset: self.preset.clone(),
            sampling: self.sampling.0.clone(),
            keep: self.keep,
            raw: self.raw.then_some(true),
            thinking: (self.think || self.no_think).then_some(self.think),
            ..launch.flags
        };
        let reply = ReplyOptions {
            limit: self.n_predict.unwrap_or_default(),
            ignore_eos: self.ignore_eos,
            endless: false,
            constraint: self.constraint()?,
            ..ReplyOptions::default()
        };
        let start = match &self.session {
            Some(name) => Start::Named(name.clone()),
            None if self.latest => Start::Latest,
            None => Start::New,
        };
        let key = std::env::var("NKEEP_API_KEY").ok();
        let server = self.server.as_ref().map(|address| Server::new(address, key.as_deref()));
        let server = server.transpose().map_err(|error| BadUsage(error.to_string()))?;
        Ok(Launch { flags, reply, start, server, no_save: self.no_save, ..launch })
    }

    fn constraint(&self) -> Result<Option<Constraint>> {
        if let Some(gbnf) = &self.grammar {
            grammar::check(gbnf).map_err(|why| BadUsage(format!("--grammar: {why}")))?;
            return Ok(Some(Constraint::Gbnf(gbnf.clone())));
        }
        if let Some(path) = &self.grammar_file {
            let gbnf = read_text_file(path, TEXT_LIMIT)?;
            grammar::check(&gbnf).map_err(|why| anyhow!("{}: {why}", path.display()))?;
            return Ok(Some(Constraint::Gbnf(gbnf)));
        }
        let from_schema = self.json_schema.as_deref().map(grammar::from_json_schema).transpose();
        from_schema.map_err(|why| BadUsage(format!("--json-schema: {why}")))?;
        Ok(self.json_schema.clone().map(Constraint::JsonSchema))
    }
}
