//! The results of a search of the hub. It opens at once, and fills when the hub has answered.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::lists;
use super::picker::Picker;
use super::view::{Outcome, Overlay};
use crate::app::{App, SearchResult, Update};
use crate::engine::EngineOptions;
use crate::tui::commands::{Action, Scope};
use crate::tui::look::Look;

pub struct HubSearch {
    picker: Picker,
    words: String,
    /// What a model has to fit under.
    options: EngineOptions,
}

impl HubSearch {
    pub fn new(app: &App, words: &str) -> Self {
        app.search_models(words);
        let picker = Picker::new(format!("On huggingface.co: {words}"), Vec::new())
            .with_hints(&[(Action::Choose, "download"), (Action::Stop, "close")])
            .waiting("Searching…");
        Self { picker, words: words.into(), options: app.config().engine_options() }
    }
}

impl Overlay for HubSearch {
    fn scopes(&self) -> &'static [Scope] {
        self.picker.scopes()
    }

    fn type_text(&mut self, text: &str) -> bool {
        self.picker.type_text(text)
    }

    fn act(&mut self, action: Action) -> Outcome {
        self.picker.act(action)
    }

    fn update(&mut self, update: &Update) -> Outcome {
        if let Update::Searched(SearchResult { words, found, capacity }) = update
            && *words == self.words
        {
            let repos = found.as_deref().unwrap_or_default();
            let items = lists::offers(repos, capacity.under(&self.options));
            let mut offers = repos.iter().flat_map(|repo| repo.offers.iter().flatten());
            let usual = offers.find(|offer| offer.is_default).map(|it| lists::local(&it.spec));
            let usual = items.iter().position(|item| Some(&item.call) == usual.as_ref());
            self.picker.fill(items);
            self.picker.preselect(usual.unwrap_or(0));
            let none =
                repos.is_empty().then(|| "No GGUF repository matches; try fewer words".into());
            self.picker.set_problem(found.clone().err().or(none));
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
