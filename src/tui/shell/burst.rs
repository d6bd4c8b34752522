//! Tells a paste from typing on a terminal that does not mark pastes.
//!
//! Scripts write `"text\r"` or `"/new\rtext\r"` at once and mean it as typing, so only a line end
//! with more text behind it, and no command on either side, shows a paste.

use std::collections::VecDeque;

use crossterm::event::{Event, KeyCode, KeyModifiers};

use super::{Focus, Ui};
use crate::app::split_slash;
use crate::tui::commands::Call;

/// A longer line is put in at once, since each key costs as much as the whole draft.
const LONGEST_TYPED_LINE: usize = 8000;

impl Ui {
    /// Takes events that arrived together, until none is left or one has an effect.
    pub fn burst(&mut self, events: &mut VecDeque<Event>) {
        let mut starts_line = true;
        while self.effects.is_empty() {
            if starts_line && let Some(count) = self.pasted(events) {
                let text = events.drain(..count).filter_map(|event| character(&event)).collect();
                self.input(Event::Paste(text));
            }
            let Some(event) = events.pop_front() else { return };
            starts_line = character(&event).is_none_or(|typed| typed == '\r');
            self.input(event);
        }
    }

    /// How many of the first events are a paste.
    fn pasted(&self, events: &VecDeque<Event>) -> Option<usize> {
        if self.focus != Focus::Composer || !self.overlays.is_empty() {
            return None;
        }
        let text = || events.iter().map_while(character);
        let (mut rest, in_line) = (text(), |typed: &char| *typed != '\r');
        let line: String = rest.by_ref().take_while(in_line).collect();
        let next: String = rest.skip_while(|c| c.is_whitespace()).take_while(in_line).collect();
        let is_typed = next.is_empty()
            || split_slash(&format!("{}{line}", self.composer.draft.shown())).is_some()
            || matches!(Call::parse(&next), Some(Ok(_)));
        match is_typed {
            true => Some(line.chars().count()).filter(|&count| count > LONGEST_TYPED_LINE),
            false => Some(text().count()),
        }
    }
}

/// The character of pasted text that a terminal reports as this event.
fn character(event: &Event) -> Option<char> {
    let key = event.as_key_press_event()?;
    match (key.code, key.modifiers - KeyModifiers::SHIFT) {
        (KeyCode::Char(typed), KeyModifiers::NONE) => Some(typed),
        (KeyCode::Char('j'), KeyModifiers::CONTROL) => Some('\n'),
        (KeyCode::Enter, _) if key.modifiers.is_empty() => Some('\r'),
        (KeyCode::Tab, KeyModifiers::NONE) => Some('\t'),
        _ => None,
    }
}
