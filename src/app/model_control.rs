//! The user's choice of model, server, profile and template for the session on screen.

use anyhow::{Context, Result, ensure};

use super::loading;
use super::models::FirstModel;
use super::open_sessions::OpenSessions;
use super::services::Services;
use super::state::AppState;
use crate::models::{ModelSpec, Resolved};

/// From [`App::models`](super::App::models), for one action.
pub struct ModelControl<'a>(pub(super) &'a mut AppState);

impl ModelControl<'_> {
    pub(super) fn choose_first(self) {
        self.0.act_on_all(|sessions, with| {
            let session = sessions.current().session();
            match with.models.routing.first(session, &mut with.outbox) {
                FirstModel::None => {}
                FirstModel::Found(model) => sessions.current_mut().use_model(model, false, with),
                FirstModel::Named(spec) => {
                    let asker = session.id;
                    if let Err(error) = use_spec(&spec, sessions, with) {
                        loading::on_unavailable(error.to_string(), asker, sessions, with);
                    }
                }
            }
        });
    }

    /// Changes model, downloading it if need be, and keeps the conversation.
    pub fn choose(self, typed: &str) -> Result<()> {
        self.0.act_on_all(|sessions, with| {
            let spec = with.models.source().interpret(typed, sessions.current().setup().model())?;
            move_session(spec.as_str(), sessions, with)
        })
    }

    /// Takes the profile's model, system prompt, preset and tools, and keeps the conversation.
    pub fn use_profile(self, name: &str) -> Result<()> {
        self.0.act_on_all(|sessions, with| {
            let config = with.defaults.config();
            let profile = config.profiles.get(name)?.clone();
            profile.check_tools(&config.mcp)?;
            profile.spec(None).map_or(Ok(()), |spec| move_session(&spec, sessions, with))?;
            let open = sessions.current_mut();
            let mut choices = open.choices();
            with.defaults.apply_profile(&mut choices, &profile);
            open.change(choices, with);
            Ok(())
        })
    }

    /// The earlier model, if there is one, stays. A message that waited is handed back.
    pub fn cancel_fetch(self) {
        if let Some(asker) = self.0.services.models.cancel_fetch() {
            self.0.act_on_all(|sessions, with| loading::on_fetch_failed(asker, sessions, with));
        }
    }

    /// It applies from the next token, in every session.
    pub fn scale_adapter(self, index: usize, scale: f32) -> Result<()> {
        self.0.act(|_, with| with.models.scale_adapter(index, scale, &mut with.outbox))
    }

    /// Also leaves raw mode.
    pub fn choose_template(self, name: &str) -> Result<()> {
        self.0.act_on_all(|sessions, with| {
            let open = sessions.current_mut();
            let model = open.setup().model().context("choose a model first, with /model")?.clone();
            let is_local = model.server().is_none();
            ensure!(is_local, "the server applies its own template; change it there");
            with.models.templates.choose(&model.spec, name)?;
            open.stop_if_model_differs(with);
            if open.setup().effective().raw {
                let mut choices = open.choices();
                choices.layer.raw = Some(false);
                open.change(choices, with);
            }
            with.models.templates.remember(&model.spec)
        })
    }
}

fn use_spec(spec: &str, sessions: &mut OpenSessions, with: &mut Services) -> Result<()> {
    let id = sessions.current().id();
    if let Some(model) = with.models.choose(&ModelSpec::parse(spec)?, id)? {
        loading::on_fetched(model, id, sessions, with);
    }
    Ok(())
}

/// Says so if that changes where the session's text goes.
fn move_session(spec: &str, sessions: &mut OpenSessions, with: &mut Services) -> Result<()> {
    let server =
        |model: Option<&Resolved>, with: &Services| with.models.source().server_of(model?).ok()?;
    let before = server(sessions.current().setup().model(), with);
    use_spec(spec, sessions, with)?;
    match server(sessions.current().setup().model(), with) {
        now if now == before => {}
        Some(server) => with.outbox.notice(format!("This session now goes to {server}")),
        None => with.outbox.notice("This session is back on this machine"),
    }
    Ok(())
}
