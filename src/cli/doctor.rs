//! `nkeep doctor`: the build, the machine, the files, and what is wrong with them.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use indicatif::DecimalBytes;

use crate::chat::printable;
use crate::config::{Config, Paths};
use crate::engine::{System, snapshots};
use crate::models::Library;
use crate::store::Store;
use crate::{logging, tui};

const LOW_DISK_BYTES: u64 = 200_000_000;

/// A config file that does not load is one of the things to report.
pub fn run(paths: &Paths, config: Result<Config>) -> Result<ExitCode> {
    let system = System::probe();
    let mut problems = system.problems();
    let is_off = config.as_ref().is_ok_and(|config| !config.engine.weights.kernels);
    let kernels = if is_off { Some("off in the config file") } else { system.kernels };
    let config = config.and_then(|config| tui::check_config(&config, &paths.config_file));
    problems.extend(config.err().map(|error| format!("{error:#}")));
    let sessions =
        Store::open_read_only(&paths.data, Duration::from_secs(2)).and_then(|store| store.list());
    problems.extend(sessions.as_ref().err().map(ToString::to_string));
    problems.extend(data_folder_problem(paths));
    problems.extend(Library::new(&paths.cache, Vec::new()).problems());

    let or_none = |names: &[String]| if names.is_empty() { "none".into() } else { names.join(" ") };
    let mut rows = vec![
        (
            "nkeep",
            format!(
                "{} for {} {}",
                env!("CARGO_PKG_VERSION"),
                std::env::consts::OS,
                std::env::consts::ARCH
            ),
        ),
        ("llama.cpp", system.llama_version.clone()),
        ("GPU back ends", or_none(&system.back_ends)),
        ("CPU", format!("{}, {} threads", system.cpu.trim(), system.threads)),
        ("CPU features", or_none(&system.cpu_features)),
        ("Own kernels", kernels.unwrap_or("none for this CPU").into()),
    ];
    rows.extend(system.gpus.iter().map(|gpu| {
        let (free, total) = (DecimalBytes(gpu.free_bytes), DecimalBytes(gpu.total_bytes));
        ("GPU", format!("{}: {}, {free} of {total} free", gpu.name, gpu.description))
    }));
    let absent = if paths.config_file.exists() { "" } else { " (not there; defaults apply)" };
    let warm = snapshots::stored_keys(&paths.snapshots()).len();
    rows.extend([
        ("Config", format!("{}{absent}", paths.config_file.display())),
        (
            "Data",
            format!(
                "{} (sessions: {})",
                paths.data.display(),
                sessions.map_or(0, |list| list.len())
            ),
        ),
        ("Cache", format!("{} (snapshots: {warm})", paths.cache.display())),
        (
            "Log",
            format!("{} (written when NKEEP_LOG is set)", logging::path(&paths.cache).display()),
        ),
    ]);
    rows.extend(problems.iter().map(|problem| ("Problem", problem.clone())));
    rows.extend(problems.is_empty().then(|| ("Problems", "none found".into())));

    let mut out = std::io::stdout().lock();
    for (label, value) in rows {
        writeln!(out, "{label:<15}{}", printable(&value))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn data_folder_problem(paths: &Paths) -> Option<String> {
    let folder = paths.data.ancestors().find(|folder| folder.exists())?;
    let advice = "so sessions cannot be saved; fix that, or set NKEEP_HOME to another folder";
    if let Err(error) = tempfile::tempfile_in(folder) {
        return Some(format!("{} cannot be written ({error}), {advice}", folder.display()));
    }
    let free = fs4::available_space(folder).ok().filter(|&free| free < LOW_DISK_BYTES)?;
    Some(format!(
        "only {} is free under {}; make room, or saving will soon fail",
        DecimalBytes(free),
        folder.display()
    ))
}
