//! How a model writes its calls.

use serde::{Deserialize, Serialize};

use super::gap::{self, Gap, Miss};

/// `open NAME to_arguments ARGUMENTS`, then `next NAME …` for each further call, then `end`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallFormat {
    pub(super) trigger: Trigger,
    pub open: Gap,
    pub to_arguments: Gap,
    pub arguments: ArgumentSyntax,
    /// It has no pattern if a reply holds only one call.
    pub next: Gap,
    pub end: Gap,
}

/// What shows that the calls have begun.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Trigger {
    /// Anywhere in the answer.
    Marker(String),
    /// Only at its start, since an answer could hold such text for other reasons.
    Lead(Gap),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ArgumentSyntax {
    Json,
    Pairs(Box<PairSyntax>),
}

/// `KEY to_string VALUE`, with `separator` between each two.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PairSyntax {
    pub to_string: Gap,
    /// It stands before a value that is no string, and differs only in DeepSeek's format.
    pub to_other: Gap,
    pub values: ValueSyntax,
    pub separator: Gap,
    /// What follows the name in a call with no arguments, in place of `next` and `end`.
    pub bare_next: Gap,
    pub bare_end: Gap,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueSyntax {
    /// As in XML: a string stands as it is up to `end`, so only the schema tells it from a number.
    Raw {
        end: String,
        /// A string may stand in a CDATA section.
        #[serde(default)]
        cdata: bool,
    },
    /// As in Python or Gemma's format. Without `escapes`, a backslash is only a backslash.
    Quoted { quote: String, escapes: bool },
}

impl CallFormat {
    /// The same without a way to go on to another call.
    pub fn single(mut self) -> Self {
        self.next = Gap::default();
        if let ArgumentSyntax::Pairs(pairs) = &mut self.arguments {
            pairs.bare_next = Gap::default();
        }
        self
    }

    /// The text that starts the calls wherever it stands in an answer, if there is any.
    pub fn marker(&self) -> Option<&str> {
        match &self.trigger {
            Trigger::Marker(marker) if !marker.is_empty() => Some(marker),
            _ => None,
        }
    }

    /// Whether `text` starts with a call that has no marker; `None` if it is too short to tell.
    pub(in crate::chat) fn leads(&self, text: &str) -> Option<bool> {
        let Trigger::Lead(lead) = &self.trigger else { return Some(false) };
        match lead.find(text) {
            Ok(_) => Some(true),
            Err(Miss::Differs) => Some(false),
            Err(Miss::TooShort) => None,
        }
    }

    pub(in crate::chat) fn first_name<'a>(&self, calls: &'a str) -> Option<&'a str> {
        let rest = calls[self.open.find(calls).ok()?.length..].trim_start();
        Some(gap::word(rest)).filter(|name| (1..rest.len()).contains(&name.len()))
    }

    /// Whether the calls are written with this control token.
    pub fn needs(&self, token: &str) -> bool {
        let mut gaps = vec![&self.open, &self.to_arguments, &self.next, &self.end];
        if let ArgumentSyntax::Pairs(pairs) = &self.arguments {
            gaps.extend([&pairs.to_string, &pairs.to_other, &pairs.separator, &pairs.bare_end]);
            let (ValueSyntax::Raw { end: text, .. } | ValueSyntax::Quoted { quote: text, .. }) =
                &pairs.values;
            if text.contains(token) {
                return true;
            }
        }
        gaps.into_iter().flat_map(Gap::patterns).any(|pattern| pattern.contains(token))
    }
}
