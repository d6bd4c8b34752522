//! What the terminal and the system tell the app.

use crossterm::event::Event;

#[derive(Debug)]
pub enum Input {
    /// Events that arrived together. A person types them one at a time.
    Burst(Vec<Event>),
    /// The system asks the app to stop until it is resumed.
    #[cfg_attr(windows, expect(dead_code, reason = "Windows has no job control"))]
    Suspend,
    /// The system asks the app to end.
    Terminate,
    /// The terminal is gone.
    HangUp,
    Panicked,
}
