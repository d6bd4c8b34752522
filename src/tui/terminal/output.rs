//! Gathers a frame, so that it leaves in one write however often the drawing code flushes.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Clones share one buffer.
#[derive(Clone, Default)]
pub(super) struct Output(Rc<RefCell<Vec<u8>>>);

impl Output {
    /// A panic on another thread may give the terminal back while a frame is drawn. That frame
    /// would cover the report, so `held` is read, and cleared, under stdout's lock.
    pub fn send(&self, held: &AtomicBool) -> io::Result<()> {
        let mut stdout = io::stdout().lock();
        let mut buffer = self.0.borrow_mut();
        let frame = buffer.drain(..);
        if held.load(Ordering::SeqCst) {
            stdout.write_all(frame.as_slice())?;
        }
        stdout.flush()
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
