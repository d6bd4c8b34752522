//! Helpers shared by the integration tests.

mod fixtures;

pub use fixtures::{Kind, fixture, fixture_with_seed};
