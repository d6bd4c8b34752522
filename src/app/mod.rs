//! The controller that all front ends drive. It is synchronous and knows no terminal.
//!
//! A front end calls the methods of [`App`], passes each [`AppEvent`] to [`App::handle`], calls
//! [`App::tick`] at [`App::next_tick`], and after any of these drains [`App::take_updates`] and
//! reads the state. It ends with [`App::shutdown`].

mod attachment;
mod bench;
mod context_control;
mod controller;
mod dispatch;
mod events;
mod exit;
mod guests;
mod launch;
mod loading;
mod model_control;
mod models;
mod open_sessions;
mod outbox;
mod persistence;
mod reply_control;
mod reply_options;
mod services;
mod session;
mod session_control;
mod settings;
mod settings_control;
mod state;
mod stats;
mod tool_control;
mod tooling;
mod transfer;

pub use bench::{Bench, Measurement};
pub use context_control::ContextControl;
pub use controller::App;
pub use events::{
    AppEvent, EVENT_BACKLOG, EventSink, Events, ModelList, SearchResult, sleep_until,
};
pub use guests::{GuestError, GuestHandle, GuestModel, GuestTurn, MOST_GUESTS};
pub use launch::{Launch, Start};
pub use loading::Blocker;
pub use model_control::ModelControl;
pub use models::{Abilities, LOCAL, ModelState, OWN_TEMPLATE};
pub use open_sessions::{SessionEntry, SessionStatus};
pub use outbox::Update;
pub use reply_control::ReplyControl;
pub use reply_options::{DEFAULT_LIMIT, Limit, ReplyOptions};
pub use session::{
    Activity, Answer, Approval, Calls, Comparison, Next, Pick, Wait, after_edit_note, split_slash,
};
pub use session_control::SessionControl;
pub use settings::{Effective, SETTING_NAMES};
pub use settings_control::SettingsControl;
pub use stats::{Evaluation, Stats};
pub use tool_control::ToolControl;
pub use transfer::ExportFormat;
