//! Choosing a model or a template, and when the lists of them open by themselves.

use anyhow::Result;

use super::arguments::suggest;
use super::commands::{Action, Call};
use super::overlay::{HubSearch, Models, Picker};
use super::pane::Response;
use super::shared::Shared;
use crate::app::{LOCAL, ModelState};
use crate::models::{ModelSpec, Resolved};

fn offer(shared: &mut Shared) {
    let list = Models::new(&shared.app, None);
    shared.open(list);
}

/// `problem` says why the last model failed. If the user `chose` it, Enter tries it again.
pub fn offer_again(shared: &mut Shared, problem: String, chose: Option<Call>) {
    if shared.app.abilities().reconnects {
        // The next message tries the server again.
        return shared.notices.error(problem);
    }
    let list = Models::new(&shared.app, Some(problem)).selecting(chose);
    shared.open(list);
}

/// A word that names no model filters the list.
pub fn choose(spec: &str, shared: &mut Shared) -> Result<Response> {
    let app = &shared.app;
    if spec.is_empty() {
        offer(shared);
    } else if app.session_model().and_then(Resolved::server).is_none()
        && app.config().profiles.find(spec).is_none()
        && Resolved::split_served(spec).is_none()
        && !spec.starts_with(LOCAL)
        && !spec.contains('/')
        && app.library().find_local(&ModelSpec::parse(spec)?).is_none()
    {
        let list = Models::containing(app, spec);
        shared.open(list);
    } else {
        return Ok(Response::Then(Call::new(Action::LoadModel, spec)));
    }
    Ok(Response::Done)
}

pub fn search(words: &str, shared: &mut Shared) {
    let list = HubSearch::new(&shared.app, words);
    shared.open(list);
}

pub fn use_profile(name: &str, shared: &mut Shared) -> Result<()> {
    shared.app.models().use_profile(name)?;
    let name = &shared.app.config().profiles.get(name)?.name;
    shared.inform(format!("The profile is {name}"));
    Ok(())
}

pub fn offer_if_none(shared: &mut Shared) {
    if matches!(shared.app.model(), ModelState::None) {
        offer(shared);
    }
}

/// The draft is in the way of typing `/model`. A server is tried again instead.
pub fn offer_if_failed(shared: &mut Shared) -> bool {
    let reason = match shared.app.model() {
        ModelState::Failed { reason } if !shared.app.abilities().reconnects => reason.to_owned(),
        _ => return false,
    };
    offer_again(shared, reason, None);
    true
}

/// False if the model can be chatted with as it is.
pub fn offer_templates(shared: &mut Shared) -> bool {
    let needed = shared.app.lacks_template() && !shared.app.settings().raw;
    if needed {
        let templates = suggest(&mut shared.app, Action::Template);
        shared.open(Picker::new("This model has no chat template; choose one", templates));
    }
    needed
}
