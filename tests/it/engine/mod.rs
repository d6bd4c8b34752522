//! The real engine on the four fixtures, through its commands and events.

mod adapters;
mod cache;
mod draft_model;
mod guests;
mod images;
mod loading;
pub mod rig;
mod scheduler;
mod standby;
mod steering;
mod warm;
