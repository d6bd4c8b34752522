//! The TUI: its views and keys on a scripted engine, and the binary in a terminal.

mod attachments;
mod background;
mod behaviour;
mod code;
mod compare;
mod context;
#[cfg(unix)]
pub mod images;
mod inspector;
#[cfg(unix)]
mod journeys;
mod lab;
mod panel;
mod recall;
mod serve;
mod sessions;
mod stage;
#[cfg(unix)]
mod steering;
#[cfg(unix)]
pub mod terminal;
#[cfg(unix)]
mod tools;
mod views;

#[test]
fn the_manual_lists_every_key_and_command() {
    crate::support::docs::assert_generated("docs/using.md", "commands", &nkeep::tui::reference());
}
