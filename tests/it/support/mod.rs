//! Helpers shared by the integration tests.

pub mod binary;
pub mod docs;
mod fixtures;
mod oracle;
#[cfg(unix)]
pub mod pty;
mod real_model;
pub mod scripted;

pub use fixtures::{Kind, fixture, fixture_with_seed};
pub use oracle::{Draw, Draws, Oracle, tolerance};
pub use real_model::real_model;
