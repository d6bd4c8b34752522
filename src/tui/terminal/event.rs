//! What the terminal and the system tell the app.

use crossterm::event::Event;

#[derive(Debug)]
#[cfg_attr(not(unix), expect(dead_code, reason = "only signals suspend or end the app"))]
pub enum Input {
    /// Events that arrived together. A person types them one at a time.
    Burst(Vec<Event>),
    /// The system asks the app to stop until it is resumed.
    Suspend,
    /// The system asks the app to end.
    Terminate,
    /// The terminal is gone.
    HangUp,
    Panicked,
}
