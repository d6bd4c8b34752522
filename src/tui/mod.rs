//! The terminal front end: event → action → update → effects as data → layout → draw.
//!
//! [`Ui`] holds all state and knows no terminal; [`run`] feeds it and carries out its effects.

mod approval;
mod arguments;
mod commands;
mod compare;
mod completion;
mod composer;
mod event_loop;
mod field;
mod graphics;
mod inspector;
mod look;
mod markdown;
mod messages;
mod models;
mod notices;
mod odds;
mod overlay;
mod paint;
mod pane;
mod panel;
mod paths;
mod shared;
mod shell;
mod sidebar;
mod status;
mod terminal;
#[cfg(test)]
mod testing;
mod text;
mod theme;
mod transcript;
mod welcome;
mod writer;

pub use commands::{Key, reference};
pub use event_loop::{Exit, run};
pub use look::check_config;
pub use shared::Effect;
pub use shell::Ui;
pub use theme::Colours;
