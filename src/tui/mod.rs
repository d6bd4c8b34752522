//! The terminal front end.

pub mod commands;
pub mod completion;
pub mod composer;
pub mod look;
pub mod markdown;
pub mod overlay;
pub mod paint;
pub mod panel;
pub mod terminal;
#[cfg(test)]
mod testing;
pub mod text;
pub mod theme;
pub mod transcript;
pub mod welcome;
