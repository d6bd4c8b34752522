//! The log file that `NKEEP_LOG=LEVEL` turns on, for reporting a fault.
//!
//! Only nkeep's own events are written, since other crates log prompts, replies and headers.

use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tracing::Subscriber;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;

const VARIABLE: &str = "NKEEP_LOG";
/// At this size the log becomes `nkeep.log.old`, and a new one starts.
const LARGEST_BYTES: u64 = 4 << 20;

pub fn path(cache: &Path) -> PathBuf {
    cache.join("nkeep.log")
}

/// Starts the log in the `cache` folder, if `NKEEP_LOG` asks for one.
pub fn start(cache: &Path) -> Result<()> {
    let level = level(&std::env::var_os(VARIABLE).unwrap_or_default())?;
    if level == LevelFilter::OFF {
        return Ok(());
    }
    let file = LogFile { path: path(cache), largest_bytes: LARGEST_BYTES };
    crate::private::create_folder(cache).and_then(|()| file.open()).with_context(|| {
        format!("cannot write the log {}; unset {VARIABLE} to run without it", file.path.display())
    })?;
    tracing::subscriber::set_global_default(subscriber(file, level))?;
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        os = std::env::consts::OS,
        arch = std::env::consts::ARCH,
        pid = std::process::id(),
        "started"
    );
    Ok(())
}

fn level(value: &OsStr) -> Result<LevelFilter> {
    match value.to_string_lossy().trim() {
        "" => Ok(LevelFilter::OFF),
        name => name.parse().ok().with_context(|| {
            format!("{VARIABLE} is `{name}`; set it to error, warn, info, debug, trace or off")
        }),
    }
}

fn subscriber(file: LogFile, level: LevelFilter) -> impl Subscriber + Send + Sync {
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_ansi(false)
        .with_thread_names(true)
        // A full disk would otherwise be reported on stderr, in the middle of the screen.
        .log_internal_errors(false)
        .with_writer(move || file.clone())
        .finish()
        .with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level))
}

/// Opened anew for each event, so that several processes can share it and any of them rotate it.
#[derive(Clone)]
struct LogFile {
    path: PathBuf,
    largest_bytes: u64,
}

impl LogFile {
    fn open(&self) -> io::Result<File> {
        if fs::metadata(&self.path).is_ok_and(|file| file.len() >= self.largest_bytes) {
            fs::rename(&self.path, self.path.with_extension("log.old"))?;
        }
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.create(true).append(true).open(&self.path)
    }
}

impl Write for LogFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.open()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logged(largest_bytes: u64, events: impl FnOnce()) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        let file = LogFile { path: path(folder.path()), largest_bytes };
        tracing::subscriber::with_default(subscriber(file, LevelFilter::DEBUG), events);
        folder
    }

    #[test]
    fn a_level_is_read_in_any_case_and_a_bad_one_is_named() {
        assert_eq!(level("Debug".as_ref()).unwrap(), LevelFilter::DEBUG);
        assert_eq!(level("".as_ref()).unwrap(), LevelFilter::OFF);
        let error = level("loud".as_ref()).unwrap_err().to_string();
        assert!(error.starts_with("NKEEP_LOG is `loud`; set it to error, warn"), "{error}");
    }

    #[test]
    fn only_our_own_events_reach_the_private_file() {
        let folder = logged(LARGEST_BYTES, || {
            tracing::debug!("model loaded");
            tracing::trace!("too fine");
            tracing::error!(target: "llama-cpp-2", "a prompt");
        });
        let log = fs::read_to_string(path(folder.path())).unwrap();
        assert!(log.lines().count() == 1 && log.ends_with("model loaded\n"), "{log}");
        #[cfg(unix)]
        {
            let mode = std::os::unix::fs::MetadataExt::mode;
            assert_eq!(mode(&fs::metadata(path(folder.path())).unwrap()) & 0o777, 0o600);
        }
    }

    #[test]
    fn the_log_stays_bounded_and_keeps_the_newest_events() {
        let folder = logged(1000, || (0..500).for_each(|step| tracing::info!(step)));
        let files = fs::read_dir(folder.path()).unwrap();
        let sizes: Vec<_> = files.map(|file| file.unwrap().metadata().unwrap().len()).collect();
        assert!(sizes.len() == 2 && sizes.iter().all(|&size| size < 1300), "{sizes:?}");
        assert!(fs::read_to_string(path(folder.path())).unwrap().ends_with("step=499\n"));
    }
}
