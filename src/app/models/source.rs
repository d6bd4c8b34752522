//! Where models come from: files on this machine, and the servers that the user has named.

use std::path::Path;

use anyhow::{Context, Result};

use crate::app::launch::Launch;
use crate::config::Profiles;
use crate::engine::Server;
use crate::models::{Library, ModelSpec, Resolved};

/// Before a name, it means this machine's model even in a session that is on a server.
pub const LOCAL: &str = "local:";

/// What can be done with a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abilities {
    /// A model that failed may answer at the next try.
    pub reconnects: bool,
    /// Background jobs cost the user nothing.
    pub runs_idle_jobs: bool,
}

impl Abilities {
    pub(super) fn of(server: Option<&Server>) -> Self {
        let is_local = server.is_none();
        Self { reconnects: !is_local, runs_idle_jobs: is_local }
    }
}

pub(in crate::app) struct Source {
    library: Library,
    /// `--server`, which goes by its host and port.
    flag: Option<Server>,
    profiles: Profiles,
}

impl Source {
    pub(super) fn new(Launch { paths, config, models, server, .. }: &Launch) -> Self {
        let folders = config.model_folders.clone();
        let library = Library::with_environment(&paths.cache, folders, models.clone());
        Self { library, flag: server.clone(), profiles: config.profiles.clone() }
    }

    pub fn library(&self) -> &Library {
        &self.library
    }

    pub(super) fn served_profiles(&self) -> impl Iterator<Item = Resolved> {
        let served = self.profiles.iter().filter(|profile| profile.has_server());
        served.map(|it| Resolved::served(&it.name, it.model.as_deref().unwrap_or_default()))
    }

    fn flag_named(&self, name: &str) -> Option<&Server> {
        self.flag.as_ref().filter(|server| server.to_string() == name)
    }

    /// Whether a later run would know the model by its spec.
    pub fn outlasts_run(&self, model: &Resolved) -> bool {
        model.server().is_none_or(|name| self.flag_named(name).is_none())
    }

    /// The server that runs `model`, unless this machine does.
    pub fn server_of(&self, model: &Resolved) -> Result<Option<Server>> {
        let Some(name) = model.server() else { return Ok(None) };
        if let Some(server) = self.flag_named(name) {
            return Ok(Some(server.clone()));
        }
        let server = self.profiles.get(name)?.server()?;
        server.map(Some).with_context(|| format!("the profile {name} has no server; add one to it"))
    }

    /// `None` if it would have to be downloaded or imported first.
    pub fn find(&self, spec: &ModelSpec) -> Result<Option<Resolved>> {
        let Some((name, model)) = Resolved::split_served(spec.as_str()) else {
            return Ok(self.library.find_local(spec));
        };
        let model = Resolved::served(name, model);
        self.server_of(&model).map(|_| Some(model))
    }

    /// A model that needs no download.
    pub fn at_hand(&self, spec: &ModelSpec) -> Result<Resolved> {
        let found = self.find(spec)?;
        found.with_context(|| format!("{spec} is not on this machine; get it with /model first"))
    }

    /// The spec that `typed` stands for in a session on `current`: a profile's model, one of this
    /// machine's, or another of the same server's.
    pub fn interpret(&self, typed: &str, current: Option<&Resolved>) -> Result<ModelSpec> {
        let spec = ModelSpec::parse(typed)?;
        let typed = spec.as_str();
        let is_local = |server| match self.flag_named(server) {
            // ollama as the server has the same names as its store on this machine.
            Some(_) => Path::new(typed).exists() || typed.starts_with("~/"),
            None => self.library.find_local(&spec).is_some(),
        };
        let meant = if let Some(name) = typed.strip_prefix(LOCAL) {
            name.to_owned()
        } else if let Some(model) = self.profiles.find(typed).and_then(|it| it.spec(None)) {
            model
        } else if let Some(server) = current.and_then(Resolved::server)
            && Resolved::split_served(typed).is_none()
            && !is_local(server)
        {
            Resolved::served(server, typed).spec
        } else {
            typed.to_owned()
        };
        Ok(ModelSpec::parse(&meant)?)
    }
}
