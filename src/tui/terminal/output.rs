//! Gathers a frame, so that it leaves in one write however often the drawing code flushes.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;

/// Clones share one buffer.
#[derive(Clone, Default)]
pub(super) struct Output(Rc<RefCell<Vec<u8>>>);

impl Output {
    pub fn send(&self) -> io::Result<()> {
        let mut stdout = io::stdout().lock();
        stdout.write_all(self.0.borrow_mut().drain(..).as_slice())?;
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
