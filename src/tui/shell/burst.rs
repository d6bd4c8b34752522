//! Tells a paste from typing on a terminal that does not mark pastes.
//!
//! Scripts write `"text\r"` or `"/new\rtext\r"` at once and mean it as typing, so only a line end
//! with more text behind it, and no command on either side, shows a paste.

use std::collections::VecDeque;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};

use crate::tui::commands::{Call, Key};
use crate::tui::paths::dropped;

/// A longer line is put in at once, since each key costs as much as the text in the composer.
const LONGEST_TYPED_LINE: usize = 8000;
/// No one types this many keys at once.
const SHORTEST_PASTE: usize = 8;

/// The events of a burst, without the releases of keys that a Windows console reports.
pub fn presses(burst: &[Event]) -> VecDeque<Event> {
    let is_pasted = burst.iter().filter(|event| event.is_key_release()).count() >= SHORTEST_PASTE;
    let press = |(index, event): (usize, &Event)| {
        let Some(released) = event.as_key_release_event() else { return Some(event.clone()) };
        // A pasted character that the keyboard lacks comes as an Alt code: a release with no press.
        let before = burst[..index].last()?.as_key_press_event();
        let is_alt_code = is_pasted
            && released.code.as_char().is_some_and(|typed| !typed.is_ascii())
            && before.is_none_or(|pressed| pressed.code != released.code);
        is_alt_code.then(|| Event::Key(KeyEvent::from(released.code)))
    };
    let mut events: VecDeque<_> = burst.iter().enumerate().filter_map(press).collect();
    if !is_pasted {
        return events;
    }
    // That console marks no paste, and an `@path` in a pasted line must not attach the file.
    let line: String = events.iter().map_while(character).take_while(|&c| c != '\r').collect();
    let count = line.chars().count();
    if line.contains('@') && events.len() <= count + 1 {
        events.drain(..count);
        events.push_front(Event::Paste(line));
    }
    events
}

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
    let key = Key::from(event.as_key_press_event()?);
    match (key.code, key.modifiers) {
        (KeyCode::Char(typed), KeyModifiers::NONE) => Some(typed),
        // A Windows console reports a line feed as Ctrl+Enter.
        (KeyCode::Char('j') | KeyCode::Enter, KeyModifiers::CONTROL) => Some('\n'),
        (KeyCode::Enter, KeyModifiers::NONE) => Some('\r'),
        (KeyCode::Tab, KeyModifiers::NONE) => Some('\t'),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use crossterm::event::KeyEventKind::{Press, Release};

    use super::*;

    /// As a Windows console with an English keyboard reports `text`.
    fn from_console(text: &str) -> VecDeque<Event> {
        let events = |typed: char| {
            let code = if typed == '\r' { KeyCode::Enter } else { KeyCode::Char(typed) };
            let kinds = [Press, Release].into_iter().skip(usize::from(!typed.is_ascii()));
            kinds.map(move |kind| {
                Event::Key(KeyEvent::new_with_kind(code, KeyModifiers::NONE, kind))
            })
        };
        presses(&text.chars().flat_map(events).collect::<Vec<_>>())
    }

    #[test]
    fn a_paste_into_a_windows_console_is_taken_whole() {
        let text = "a naïve line\rand @another.txt\r";
        assert_eq!(take_paste(&mut from_console(text), |_| false).as_deref(), Some(text));
        assert_eq!(from_console("see @~/.netrc now"), [Event::Paste("see @~/.netrc now".into())]);
        assert_eq!(from_console("@"), [Event::Key(KeyCode::Char('@').into())]);
    }

    #[test]
    fn text_behind_another_key_is_no_paste() {
        let keys = [KeyCode::F(1), KeyCode::Char('a'), KeyCode::Enter, KeyCode::Char('b')];
        let mut events: VecDeque<_> = keys.map(|key| Event::Key(key.into())).into();
        assert_eq!(take_paste(&mut events, |_| false), None);
        events.pop_front();
        assert_eq!(take_paste(&mut events, |_| false).as_deref(), Some("a\rb"));
    }
}
