//! Text in which a large paste or an attachment stands as a short label.
//!
//! A label is known by its place, never by its spelling, and what it stands for is shared. So an
//! edit or a copy costs as much as the text that is shown, however much is folded away.

use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;

use super::chip::{self, covers, name_of};
use crate::chat::{Content, Part};
use crate::tui::text::counted;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Fold {
    Paste(Rc<str>),
    /// The parts go before the text, where typing does not make the model read them again. The
    /// mention, such as `@notes.md`, takes the label's place.
    Attached {
        parts: Content,
        mention: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Folded {
    shown: String,
    /// Each with the bytes of its label, in order.
    folds: Vec<(Range<usize>, Fold)>,
}

impl From<&str> for Folded {
    fn from(text: &str) -> Self {
        Self { shown: text.into(), folds: Vec::new() }
    }
}

impl Folded {
    fn label(label: String, fold: Fold) -> Self {
        Self { folds: vec![(0..label.len(), fold)], shown: label }
    }

    pub fn paste(text: &str, number: usize) -> Self {
        let size = match text.lines().count() {
            1 => counted(text.chars().count(), "character"),
            lines => counted(lines, "line"),
        };
        Self::label(format!("[Paste {number}: {size}]"), Fold::Paste(text.into()))
    }

    pub fn attached(parts: Content, mention: &str) -> Self {
        Self::label(chip::label(&parts, mention), Fold::Attached { parts, mention: mention.into() })
    }

    /// Puts each attachment's label where the text mentions it, or else at the start. The files of
    /// a folder share one label.
    pub fn with_attachments<'a>(mut self, parts: impl IntoIterator<Item = Part<'a>>) -> Self {
        let (mut parts, mut from) = (parts.into_iter().peekable(), 0);
        while let Some(first) = parts.next() {
            let found = self.mention_of(first, from);
            let (at, mention) = found.clone().unwrap_or((from, String::new()));
            let mut names: HashSet<_> = name_of(first).into_iter().collect();
            let is_one_file = name_of(first) == mention.get(1..);
            let mut belongs = |part: &Part<'a>| match (name_of(*part), &found) {
                (None, _) => false,
                (Some(name), Some(_)) => {
                    covers(&mention[1..], name, is_one_file) && names.insert(name)
                }
                (Some(_), None) => !names.is_empty() && self.mention_of(*part, from).is_none(),
            };
            let rest = std::iter::from_fn(|| parts.next_if(&mut belongs));
            let label = Self::attached([first].into_iter().chain(rest).collect(), &mention);
            self.splice(at..at + mention.len(), &label);
            from = at + label.shown.len();
        }
        self
    }

    /// The first mention of `part` from byte `from` on, outside the labels.
    fn mention_of(&self, part: Part, from: usize) -> Option<(usize, String)> {
        let name = name_of(part)?;
        self.shown[from..].match_indices('@').find_map(|(at, _)| {
            let at = from + at;
            let end = at + 1 + chip::mention_at(&self.shown[at + 1..], name)?.len();
            let is_plain = self.labels().all(|label| label.end <= at || end <= label.start);
            is_plain.then(|| (at, self.shown[at..end].into()))
        })
    }

    pub fn shown(&self) -> &str {
        &self.shown
    }

    /// Where each label is, in order.
    pub fn labels(&self) -> impl Iterator<Item = Range<usize>> {
        self.folds.iter().map(|(label, _)| label.clone())
    }

    /// About how many bytes [`Self::content`] has.
    pub fn size(&self) -> usize {
        let folded = self.folds.iter().map(|(_, fold)| match fold {
            Fold::Paste(text) => text.len(),
            Fold::Attached { parts, .. } => parts.len(),
        });
        self.shown.len() + folded.sum::<usize>()
    }

    /// `bytes` must not start or end inside a label.
    pub fn splice(&mut self, bytes: Range<usize>, new: &Self) {
        let first_from = |byte| self.folds.partition_point(|(label, _)| label.start < byte);
        let (first, end) = (first_from(bytes.start), first_from(bytes.end));
        for (label, _) in &mut self.folds[end..] {
            *label = moved(label, bytes.end, bytes.start + new.shown.len());
        }
        let added =
            new.folds.iter().map(|(label, fold)| (moved(label, 0, bytes.start), fold.clone()));
        self.folds.splice(first..end, added);
        self.shown.replace_range(bytes, &new.shown);
    }

    pub fn slice(&self, bytes: Range<usize>) -> Self {
        let inside = self.folds.iter().filter(|(label, _)| bytes.contains(&label.start));
        let folds = inside.map(|(label, fold)| (moved(label, bytes.start, 0), fold.clone()));
        Self { folds: folds.collect(), shown: self.shown[bytes].into() }
    }

    /// Each with its mention, which is empty if the text has none.
    pub fn attachments(&self) -> impl Iterator<Item = (&Content, &str)> {
        self.folds.iter().filter_map(|(_, fold)| match fold {
            Fold::Attached { parts, mention } => Some((parts, mention.as_str())),
            Fold::Paste(_) => None,
        })
    }

    /// The bytes of text in the attachments.
    pub fn attached_size(&self) -> usize {
        self.attachments().map(|(parts, _)| parts.len()).sum()
    }

    /// With pastes in full, and a mention in place of each attachment that has one.
    pub fn text(&self) -> String {
        let (mut text, mut at) = (String::new(), 0);
        for (label, fold) in &self.folds {
            text += &self.shown[at..label.start];
            text += match fold {
                Fold::Paste(paste) => paste,
                Fold::Attached { mention, .. } => mention.as_str(),
            };
            at = label.end;
        }
        text + &self.shown[at..]
    }

    /// The message as it is sent.
    pub fn content(&self) -> Content {
        let mut content = Content::paragraphs(self.attachments().map(|(parts, _)| parts));
        content.push_text(&self.text());
        content
    }
}

/// `range` after the byte at `from` has moved to `to`.
fn moved(range: &Range<usize>, from: usize, to: usize) -> Range<usize> {
    range.start - from + to..range.end - from + to
}
