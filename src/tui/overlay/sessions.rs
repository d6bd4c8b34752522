//! Finding a session: by its name, or by what was said in it.

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::{Item, Outcome, Overlay, Picker};
use crate::app::{App, SessionEntry};
use crate::store::SearchHit;
use crate::tui::commands::{Action, Call, Scope, SessionAction};
use crate::tui::look::Look;
use crate::tui::text::{self, counted};
use crate::tui::transcript::Transcript;

const MOST_HITS: usize = 200;
/// A hit's row is mostly for its snippet.
const HIT_LABEL_COLUMNS: usize = 24;
const CHARS_BEFORE_MATCH: usize = 16;

pub struct Sessions {
    picker: Picker,
    /// Looks in the messages rather than the names.
    full_text: bool,
    /// The query that the items are for, the revision of the list, and the replies under way.
    read_for: Option<(String, u64, usize)>,
}

impl Sessions {
    pub fn by_name(letters: &str) -> Self {
        let in_text = |words: &str| {
            let call = Call::new(Action::Session(SessionAction::Search), words);
            Item::new(format!("Search every message for “{words}”"), "", call)
        };
        let mut picker = Picker::new("Sessions", Vec::new())
            .waiting("Reading the sessions")
            .with_free_text("Type to search; ● is warm: its KV cache is at hand", in_text);
        picker.type_text(letters);
        Self::new(picker, false)
    }

    pub fn by_text(words: &str) -> Self {
        let mut picker = Picker::new("Search every session", Vec::new())
            .fed_by_caller("Words that were written in it");
        picker.type_text(words);
        Self::new(picker, true)
    }

    fn new(picker: Picker, full_text: bool) -> Self {
        let picker = picker.one_row_each().with_hints(&[
            (Action::Choose, "open"),
            (Action::Session(SessionAction::Rename(None)), "rename"),
            (Action::Session(SessionAction::Delete(None)), "delete"),
            (Action::Stop, "close"),
        ]);
        Self { picker, full_text, read_for: None }
    }
}

impl Overlay for Sessions {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Sessions, Scope::Lists, Scope::Writing]
    }

    fn type_text(&mut self, text: &str) -> bool {
        self.picker.type_text(text)
    }

    fn act(&mut self, action: Action) -> Outcome {
        let selected = match self.picker.selected().map(|item| item.call.action) {
            Some(Action::Session(SessionAction::OpenAt(id, _))) => Some(id),
            _ => None,
        };
        let on_selected = match action {
            Action::Session(SessionAction::Rename(_)) => SessionAction::Rename(selected),
            Action::Session(SessionAction::Delete(_)) => SessionAction::Delete(selected),
            _ => return self.picker.act(action),
        };
        if selected.is_none() {
            return Outcome::Stay;
        }
        Outcome::Also(Action::Session(on_selected).into())
    }

    fn follow(&mut self, app: &mut App, _: &mut Transcript) {
        let query = if self.full_text { self.picker.query() } else { "" };
        let replies = app.background_replies() + usize::from(app.active_reply().is_some());
        let state = Some((query.to_owned(), app.sessions_revision(), replies));
        if self.read_for == state {
            return;
        }
        self.read_for = state;
        let now = Timestamp::now();
        let items = match self.full_text {
            true => app
                .sessions()
                .search(query, MOST_HITS)
                .map(|hits| hits.iter().map(|hit| hit_item(hit, app, now)).collect()),
            false => app
                .sessions()
                .list()
                .map(|all| all.iter().map(|entry| item(entry, app, now)).collect()),
        };
        self.picker.set_problem(items.as_ref().err().map(|error| format!("{error:#}")));
        self.picker.fill(items.unwrap_or_default());
    }

    fn layout(&mut self, room: Rect, look: &Look) {
        self.picker.layout(room, look);
    }

    fn draw(&self, buffer: &mut Buffer, look: &Look) -> Option<Position> {
        self.picker.draw(buffer, look)
    }
}

fn item(SessionEntry { summary, warm }: &SessionEntry, app: &App, now: Timestamp) -> Item {
    let open = Action::Session(SessionAction::OpenAt(summary.id, None));
    let title = if summary.name.is_some() { &summary.title } else { "" };
    let tag = format!("{}  {:>6}", counted(summary.messages, "message"), age(summary.updated, now));
    Item {
        warm: Some(*warm),
        status: app.session_status(summary.id),
        ..Item::new(summary.label(), title, open.into()).tagged(tag)
    }
}

fn hit_item(hit: &SearchHit, app: &App, now: Timestamp) -> Item {
    let SearchHit { session, message, snippet, highlight } = hit;
    let (before, found) = (&snippet[..highlight.start], &snippet[highlight.clone()]);
    let lead = match before.char_indices().nth_back(CHARS_BEFORE_MATCH) {
        Some((cut @ 1.., _)) => {
            let tail = &before[cut..];
            format!("…{}", tail.split_once(' ').map_or(tail, |(_, words)| words))
        }
        _ => before.into(),
    };
    let call = Call::new(Action::Session(SessionAction::OpenAt(session.id, *message)), found);
    let label = text::clip(session.label(), HIT_LABEL_COLUMNS);
    let item = Item::new(label, format!("{lead}{}", &snippet[highlight.start..]), call);
    Item {
        warm: Some(app.is_warm(session.id)),
        highlight: lead.len()..lead.len() + found.len(),
        ..item.tagged(age(session.updated, now))
    }
}

fn age(unix_millis: i64, now: Timestamp) -> String {
    const HOUR: i64 = 60;
    const DAY: i64 = 24 * HOUR;
    const YEAR: i64 = 365 * DAY;
    match now.as_millisecond().saturating_sub(unix_millis) / 60_000 {
        ..1 => "now".into(),
        minutes @ ..HOUR => format!("{minutes} min"),
        minutes @ ..DAY => format!("{} h", minutes / HOUR),
        minutes @ ..YEAR => format!("{} d", minutes / DAY),
        minutes => format!("{} y", minutes / YEAR),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_takes_its_largest_unit() {
        let ages =
            [-5, 0, 59, 60, 3000, 600_000].map(|min| age(-min * 60_000, Timestamp::UNIX_EPOCH));
        assert_eq!(ages, ["now", "now", "59 min", "1 h", "2 d", "1 y"]);
    }
}
