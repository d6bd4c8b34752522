//! Tells a paste from typing on a terminal that does not mark pastes.
//!
//! Scripts write `"text\r"` or `"/new\rtext\r"` at once and mean it as typing, so only a line end
//! with more text behind it, and no command on either side, shows a paste.

use std::collections::VecDeque;

use crossterm::event::{Event, KeyCode, KeyModifiers};

use crate::tui::commands::Call;
use crate::tui::paths::dropped;

/// A longer line is put in at once, since each key costs as much as the text in the composer.
const LONGEST_TYPED_LINE: usize = 8000;

/// Takes the paste that `events` start with, if they do. `starts_command` tells whether a line,
/// typed into the composer as it is, would be a command.
pub fn take_paste(
    events: &mut VecDeque<Event>,
    starts_command: impl Fn(&str) -> bool,
) -> Option<String> {
    let text = || events.iter().map_while(character).fuse();
    let (mut rest, in_line) = (text(), |typed: &char| *typed != '\r');
    let line: String = rest.by_ref().take_while(in_line).collect();
    let next: String = rest.skip_while(|c| c.is_whitespace()).take_while(in_line).collect();
    let is_typed =
        next.is_empty() || starts_command(&line) || matches!(Call::parse(&next), Some(Ok(_)));
    let count = match is_typed {
        true => Some(line.chars().count())
            .filter(|&count| count > LONGEST_TYPED_LINE || dropped(&line, false).is_some())?,
        false => text().count(),
    };
    Some(events.drain(..count).filter_map(|event| character(&event)).collect())
}

pub fn ends_line(event: &Event) -> bool {
    character(event).is_none_or(|typed| typed == '\r')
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_behind_another_key_is_no_paste() {
        let keys = [KeyCode::F(1), KeyCode::Char('a'), KeyCode::Enter, KeyCode::Char('b')];
        let mut events: VecDeque<_> = keys.map(|key| Event::Key(key.into())).into();
        assert_eq!(take_paste(&mut events, |_| false), None);
        events.pop_front();
        assert_eq!(take_paste(&mut events, |_| false).as_deref(), Some("a\rb"));
    }
}
