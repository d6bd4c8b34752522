//! The real engine on the four fixtures, through its commands and events.

mod loading;
mod memory;
mod rig;
mod steering;
mod warm;
