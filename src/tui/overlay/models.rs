//! The list of models. It opens at once, and fills when the app has looked through the disk.

use std::path::Path;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::picker::Picker;
use super::view::{Outcome, Overlay};
use super::{Item, lists};
use crate::app::{App, ModelList, Update};
use crate::engine::EngineOptions;
use crate::models::{Resolved, catalogue_for};
use crate::tui::commands::{Action, Call, Scope};
use crate::tui::look::Look;

const PLACEHOLDER: &str = "Type to search here or on the hub, or give a path or owner/repo[:quant]";

pub struct Models {
    picker: Picker,
    /// The word that `/model` was given, until the list has come.
    wanted: Option<String>,
    /// The row to start on, until the list has come.
    selecting: Option<Call>,
    /// What a model has to fit under.
    options: EngineOptions,
    servers: Vec<Item>,
}

impl Models {
    pub fn new(app: &App, problem: Option<String>) -> Self {
        app.list_models();
        let problem = problem.or_else(|| app.library().problems().into_iter().next());
        let elsewhere = |text: &str| match text.contains(['/', '\\']) || Path::new(text).exists() {
            true => Item::new(text, "Open this file, or fetch this repository", lists::local(text)),
            false => {
                let search = Call::new(Action::SearchModels, text);
                Item::new(text, "Search huggingface.co for this", search)
            }
        };
        let mut picker = Picker::new("Choose a model", Vec::new());
        if let Some(server) = app.session_model().and_then(Resolved::server).map(String::from) {
            picker = picker.with_free_text(PLACEHOLDER, move |text| {
                let call = Call::new(Action::LoadModel, Resolved::served(&server, text).spec);
                Item::new(text, format!("Use the model of this name on {server}"), call)
            });
        }
        let picker = picker
            .with_free_text(PLACEHOLDER, elsewhere)
            .waiting("Looking for the models on this machine…")
            .with_problem(problem);
        let servers = lists::servers(&app.servers(), app.session_model());
        Self {
            picker,
            wanted: None,
            selecting: None,
            options: app.config().engine_options(),
            servers,
        }
    }

    pub fn selecting(self, selecting: Option<Call>) -> Self {
        Self { selecting, ..self }
    }

    pub fn containing(app: &App, word: &str) -> Self {
        let mut list = Self { wanted: Some(word.into()), ..Self::new(app, None) };
        list.picker.type_text(word);
        list
    }
}

impl Overlay for Models {
    fn scopes(&self) -> &'static [Scope] {
        self.picker.scopes()
    }

    fn type_text(&mut self, text: &str) -> bool {
        self.wanted = None;
        self.picker.type_text(text)
    }

    fn act(&mut self, action: Action) -> Outcome {
        self.picker.act(action)
    }

    fn update(&mut self, update: &Update) -> Outcome {
        let Update::Models(ModelList { local, loaded, capacity, .. }) = update else {
            return Outcome::Stay;
        };
        let is_in = |name: &str, word: &str| name.to_lowercase().contains(&word.to_lowercase());
        let is_unknown = |word: &String| !local.iter().any(|model| is_in(&model.name, word));
        if let Some(word) = self.wanted.take().filter(is_unknown) {
            return Outcome::Run(Call::new(Action::LoadModel, word));
        }
        let loaded = loaded.map(|index| &local[index]);
        let capacity = capacity.under(&self.options);
        let mut items = lists::models(local, loaded, &catalogue_for(capacity), capacity);
        // Never first, where a stray Enter would choose one.
        let place = if local.is_empty() { items.len() } else { local.len() };
        items.splice(place..place, self.servers.iter().cloned());
        let row = self.selecting.take().and_then(|call| items.iter().position(|i| i.call == call));
        self.picker.fill(items);
        if let Some(row) = row {
            self.picker.preselect(row);
        }
        Outcome::Stay
    }

    fn layout(&mut self, room: Rect, look: &Look) {
        self.picker.layout(room, look);
    }

    fn draw(&self, buffer: &mut Buffer, look: &Look) -> Option<Position> {
        self.picker.draw(buffer, look)
    }
}
