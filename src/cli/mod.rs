//! The command-line front end.

pub mod models;
pub mod sessions;
