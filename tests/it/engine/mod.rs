//! The real engine on the four fixtures, through its commands and events.

mod cache;
mod loading;
mod rig;
mod scheduler;
mod standby;
mod steering;
mod warm;
