//! `nkeep bench`: how fast this machine runs this model.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::driver::model_file;
use super::flags::ModelFlags;
use super::report::tell;
use crate::app::{Bench, Launch, Measurement};
use crate::chat::printable;
use crate::config::save_engine_keys;
use crate::engine::EngineOptions;

#[derive(Debug, Args)]
#[command(args_override_self = true)]
pub struct BenchArgs {
    /// The tokens in the long prompt
    #[arg(long, value_name = "N", default_value_t = 1024)]
    depth: usize,
    /// Try other settings too, and write those that are faster to the config file
    #[arg(long)]
    save: bool,
    #[command(flatten)]
    pub model: ModelFlags,
}

pub fn run(args: &BenchArgs, launch: Launch) -> Result<ExitCode> {
    let config_file = launch.paths.config_file.clone();
    let options = EngineOptions {
        ctx_size: launch.flags.ctx_size.or(launch.config.layer.ctx_size).filter(|&size| size > 0),
        ..launch.config.engine.clone()
    };
    let mut bench = Bench::new(&model_file(launch)?, args.depth);
    tell(&format!("timing a prompt of up to {} tokens and a few short replies", args.depth));
    let measured = bench.measure(&options)?;
    measured.model.notices.iter().for_each(|notice| tell(notice));
    let mut out = std::io::stdout().lock();
    for (label, value) in rows(&measured) {
        writeln!(out, "{label:<28}{}", printable(&value))?;
    }
    if args.save {
        let chosen = bench.tune(options, measured, |name, value, gain| {
            tell(&format!("{name} = {value}: {gain:.2}×"))
        })?;
        if chosen.is_empty() {
            writeln!(out, "No other setting was clearly faster, so nothing was saved.")?;
        } else {
            save_engine_keys(&config_file, &chosen)?;
            let values: Vec<_> =
                chosen.iter().map(|(name, value)| format!("{name} = {value}")).collect();
            writeln!(out, "Saved {} in {}", values.join(", "), config_file.display())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn rows(measured: &Measurement) -> [(String, String); 8] {
    let Measurement { model, depth, .. } = measured;
    let rate = |rate: f64| format!("{rate:.1} tok/s");
    [
        ("Model".into(), format!("{} {}", model.name, model.quantization)),
        (
            "Device".into(),
            format!("{}, threads {}, window {}", model.device, model.threads, model.window),
        ),
        ("Loading".into(), format!("{:.0?}", measured.load)),
        (format!("Prefill of {depth} tokens"), rate(measured.reading)),
        ("Decoding, short chat".into(), rate(measured.writing_shallow)),
        (format!("Decoding at {depth} tokens"), rate(measured.writing_deep)),
        ("Back to that chat".into(), format!("{:.0?} to the first token", measured.switch_back)),
        (
            "Share of a token".into(),
            format!(
                "{:.2}% sampling, {:.2}% copying logits",
                measured.sampling_share * 100.0,
                measured.copying_share * 100.0
            ),
        ),
    ]
}
