//! Reads the terminal on a thread of its own, where a stuck read cannot hold up shutdown.

use std::io;
use std::thread::JoinHandle;
use std::time::Duration;

use crossterm::event::{Event, KeyCode};
use futures_util::future::poll_immediate;
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use super::event::Input;
#[cfg(unix)]
use super::unix::announce_unread_input;

/// A long paste comes in pieces, no further apart than this.
const GAP: Duration = Duration::from_millis(20);
const LONGEST_BURST: usize = 1 << 20;

/// Dropping it ends the thread without waiting for it.
pub(super) struct Reader {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Reader {
    pub fn start(sender: UnboundedSender<Input>) -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let forward = async move {
            let events = cfg_select! {
                windows => super::console::events(),
                _ => crossterm::event::EventStream::new(),
            };
            let mut events = events.take_until(stopped);
            // The wake-up that stopped an earlier reader can make crossterm miss the keys that
            // have come since, until another is pressed.
            let early = tokio::time::timeout(GAP, events.next()).await.ok().flatten();
            announce_unread_input();
            let mut events = stream::iter(early).chain(events);
            while let Some(first) = events.next().await {
                let burst = gather(first, &mut events).await;
                if sender.send(burst.map_or(Input::HangUp, Input::Burst)).is_err() {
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

/// `first` and all that is waiting behind it. A key or a line never waits for more.
async fn gather(
    first: io::Result<Event>,
    events: &mut (impl Stream<Item = io::Result<Event>> + Unpin),
) -> io::Result<Vec<Event>> {
    let (mut burst, mut has_lines) = (vec![first?], false);
    loop {
        let mut next = poll_immediate(events.next()).await;
        if next.is_none() && (announce_unread_input() || has_lines) {
            next = tokio::time::timeout(GAP, events.next()).await.ok();
        }
        let Some(event) = next.flatten() else { return Ok(burst) };
        has_lines |= matches!(burst.last(), Some(Event::Key(key)) if key.code == KeyCode::Enter);
        burst.push(event?);
        if burst.len() == LONGEST_BURST {
            announce_unread_input();
            return Ok(burst);
        }
    }
}

#[cfg(not(unix))]
fn announce_unread_input() -> bool {
    false
}
