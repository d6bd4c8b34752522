//! Helpers shared by the integration tests.

pub mod binary;
pub mod docs;
mod fixtures;
#[path = "../../../src/fuzz.rs"]
pub mod fuzz;
mod oracle;
#[cfg(unix)]
pub mod pty;
pub mod quantize;
mod real_model;
pub mod scripted;

pub use fixtures::{Encoder, Kind, adapter_fixture, fixture, fixture_with_seed, projector_fixture};
pub use oracle::{Draw, Draws, Oracle, tolerance};
pub use real_model::{real_model, tool_model, vision_model};

/// For tests that are short by default and can be run at length.
pub fn number_from_env(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}
