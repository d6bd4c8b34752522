//! The real engine on the four fixtures, through its commands and events.

mod cache;
mod draft_model;
mod loading;
mod rig;
mod scheduler;
mod standby;
mod steering;
mod warm;
