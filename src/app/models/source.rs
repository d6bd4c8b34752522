//! Where models come from: files on this machine, or a server that has its own.

use crate::engine::Server;
use crate::models::{Library, ModelSpec, Resolved};

/// What can be done with the models of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abilities {
    /// They are files, which can be listed, downloaded, and found again in a later run.
    pub lists_models: bool,
    /// The chat template can be replaced.
    pub takes_templates: bool,
    /// A model that failed may answer at the next try.
    pub reconnects: bool,
    /// Background jobs cost the user nothing.
    pub idles: bool,
}

pub(super) struct Source {
    library: Library,
    server: Option<Server>,
}

impl Source {
    pub fn new(library: Library, server: Option<Server>) -> Self {
        Self { library, server }
    }

    pub fn library(&self) -> &Library {
        &self.library
    }

    pub fn server(&self) -> Option<&Server> {
        self.server.as_ref()
    }

    pub fn abilities(&self) -> Abilities {
        let has_files = self.server.is_none();
        Abilities {
            lists_models: has_files,
            takes_templates: has_files,
            reconnects: !has_files,
            idles: has_files,
        }
    }

    /// `None` if it would have to be downloaded or imported first.
    pub fn find(&self, spec: &ModelSpec) -> Option<Resolved> {
        self.served(spec.as_str()).or_else(|| self.library.find_local(spec))
    }

    /// A server's model is loaded by its name; an empty one means the first that it lists.
    pub fn served(&self, name: &str) -> Option<Resolved> {
        let spec = if name.is_empty() { "the server's model" } else { name };
        self.server.as_ref().map(|_| Resolved { path: name.into(), spec: spec.into() })
    }
}
