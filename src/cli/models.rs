//! `nkeep models`: the models on this machine.

use std::io::{self, Write};

use anyhow::Result;
use clap::Subcommand;
use indicatif::{DecimalBytes, HumanCount};
use unicode_width::UnicodeWidthStr;

use super::progress::with_progress_bar;
use super::report::{one_line, tell};
use crate::engine::EngineOptions;
use crate::models::{Cancel, Capacity, Library, Listed, ModelSpec, catalogue};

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

/// `options` are those that a model would be loaded with.
pub fn run(
    command: &ModelsCommand,
    library: &Library,
    options: &EngineOptions,
    cancel: &Cancel,
) -> Result<()> {
    let mut out = io::stdout().lock();
    match command {
        ModelsCommand::List { json: as_json } => {
            library.problems().iter().for_each(|problem| tell(problem));
            let capacity = Capacity::probe(0).under(options);
            let fits = |model: &Listed| capacity.exact_fit_of(model, options).label();
            match library.list().as_slice() {
                models if *as_json => writeln!(out, "{}", json(models, fits))?,
                [] => writeln!(
                    io::stderr(),
                    "No models yet. Try: nkeep models pull {}",
                    catalogue()[0].spec
                )?,
                models => out.write_all(table(models, fits).as_bytes())?,
            }
        }
        ModelsCommand::Pull { spec, update } => {
            let fetch = if *update { Library::update } else { Library::resolve };
            let model = with_progress_bar(|report| fetch(library, spec, report, cancel))?;
            writeln!(out, "{}", one_line(&model.path.to_string_lossy()))?;
        }
        ModelsCommand::Rm { spec } => {
            let freed = DecimalBytes(library.remove(spec)?);
            writeln!(io::stderr(), "Removed {}, freeing {freed}.", one_line(spec.as_str()))?;
        }
    }
    Ok(())
}

fn json(models: &[Listed], fits: impl Fn(&Listed) -> &'static str) -> serde_json::Value {
    let object = |model: &Listed| {
        serde_json::json!({
            "name": model.name,
            "path": model.path.to_string_lossy(),
            "source": model.source.label(),
            "size": model.size,
            "quant": model.quant,
            "context_length": model.context_length,
            "fits": if model.ollama_only { "no" } else { fits(model) },
            "ollama_only": model.ollama_only,
        })
    };
    models.iter().map(object).collect()
}

fn table(models: &[Listed], fits: impl Fn(&Listed) -> &'static str) -> String {
    let row = |model: &Listed| {
        [
            one_line(&model.name),
            DecimalBytes(model.size).to_string(),
            model.quant.as_deref().map_or("-".into(), one_line),
            model.context_length.map_or("-".into(), |tokens| HumanCount(tokens).to_string()),
            if model.ollama_only { "ollama only" } else { fits(model) }.into(),
            model.source.label().into(),
        ]
    };
    let heading = ["NAME", "SIZE", "QUANT", "CONTEXT", "FITS", "SOURCE"].map(String::from);
    let rows: Vec<_> = std::iter::once(heading).chain(models.iter().map(row)).collect();
    let [names, sizes, quants, contexts, places] =
        [0, 1, 2, 3, 4].map(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let line = |[name, size, quant, context, fit, source]: &[String; 6]| {
        let gap = " ".repeat(names - name.width());
        format!(
            "{name}{gap}  {size:>sizes$}  {quant:quants$}  {context:>contexts$}  {fit:places$}  {source}\n"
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
            ..Listed::default()
        };
        assert_eq!(
            table(&[model("模型", Some("Q4_K_M")), model("a\u{7}\nb", None)], |_| "RAM"),
            "NAME     SIZE  QUANT   CONTEXT  FITS  SOURCE\n\
             模型  2.50 GB  Q4_K_M   32,768  RAM   folder\n\
             a b   2.50 GB  -        32,768  RAM   folder\n"
        );
    }
}
