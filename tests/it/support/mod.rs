//! Helpers shared by the integration tests.

pub mod docs;
mod fixtures;

pub use fixtures::{Kind, fixture, fixture_with_seed};
