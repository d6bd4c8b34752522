//! The values that a command's argument can take, for completion and for asking.

use std::collections::HashMap;

use super::commands::{Action, Call, Command, SessionAction};
use super::overlay::{Item, Picker, tools};
use super::paths::{completions, file_name};
use super::text::counted;
use super::theme::Theme;
use crate::app::{App, OWN_TEMPLATE, SETTING_NAMES};
use crate::chat::NAMED_TEMPLATES;
use crate::config::Profile;
use crate::sampling::{Key, Settings};

const SMALLEST_SIZE_OFFERED: usize = 512;

pub fn suggest(app: &mut App, action: Action) -> Vec<Item> {
    let item = |value: &str, detail: &str| Item::new(value, detail, Call::new(action, value));
    let setting =
        |key: Key| item(key.name(), key.help()).tagged(app.settings().sampling.format(key));
    match action {
        Action::Set => Key::all()
            .map(setting)
            .chain(SETTING_NAMES.map(|(name, help)| item(name, help)))
            .collect(),
        Action::Reset => {
            Key::all().filter(|&key| app.settings().differs_from_preset(key)).map(setting).collect()
        }
        Action::Preset => presets(app),
        Action::Profile => {
            let described = |profile: &Profile| {
                let parts = [profile.spec(None), profile.preset.clone(), profile.system.clone()];
                let is_in_use = app.session().settings.profile.as_ref() == Some(&profile.name);
                item(&profile.name, &Vec::from_iter(parts.into_iter().flatten()).join(" · "))
                    .tagged(if is_in_use { "in use" } else { "" })
            };
            app.config().profiles.iter().map(described).collect()
        }
        Action::Theme => Theme::names().map(|name| item(name, "")).collect(),
        Action::System => {
            let present = app.settings().system.as_deref().unwrap_or("Write one, of any length");
            let edit = Item::new("Edit…", present, Action::EditSystem.into());
            let named = app.config().system_prompts.iter().map(|(name, text)| item(name, text));
            [edit].into_iter().chain(named).chain([item("none", "No system prompt")]).collect()
        }
        Action::Keep => vec![
            item("auto", "The system prompt, the opening and pinned messages"),
            item("-1", "The whole first prompt too"),
        ],
        Action::ContextSize => {
            let (now, trained) =
                app.model_info().map_or((0, 0), |info| (info.window, info.trained_window));
            let sizes =
                std::iter::successors(Some(SMALLEST_SIZE_OFFERED), |size| size.checked_mul(2));
            let sizes = sizes.take_while(|&size| size <= trained);
            let sizes = sizes.map(|size| {
                item(&size.to_string(), "").tagged(if size == now { "now" } else { "" })
            });
            [item("auto", "What suits the model and this machine")]
                .into_iter()
                .chain(sizes)
                .collect()
        }
        Action::Template => {
            let raw = item("raw", "No template: the model continues your text");
            let named = NAMED_TEMPLATES.iter().map(|named| item(named.name, named.used_by));
            let own =
                (!app.lacks_template()).then(|| item(OWN_TEMPLATE, "The one in the model's file"));
            own.into_iter().chain([raw]).chain(named).collect()
        }
        Action::Session(SessionAction::Export) => {
            let label = app.session().label();
            vec![
                item(&file_name(&label, "md"), "Markdown: this branch, to read"),
                item(&file_name(&label, "json"), "JSON: everything, to import again"),
            ]
        }
        Action::Session(SessionAction::Import) => {
            let here = completions("").into_iter();
            here.filter(|path| path.to_lowercase().ends_with(".json"))
                .map(|path| item(&path, ""))
                .collect()
        }
        Action::Open => sessions(app),
        Action::Tools => tools::items(app),
        Action::Summary => vec![
            item("clear", "Remove the summary"),
            item("on", "Write one before a swap drops turns"),
            item("off", "Write none, except by /compact"),
        ],
        _ => Vec::new(),
    }
}

/// A title that several sessions share cannot open one of them, so those go by their ids.
fn sessions(app: &mut App) -> Vec<Item> {
    // A store that cannot be read says why when a name is opened.
    let sessions = app.sessions().list().unwrap_or_default();
    let mut uses = HashMap::<_, usize>::new();
    for entry in &sessions {
        *uses.entry(entry.summary.label().to_lowercase()).or_default() += 1;
    }
    let items = sessions.iter().map(|entry| {
        let (session, label) = (&entry.summary, entry.summary.label());
        let unique = session.name.is_some() || uses[&label.to_lowercase()] == 1;
        let call =
            Call::new(Action::Open, if unique { label.into() } else { session.id.to_string() });
        let item = Item::new(label, "", call).tagged(counted(session.messages, "message"));
        Item { warm: Some(entry.warm), ..item }
    });
    items.collect()
}

/// Each preset with what it sets.
fn presets(app: &App) -> Vec<Item> {
    let (presets, current) = (&app.config().presets, app.settings().preset.as_deref());
    let item = |name: &str, detail: String| {
        let tag = if current.unwrap_or("none") == name { "in use" } else { "" };
        Item::new(name, detail, Call::new(Action::Preset, name)).tagged(tag)
    };
    let named = presets.names().filter_map(|name| {
        let layer = presets.get(name).ok()?;
        let (values, defaults) = (Settings::layered([layer]), Settings::default());
        let set = Key::all().filter(|&key| match key {
            Key::Param(param) => layer.get(param).is_some(),
            _ => values.format(key) != defaults.format(key),
        });
        let set: Vec<_> = set.map(|key| format!("{} {}", key.name(), values.format(key))).collect();
        Some(item(name, set.join(", ")))
    });
    named.chain([item("none", "The model's own values, and the config file's".into())]).collect()
}

/// Asks in an overlay, so that the draft stays as it is.
pub fn ask(app: &mut App, command: &'static Command) -> Picker {
    let typed = |text: &str| Item::new(text, "", Call::new(command.action, text));
    let picker = Picker::new(command.usage(), suggest(app, command.action));
    let literal = matches!(command.action, Action::Keep | Action::ContextSize | Action::Session(_));
    let no_profiles =
        (command.action == Action::Profile).then(|| app.config().profiles.check_any());
    let problem = no_profiles.and_then(Result::err).map(|error| error.to_string());
    picker.with_free_text(command.help, typed).literal(literal).with_problem(problem)
}
