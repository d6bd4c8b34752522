//! What an import could not keep, in words for the user.

use std::collections::BTreeMap;

use crate::store::session::one_line;

const EXAMPLE_CHARS: usize = 60;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Loss {
    Attachment,
    Media,
    Unknown,
    Extra,
    Setting,
    EmptyChat,
    UnusedText,
    Unhidden,
}

impl Loss {
    /// How many are named. A user needs every setting, to give it in another way.
    fn examples(self) -> usize {
        if self == Self::Setting { 30 } else { 3 }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Attachment => "Left out, since the export does not hold their contents",
            Self::Media => "Left out, since nkeep stores only text and images",
            Self::Unknown => "Left out, since nkeep does not know their type",
            Self::Extra => "Left out, since a session has no place for them",
            Self::Setting => "Settings that were left out",
            Self::EmptyChat => "Conversations that were left out, since they have no messages",
            Self::UnusedText => "Stored, but not shown to the model",
            Self::Unhidden => "Messages that were hidden from the model, and no longer are",
        }
    }
}

/// How often each kind of loss occurred, and the first few names.
#[derive(Default)]
pub(super) struct Notes(BTreeMap<Loss, (usize, Vec<String>)>);

impl Notes {
    pub fn add(&mut self, loss: Loss, name: &str) {
        let (count, names) = self.0.entry(loss).or_default();
        *count += 1;
        let name: String = one_line(name).take(EXAMPLE_CHARS).collect();
        if names.len() <= loss.examples() && !name.is_empty() && !names.contains(&name) {
            names.push(name);
        }
    }

    pub fn into_lines(self) -> Vec<String> {
        let lines = self.0.into_iter().map(|(loss, (count, mut names))| {
            if let Some(one_too_many) = names.get_mut(loss.examples()) {
                *one_too_many = "…".into();
            }
            match names.is_empty() {
                true => format!("{}: {count}", loss.words()),
                false => format!("{}: {count} ({})", loss.words(), names.join(", ")),
            }
        });
        lines.collect()
    }
}
