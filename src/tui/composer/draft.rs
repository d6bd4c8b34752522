//! The text being written: cursor, undo, and large pastes folded to a label.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use crate::tui::text::counted;

const UNDO_DEPTH: usize = 200;
/// A paste past either of these folds.
const FOLD_LINES: usize = 12;
const FOLD_BYTES: usize = 1500;
/// Text that is put in to be edited folds only when wrapping it would slow typing.
const EDITABLE_BYTES: usize = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Left,
    Right,
    WordLeft,
    WordRight,
    LineStart,
    LineEnd,
}

#[derive(Clone, Debug, Default)]
struct State {
    shown: String,
    cursor: usize,
}

#[derive(Debug, Default)]
pub struct Draft {
    state: State,
    undo: Vec<State>,
    redo: Vec<State>,
    /// Each label and the text that it stands for.
    folds: Vec<(String, String)>,
    killed: String,
    /// The last change typed part of a word, so the next letter joins its undo step.
    typing: bool,
}

impl Draft {
    /// The text with labels in place of large pastes.
    pub fn shown(&self) -> &str {
        &self.state.shown
    }

    pub fn cursor(&self) -> usize {
        self.state.cursor
    }

    /// The text as it would be sent.
    pub fn text(&self) -> String {
        self.unfolded(0..self.shown().len())
    }

    fn unfolded(&self, bytes: Range<usize>) -> String {
        let (mut text, mut at) = (String::new(), bytes.start);
        for (label, content) in self.folds() {
            if label.start >= at && label.end <= bytes.end {
                text.extend([&self.shown()[at..label.start], content]);
                at = label.end;
            }
        }
        text + &self.shown()[at..bytes.end]
    }

    /// Where each label is, in order, and what it stands for.
    pub fn folds(&self) -> Vec<(Range<usize>, &str)> {
        let found = self.folds.iter().filter_map(|(label, content)| {
            let at = self.shown().find(label.as_str())?;
            Some((at..at + label.len(), content.as_str()))
        });
        let mut found: Vec<_> = found.collect();
        found.sort_by_key(|(label, _)| label.start);
        found
    }

    /// Replaces everything, as one step that can be undone.
    pub fn set(&mut self, text: &str) {
        let shown = if text.len() > EDITABLE_BYTES { self.fold(text) } else { text.into() };
        self.replace(0..self.shown().len(), &shown);
    }

    pub fn type_char(&mut self, typed: char) {
        if self.typing {
            self.state.shown.insert(self.state.cursor, typed);
            self.state.cursor += typed.len_utf8();
        } else {
            self.replace(self.cursor()..self.cursor(), typed.encode_utf8(&mut [0; 4]));
        }
        self.typing = !typed.is_whitespace();
    }

    pub fn paste(&mut self, text: &str) {
        // Terminals send a line end as CR, LF or both.
        let mut text = text.replace("\r\n", "\n").replace('\r', "\n");
        if text.len() > FOLD_BYTES || text.lines().count() > FOLD_LINES {
            text = self.fold(&text);
        }
        self.replace(self.cursor()..self.cursor(), &text);
    }

    fn fold(&mut self, text: &str) -> String {
        let size = match text.lines().count() {
            1 => counted(text.chars().count(), "character"),
            lines => counted(lines, "line"),
        };
        let label = format!("[Paste {}: {size}]", self.folds.len() + 1);
        self.folds.push((label.clone(), text.into()));
        label
    }

    pub fn replace(&mut self, bytes: Range<usize>, text: &str) {
        if self.undo.len() == UNDO_DEPTH {
            self.undo.remove(0);
        }
        self.undo.push(self.state.clone());
        self.redo.clear();
        self.typing = false;
        self.state.cursor = bytes.start + text.len();
        self.state.shown.replace_range(bytes, text);
    }

    pub fn go(&mut self, motion: Motion) {
        self.place(self.target(motion));
    }

    /// Puts the cursor at `byte`, or at the edge of the label there.
    pub fn place(&mut self, byte: usize) {
        self.state.cursor = self.outside_labels(byte);
        self.typing = false;
    }

    pub fn delete(&mut self, motion: Motion) {
        let target = self.outside_labels(self.target(motion));
        let bytes = target.min(self.cursor())..target.max(self.cursor());
        if bytes.is_empty() {
            return;
        }
        if !matches!(motion, Motion::Left | Motion::Right) {
            self.killed = self.unfolded(bytes.clone());
        }
        self.replace(bytes, "");
    }

    pub fn yank(&mut self) {
        self.paste(&self.killed.clone());
    }

    pub fn undo(&mut self) {
        self.typing = false;
        self.redo.extend(self.undo.pop().map(|state| std::mem::replace(&mut self.state, state)));
    }

    pub fn redo(&mut self) {
        self.typing = false;
        self.undo.extend(self.redo.pop().map(|state| std::mem::replace(&mut self.state, state)));
    }

    fn outside_labels(&self, byte: usize) -> usize {
        match self.folds().into_iter().find(|(label, _)| label.start < byte && byte < label.end) {
            Some((label, _)) if byte < self.cursor() => label.start,
            Some((label, _)) => label.end,
            None => byte,
        }
    }

    fn target(&self, motion: Motion) -> usize {
        let (before, after) = self.shown().split_at(self.cursor());
        let is_word = |c: char| !c.is_whitespace();
        match motion {
            Motion::Left => before.len() - before.graphemes(true).next_back().map_or(0, str::len),
            Motion::Right => before.len() + after.graphemes(true).next().map_or(0, str::len),
            Motion::WordLeft => before.trim_end().trim_end_matches(is_word).len(),
            Motion::WordRight => {
                self.shown().len() - after.trim_start().trim_start_matches(is_word).len()
            }
            Motion::LineStart => before.rfind('\n').map_or(0, |end| end + 1),
            Motion::LineEnd => before.len() + after.find('\n').unwrap_or(after.len()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn typed(text: &str) -> Draft {
        let mut draft = Draft::default();
        text.chars().for_each(|c| draft.type_char(c));
        draft
    }

    #[test]
    fn deleting_takes_a_whole_grapheme() {
        let mut draft = typed("a👩‍👩‍👧e\u{301}");
        draft.delete(Motion::Left);
        draft.delete(Motion::Left);
        assert_eq!(draft.text(), "a");
    }

    #[test]
    fn undo_goes_back_a_word_at_a_time() {
        let mut draft = typed("one two");
        draft.undo();
        assert_eq!(draft.text(), "one ");
        draft.redo();
        assert_eq!(draft.text(), "one two");
    }

    #[test]
    fn killed_text_can_be_yanked() {
        let mut draft = typed("one two");
        draft.delete(Motion::WordLeft);
        draft.go(Motion::LineStart);
        draft.yank();
        assert_eq!(draft.text(), "twoone ");
    }

    #[test]
    fn a_large_paste_is_one_unit_that_sends_whole() {
        let mut draft = typed("see ");
        draft.paste(&"a\r\nb\rc\n".repeat(10));
        assert_eq!(draft.shown(), "see [Paste 1: 30 lines]");
        let whole = format!("see {}", "a\nb\nc\n".repeat(10));
        assert_eq!(draft.text(), whole);
        draft.delete(Motion::WordLeft);
        assert_eq!(draft.text(), "see ");
        draft.undo();
        draft.go(Motion::Left);
        assert_eq!((draft.cursor(), draft.text()), (4, whole));
    }
}
