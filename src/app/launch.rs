//! Everything that is decided before the app starts.

use super::reply_options::ReplyOptions;
use crate::chat::Content;
use crate::config::{Config, Layer, Paths};
use crate::engine::Server;
use crate::models::Environment;

#[derive(Clone, Debug)]
pub struct Launch {
    pub paths: Paths,
    /// With the engine's flags already applied.
    pub config: Config,
    pub flags: Layer,
    /// Where models are looked for, and whether they may be downloaded.
    pub models: Environment,
    pub reply: ReplyOptions,
    pub start: Start,
    /// Sent as soon as a model is ready.
    pub first_message: Option<Content>,
    /// Where the engine that is started with this sends its turns, if not to this machine.
    pub server: Option<Server>,
    /// Write nothing about the conversation anywhere.
    pub no_save: bool,
    /// False for a single question: no draft, no prefill, and no session unless one is named.
    pub interactive: bool,
    /// Do slow writes on the caller's thread too, as a single question always does.
    pub blocking_saves: bool,
}

impl Launch {
    /// An interactive start in a new session, with no flags.
    pub fn new(paths: Paths, config: Config) -> Self {
        let (flags, reply) = Default::default();
        Self {
            paths,
            config,
            flags,
            models: Environment::from_process(),
            reply,
            start: Start::New,
            first_message: None,
            server: None,
            no_save: false,
            interactive: true,
            blocking_saves: false,
        }
    }
}

/// The session to start in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    New,
    /// A new one if there is none.
    Latest,
    /// By name or id; created if there is none.
    Named(String),
}
