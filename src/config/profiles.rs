//! Profiles: a model or server, system prompt, preset and tools under one name.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

use super::{Layer, expand_home};
use crate::engine::Server;
use crate::models::Resolved;
use crate::names::nearest;
use crate::tools::{ServerConfig, check_server};

const KEYS: [&str; 6] = ["model", "server", "api-key-env", "system", "preset", "tools"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub name: String,
    /// One of the server's, if there is one.
    pub model: Option<String>,
    server: Option<String>,
    /// The environment variable that holds the server's key.
    api_key_env: Option<String>,
    pub system: Option<String>,
    pub preset: Option<String>,
    /// The MCP servers and tools that are on. `None` is all of them.
    pub tools: Option<Vec<String>>,
}

impl Profile {
    pub(super) fn named(name: &str) -> Result<Self, String> {
        let is_word =
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        is_word
            .then(|| Self { name: name.into(), ..Self::default() })
            .ok_or_else(|| format!("name the profile {name:?} with one word, such as work"))
    }

    pub(super) fn set(&mut self, key: &str, values: Vec<String>) -> Result<(), String> {
        let place = match key {
            "model" => &mut self.model,
            "server" => &mut self.server,
            "api-key-env" => &mut self.api_key_env,
            "system" => &mut self.system,
            "preset" => &mut self.preset,
            "tools" => {
                self.tools = Some(values);
                return Ok(());
            }
            _ => {
                let nearest = nearest(key, KEYS).unwrap_or_default();
                return Err(format!("a profile has no key {key:?}; did you mean {nearest}?"));
            }
        };
        let [value] =
            <[String; 1]>::try_from(values).map_err(|_| format!("{key} takes one value"))?;
        if key == "server" && Server::new(&value, None).is_err() {
            return Err(
                "server needs an http or https address, such as http://localhost:8080".into()
            );
        }
        *place = Some(value).filter(|value| key == "system" || !value.trim().is_empty());
        Ok(())
    }

    /// Makes a model's relative path start at `folder`.
    pub(super) fn anchored(mut self, folder: &Path) -> Self {
        let beside = self.model.as_ref().map(|model| folder.join(expand_home(model)));
        if let Some(path) = beside.filter(|path| self.server.is_none() && path.exists()) {
            self.model = Some(path.display().to_string());
        }
        self
    }

    /// A misspelt server would leave its tools off without a word.
    pub fn check_tools(&self, servers: &[ServerConfig]) -> Result<()> {
        self.tools.iter().flatten().filter(|rule| *rule != "*").try_for_each(|rule| {
            check_server(rule, servers)
                .map_err(|why| anyhow!("the profile {}, tools {rule:?}: {why}", self.name))
        })
    }

    /// As a session stores them: all tools off, and then its own on.
    pub fn tool_switches(&self) -> Vec<(String, bool)> {
        let Some(rules) = &self.tools else { return Vec::new() };
        [("*".into(), false)].into_iter().chain(rules.iter().map(|it| (it.clone(), true))).collect()
    }

    pub fn has_server(&self) -> bool {
        self.server.is_some()
    }

    /// Its server gets the key that the profile names, and no other.
    pub fn server(&self) -> Result<Option<Server>> {
        let Some(address) = &self.server else { return Ok(None) };
        let key = self.api_key_env.as_ref().map(|variable| {
            // The name is not repeated: it may be the key itself, put there by mistake.
            std::env::var(variable).ok().with_context(|| {
                format!("the variable that {}'s api-key-env names is not set; set it", self.name)
            })
        });
        let server = Server::new(address, key.transpose()?.as_deref());
        server.map(Some).with_context(|| format!("the profile {}", self.name))
    }

    /// The spec of its model, or of `instead` in its place.
    pub fn spec(&self, instead: Option<&str>) -> Option<String> {
        let model = instead.or(self.model.as_deref());
        match self.server {
            Some(_) => Some(Resolved::served(&self.name, model.unwrap_or_default()).spec),
            None => model.map(String::from),
        }
    }

    pub fn layer(&self) -> Layer {
        let (system, preset) = (self.system.clone(), self.preset.clone());
        Layer { system, preset, ..Layer::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profiles(pub(super) Vec<Profile>);

impl Profiles {
    pub fn iter(&self) -> impl Iterator<Item = &Profile> {
        self.0.iter()
    }

    pub fn find(&self, name: &str) -> Option<&Profile> {
        self.iter().find(|profile| profile.name.to_lowercase() == name.trim().to_lowercase())
    }

    pub fn check_any(&self) -> Result<()> {
        ensure!(!self.0.is_empty(), "there is no profile; add [profiles.NAME] to the config file");
        Ok(())
    }

    pub fn get(&self, name: &str) -> Result<&Profile> {
        self.check_any()?;
        self.find(name).with_context(|| {
            let names = Vec::from_iter(self.iter().map(|profile| profile.name.as_str())).join(", ");
            format!("unknown profile {name:?}; choose from {names}")
        })
    }
}
