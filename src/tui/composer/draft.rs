//! The text being written: cursor, undo, and mentions of files, and long texts folded to a label.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::folds::Folds;
use crate::app::split_slash;
use crate::chat::attachment;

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
    /// Where each `@` that came from the keyboard is, in order.
    mentions: Vec<usize>,
}

impl State {
    fn splice(&mut self, bytes: Range<usize>, text: &str) {
        self.mentions.retain(|at| !bytes.contains(at));
        for at in self.mentions.iter_mut().filter(|at| **at >= bytes.end) {
            *at = *at + text.len() - bytes.len();
        }
        self.cursor = bytes.start + text.len();
        self.shown.replace_range(bytes, text);
    }
}

#[derive(Debug, Default)]
pub struct Draft {
    state: State,
    undo: Vec<State>,
    redo: Vec<State>,
    folds: Folds,
    killed: String,
    /// The last change typed part of a word, so the next letter joins its undo step.
    typing: bool,
}

impl Draft {
    /// The text with labels in place of large pastes and files.
    pub fn shown(&self) -> &str {
        &self.state.shown
    }

    pub fn cursor(&self) -> usize {
        self.state.cursor
    }

    /// The text as it would be sent.
    pub fn text(&self) -> String {
        self.folds.unfold(self.shown())
    }

    /// Where each label is, in order.
    pub fn labels(&self) -> Vec<Range<usize>> {
        self.folds.labels(self.shown())
    }

    /// Each typed `@` that starts a word outside code and commands, with the rest of its line.
    pub fn mentions(&self) -> impl DoubleEndedIterator<Item = (usize, &str)> {
        let shown = self.shown();
        let counts = move |at: &&usize| {
            let before = &shown[..**at];
            before.chars().next_back().is_none_or(|c| c.is_whitespace() || "(（，：".contains(c))
                && before.matches('`').count().is_multiple_of(2)
                && split_slash(shown).is_none()
        };
        let line = move |&at: &usize| (at, shown[at + 1..].lines().next().unwrap_or_default());
        self.state.mentions.iter().filter(counts).map(line)
    }

    /// The mention that is being typed, as far as the cursor.
    pub fn mention_at_cursor(&self) -> Option<(usize, &str)> {
        let (at, line) = self.mentions().rfind(|(at, _)| *at < self.cursor())?;
        Some((at, line.get(..self.cursor() - at - 1)?))
    }

    /// Makes plain text of the mentions that `which` picks by their place.
    pub fn forget_mentions(&mut self, which: impl Fn(usize) -> bool) {
        self.state.mentions.retain(|&at| !which(at));
    }

    /// Puts a file, as [`attachment::block`] made it, in place of the mention at `bytes`.
    pub fn attach(&mut self, bytes: Range<usize>, block: &str) {
        let Some(&file) = attachment::split(block).0.first() else { return };
        let label = self.folds.add_file(file, &format!("@{}", file.name), &self.state.shown);
        let past = self.cursor().saturating_sub(bytes.end);
        self.replace(bytes, &label);
        self.state.cursor += past;
    }

    /// Replaces everything, as one step that can be undone.
    pub fn set(&mut self, text: &str) {
        let shown = self.folds.fold_message(text, EDITABLE_BYTES);
        self.replace(0..self.shown().len(), &shown);
    }

    pub fn type_char(&mut self, typed: char) {
        // The space that completion puts after a file gives way to punctuation.
        let space_after =
            |label: &Range<usize>| self.shown().get(label.end..self.cursor()) == Some(" ");
        if "?!,".contains(typed) && self.labels().iter().any(space_after) {
            self.delete(Motion::Left);
        }
        let (at, text) = (self.cursor(), typed.to_string());
        if self.typing {
            self.state.splice(at..at, &text);
        } else {
            self.replace(at..at, &text);
        }
        if typed == '@' {
            self.state.mentions.push(at);
            self.state.mentions.sort_unstable();
        }
        self.typing = !typed.is_whitespace();
    }

    pub fn paste(&mut self, text: &str) {
        // Terminals send a line end as CR, LF or both.
        let mut text = text.replace("\r\n", "\n").replace('\r', "\n");
        if text.len() > FOLD_BYTES || text.lines().count() > FOLD_LINES {
            text = self.folds.add_paste(&text);
        }
        self.replace(self.cursor()..self.cursor(), &text);
    }

    pub fn replace(&mut self, bytes: Range<usize>, text: &str) {
        if self.undo.len() == UNDO_DEPTH {
            self.undo.remove(0);
        }
        self.undo.push(self.state.clone());
        self.redo.clear();
        self.typing = false;
        self.state.splice(bytes, text);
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
            self.killed = self.folds.unfold(&self.shown()[bytes.clone()]);
        }
        self.replace(bytes, "");
    }

    pub fn yank(&mut self) {
        let killed = self.killed.clone();
        if attachment::split(&killed).0.is_empty() {
            return self.paste(&killed);
        }
        let shown = self.folds.fold_message(&killed, EDITABLE_BYTES);
        self.replace(self.cursor()..self.cursor(), &shown);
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
        match self.labels().into_iter().find(|label| label.start < byte && byte < label.end) {
            Some(label) if byte < self.cursor() => label.start,
            Some(label) => label.end,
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
