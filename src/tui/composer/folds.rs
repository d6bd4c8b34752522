//! Long texts that stand in the draft as a short label: large pastes and attached files.

use std::ops::Range;

use crate::chat::attachment::{self, Attached};
use crate::tui::text::counted;

#[derive(Debug, PartialEq, Eq)]
struct Fold {
    label: String,
    /// What takes the label's place in the message.
    inline: String,
    /// What goes before the message, where typing does not make the model read it again.
    file: Option<String>,
}

#[derive(Debug, Default)]
pub struct Folds {
    all: Vec<Fold>,
    pastes: usize,
}

impl Folds {
    /// Returns the label.
    pub fn add_paste(&mut self, text: &str) -> String {
        let size = match text.lines().count() {
            1 => counted(text.chars().count(), "character"),
            lines => counted(lines, "line"),
        };
        self.pastes += 1;
        let label = format!("[Paste {}: {size}]", self.pastes);
        self.all.push(Fold { label: label.clone(), inline: text.into(), file: None });
        label
    }

    /// Returns a label that `shown` does not have yet.
    pub fn add_file(&mut self, file: Attached, inline: &str, shown: &str) -> String {
        let plain = format!("[@{} · {}]", file.name, counted(file.lines, "line"));
        let mut fold =
            Fold { label: plain.clone(), inline: inline.into(), file: Some(file.block.into()) };
        let mut copies = 1;
        while shown.contains(&fold.label)
            || self.all.iter().any(|other| other.label == fold.label && *other != fold)
        {
            copies += 1;
            fold.label = plain.replace(']', &format!(" ({copies})]"));
        }
        let label = fold.label.clone();
        if !self.all.contains(&fold) {
            self.all.push(fold);
        }
        label
    }

    /// A whole message with labels for its files, and for its text if that is over `editable`.
    pub fn fold_message(&mut self, text: &str, editable: usize) -> String {
        let (files, rest) = attachment::split(text);
        let mut shown = if rest.len() > editable { self.add_paste(rest) } else { rest.into() };
        let mut from = 0;
        for file in files {
            let mention = format!("@{}", file.name);
            let (at, inline) = match shown[from..].find(&mention) {
                Some(at) => (from + at, mention.as_str()),
                None => (from, ""),
            };
            let label = self.add_file(file, inline, &shown);
            shown.replace_range(at..at + inline.len(), &label);
            from = at + label.len();
        }
        shown
    }

    fn located<'a>(&'a self, shown: &str) -> Vec<(Range<usize>, &'a Fold)> {
        let locate = |fold: &'a Fold| Some((shown.find(&fold.label)?, fold));
        let mut found: Vec<_> = self.all.iter().filter_map(locate).collect();
        found.sort_by_key(|(at, _)| *at);
        let mut end = 0;
        found.retain(|(at, fold)| *at >= std::mem::replace(&mut end, at + fold.label.len()));
        found.into_iter().map(|(at, fold)| (at..at + fold.label.len(), fold)).collect()
    }

    /// Where each label is, in order.
    pub fn labels(&self, shown: &str) -> Vec<Range<usize>> {
        self.located(shown).into_iter().map(|(label, _)| label).collect()
    }

    /// `shown` as it would be sent.
    pub fn unfold(&self, shown: &str) -> String {
        let located = self.located(shown);
        let files = located.iter().filter_map(|(_, fold)| fold.file.as_deref());
        let mut text: String = files.flat_map(|file| [file, "\n\n"]).collect();
        let mut at = 0;
        for (label, fold) in &located {
            text.extend([&shown[at..label.start], &fold.inline]);
            at = label.end;
        }
        text + &shown[at..]
    }
}
