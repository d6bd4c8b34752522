//! Everything that is decided before the app starts.

use std::path::Path;

use anyhow::Result;

use super::reply_options::ReplyOptions;
use crate::chat::Content;
use crate::config::{Config, Layer, Paths, Profile};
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
    /// For the first session and new ones, under the flags.
    pub profile: Option<Profile>,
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
            profile: None,
            server: None,
            no_save: false,
            interactive: true,
            blocking_saves: false,
        }
    }

    /// With the profile's values under those of the flags.
    pub fn with_profile(mut self, name: &str) -> Result<Self> {
        let profile = self.config.profiles.get(name)?;
        profile.check_tools(&self.config.mcp)?;
        let named = self.flags.model.take();
        self.flags.model = match &self.server {
            Some(_) => named.or(profile.model.clone()),
            // A file is a model of this machine, whatever server the profile has.
            None if named.as_ref().is_some_and(|name| Path::new(name).is_file()) => named,
            None => profile.server().map(|_| profile.spec(named.as_deref()))?,
        };
        self.profile = Some(profile.clone());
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
