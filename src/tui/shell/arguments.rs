//! The values that a command's argument can take, for completion and for asking.

use super::Ui;
use crate::app::{App, SETTING_NAMES};
use crate::sampling::Key;
use crate::tui::commands::{Action, Call, Command};
use crate::tui::overlay::{Item, Picker};
use crate::tui::text::counted;
use crate::tui::theme::Theme;

pub(super) fn suggest(app: &mut App, action: Action) -> Vec<Item> {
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
        Action::Theme => Theme::names().map(|name| item(name, "")).collect(),
        Action::System => {
            let named = app.config().system_prompts.iter().map(|(name, text)| item(name, text));
            named.chain([item("none", "No system prompt")]).collect()
        }
        Action::Open => {
            // A store that cannot be read says why when a name is opened.
            let sessions =
                app.sessions().unwrap_or_default().into_iter().map(|entry| entry.summary);
            let items = sessions.map(|session| {
                let name = session.name.clone().unwrap_or(session.id.to_string());
                Item::new(session.label(), "", Call::new(action, name))
                    .tagged(counted(session.messages, "message"))
            });
            items.collect()
        }
        _ => Vec::new(),
    }
}

impl Ui {
    /// In an overlay, so that the draft stays as it is.
    pub(super) fn ask_for_argument(&mut self, command: &'static Command) {
        let typed = |text: &str| Item::new(text, "", Call::new(command.action, text));
        let picker = Picker::new(command.usage(), suggest(&mut self.app, command.action));
        self.open(picker.with_free_text(command.help, typed));
    }
}
