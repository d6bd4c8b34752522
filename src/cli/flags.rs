//! The flags that `nkeep` and `nkeep ask` share.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use clap::Args;

use super::adapters::AdapterFlags;
use super::files::existing_gguf;
use super::llama::unescape;
use super::progress::with_progress_bar;
use super::reasoning::ReasoningFlags;
use super::report::BadUsage;
use super::tables::{EngineFlags, SamplingFlags};
use super::tools::ToolFlags;
use crate::app::{Launch, Limit, ReplyOptions, Start};
use crate::chat::Keep;
use crate::config::{
    Config, Layer, Paths, TEXT_LIMIT, parse_ctx_size, parse_keep, parse_switch_or_auto,
    read_prompt_file, read_text_file,
};
use crate::engine::{Constraint, Server, grammar};
use crate::models::{Cancel, Library, ModelSpec};
use crate::sampling::Key;
use crate::store::check_name;

// Which model runs and how: all that `nkeep bench` takes of them.
#[derive(Debug, Args)]
#[command(next_help_heading = "Model")]
pub struct ModelFlags {
    /// A GGUF file, a safetensors folder, a listed name or owner/repo[:quant]
    #[arg(short, long, visible_alias = "hf-repo", value_name = "SPEC")]
    model: Option<ModelSpec>,
    /// The GGUF to take from that repository
    #[arg(long, value_name = "FILE", requires = "model")]
    hf_file: Option<String>,
    /// A small model with the same tokenizer, to draft tokens for speculative decoding (-md)
    #[arg(long, alias = "hf-repo-draft", value_name = "SPEC")]
    model_draft: Option<ModelSpec>,
    /// The projector that lets the model see images, if it is not beside the model (-mm)
    #[arg(long, value_name = "FILE")]
    mmproj: Option<PathBuf>,
    #[command(flatten)]
    adapters: AdapterFlags,
    /// Download nothing
    #[arg(long)]
    offline: bool,
    /// The context window in tokens (0: automatic)
    #[arg(short, long, value_name = "N", help_heading = "Engine")]
    #[arg(value_parser = parse_ctx_size, allow_negative_numbers = true)]
    ctx_size: Option<usize>,
    #[command(flatten)]
    engine: EngineFlags,
    /// The process's priority: -1 low, 0 normal, 1 to 3 higher
    #[arg(long, value_name = "N", help_heading = "Engine")]
    #[arg(value_parser = clap::value_parser!(i8).range(-1..=3))]
    pub prio: Option<i8>,
}

impl ModelFlags {
    /// For a model that runs on this machine. It may download the draft model.
    pub fn launch(&self, paths: Paths, config: Config) -> Result<Launch> {
        let mut launch = self.launch_without_draft(paths, config)?;
        if let Some(spec) = self.model_draft.as_ref().or(launch.config.draft_model.as_ref()) {
            let (folders, environment) =
                (launch.config.model_folders.clone(), launch.models.clone());
            let library = Library::with_environment(&launch.paths.cache, folders, environment);
            let draft = with_progress_bar(|report| library.resolve(spec, report, &Cancel::new()));
            launch.config.engine.draft_model = Some(draft.context("the draft model")?.path);
        }
        Ok(launch)
    }

    fn launch_without_draft(&self, paths: Paths, mut config: Config) -> Result<Launch> {
        self.engine.apply_to(&mut config.engine)?;
        config.engine.adapters = self.adapters.read()?;
        if let Some(path) = &self.mmproj {
            config.engine.projector = Some(existing_gguf("--mmproj", path)?);
        }
        let model = self.model.as_ref().map(|spec| match &self.hf_file {
            Some(file) => format!("{}:{file}", spec.without_quant()),
            None => spec.to_string(),
        });
        let flags = Layer { model, ctx_size: self.ctx_size, ..Layer::default() };
        let mut launch = Launch { flags, ..Launch::new(paths, config) };
        launch.models.offline |= self.offline;
        Ok(launch)
    }
}

// How llama-cli takes its prompt and its turns. `nkeep ask` always takes one turn.
#[derive(Debug, Args)]
#[command(next_help_heading = "As in llama-cli")]
pub struct ModeFlags {
    /// -st: print one reply and exit
    #[arg(long)]
    pub single_turn: bool,
    /// -cnv: chat with the model's template, which is the default
    #[arg(long, overrides_with = "no_conversation")]
    conversation: bool,
    /// -no-cnv: print the prompt and its continuation, with no chat template, and exit
    #[arg(long)]
    pub no_conversation: bool,
    /// With -no-cnv, open the chat screen instead of exiting
    #[arg(short, long, alias = "interactive-first")]
    pub interactive: bool,
    /// With -no-cnv, print only the continuation
    #[arg(long, overrides_with = "display_prompt")]
    pub no_display_prompt: bool,
    #[arg(long, hide = true)]
    display_prompt: bool,
    /// Read escapes such as \n in the prompt and --dry-sequence-breaker; on by default, except in ask
    #[arg(short, long, overrides_with = "no_escape")]
    escape: bool,
    /// Take backslashes as they are
    #[arg(long)]
    no_escape: bool,
    /// off selects the theme mono
    #[arg(long, value_name = "on|off|auto")]
    #[arg(value_parser = |text: &str| parse_switch_or_auto(text).map(|on| on != Some(false)))]
    color: Option<bool>,
}

/// Whether `\n` and the like are escapes without `-e`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Escapes {
    /// As in llama-cli.
    ByDefault,
    /// For `nkeep ask`, which scripts fill with any text.
    OnRequest,
}

impl ModeFlags {
    pub fn read(&self, typed: &str, escapes: Escapes) -> String {
        let has_escapes = self.escape || escapes == Escapes::ByDefault && !self.no_escape;
        if has_escapes { unescape(typed) } else { typed.to_owned() }
    }

    /// Model cards write the template out by hand under `-no-cnv`, but typed markers stay text.
    pub fn marker_warning(&self, prompt: &str) -> Option<&'static str> {
        const MARKERS: [(&str, &str); 4] =
            [("<|", "|>"), ("<｜", "｜>"), ("<start_of_turn", ">"), ("[INST", "]")];
        let is_in = |(start, end): (&str, &str)| {
            prompt.split_once(start).is_some_and(|(_, rest)| rest.contains(end))
        };
        (self.no_conversation && MARKERS.into_iter().any(is_in)).then_some(
            "the prompt's template markers are read as text, not as control tokens; use -st \
                 instead of -no-cnv and give only the message, with --chat-template-file for a \
                 template of your own",
        )
    }
}

#[derive(Debug, Args)]
pub struct ChatFlags {
    #[command(flatten)]
    pub model: ModelFlags,
    /// Have an OpenAI-compatible server write the replies; -m names its model, NKEEP_API_KEY its key
    // Text, since clap would repeat a bad address together with the password in it.
    #[arg(help_heading = "Model")]
    #[arg(long, value_name = "URL", conflicts_with_all = ["model_draft", "mmproj", "lora", "lora_scaled"])]
    server: Option<String>,
    /// Attach images to the message; repeatable
    #[arg(long = "image", value_name = "FILE,...", help_heading = "Reply")]
    pub images: Vec<String>,

    /// Open the session with this name or title, or create it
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
    /// The same, from a file
    #[arg(long, value_name = "FILE", help_heading = "Reply", overrides_with = "system")]
    system_prompt_file: Option<PathBuf>,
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
    /// A GBNF grammar that the reply must match
    #[arg(long, value_name = "GBNF", help_heading = "Reply", group = "constraint")]
    grammar: Option<String>,
    /// The same, from a file
    #[arg(long, value_name = "FILE", help_heading = "Reply", group = "constraint")]
    grammar_file: Option<PathBuf>,
    /// A JSON schema that the reply must match; {} is any object
    #[arg(short, long, value_name = "SCHEMA", help_heading = "Reply", group = "constraint")]
    json_schema: Option<String>,
    /// The same, from a file
    #[arg(long, value_name = "FILE", help_heading = "Reply", group = "constraint")]
    json_schema_file: Option<PathBuf>,
    #[command(flatten)]
    reasoning: ReasoningFlags,

    /// Tokens at the start that stay when the window is full (-1: the whole first prompt)
    #[arg(long, value_name = "N", help_heading = "Engine")]
    #[arg(value_parser = parse_keep, allow_negative_numbers = true)]
    keep: Option<Keep>,
    /// Do not bring back or summarise what has left the window
    #[arg(long, help_heading = "Engine")]
    no_recall: bool,

    /// A model or server, system prompt, preset and tools, from [profiles.NAME] in the config file
    #[arg(long, value_name = "NAME", help_heading = "Model")]
    profile: Option<String>,

    /// precise, balanced, creative, or one of your own
    #[arg(long, value_name = "NAME", help_heading = "Sampling")]
    preset: Option<String>,
    #[command(flatten)]
    sampling: SamplingFlags,

    #[command(flatten)]
    tools: ToolFlags,
    #[command(flatten)]
    pub mode: ModeFlags,
}

impl ChatFlags {
    pub fn launch(&self, paths: Paths, config: Config, escapes: Escapes) -> Result<Launch> {
        let mut launch = match self.server {
            Some(_) => self.model.launch_without_draft(paths, config)?,
            None => self.model.launch(paths, config)?,
        };
        launch.config.recall &= !self.no_recall;
        self.tools.apply_to(&mut launch.config)?;
        if self.mode.color == Some(false) {
            launch.config.ui.theme = Some("mono".into());
        }
        let system = self.system_prompt_file.as_deref().map(read_prompt_file).transpose()?;
        let raw = self.raw || self.mode.no_conversation;
        let read_escapes = |key, typed: &str| {
            self.mode.read(typed, if key == Key::Stop { Escapes::ByDefault } else { escapes })
        };
        let sampling =
            self.sampling.read(self.preset.as_deref(), &launch.config.presets, read_escapes)?;
        let flags = Layer {
            system: system.or(self.system.clone()),
            preset: self.preset.clone(),
            sampling,
            keep: self.keep,
            raw: (raw || self.mode.conversation).then_some(raw),
            thinking: self.reasoning.thinking(),
            ..launch.flags
        };
        let reply = ReplyOptions {
            limit: self.n_predict.unwrap_or_default(),
            ignore_eos: self.ignore_eos,
            endless: false,
            constraint: self.constraint()?,
            reasoning_budget: self.reasoning.budget(),
            template_kwargs: self.reasoning.template_kwargs(),
        };
        let start = match &self.session {
            Some(name) => Start::Named(name.clone()),
            None if self.latest => Start::Latest,
            None => Start::New,
        };
        let key = std::env::var("NKEEP_API_KEY").ok();
        let server = self.server.as_ref().map(|address| Server::new(address, key.as_deref()));
        let server = server.transpose().map_err(|error| BadUsage(error.to_string()))?;
        let launch = Launch { flags, reply, start, server, no_save: self.no_save, ..launch };
        let mut launch = match &self.profile {
            Some(name) => launch.with_profile(name).map_err(|why| BadUsage(format!("{why:#}")))?,
            None => launch,
        };
        if !self.tools.starts_servers(launch.reply.constraint.is_some()) {
            launch.config.mcp.clear();
        }
        Ok(launch)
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
        if let Some(schema) = &self.json_schema {
            grammar::check_schema(schema)
                .map_err(|why| BadUsage(format!("--json-schema: {why}")))?;
            return Ok(Some(Constraint::JsonSchema(schema.clone())));
        }
        let Some(path) = &self.json_schema_file else { return Ok(None) };
        let schema = read_text_file(path, TEXT_LIMIT)?;
        grammar::check_schema(&schema).map_err(|why| anyhow!("{}: {why}", path.display()))?;
        Ok(Some(Constraint::JsonSchema(schema)))
    }
}
