//! Models on a server. Neither they nor the server are stored in a session or remembered.

use super::App;
use crate::engine::Server;
use crate::models::Resolved;

/// A server's model is loaded by its name.
pub(super) fn model_named(name: &str) -> Resolved {
    let spec = if name.is_empty() { "the server's model" } else { name };
    Resolved { path: name.into(), spec: spec.into() }
}

impl App {
    /// The server that writes the replies, if this machine does not.
    pub fn server(&self) -> Option<&Server> {
        self.server.as_ref()
    }

    /// The one that `-m` names, or else the server's first. The config file names a local model.
    pub(super) fn first_server_model(&self) -> Option<Resolved> {
        self.server.as_ref().map(|_| model_named(self.flags.model.as_deref().unwrap_or_default()))
    }
}
