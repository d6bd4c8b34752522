//! Ctrl+C, SIGTERM and SIGHUP, which end `ask` or `serve` within two seconds whatever it is doing.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::process::hang_up_signal;
use crate::models::Cancel;

/// How often a wait looks for a signal.
pub const POLL: Duration = Duration::from_millis(20);
/// An orderly end takes less, so after this the main thread is stuck in a call that blocks.
const ORDERLY_END: Duration = Duration::from_millis(1800);

#[derive(Clone)]
pub struct Interrupt {
    signalled: Arc<AtomicBool>,
    /// Held while the process must not be ended.
    saving: Arc<Mutex<()>>,
}

impl Interrupt {
    /// A process that is still alive shortly after a signal is ended with `status`.
    pub fn install(status: u8) -> Result<Self> {
        let interrupt = Self { signalled: Arc::default(), saving: Arc::default() };
        for signal in [SIGINT, SIGTERM].into_iter().chain(hang_up_signal()) {
            signal_hook::flag::register(signal, interrupt.signalled.clone())?;
        }
        let watched = interrupt.clone();
        std::thread::Builder::new().name("interrupt".into()).spawn(move || {
            while !watched.has_come() {
                std::thread::sleep(POLL);
            }
            std::thread::sleep(ORDERLY_END);
            if watched.saving.try_lock().is_err() {
                // A slow save still gets to report how it went.
                drop(watched.saving.lock());
                std::thread::sleep(POLL * 10);
            }
            signal_hook::low_level::exit(status.into());
        })?;
        Ok(interrupt)
    }

    pub fn has_come(&self) -> bool {
        self.signalled.load(Ordering::Relaxed)
    }

    pub fn as_cancel(&self) -> Cancel {
        self.signalled.clone().into()
    }

    /// Keeps the process alive until `save` returns.
    pub fn protect<T>(&self, save: impl FnOnce() -> T) -> T {
        let _saving = self.saving.lock();
        save()
    }
}
