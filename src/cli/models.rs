//! `nkeep models`, and the progress bar for any command that has to fetch a model.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use clap::Subcommand;
use indicatif::{DecimalBytes, HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use unicode_width::UnicodeWidthStr;

use crate::chat::printable;
use crate::models::{
    Cancel, Capacity, Library, Listed, ModelSpec, Progress, Resolved, Stage, catalogue,
};

/// Off a terminal, files smaller than this get one line, and larger ones one for each tenth.
const LOG_STEP_BYTES: u64 = 20_000_000;

#[derive(Debug, Subcommand)]
pub enum ModelsCommand {
    /// List the models on this machine, including those of ollama and LM Studio
    #[command(alias = "ls")]
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Download or import a model, and print its GGUF's path
    Pull {
        /// A repository as OWNER/REPO or OWNER/REPO:QUANT, or a safetensors folder
        spec: ModelSpec,
        /// Ask the hub for a newer version even if the model is cached
        #[arg(long)]
        update: bool,
    },
    /// Remove a model that nkeep downloaded or imported
    Rm {
        /// A name from `nkeep models list`
        spec: ModelSpec,
    },
}

pub fn run(command: &ModelsCommand, library: &Library, cancel: &Cancel) -> Result<()> {
    let mut out = io::stdout().lock();
    match command {
        ModelsCommand::List { json: true } => {
            writeln!(out, "{}", json(&library.list(), Capacity::probe(0)))?
        }
        ModelsCommand::List { json: false } => match library.list().as_slice() {
            [] => writeln!(
                io::stderr(),
                "No models yet. Try: nkeep models pull {}",
                catalogue()[0].spec
            )?,
            models => out.write_all(table(models, Capacity::probe(0)).as_bytes())?,
        },
        ModelsCommand::Pull { spec, update } => {
            let model = if *update {
                with_progress_bar(|report| library.update(spec, report, cancel))?
            } else {
                resolve_with_progress_bar(library, spec, cancel)?
            };
            writeln!(out, "{}", one_line(&model.path.to_string_lossy()))?;
        }
        ModelsCommand::Rm { spec } => {
            let freed = DecimalBytes(library.remove(spec)?);
            writeln!(io::stderr(), "Removed {}, freeing {freed}.", one_line(spec.as_str()))?;
        }
    }
    Ok(())
}

/// Resolves a model, showing any download or import on stderr. A ready model prints nothing.
pub fn resolve_with_progress_bar(
    library: &Library,
    spec: &ModelSpec,
    cancel: &Cancel,
) -> Result<Resolved> {
    with_progress_bar(|report| library.resolve(spec, report, cancel))
}

pub fn with_progress_bar<T>(work: impl FnOnce(&dyn Fn(Progress)) -> T) -> T {
    if !io::stderr().is_terminal() {
        let log = RefCell::new(Log::default());
        return work(&|progress| {
            if let Some(line) = log.borrow_mut().line(&progress) {
                // Losing the log is no reason to lose the download.
                let _ = writeln!(io::stderr(), "{line}");
            }
        });
    }
    let bar = ProgressBar::no_length();
    let result = work(&|progress| draw(&bar, &progress));
    bar.finish_and_clear();
    result
}

fn draw(bar: &ProgressBar, progress: &Progress) {
    let template = match progress.total {
        0 => "{wide_msg}",
        _ => "{wide_msg}\n{wide_bar:.cyan/dim} {prefix:48}",
    };
    if let Ok(style) = ProgressStyle::with_template(template) {
        bar.set_style(style.progress_chars("━╸─"));
    }
    bar.update(|state| {
        state.set_len(progress.total);
        state.set_pos(progress.done);
    });
    bar.set_prefix(figures(progress));
    bar.set_message(title(progress));
    // The bar limits its own rate, and would drop a report that is followed by a long silence.
    bar.force_draw();
}

fn title(progress: &Progress) -> String {
    format!("{} {}", progress.stage.label(), one_line(&progress.name))
}

fn figures(progress: &Progress) -> String {
    let amount = format!("{} of {}", DecimalBytes(progress.done), DecimalBytes(progress.total));
    let speed = DecimalBytes(progress.bytes_per_second as u64);
    match progress.time_left() {
        Some(left) => format!("{amount}, {speed}/s, {:#} left", HumanDuration(left)),
        None => amount,
    }
}

/// Progress as a few plain lines.
#[derive(Default)]
struct Log {
    last: Option<(Stage, String, u64)>,
}

impl Log {
    fn line(&mut self, progress: &Progress) -> Option<String> {
        let step = progress.done / (progress.total / 10).max(LOG_STEP_BYTES);
        let now = Some((progress.stage, progress.name.clone(), step));
        (std::mem::replace(&mut self.last, now) != self.last).then(|| match progress.total {
            0 => title(progress),
            _ => format!("{}: {}", title(progress), figures(progress)),
        })
    }
}

fn one_line(name: &str) -> String {
    printable(name).replace(['\n', '\t'], " ")
}

fn json(models: &[Listed], capacity: Capacity) -> serde_json::Value {
    let object = |model: &Listed| {
        serde_json::json!({
            "name": model.name,
            "path": model.path.to_string_lossy(),
            "source": model.source.label(),
            "size": model.size,
            "quant": model.quant,
            "context_length": model.context_length,
            "fits": capacity.fit(model.size).label(),
        })
    };
    models.iter().map(object).collect()
}

fn table(models: &[Listed], capacity: Capacity) -> String {
    let row = |model: &Listed| {
        [
            one_line(&model.name),
            DecimalBytes(model.size).to_string(),
            model.quant.as_deref().map_or("-".into(), one_line),
            model.context_length.map_or("-".into(), |tokens| HumanCount(tokens).to_string()),
            capacity.fit(model.size).label().into(),
            model.source.label().into(),
        ]
    };
    let heading = ["NAME", "SIZE", "QUANT", "CONTEXT", "FITS", "SOURCE"].map(String::from);
    let rows: Vec<_> = std::iter::once(heading).chain(models.iter().map(row)).collect();
    let [names, sizes, quants, contexts, fits] =
        [0, 1, 2, 3, 4].map(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let line = |[name, size, quant, context, fit, source]: &[String; 6]| {
        let gap = " ".repeat(names - name.width());
        format!(
            "{name}{gap}  {size:>sizes$}  {quant:quants$}  {context:>contexts$}  {fit:fits$}  {source}\n"
        )
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::Source;

    #[test]
    fn the_table_lines_up_and_carries_no_escapes() {
        let model = |name: &str, quant: Option<&str>| Listed {
            name: name.into(),
            path: "/m.gguf".into(),
            source: Source::Folder,
            size: 2_500_000_000,
            quant: quant.map(String::from),
            context_length: Some(32_768),
        };
        assert_eq!(
            table(
                &[model("模型", Some("Q4_K_M")), model("a\u{7}\nb", None)],
                Capacity { gpu: 0, ram: Some(1 << 33) }
            ),
            "NAME     SIZE  QUANT   CONTEXT  FITS  SOURCE\n\
             模型  2.50 GB  Q4_K_M   32,768  RAM   folder\n\
             a b   2.50 GB  -        32,768  RAM   folder\n"
        );
    }

    #[test]
    fn a_log_gets_a_line_for_each_tenth() {
        let mut log = Log::default();
        let progress = |megabytes: u64| Progress {
            stage: Stage::Downloading,
            name: "m.gguf".into(),
            done: megabytes * 1_000_000,
            total: 1_000_000_000,
            bytes_per_second: 20e6,
        };
        let lines: Vec<_> = (0..=1000).filter_map(|done| log.line(&progress(done))).collect();
        assert_eq!(lines.len(), 11);
        assert_eq!(lines[5], "Downloading m.gguf: 500.00 MB of 1.00 GB, 20.00 MB/s, 25s left");
    }
}
