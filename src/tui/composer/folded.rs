//! Text in which a large paste or an attachment stands as a short label.
//!
//! A label is known by its place, never by its spelling, and what it stands for is shared. So an
//! edit or a copy costs as much as the text that is shown, however much is folded away.

use std::ops::Range;
use std::rc::Rc;

use crate::chat::{Content, Part};
use crate::tui::text::counted;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Fold {
    Paste(Rc<str>),
    /// The part goes before the text, where typing does not make the model read it again. The
    /// mention, such as `@notes.md`, takes the label's place.
    Attached {
        part: Content,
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

    pub fn attached(part: Part, mention: &str) -> Self {
        let label = match part {
            Part::File(file) => format!("@{} · {}", file.name, counted(file.lines(), "line")),
            Part::Image(image) => format!("@{} · image", image.name),
            Part::ToolCall(call) => format!("Call of {}", call.name),
            Part::ToolResult(..) => "A tool's result".into(),
            Part::Text(text) | Part::Reasoning(text) => return text.into(),
        };
        let fold = Fold::Attached { part: [part].into_iter().collect(), mention: mention.into() };
        Self::label(format!("[{}]", label.replace(char::is_control, " ")), fold)
    }

    /// Puts each attachment's label where the text mentions it, or else at the start.
    pub fn with_attachments<'a>(mut self, parts: impl IntoIterator<Item = Part<'a>>) -> Self {
        let mut from = 0;
        for part in parts {
            let mention = mention_of(part).and_then(|name| Some((self.find(&name, from)?, name)));
            let (at, mention) = mention.unwrap_or((from, String::new()));
            let label = Self::attached(part, &mention);
            self.splice(at..at + mention.len(), &label);
            from = at + label.shown.len();
        }
        self
    }

    fn find(&self, text: &str, from: usize) -> Option<usize> {
        let mut places = self.shown[from..].match_indices(text).map(|(at, _)| from + at);
        places.find(|&at| {
            self.labels().all(|label| label.end <= at || at + text.len() <= label.start)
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
            Fold::Attached { part, .. } => part.text().len(),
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

    pub fn attachments(&self) -> impl Iterator<Item = Part<'_>> {
        let parts = self.folds.iter().filter_map(|(_, fold)| match fold {
            Fold::Attached { part, .. } => Some(part.parts()),
            Fold::Paste(_) => None,
        });
        parts.flatten()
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
        let mut content: Content = self.attachments().collect();
        content.push_text(&self.text());
        content
    }
}

/// How a message refers to this attachment.
pub fn mention_of(part: Part) -> Option<String> {
    match part {
        Part::File(file) => Some(format!("@{}", file.name)),
        Part::Image(image) => Some(format!("@{}", image.name)),
        _ => None,
    }
}

/// `range` after the byte at `from` has moved to `to`.
fn moved(range: &Range<usize>, from: usize, to: usize) -> Range<usize> {
    range.start - from + to..range.end - from + to
}
