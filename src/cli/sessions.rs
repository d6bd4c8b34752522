//! `nkeep sessions`: the library of saved conversations.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Subcommand, ValueEnum};
use crossterm::style::Stylize;
use serde_json::{Value, json};

use crate::chat::printable;
use crate::config::Paths;
use crate::engine::snapshots;
use crate::store::{self, SearchHit, Session, SessionId, SessionSummary, Store};

/// Nobody's keys are waiting on a command, so it can outwait another process's long import.
const LOCK_WAIT: Duration = Duration::from_secs(30);

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the sessions, newest first
    #[command(visible_alias = "ls")]
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Print a session's current branch
    Show {
        /// Its name, title or id
        name: String,
        /// Print it as [{"role", "content"}]
        #[arg(long)]
        json: bool,
    },
    /// Find the sessions in which a message has all these words
    Search {
        /// Punctuation counts as text; put -- before a word that starts with a dash
        #[arg(required = true)]
        words: Vec<String>,
        /// The most sessions to print
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Print a session as JSON that loses nothing, or as Markdown
    Export {
        /// Its name, title or id
        name: String,
        /// [default: markdown for an output file that ends in .md, and otherwise json]
        #[arg(long, ignore_case = true)]
        format: Option<Format>,
        /// Write to this file instead of stdout
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// Replace the output file if it exists
        #[arg(long, requires = "output")]
        force: bool,
    },
    /// Add the conversations in a file, and print the id of each
    ///
    /// The file is nkeep's JSON export, a JSON array of {"role", "content"}, or an export from
    /// llama.cpp's web UI, ChatGPT, Open WebUI, LM Studio or SillyTavern.
    Import {
        /// The file, or - for stdin
        file: PathBuf,
        /// What to call the new session, if the file has only one
        #[arg(long)]
        name: Option<String>,
    },
    /// Give a session a new name
    Rename {
        /// Its name, title or id
        name: String,
        /// What to call it
        new_name: String,
    },
    /// Delete sessions for good, with their snapshots
    Rm {
        /// Their names, titles or ids
        #[arg(required = true)]
        names: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Format {
    Json,
    #[value(alias = "md")]
    Markdown,
}

pub fn run(command: Command, paths: &Paths) -> Result<()> {
    let reader = || Store::open_read_only(&paths.data, LOCK_WAIT);
    let writer =
        || Store::open(&paths.data, LOCK_WAIT).map(|store| store.with_unsaved_copies(&paths.cache));
    let load = |name: &str| reader().and_then(|store| store.load(store.resolve(name)?));
    match command {
        Command::List { json } => list(&reader()?.list()?, json),
        Command::Show { name, json: true } => print_data(&store::to_messages_json(&load(&name)?)),
        Command::Show { name, json: false } => {
            print(&printable(&store::to_markdown(&load(&name)?)))
        }
        Command::Search { words, limit, json } => {
            search(&reader()?, &words.join(" "), limit as usize, json)
        }
        Command::Export { name, format, output, force } => {
            let text = match format.unwrap_or_else(|| format_for(output.as_deref())) {
                Format::Json => store::to_json(&load(&name)?),
                Format::Markdown => store::to_markdown(&load(&name)?),
            };
            match output.filter(|path| path != Path::new("-")) {
                Some(path) => write_file(&path, &text, force),
                None => print_data(&text),
            }
        }
        Command::Import { file, name } => {
            let name = name.as_deref().map(store::check_name).transpose()?;
            let mut import = store::read_sessions(&file)?;
            match (&mut import.sessions[..], name) {
                (_, None) => {}
                ([only], name) => only.name = name,
                (all, Some(_)) => bail!(
                    "{} has {} conversations, and --name is for one; leave it out",
                    file.display(),
                    all.len()
                ),
            }
            report_import(&writer()?.import_all(import.sessions)?, &import.notes)
        }
        Command::Rename { name, new_name } => {
            let id = reader()?.resolve(&name)?;
            let new_name = writer()?.rename(id, &new_name)?;
            note(&format!("Renamed {name:?} to {new_name:?}."));
            Ok(())
        }
        Command::Rm { names } => {
            // One mistyped name deletes nothing.
            let ids = reader().and_then(|store| {
                names.iter().map(|name| store.resolve(name)).collect::<Result<Vec<_>, _>>()
            })?;
            let store = writer()?;
            for (id, name) in ids.into_iter().zip(names) {
                store.delete(id)?;
                remove_snapshot(&paths.snapshots(), id)?;
                note(&format!("Deleted {name:?}."));
            }
            store
                .scrub()
                .context("the deleted text stays in the database's log until nkeep next closes it")
        }
    }
}

fn report_import(sessions: &[Session], notes: &[String]) -> Result<()> {
    note(&match sessions {
        [only] => {
            format!("Imported {:?}; open it with `nkeep --session {}`.", only.label(), only.id)
        }
        all => format!("Imported {} conversations; `nkeep sessions list` shows them.", all.len()),
    });
    notes.iter().for_each(|line| note(&format!("{line}.")));
    print(&sessions.iter().map(|session| format!("{}\n", session.id)).collect::<String>())
}

fn remove_snapshot(dir: &Path, id: SessionId) -> Result<()> {
    snapshots::remove(dir, &id.to_string()).with_context(|| {
        format!("session {id} is deleted, but not its snapshot; remove it from {}", dir.display())
    })
}

fn list(sessions: &[SessionSummary], json: bool) -> Result<()> {
    if json {
        return print_json(sessions.iter().map(summary_json));
    }
    if sessions.is_empty() {
        note("There are no sessions yet; run `nkeep` to start one.");
        return Ok(());
    }
    let header = format!("{:12}  {:16}  {:>8}  NAME\n", "ID", "UPDATED", "MESSAGES");
    print(&[header].into_iter().chain(sessions.iter().map(summary_line)).collect::<String>())
}

fn search(store: &Store, query: &str, limit: usize, json: bool) -> Result<()> {
    let mut hits = store.search(query, limit + 1)?;
    let more = hits.len() > limit;
    hits.truncate(limit);
    if json {
        print_json(hits.iter().map(|hit| {
            let mut object = summary_json(&hit.session);
            object["snippet"] = hit.snippet.as_str().into();
            object
        }))?;
    } else {
        print(&hits.iter().map(hit_lines).collect::<String>())?;
    }
    if more {
        note(&format!("These are the newest {limit} matches; --limit shows more."));
    } else if hits.is_empty() {
        note(&format!("No session matches {query:?}."));
    }
    Ok(())
}

fn summary_line(session: &SessionSummary) -> String {
    let SessionSummary { id, messages, .. } = session;
    let updated = timestamp(session.updated).to_zoned_datetime(jiff::tz::TimeZone::system());
    format!("{id}  {}  {messages:8}  {}\n", updated.strftime("%F %R"), printable(session.label()))
}

fn hit_lines(hit: &SearchHit) -> String {
    let SearchHit { session, snippet, highlight, .. } = hit;
    let [before, found, after] =
        [0..highlight.start, highlight.clone(), highlight.end..snippet.len()]
            .map(|range| printable(&snippet[range]).into_owned());
    let found = if io::stdout().is_terminal() { found.bold().to_string() } else { found };
    format!("{}  {}\n    {before}{found}{after}\n", session.id, printable(session.label()))
}

fn summary_json(session: &SessionSummary) -> Value {
    json!({
        "id": session.id,
        "name": session.name,
        "title": session.title,
        "created": timestamp(session.created).to_string(),
        "updated": timestamp(session.updated).to_string(),
        "model": session.model,
        "messages": session.messages,
    })
}

fn timestamp(milliseconds: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(milliseconds).unwrap_or_default()
}

fn format_for(output: Option<&Path>) -> Format {
    let extension = output.and_then(Path::extension).unwrap_or_default().to_ascii_lowercase();
    if extension == "md" || extension == "markdown" { Format::Markdown } else { Format::Json }
}

/// The file is private to the user, and appears whole or not at all.
fn write_file(path: &Path, text: &str, replace: bool) -> Result<()> {
    match path.metadata() {
        Ok(existing) if !existing.is_file() => {
            bail!("{} is not a plain file; name one, or leave out --output", path.display())
        }
        Ok(_) if !replace => bail!("{} exists; add --force to replace it", path.display()),
        _ => {}
    }
    let folder = path.parent().unwrap_or(path);
    if !folder.join(".").is_dir() {
        bail!("there is no folder {}; create it first", folder.display());
    }
    crate::private::replace(path, text, None).or_else(|error| {
        bail!(
            "cannot write {}: {}; check the folder and its free space",
            path.display(),
            error.kind()
        )
    })
}

fn print_json(items: impl Iterator<Item = Value>) -> Result<()> {
    print_data(&format!("{:#}\n", items.collect::<Value>()))
}

/// Exact for a program or a file, and harmless on a terminal.
fn print_data(text: &str) -> Result<()> {
    if io::stdout().is_terminal() { print(&printable(text)) } else { print(text) }
}

fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}

fn note(line: &str) {
    // The work is done, so a closed stderr is no failure.
    _ = writeln!(io::stderr(), "{}", printable(line));
}
