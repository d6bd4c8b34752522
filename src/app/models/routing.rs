//! Which model each session gets. A session goes to a server only if the user chose that for it.

use std::collections::HashMap;

use super::last_used::LastUsed;
use super::source::Source;
use crate::app::launch::Launch;
use crate::app::outbox::Outbox;
use crate::models::{ModelSpec, Resolved};
use crate::store::{Session, SessionId};

/// The model for the session that nkeep starts in.
pub(in crate::app) enum FirstModel {
    None,
    /// The session's own, or one that stands in for it.
    Found(Resolved),
    /// Only a model that the user names in a flag or the config file is ever downloaded.
    Named(String),
}

pub(in crate::app) struct Routing {
    source: Source,
    /// What `-m`, `--server` and `--profile` name together.
    flag: Option<String>,
    configured: Option<String>,
    last_used: LastUsed,
    last_local: Option<Resolved>,
    /// The sessions that are on `--server`, which the store does not record.
    on_flag_server: HashMap<SessionId, Resolved>,
}

impl Routing {
    pub(super) fn new(launch: &Launch) -> Self {
        let model = &launch.flags.model;
        let served = launch.server.as_ref().map(|server| {
            Resolved::served(&server.to_string(), model.as_deref().unwrap_or_default()).spec
        });
        Self {
            source: Source::new(launch),
            flag: served.or(model.clone()),
            configured: launch.config.layer.model.clone(),
            last_used: LastUsed::new(launch),
            last_local: None,
            on_flag_server: HashMap::new(),
        }
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The server's model that the flags name, if they name one.
    fn flag_model(&self) -> Option<Resolved> {
        let (server, model) = Resolved::split_served(self.flag.as_ref()?)?;
        Some(Resolved::served(server, model))
    }

    /// The model of `--server`, and that of each profile which has a server.
    pub fn servers(&self) -> Vec<Resolved> {
        let unnamed = self.flag_model().filter(|model| !self.source.outlasts_run(model));
        unnamed.into_iter().chain(self.source.served_profiles()).collect()
    }

    pub fn last_local(&self) -> Option<&Resolved> {
        self.last_local.as_ref()
    }

    pub fn first(&self, session: &Session, outbox: &mut Outbox) -> FirstModel {
        if let Some(spec) = &self.flag {
            return FirstModel::Named(spec.clone());
        }
        let configured = self.configured.as_ref();
        let configured = configured.filter(|spec| is_local(spec) || is_unused(session));
        let found = self.own(session, None, outbox).or_else(|| self.find(configured?));
        match (found, configured) {
            (Some(model), _) => FirstModel::Found(model),
            (None, Some(spec)) => FirstModel::Named(spec.clone()),
            (None, None) => self.find_last_used(outbox).map_or(FirstModel::None, FirstModel::Found),
        }
    }

    /// For a session that the user comes to from one on `left`.
    pub fn model_for(
        &self,
        session: &Session,
        left: Option<&Resolved>,
        outbox: &mut Outbox,
    ) -> Option<Resolved> {
        let stand_in = || {
            let left = left.filter(|left| self.may_follow(session, left));
            left.or(self.last_local.as_ref()).cloned().or_else(|| self.remembered())
        };
        self.own(session, left, outbox).or_else(stand_in)
    }

    /// `known` needs no search, and works even if its file has gone since it loaded.
    fn own(
        &self,
        session: &Session,
        known: Option<&Resolved>,
        outbox: &mut Outbox,
    ) -> Option<Resolved> {
        if let Some(model) = self.on_flag_server.get(&session.id) {
            return Some(model.clone());
        }
        let spec = session.model.as_ref()?;
        let found = known.filter(|model| model.spec == *spec).cloned().or_else(|| self.find(spec));
        if found.is_none() {
            let why = match is_local(spec) {
                true => "is not on this machine",
                false => "lacks its profile or its key",
            };
            outbox.notice(format!(
                "this session's model, {spec}, {why}, so another stands in; \
                 /model changes it for good"
            ));
        }
        found
    }

    /// Whether `session` may use the model of the session that was `left`. A local model always
    /// may. A server must be the one in the flags, and the session must be new, or have had its last
    /// reply from a `--server`, which is never stored.
    fn may_follow(&self, session: &Session, left: &Resolved) -> bool {
        let is_flags = self.flag_model().is_some_and(|flag| flag.server() == left.server());
        let last_reply = session.tree.branch().iter().rev().find_map(|it| it.reply.as_ref());
        let was_served = last_reply.is_some_and(|reply| !reply.pieces.is_empty());
        let comes_back = was_served && session.model.is_none() && !self.source.outlasts_run(left);
        left.server().is_none() || (is_flags && (is_unused(session) || comes_back))
    }

    fn remembered(&self) -> Option<Resolved> {
        let specs = [self.flag.clone(), self.configured.clone(), self.last_used.read()];
        specs.into_iter().flatten().filter(|spec| is_local(spec)).find_map(|spec| self.find(&spec))
    }

    fn find_last_used(&self, outbox: &mut Outbox) -> Option<Resolved> {
        let spec = self.last_used.read()?;
        let found = self.find(&spec);
        if found.is_none() {
            outbox.notice(format!("{spec}, the model last used, is not on this machine"));
        }
        found
    }

    fn find(&self, spec: &str) -> Option<Resolved> {
        self.source.find(&ModelSpec::parse(spec).ok()?).ok()?
    }

    /// Whether giving the session this model takes it off a server.
    pub fn leaves_server(&self, model: &Resolved, session: &Session) -> bool {
        let is_stored = session.model.as_ref().is_some_and(|spec| !is_local(spec));
        model.server().is_none() && (is_stored || self.on_flag_server.contains_key(&session.id))
    }

    /// Makes `model` the session's own.
    pub fn record(&mut self, model: &Resolved, session: &mut Session) {
        if self.source.outlasts_run(model) {
            self.on_flag_server.remove(&session.id);
            session.model = Some(model.spec.clone());
        } else {
            self.on_flag_server.insert(session.id, model.clone());
        }
    }

    /// A local model becomes the one that new sessions and a later run start with.
    pub fn remember(&mut self, model: &Resolved) {
        if model.server().is_none() {
            self.last_local = Some(model.clone());
            self.last_used.remember(&model.spec, self.flag.is_some());
        }
    }
}

fn is_local(spec: &str) -> bool {
    Resolved::split_served(spec).is_none()
}

fn is_unused(session: &Session) -> bool {
    session.model.is_none() && session.tree.is_empty()
}
