//! `nkeep serve` and `/serve`, through HTTP on loopback.

mod api;
pub mod client;
mod guard;
mod guests;
mod limits;
mod parts;
