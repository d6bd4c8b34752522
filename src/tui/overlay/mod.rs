//! Views that open over the conversation.

mod confirm;
mod field;
mod find;
mod help;
mod hub;
mod item;
pub mod lists;
mod models;
mod picker;
mod sessions;
mod stack;
pub mod tools;
mod view;
mod window;

pub use confirm::Confirm;
pub use field::Field;
pub use find::Find;
pub use help::Help;
pub use hub::HubSearch;
pub use item::{Item, rank};
pub use models::Models;
pub use picker::Picker;
pub use sessions::Sessions;
pub use stack::Overlays;
pub use tools::Tools;
pub use view::{Outcome, Overlay};
pub use window::Window;
