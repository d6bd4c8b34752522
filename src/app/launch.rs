//! Everything that is decided before the app starts.

use anyhow::Result;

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
    /// The tools that are on in the first session and in new ones. `None` is all of them.
    pub tools: Option<Vec<String>>,
    /// `--server`.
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
            tools: None,
            server: None,
            no_save: false,
            interactive: true,
            blocking_saves: false,
        }
    }

    /// With the profile's values under those of the flags.
    pub fn with_profile(mut self, name: &str) -> Result<Self> {
        let profile = self.config.profiles.get(name)?;
        let model = match self.server {
            Some(_) => self.flags.model.clone().or(profile.model.clone()),
            None => profile.server().map(|_| profile.spec(self.flags.model.as_deref()))?,
        };
        self.flags = Layer { model, ..profile.layer().under(&self.flags, &self.config.presets) };
        profile.check_tools(&self.config.mcp)?;
        self.tools.clone_from(&profile.tools);
        Ok(self)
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
