//! Shows a download or an import on stderr: as a bar on a terminal, and otherwise as a few lines.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};

use indicatif::{DecimalBytes, HumanDuration, ProgressBar, ProgressStyle};

use super::report::one_line;
use crate::models::{Progress, Stage};

/// Off a terminal, files smaller than this get one line, and larger ones one for each tenth.
const LOG_STEP_BYTES: u64 = 20_000_000;

/// Work that reports nothing prints nothing.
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
#[cfg(test)]
mod tests {
    use super::*;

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
