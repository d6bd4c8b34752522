//! What all open sessions share.

use super::models::Models;
use super::outbox::Outbox;
use super::persistence::Persistence;
use super::settings::Defaults;

pub(super) struct Services {
    pub defaults: Defaults,
    pub models: Models,
    pub persistence: Persistence,
    pub outbox: Outbox,
    pub interactive: bool,
    /// Whether the reply on screen reports its candidates.
    pub watch: bool,
}
