//! `nkeep models`: the models on this machine and on the hub.

use std::io::{self, Write};

use anyhow::Result;
use clap::Subcommand;
use indicatif::{DecimalBytes, HumanCount};
use unicode_width::UnicodeWidthStr;

use super::progress::with_progress_bar;
use super::report::{one_line, tell};
use crate::engine::EngineOptions;
use crate::models::{Cancel, Capacity, Found, Library, Listed, ModelSpec, Offer, catalogue_for};

#[derive(Debug, Subcommand)]
pub enum ModelsCommand {
    /// List the models on this machine, including those of ollama and LM Studio
    #[command(alias = "ls")]
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Search the hub's GGUF repositories, and show each quantisation with its size and fit
    Search {
        /// Words of a repository's name, such as: qwen3 4b
        #[arg(required = true)]
        words: Vec<String>,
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
                    catalogue_for(capacity)[0].spec
                )?,
                models => out.write_all(table(models, fits).as_bytes())?,
            }
        }
        ModelsCommand::Search { words, json } => {
            let found = library.search(&words.join(" "), cancel)?;
            found.iter().filter_map(|found| found.offers.as_ref().err()).for_each(|why| tell(why));
            let offers = found
                .iter()
                .flat_map(|found| found.offers.iter().flatten().map(move |offer| (found, offer)));
            let capacity = Capacity::probe(0).under(options);
            match offers.collect::<Vec<_>>().as_slice() {
                offers if *json => writeln!(out, "{}", offers_json(offers, capacity))?,
                [] => tell("no GGUF repository matches; try fewer words"),
                offers => {
                    out.write_all(offers_table(offers, capacity).as_bytes())?;
                    writeln!(io::stderr(), "Get one with: nkeep models pull NAME")?;
                }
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
    let heading = ["NAME", "SIZE", "QUANT", "CONTEXT", "FITS", "SOURCE"];
    columns(heading, &["SIZE", "CONTEXT"], models.iter().map(row))
}

fn offers_json(offers: &[(&Found, &Offer)], capacity: Capacity) -> serde_json::Value {
    let object = |(found, offer): &(&Found, &Offer)| {
        serde_json::json!({
            "name": offer.spec,
            "repo": found.repo,
            "size": offer.size,
            "fits": capacity.fit(offer.size).label(),
            "images": offer.sees,
            "downloads": found.downloads,
        })
    };
    offers.iter().map(object).collect()
}

fn offers_table(offers: &[(&Found, &Offer)], capacity: Capacity) -> String {
    let row = |(found, offer): &(&Found, &Offer)| {
        [
            one_line(&offer.spec),
            DecimalBytes(offer.size).to_string(),
            capacity.fit(offer.size).label().into(),
            if offer.sees { "yes" } else { "no" }.into(),
            HumanCount(found.downloads).to_string(),
        ]
    };
    let heading = ["NAME", "SIZE", "FITS", "IMAGES", "DOWNLOADS"];
    columns(heading, &["SIZE", "DOWNLOADS"], offers.iter().map(row))
}

/// The columns headed by one of `numbers` are set to the right.
fn columns<const N: usize>(
    heading: [&str; N],
    numbers: &[&str],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = std::iter::once(heading.map(String::from)).chain(rows).collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(widest);
    let line = |row: &[String; N]| {
        let cells: [String; N] = std::array::from_fn(|column| {
            let (text, gap) = (&row[column], " ".repeat(widths[column] - row[column].width()));
            if numbers.contains(&heading[column]) { gap + text } else { format!("{text}{gap}") }
        });
        format!("{}\n", cells.join("  ").trim_end())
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
