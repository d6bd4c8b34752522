//! `nkeep serve`: one model behind the OpenAI-compatible API, until a signal comes.

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;

use super::driver::{Driver, check_model, wait_for_fetch};
use super::flags::ModelFlags;
use super::interrupt::{Interrupt, POLL};
use super::llama::unescape;
use super::reasoning::ReasoningFlags;
use super::report::tell;
use super::start::start_app;
use super::tables::SamplingFlags;
use crate::app::{Launch, Limit, ModelState, ReplyOptions, Update};
use crate::config::{Config, Layer, Paths};
use crate::server::{Options, Serving, model_id};

#[derive(Debug, Args)]
#[command(args_override_self = true)]
pub struct ServeArgs {
    /// The address to listen on; any but loopback needs NKEEP_API_KEY [built-in: 127.0.0.1]
    #[arg(long)]
    host: Option<String>,
    /// The port (0: any that is free) [built-in: 8080]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Also answer requests for this host name; repeatable
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Answer web pages of this origin, such as http://localhost:3000; repeatable
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// List the model under this name; repeatable
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    alias: Vec<String>,
    /// Read markers such as <|fim_prefix|> in a /v1/completions prompt as control tokens
    #[arg(long)]
    parse_special: bool,
    #[command(flatten)]
    pub model: ModelFlags,
    /// The most tokens in a reply, unless the request says [built-in: the rest of the window]
    #[arg(short, long, alias = "predict", value_name = "N", help_heading = "Reply")]
    #[arg(value_parser = Limit::parse, allow_negative_numbers = true)]
    n_predict: Option<Limit>,
    #[command(flatten)]
    reasoning: ReasoningFlags,
    /// precise, balanced, creative, or one of your own
    #[arg(long, value_name = "NAME", help_heading = "Sampling")]
    preset: Option<String>,
    #[command(flatten)]
    sampling: SamplingFlags,
}

impl ServeArgs {
    fn options(&self, config: &Config) -> Options {
        let mut options = Options::new(&config.serve);
        options.host = self.host.clone().unwrap_or(options.host);
        options.port = self.port.unwrap_or(options.port);
        options.allow_hosts.extend_from_slice(&self.allow_host);
        options.allow_origins.extend_from_slice(&self.allow_origin);
        let reply = ReplyOptions {
            limit: self.n_predict.unwrap_or_default(),
            reasoning_budget: self.reasoning.budget(),
            template_kwargs: self.reasoning.template_kwargs(),
            ..ReplyOptions::default()
        };
        let thinking = self.reasoning.thinking().or(config.layer.thinking);
        let (aliases, parse_special) = (self.alias.clone(), self.parse_special);
        Options { aliases, parse_special, thinking, reply, ..options }
    }

    /// Guests have no session to hold the flags, so these join the config file's settings.
    fn add_sampling(&self, config: &mut Config) -> Result<()> {
        let preset = self.preset.as_deref();
        let sampling = self.sampling.read(preset, &config.presets, |_, typed| unescape(typed))?;
        let flags = Layer { preset: self.preset.clone(), sampling, ..Layer::default() };
        config.layer = std::mem::take(&mut config.layer).under(&flags, &config.presets);
        Ok(())
    }
}

pub fn run(args: &ServeArgs, paths: Paths, mut config: Config) -> Result<ExitCode> {
    args.add_sampling(&mut config)?;
    // Clients bring their own tools.
    config.mcp.clear();
    let options = args.options(&config);
    // Before the model, so that a port in use shows at once and starts no download.
    let listener = options.listen()?;
    let launch = Launch { interactive: false, no_save: true, ..args.model.launch(paths, config)? };
    let interrupt = Interrupt::install(0)?;
    let mut driver = Driver::new(start_app(launch)?)?;
    check_model(&mut driver.app)?;
    if let Some(server) = driver.app.server() {
        bail!(
            "only a local model can be served, and this one is on {server}; pass -m with a GGUF file or a repository"
        );
    }
    wait_for_fetch(&mut driver, || interrupt.has_come());
    let serving = Serving::on(listener, driver.app.guests(), &options)?;
    let outcome = drive(&mut driver, &interrupt, &serving, &options);
    drop(serving);
    driver.finish(|| false).and(outcome).map(|()| ExitCode::SUCCESS)
}

fn drive(
    driver: &mut Driver,
    interrupt: &Interrupt,
    serving: &Serving,
    options: &Options,
) -> Result<()> {
    let mut is_ready = false;
    while !interrupt.has_come() {
        for update in driver.app.take_updates() {
            match update {
                // A later one may quote a request.
                Update::Notice(text) if !is_ready => tell(&text),
                Update::Error(text) => bail!(text),
                _ => {}
            }
        }
        if let (false, ModelState::Ready(info), Some(model)) =
            (is_ready, driver.app.model(), driver.app.model_file())
        {
            is_ready = true;
            let key =
                if serving.needs_key() { ", for clients that send NKEEP_API_KEY" } else { "" };
            let (name, url) = (model_id(&model.spec, options), serving.url());
            tell(&format!("serving {name} with a window of {} at {url}{key}", info.window));
        }
        driver.step(POLL);
    }
    Ok(())
}
