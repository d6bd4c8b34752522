//! Reads a Windows console's events.
//!
//! An emoji comes as two UTF-16 units, each pressed and released. crossterm pairs a press with its
//! own release and so drops the character. Here those releases are taken out before it sees them.
#![allow(unsafe_code)]

use std::io;
use std::os::windows::io::AsRawHandle;
use std::time::Duration;

use crossterm::event::{self, Event};
use futures_util::{Stream, stream};
use windows_sys::Win32::System::Console::{
    INPUT_RECORD, KEY_EVENT, PeekConsoleInputW, ReadConsoleInputW,
};
use windows_sys::Win32::System::Threading::WaitForSingleObject;

/// A wait cannot be interrupted, so stopping the reader takes up to this long.
const WAIT_MILLISECONDS: u32 = 200;
/// Its release carries the character of an Alt code, and no press does.
const ALT_KEY: u16 = 0x12;

pub(super) fn events() -> impl Stream<Item = io::Result<Event>> + Unpin {
    Box::pin(stream::unfold((), |()| async {
        loop {
            if let Some(event) = next_waiting().transpose() {
                return Some((event, ()));
            }
            // SAFETY: stdin stays open.
            let wait =
                || unsafe { WaitForSingleObject(io::stdin().as_raw_handle(), WAIT_MILLISECONDS) };
            tokio::task::spawn_blocking(wait).await.ok()?;
        }
    }))
}

fn next_waiting() -> io::Result<Option<Event>> {
    let (console, mut record, mut count) =
        (io::stdin().as_raw_handle(), INPUT_RECORD::default(), 0);
    loop {
        // SAFETY: there is room for the one record that is asked for.
        if unsafe { PeekConsoleInputW(console, &raw mut record, 1, &raw mut count) } == 0 {
            return Err(io::Error::last_os_error());
        }
        if count == 0 {
            return Ok(None);
        }
        if releases_surrogate(&record) {
            // SAFETY: as above.
            unsafe { ReadConsoleInputW(console, &raw mut record, 1, &raw mut count) };
        } else if event::poll(Duration::ZERO)? {
            // With no time to wait, crossterm has read that one record and no more.
            return event::read().map(Some);
        }
    }
}

fn releases_surrogate(record: &INPUT_RECORD) -> bool {
    // SAFETY: every member of both unions is plain numbers.
    let (key, unit) = unsafe { (record.Event.KeyEvent, record.Event.KeyEvent.uChar.UnicodeChar) };
    u32::from(record.EventType) == KEY_EVENT
        && key.bKeyDown == 0
        && key.wVirtualKeyCode != ALT_KEY
        && char::from_u32(unit.into()).is_none()
}
