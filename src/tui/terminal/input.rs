//! Reads the terminal on a thread of its own, where a stuck read cannot hold up shutdown.

use std::io;
use std::thread::JoinHandle;

use crossterm::event::{Event, EventStream};
use futures_util::StreamExt;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

#[derive(Debug)]
pub enum Input {
    Event(Event),
    /// The system asks the app to stop until it is resumed.
    Suspend,
    /// The system asks the app to end.
    Terminate,
    /// The terminal is gone.
    HangUp,
    Panicked,
}

/// Dropping it ends the thread without waiting for it.
pub(super) struct Reader {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Reader {
    pub fn start(sender: UnboundedSender<Input>) -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        let forward = async move {
            let mut events = EventStream::new().take_until(stopped);
            while let Some(event) = events.next().await {
                if sender.send(event.map_or(Input::HangUp, Input::Event)).is_err() {
                    break;
                }
            }
        };
        let thread = std::thread::Builder::new().name("input".into());
        Ok(Self { stop, thread: thread.spawn(move || runtime.block_on(forward))? })
    }

    /// Waits, so that no key meant for another program is read.
    pub fn stop(self) {
        drop(self.stop);
        let _ = self.thread.join();
    }
}
