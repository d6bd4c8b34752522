//! Choosing a model, and when the list of them opens by itself.

use anyhow::Result;

use super::{Notice, Ui};
use crate::app::ModelState;
use crate::models::{Capacity, Listed, ModelSpec, catalogue};
use crate::tui::overlay::lists;

impl Ui {
    pub(super) fn offer_models(&mut self, problem: Option<String>) {
        if self.app.server().is_some() {
            let hint = || Notice::Info("Name one of the server's models: /model NAME".into());
            return self.notify(problem.map_or_else(hint, Notice::Error));
        }
        let current = self.app.model_file().cloned();
        let sessions = self.app.sessions().unwrap_or_default();
        let used = sessions.into_iter().filter_map(|entry| entry.summary.model);
        let local =
            self.app.library().list_with(current.iter().map(|m| m.spec.clone()).chain(used));
        let loaded = current.and_then(|file| local.iter().find(|m| m.path == file.path));
        let capacity = Capacity::probe(loaded.map_or(0, |model| model.size));
        self.open(lists::models(&local, loaded, &catalogue(), capacity).with_problem(problem));
    }

    /// A word that names no model, but is part of some, filters the list.
    pub(super) fn choose_model(&mut self, spec: &str) -> Result<()> {
        let library = self.app.library();
        let is_part = |model: &Listed| model.name.to_lowercase().contains(&spec.to_lowercase());
        if self.app.server().is_none()
            && !spec.contains('/')
            && library.find_local(&ModelSpec::parse(spec)?).is_none()
            && library.list().iter().any(is_part)
        {
            self.offer_models(None);
            self.overlays.last_mut().map(|list| list.type_text(spec));
        } else {
            self.app.choose_model(spec)?;
            self.choosing_model = true;
        }
        Ok(())
    }

    pub(super) fn offer_models_if_none(&mut self) {
        if matches!(self.app.model(), ModelState::None) {
            self.offer_models(None);
        }
    }

    /// The draft is in the way of typing `/model`. A server is tried again instead.
    pub(super) fn offer_models_if_failed(&mut self) -> bool {
        let (ModelState::Failed { reason, .. }, None) = (self.app.model(), self.app.server())
        else {
            return false;
        };
        self.offer_models(Some(reason.to_owned()));
        true
    }
}
