//! The bar that finds text in the transcript. It takes the composer's place.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::{Outcome, Overlay};
use crate::app::App;
use crate::tui::commands::{Action, Scope};
use crate::tui::composer::Composer;
use crate::tui::look::Look;
use crate::tui::paint;
use crate::tui::text::grouped;
use crate::tui::transcript::{Place, Search, Transcript};

const LONGEST_QUERY: usize = 300;

#[derive(Default)]
pub struct Find {
    query: Composer,
    search: Search,
    found: Vec<Place>,
    current: usize,
    /// The match that the transcript was last taken to.
    shown: Option<Place>,
    area: Rect,
}

impl Find {
    pub fn new(query: &str) -> Self {
        let mut find = Self::default();
        find.type_text(query);
        find
    }
}

impl Overlay for Find {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Lists, Scope::Writing]
    }

    fn replaces_composer(&self) -> bool {
        true
    }

    fn type_text(&mut self, text: &str) -> bool {
        let draft = &mut self.query.draft;
        let line = text.split(['\r', '\n']).next().unwrap_or_default();
        let room = LONGEST_QUERY.saturating_sub(draft.shown().len());
        draft.replace(draft.cursor()..draft.cursor(), &line[..line.floor_char_boundary(room)]);
        true
    }

    fn act(&mut self, action: Action) -> Outcome {
        let count = self.found.len().max(1);
        match action {
            Action::Previous | Action::Choose | Action::Find => {
                self.current = (self.current + count - 1) % count
            }
            Action::Next => self.current = (self.current + 1) % count,
            Action::PageUp | Action::PageDown => return Outcome::Also(action.into()),
            Action::Edit(edit) if edit.keeps_to_one_line() => self.query.edit(edit),
            _ => {}
        }
        Outcome::Stay
    }

    fn follow(&mut self, app: &mut App, transcript: &mut Transcript) {
        let (tree, query) = (&app.session().tree, self.query.draft.shown());
        if self.search.query() != query {
            self.found = self.search.run(tree, query, transcript.is_plain());
            self.current = self.found.len().saturating_sub(1);
            self.shown = None;
            transcript.clear_match();
        }
        if let Some(&place) = self.found.get(self.current)
            && self.shown.replace(place) != Some(place)
        {
            transcript.show_match(tree, place, query);
        }
    }

    fn layout(&mut self, room: Rect, _: &Look) {
        self.area = room;
        self.query.layout(room.width.saturating_sub(4).into());
    }

    fn draw(&self, buffer: &mut Buffer, look: &Look) -> Option<Position> {
        let theme = &look.theme;
        let mut title = Line::from("Find".bold());
        match self.found.len() {
            _ if self.search.query().is_empty() => {}
            0 => title.push_span(Span::styled(" · no match", theme.error)),
            all => title.push_span(format!(" · {} of {}", grouped(self.current + 1), grouped(all))),
        }
        let hints =
            [(Action::Previous, "earlier"), (Action::Next, "later"), (Action::Stop, "close")];
        let hints = look.hints(&hints, self.area.width.saturating_sub(6).into());
        let inside = paint::frame(buffer, self.area, theme.accent, title, hints);
        if self.query.is_empty() {
            let invitation = Span::styled("Text in this conversation", theme.muted);
            paint::lines(buffer, inside, [Line::from(invitation)]);
        }
        self.query.draw(buffer, inside, theme)
    }
}
