//! The commands, and how the words of a command line are read.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use super::ask::AskArgs;
use super::bench::BenchArgs;
use super::chat::ChatArgs;
use super::flags::ModelFlags;
use super::llama::CommandLine;
use super::models::ModelsCommand;
use super::report::BadUsage;
use super::serve::ServeArgs;
use super::sessions;

/// ollama's commands, and what does the same here.
const OLLAMA_COMMANDS: [(&str, &str); 5] = [
    ("run", "nkeep -m MODEL"),
    ("list", "nkeep models list"),
    ("ls", "nkeep models list"),
    ("pull", "nkeep models pull MODEL"),
    ("rm", "nkeep models rm MODEL"),
];

/// Terminal chat with llama.cpp inside. With no command, it opens the chat.
#[derive(Debug, Parser)]
#[command(name = "nkeep", version, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Read this config file instead of the usual one
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub chat: ChatArgs,
}

impl Cli {
    pub fn model_flags(&self) -> &ModelFlags {
        match &self.command {
            Some(Command::Ask(args)) => &args.chat.model,
            Some(Command::Bench(args)) => &args.model,
            Some(Command::Serve(args)) => &args.model,
            _ => &self.chat.flags.model,
        }
    }
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Stream one reply to stdout
    Ask(Box<AskArgs>),
    /// Serve a model to other programs, through an OpenAI-compatible API
    Serve(Box<ServeArgs>),
    /// List, show, search, export, import and delete sessions
    #[command(subcommand)]
    Sessions(sessions::Command),
    /// List, search for, download and remove models
    #[command(subcommand)]
    Models(ModelsCommand),
    /// Time a model on this machine
    Bench(Box<BenchArgs>),
    /// Show the build, the devices, the paths and any problems
    Doctor,
    /// Print a script that completes nkeep's commands and flags in a shell
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the manual page, in roff
    Man,
}

/// With the flags that clap adds.
pub fn command() -> clap::Command {
    let mut command = Cli::command();
    command.build();
    command
}

/// Prints and exits for `--help` and `--version`.
pub fn parse(line: &CommandLine) -> Result<Cli> {
    let words = &line.words[..];
    if !line.refusals.is_empty() {
        let refusals = BadUsage(format!("{}; see --help for the flags", line.refusals.join("; ")));
        return Err(ollama_habit(words).unwrap_or(refusals).into());
    }
    let matches = Cli::command().try_get_matches_from(words);
    let matches = matches.map_err(|error| {
        ollama_habit(words)
            .or_else(|| stray_prompt(&error, words))
            .unwrap_or_else(|| one_line(error))
    })?;
    if let Some(command) = matches.subcommand_name() {
        let is_typed = |id: &str| matches.value_source(id) == Some(ValueSource::CommandLine);
        let top = Cli::command();
        let mut flags = top.get_arguments().filter(|flag| !flag.is_global_set());
        if let Some(flag) = flags.find(|flag| is_typed(flag.get_id().as_str())) {
            let takes = |sub: &clap::Command| {
                sub.get_arguments().any(|own| own.get_long() == flag.get_long())
            };
            let flag = flag.get_long().unwrap_or_default();
            return Err(BadUsage(match top.find_subcommand(command).is_some_and(takes) {
                true => format!("put --{flag} after the command, {command}"),
                false => {
                    format!("the command {command} takes no --{flag}; see `nkeep {command} --help`")
                }
            })
            .into());
        }
    }
    Ok(Cli::from_arg_matches(&matches).map_err(one_line)?)
}

fn ollama_habit(words: &[OsString]) -> Option<BadUsage> {
    let command = words.get(1)?;
    let (theirs, ours) = OLLAMA_COMMANDS.iter().find(|(theirs, _)| command == theirs)?;
    Some(BadUsage(format!("there is no command {theirs}; use {ours}")))
}

/// A question without its quotes, or without `ask`.
fn stray_prompt(error: &clap::Error, words: &[OsString]) -> Option<BadUsage> {
    let is_ask = words.iter().any(|word| word == "ask");
    let kind = if is_ask { ContextKind::InvalidArg } else { ContextKind::InvalidSubcommand };
    let word = error.get(kind)?.to_string();
    let advice = match error.kind() {
        ErrorKind::UnknownArgument if !word.starts_with('-') => "put the whole prompt in quotes",
        ErrorKind::InvalidSubcommand if word.contains(' ') => "put ask before a question",
        _ => return None,
    };
    Some(BadUsage(format!(
        "did not expect {word:?}; {advice}, as in nkeep ask \"Why is the sky blue?\""
    )))
}

/// clap's cause and tips, without its usage block.
fn one_line(error: clap::Error) -> BadUsage {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let text = error.to_string();
    let ends = |line: &str| line.starts_with("Usage:") || line.starts_with("For more information");
    let lines = text.lines().map(str::trim).take_while(|line| !ends(line));
    let line = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
    BadUsage(format!("{}; see --help", line.trim_start_matches("error: ").replace(" tip:", ";")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::app::{Launch, Limit};
    use crate::chat::Keep;
    use crate::cli::flags::Escapes;
    use crate::config::{Config, Paths};
    use crate::engine::{CacheType, LoadMode, Rope, RopeScaling};
    use crate::sampling::{Param, Settings};

    fn parse_words(words: &[&str]) -> Result<Cli> {
        parse(&CommandLine::read(&command(), &Vec::from_iter(words.iter().map(OsString::from))))
    }

    fn launch(line: &str) -> Result<Launch> {
        let (paths, config) = (Paths::under("home".as_ref()), Config::default());
        let cli = parse_words(&line.split(' ').collect::<Vec<_>>())?;
        match cli.command {
            Some(Command::Ask(args)) => args.chat.launch(paths, config, Escapes::OnRequest),
            _ => cli.chat.flags.launch(paths, config, Escapes::ByDefault),
        }
    }

    #[test]
    fn the_flags_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn llama_cpp_command_lines_carry_over() {
        let launch = launch(
            "nkeep -hf a/b:Q8_0 -ngl 99 -sys Terse -n -1 --keep -1 -s -1 -c 512 -b 32 -t 3 -fa off \
             --temp 0.1 --temp 0.3 --stop --- --stop END --no-think",
        )
        .unwrap();
        let Launch { flags, reply, config: Config { engine, .. }, .. } = launch;
        assert_eq!(
            (flags.model.unwrap(), flags.system.unwrap()),
            ("a/b:Q8_0".into(), "Terse".into())
        );
        assert_eq!((reply.limit, flags.keep), (Limit::Unlimited, Some(Keep::FirstPrompt)));
        assert_eq!((flags.ctx_size, flags.thinking), (Some(512), Some(false)));
        assert_eq!((engine.weights.gpu_layers, engine.flash_attn), (Some(99), Some(false)));
        assert_eq!((engine.batch_size, engine.threads), (Some(32), Some(3)));
        let settings = Settings::layered([&flags.sampling]);
        assert_eq!((settings.get(Param::Temperature), settings.seed), (0.3, None));
        assert_eq!(settings.stop, ["---", "END"]);
    }

    #[test]
    fn placement_and_rope_flags_reach_the_engine() {
        let engine = launch(
            "nkeep -ot a=CPU -ot b=CUDA0,c=CPU -ncmoe 3 -dev CUDA0,CUDA1 --no-mmap --mlock -b 2048 \
             -ub 64 -ctk iq4_nl -ctv q5_1 --rope-scaling yarn --rope-scale 4 --yarn-orig-ctx 32768 \
             --yarn-ext-factor -1 --kv-budget 1.5G",
        );
        let engine = engine.unwrap().config.engine;
        let weights = &engine.weights;
        assert_eq!(Vec::from_iter(weights.overrides.iter().map(|o| &*o.pattern)), ["a", "b", "c"]);
        assert_eq!(weights.devices.clone().unwrap(), ["CUDA0", "CUDA1"]);
        assert_eq!((weights.load_mode, weights.mlock), (LoadMode::Read, true));
        assert_eq!((weights.cpu_moe_layers, engine.batch()), (3, Some(64)));
        assert_eq!((engine.cache_type_k, engine.cache_type_v), (CacheType::Iq4Nl, CacheType::Q5_1));
        let yarn = Rope {
            scaling: Some(RopeScaling::Yarn),
            freq_scale: Some(0.25),
            yarn_orig_ctx: Some(32768),
            ..Rope::default()
        };
        assert_eq!((engine.rope, engine.cache_budget), (yarn, Some(3 << 29)));
    }

    #[test]
    fn the_draft_model_is_resolved_to_a_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let engine = launch(&format!("nkeep -md {}", file.path().display())).unwrap().config.engine;
        assert_eq!(engine.draft_model.as_deref(), Some(file.path()));
        let error = launch("nkeep --offline -hfd a/b").unwrap_err();
        assert!(format!("{error:#}").starts_with("the draft model: a/b"), "{error:#}");
    }

    #[test]
    fn reasoning_flags_reach_the_reply() {
        let Launch { reply, flags, .. } = launch(
            r#"nkeep --chat-template-kwargs {"a":1,"reasoning_effort":"low"} --reasoning-effort high --chat-template-kwargs {"b":[]} --reasoning-budget 9 --think -rea off"#,
        )
        .unwrap();
        let expected = serde_json::json!({"a": 1, "reasoning_effort": "high", "b": []});
        assert_eq!(Some(&reply.template_kwargs), expected.as_object());
        assert_eq!((reply.reasoning_budget, flags.thinking), (Some(9), Some(false)));
        let unset = launch("nkeep --reasoning-budget -1 --reasoning-effort default").unwrap();
        assert_eq!(unset.reply, Default::default());
        assert!(launch("nkeep --chat-template-kwargs [1]").is_err());
    }

    #[test]
    fn a_file_of_a_repository_and_escaped_lists_are_read_as_in_llama_cpp() {
        let line =
            r"nkeep -hfr a/b:Q8_0 -hff c.gguf -r User:\n --stop \n --dry-sequence-breaker \t";
        let flags = launch(line).unwrap().flags;
        let settings = Settings::layered([&flags.sampling]);
        assert_eq!(flags.model.unwrap(), "a/b:c.gguf");
        assert_eq!([settings.stop, settings.dry_breakers].concat(), [r"\n", "User:\n", "\t"]);
        let flags = launch(&format!("{line} --no-escape")).unwrap().flags;
        assert_eq!(Settings::layered([&flags.sampling]).dry_breakers, [r"\t"]);
    }

    #[test]
    fn asks_dry_breakers_have_escapes_only_on_request() {
        for (flag, read) in [("--json", r"\t"), ("-e", "\t")] {
            let flags =
                launch(&format!(r"nkeep ask --dry-sequence-breaker \t {flag}")).unwrap().flags;
            assert_eq!(Settings::layered([&flags.sampling]).dry_breakers, [read]);
        }
    }

    #[test]
    fn a_value_may_follow_its_letter_at_once() {
        let flags =
            launch("nkeep ask -mmistral -c2048 -t1 -n5 -srandom -pa=b -fnotes").unwrap().flags;
        assert_eq!((flags.model.unwrap(), flags.ctx_size), ("mistral".into(), Some(2048)));
    }

    #[test]
    fn a_misplaced_word_or_flag_gets_the_advice_that_works() {
        for (words, advice) in [
            (&["ask", "why", "not"][..], "in quotes"),
            (&["why not"], "put ask before"),
            (&["sesions"], "'sessions'"),
            (&["pull", "a/b"], "nkeep models pull"),
            (&["-m", "a.gguf", "ask"], "after the command"),
            (&["-m", "a.gguf", "doctor"], "takes no --model"),
        ] {
            let error = parse_words(&[&["nkeep"], words].concat()).unwrap_err().to_string();
            assert!(error.contains(advice), "{error}");
        }
    }

    #[test]
    fn every_parameter_has_a_flag() {
        for param in Param::ALL {
            let value = param.spec().slider.1;
            let launch = launch(&format!("nkeep --{param} {value}")).unwrap();
            assert_eq!(launch.flags.sampling.get(param), Some(value));
        }
    }
}
