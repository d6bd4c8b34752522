//! What all open sessions share.

use super::events::EventSender;
use super::guests::Guests;
use super::models::Models;
use super::outbox::Outbox;
use super::persistence::Persistence;
use super::settings::Defaults;
use super::transfer::RunningImport;

pub(super) struct Services {
    pub defaults: Defaults,
    pub models: Models,
    pub persistence: Persistence,
    pub outbox: Outbox,
    pub guests: Guests,
    pub sender: EventSender,
    pub import: Option<RunningImport>,
    pub interactive: bool,
    /// Whether the reply on screen reports its candidates.
    pub watch: bool,
}
