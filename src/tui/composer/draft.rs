//! The text being written, with its cursor, undo steps and mentions of files.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::folded::Folded;
use crate::app::split_slash;
use crate::chat::{Content, Part};

const READ_WHOLE: &str = "/whole ";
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
    text: Folded,
    cursor: usize,
    /// Where each `@` that came from the keyboard is, in order.
    mentions: Vec<usize>,
}

/// Text that an attachment will replace once it has been read. Any edit within it ends the claim.
#[derive(Clone, Debug)]
struct Claim {
    id: ClaimId,
    bytes: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClaimId(u64);

#[derive(Debug, Default)]
pub struct Draft {
    state: State,
    /// No part of the state, or undoing an attachment would read it again.
    claims: Vec<Claim>,
    claims_made: u64,
    undo: Vec<State>,
    redo: Vec<State>,
    killed: Folded,
    pastes: usize,
    revision: u64,
    /// The last change typed part of a word, so the next letter joins its undo step.
    typing: bool,
}

impl Draft {
    /// The text with labels in place of large pastes and files.
    pub fn shown(&self) -> &str {
        self.state.text.shown()
    }

    pub fn folded(&self) -> &Folded {
        &self.state.text
    }

    pub fn cursor(&self) -> usize {
        self.state.cursor
    }

    /// Changes whenever the text does.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// With pastes in full, and without the attachments.
    pub fn text(&self) -> String {
        self.state.text.text()
    }

    /// Outside code and commands, where a file can be attached.
    pub fn is_prose_at(&self, at: usize) -> bool {
        let shown = self.shown();
        let is_command = split_slash(shown).is_some() && self.whole_command().is_none();
        shown[..at].matches('`').count().is_multiple_of(2) && !is_command
    }

    /// Where `/whole ` stands before the first word. It is the one command that takes attachments.
    pub fn whole_command(&self) -> Option<Range<usize>> {
        let (shown, mut at) = (self.shown(), 0);
        for label in self.folded().labels() {
            if shown[at..label.start].trim().is_empty() {
                at = shown.len() - shown[label.end..].trim_start_matches(' ').len();
            } else {
                break;
            }
        }
        shown[at..].starts_with(READ_WHOLE).then_some(at..at + READ_WHOLE.len())
    }

    /// The message without its `/whole`, if it has that command and attachments.
    pub fn whole_request(&self) -> Option<Content> {
        let (command, mut request) = (self.whole_command()?, self.folded().clone());
        self.folded().attachments().next()?;
        request.splice(command, &Folded::default());
        Some(request.content())
    }

    /// Each typed `@` that starts a word of prose and is not being read, with the rest of its line
    /// as far as the next label.
    pub fn mentions(&self) -> impl DoubleEndedIterator<Item = (usize, &str)> {
        let shown = self.shown();
        let counts = move |at: &&usize| {
            let before = shown[..**at].chars().next_back();
            before.is_none_or(|c| c.is_whitespace() || "(（，：".contains(c))
                && self.is_prose_at(**at)
                && !self.claims.iter().any(|claim| claim.bytes.contains(*at))
        };
        let line = move |&at: &usize| {
            let label = self.folded().labels().find(|label| label.start > at);
            let plain = &shown[at + 1..label.map_or(shown.len(), |label| label.start)];
            (at, plain.lines().next().unwrap_or_default())
        };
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

    pub fn claim(&mut self, bytes: Range<usize>) -> ClaimId {
        self.claims_made += 1;
        let id = ClaimId(self.claims_made);
        self.claims.push(Claim { id, bytes });
        id
    }

    /// Where the claimed text is now. `None` once it has been changed.
    pub fn claimed(&self, id: ClaimId) -> Option<Range<usize>> {
        self.claims.iter().find(|claim| claim.id == id).map(|claim| claim.bytes.clone())
    }

    pub fn release(&mut self, id: ClaimId) {
        self.claims.retain(|claim| claim.id != id);
    }

    /// Puts a label for `parts` in place of `bytes`.
    pub fn attach(&mut self, bytes: Range<usize>, name: &str, parts: Content) {
        self.put_aside(bytes, &Folded::attached(parts, &format!("@{name}")));
    }

    pub fn remove(&mut self, bytes: Range<usize>) {
        self.put_aside(bytes, &Folded::default());
    }

    /// The cursor stays with the text around it, which the user may be typing.
    fn put_aside(&mut self, bytes: Range<usize>, text: &Folded) {
        let cursor = self.cursor();
        self.put(bytes.clone(), text);
        self.state.cursor = match cursor <= bytes.start {
            true => cursor,
            false => self.cursor() + cursor.saturating_sub(bytes.end),
        };
    }

    /// Replaces everything, as one step that can be undone.
    pub fn restore(&mut self, text: &Folded) {
        self.put(0..self.shown().len(), text);
    }

    pub fn set(&mut self, text: &str) {
        let text = self.editable(text);
        self.restore(&text);
    }

    pub fn fold(&mut self, message: &Content) -> Folded {
        let (mut text, mut attachments) = (Vec::new(), Vec::new());
        for part in message.parts() {
            match part {
                Part::Text(typed) => text.push(typed),
                attachment => attachments.push(attachment),
            }
        }
        self.editable(&text.join("\n\n")).with_attachments(attachments)
    }

    /// Takes [`Self::text`] back from an editor. An attachment goes if its mention was deleted.
    pub fn rewrite(&mut self, text: &str) {
        let old = self.folded().clone();
        let kept = old.attachments().filter(|(_, mention)| text.contains(mention));
        let text = self.editable(text).with_attachments(kept.flat_map(|(parts, _)| parts.parts()));
        self.restore(&text);
    }

    fn editable(&mut self, text: &str) -> Folded {
        if text.len() > EDITABLE_BYTES { self.fold_paste(text) } else { text.into() }
    }

    fn fold_paste(&mut self, text: &str) -> Folded {
        self.pastes += 1;
        Folded::paste(text, self.pastes)
    }

    pub fn type_char(&mut self, typed: char) {
        // The space that completion puts after a file gives way to punctuation.
        let space_after =
            |label: Range<usize>| self.shown().get(label.end..self.cursor()) == Some(" ");
        if "?!,".contains(typed) && self.folded().labels().any(space_after) {
            self.delete(Motion::Left);
        }
        let (at, text) = (self.cursor(), typed.to_string().as_str().into());
        if self.typing {
            self.splice(at..at, &text);
        } else {
            self.put(at..at, &text);
        }
        if typed == '@' {
            self.state.mentions.push(at);
            self.state.mentions.sort_unstable();
        }
        self.typing = !typed.is_whitespace();
    }

    /// One typed character, or a paste.
    pub fn type_text(&mut self, text: &str) {
        match text.parse() {
            Ok(typed) => self.type_char(typed),
            Err(_) => self.paste(text),
        }
    }

    pub fn paste(&mut self, text: &str) {
        // Terminals send a line end as CR, LF or both.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let is_large = text.len() > FOLD_BYTES || text.lines().count() > FOLD_LINES;
        let text = if is_large { self.fold_paste(&text) } else { text.as_str().into() };
        self.put(self.cursor()..self.cursor(), &text);
    }

    pub fn replace(&mut self, bytes: Range<usize>, text: &str) {
        self.put(bytes, &text.into());
    }

    /// As an undo step of its own.
    fn put(&mut self, bytes: Range<usize>, text: &Folded) {
        if self.undo.len() == UNDO_DEPTH {
            self.undo.remove(0);
        }
        self.undo.push(self.state.clone());
        self.redo.clear();
        self.typing = false;
        self.splice(bytes, text);
    }

    fn splice(&mut self, bytes: Range<usize>, text: &Folded) {
        let (state, length) = (&mut self.state, text.shown().len());
        state.mentions.retain(|at| !bytes.contains(at));
        for at in state.mentions.iter_mut().filter(|at| **at >= bytes.end) {
            *at = *at + length - bytes.len();
        }
        self.claims
            .retain(|claim| bytes.end <= claim.bytes.start || claim.bytes.end <= bytes.start);
        for claim in self.claims.iter_mut().filter(|claim| claim.bytes.start >= bytes.end) {
            let start = claim.bytes.start + length - bytes.len();
            claim.bytes = start..start + claim.bytes.len();
        }
        state.cursor = bytes.start + length;
        state.text.splice(bytes, text);
        self.revision += 1;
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
            self.killed = self.folded().slice(bytes.clone());
        }
        self.replace(bytes, "");
    }

    pub fn yank(&mut self) {
        self.put(self.cursor()..self.cursor(), &self.killed.clone());
    }

    pub fn undo(&mut self) {
        self.claims.clear();
        (self.typing, self.revision) = (false, self.revision + 1);
        self.redo.extend(self.undo.pop().map(|state| std::mem::replace(&mut self.state, state)));
    }

    pub fn redo(&mut self) {
        self.claims.clear();
        (self.typing, self.revision) = (false, self.revision + 1);
        self.undo.extend(self.redo.pop().map(|state| std::mem::replace(&mut self.state, state)));
    }

    fn outside_labels(&self, byte: usize) -> usize {
        match self.folded().labels().find(|label| label.start < byte && byte < label.end) {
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

    fn with_file(body: &str) -> (Draft, Content) {
        let mut message = Content::default();
        message.push_file("a.txt", body);
        message.push_text("Is @a.txt right?");
        let mut draft = Draft::default();
        let folded = draft.fold(&message);
        draft.restore(&folded);
        (draft, message)
    }

    #[test]
    fn a_file_stays_a_part_through_cutting_and_an_editor() {
        let (mut draft, message) = with_file("one\ntwo");
        assert_eq!(draft.shown(), "Is [@a.txt · 2 lines] right?");
        draft.delete(Motion::LineStart);
        assert!(draft.folded().content().is_empty());
        draft.yank();
        assert_eq!(draft.folded().content(), message);
        draft.rewrite("See @a.txt");
        assert_eq!(draft.shown(), "See [@a.txt · 2 lines]");
        draft.rewrite("See nothing");
        assert_eq!(draft.folded().content(), "See nothing");
    }

    #[test]
    fn text_that_looks_like_a_file_or_a_label_stays_text() {
        let (mut draft, message) = with_file("one");
        for text in ["[@a.txt · 1 line]", message.text()] {
            draft.set(text);
            assert_eq!((draft.shown(), draft.folded().content()), (text, Content::from(text)));
        }
    }

    #[test]
    fn labels_keep_their_places_through_any_edits() {
        use Motion::*;
        use rand::RngExt;
        let (mut rng, (mut draft, _)) = (crate::fuzz::rng(), with_file("one"));
        for _ in crate::fuzz::rounds(2000) {
            let motion =
                [Left, Right, WordLeft, WordRight, LineStart, LineEnd][rng.random_range(..6usize)];
            match rng.random_range(0..8) {
                0 => draft.paste(&"p\n".repeat(20)),
                1 => draft.type_text(&crate::fuzz::text(
                    &mut rng,
                    &["é", " ", "\n", "\u{301}", "@", ","],
                    2,
                )),
                2 => draft.delete(motion),
                3 if draft.shown().len() < 500 => draft.yank(),
                4 => draft.undo(),
                _ => draft.go(motion),
            }
            let labels: Vec<_> = draft.folded().labels().map(|at| &draft.shown()[at]).collect();
            assert!(labels.iter().all(|label| label.starts_with('[') && label.ends_with(']')));
            assert_eq!(labels.len(), draft.shown().matches('[').count());
            assert!(!draft.text().contains('['));
        }
    }
}
