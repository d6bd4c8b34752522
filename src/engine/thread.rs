//! An engine's thread: starting it, reporting its panic, and ending it in bounded time.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use super::protocol::{Command, Event};

/// llama.cpp's tokenizers and grammars recurse on their input. Untouched stack costs nothing.
const STACK_BYTES: usize = 64 << 20;
/// Leaves time to save, so that nkeep ends within two seconds.
const LONGEST_WAIT: Duration = Duration::from_millis(1400);

static ABANDONED: AtomicBool = AtomicBool::new(false);

/// Where an engine sends its events. It blocks while the front end is behind.
pub type Emit = Arc<dyn Fn(Event) + Send + Sync>;

/// Dropping it disconnects the commands, which the thread takes as the sign to end.
pub struct EngineThread {
    commands: Option<Sender<Command>>,
    /// Disconnects when the thread's work is done.
    ended: Receiver<()>,
}

impl EngineThread {
    pub fn start(emit: Emit, run: impl FnOnce(Receiver<Command>, Emit) + Send + 'static) -> Self {
        let ((commands, received), (ending, ended)) = (mpsc::channel(), mpsc::channel());
        let work = move || {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| run(received, emit.clone()))) {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("unknown");
                tracing::error!("the engine's thread panicked");
                emit(Event::Crashed(format!(
                    "the engine crashed ({text}); start nkeep again, and please report this"
                )));
            }
            drop((emit, ending));
        };
        let thread = std::thread::Builder::new().name("engine".into()).stack_size(STACK_BYTES);
        thread.spawn(work).expect("the system can start a thread");
        Self { commands: Some(commands), ended }
    }

    pub fn send(&self, command: Command) {
        if let Some(commands) = &self.commands {
            // If the thread has panicked, that was reported then.
            let _ = commands.send(command);
        }
    }

    /// Whether the thread had ended within `wait`.
    pub fn end(&mut self, wait: Duration) -> bool {
        self.commands = None;
        self.ended.recv_timeout(wait) != Err(RecvTimeoutError::Timeout)
    }
}

impl Drop for EngineThread {
    fn drop(&mut self) {
        if !self.end(LONGEST_WAIT) {
            tracing::warn!("the engine's thread did not end in time");
            ABANDONED.store(true, Ordering::Relaxed);
        }
    }
}

/// Whether an engine's thread was left running. The process must then end without running
/// llama.cpp's destructors: they free what the thread uses, and Metal's abort if a model is alive.
pub fn is_abandoned() -> bool {
    ABANDONED.load(Ordering::Relaxed)
}
