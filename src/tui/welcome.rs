//! What an empty session shows: the few keys that matter.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::commands::Action;
use super::look::{Hint, Look};
use super::{paint, text};

const LESSONS: [Hint; 5] = [
    (Action::Send, "send a message"),
    (Action::Tune, "steer the reply while it is written"),
    (Action::Select, "go back to edit, branch or pin"),
    (Action::Palette, "find any command"),
    (Action::Help, "see every key"),
];

pub fn draw(buffer: &mut Buffer, area: Rect, Look { theme, keymap, .. }: &Look) {
    let mut lines = vec![
        Line::from(Span::styled("nkeep", theme.accent.bold())),
        Span::styled("Every chat is saved, and none runs out of room.", theme.muted).into(),
        Line::default(),
    ];
    let keys = LESSONS.iter().filter_map(|&(action, lesson)| Some((keymap.first(action)?, lesson)));
    let mut lessons: Vec<_> = keys.collect();
    lessons.insert(1, ("@".into(), "attach a file, an image or a folder"));
    lines.extend(lessons.into_iter().map(|(key, lesson)| {
        Line::from(vec![Span::styled(text::pad(&key, 11), theme.accent), lesson.into()])
    }));
    let width = lines.iter().map(Line::width).max().unwrap_or(0);
    paint::lines(buffer, paint::centred(area, width as u16, lines.len() as u16), lines);
}
