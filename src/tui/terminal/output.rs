//! Gathers a frame, and writes it in one piece on a thread of its own. So a terminal that stops
//! reading holds up neither keys, nor saving, nor quitting.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::mpsc::UnboundedSender;

use super::event::Input;

type Job = Box<dyn FnOnce() -> io::Result<()> + Send>;

/// Clones share one buffer and one thread.
#[derive(Clone)]
pub(super) struct Output {
    buffer: Rc<RefCell<Vec<u8>>>,
    jobs: mpsc::Sender<Job>,
    unfinished: Arc<AtomicUsize>,
}

impl Output {
    /// A write that fails is reported to `inputs` as a hang-up.
    pub fn start(inputs: UnboundedSender<Input>) -> io::Result<Self> {
        let ((jobs, queue), unfinished) = (mpsc::channel::<Job>(), Arc::<AtomicUsize>::default());
        let output = Self { buffer: Rc::default(), jobs, unfinished: unfinished.clone() };
        std::thread::Builder::new().name("output".into()).spawn(move || {
            for job in queue {
                if job().is_err() {
                    let _ = inputs.send(Input::HangUp);
                }
                unfinished.fetch_sub(1, Ordering::SeqCst);
            }
        })?;
        Ok(output)
    }

    /// A panic on another thread may give the terminal back while a frame is drawn. That frame
    /// would cover the report, so `held` is read, and cleared, under stdout's lock.
    pub fn send(&self, held: &Arc<AtomicBool>) {
        let (frame, held) = (self.buffer.take(), held.clone());
        self.then(move || {
            let mut stdout = io::stdout().lock();
            if held.load(Ordering::SeqCst) {
                stdout.write_all(&frame)?;
            }
            stdout.flush()
        });
    }

    /// Runs `job` after all that was sent before.
    pub fn then(&self, job: impl FnOnce() -> io::Result<()> + Send + 'static) {
        self.unfinished.fetch_add(1, Ordering::SeqCst);
        let _ = self.jobs.send(Box::new(job));
    }

    pub fn is_behind(&self) -> bool {
        self.unfinished.load(Ordering::SeqCst) > 0
    }

    /// False if the terminal did not take everything in time.
    pub fn wait(&self, patience: Duration) -> bool {
        let (done, answer) = mpsc::channel();
        self.then(move || {
            let _ = done.send(());
            Ok(())
        });
        answer.recv_timeout(patience).is_ok()
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffer.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
