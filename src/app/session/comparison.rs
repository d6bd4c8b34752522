//! One message answered several times at once, under different presets or seeds.

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

use super::document::Document;
use super::request::{ReplyRequest, Variant, random_seed};
use super::turns::Turns;
use crate::app::settings::Defaults;
use crate::chat::MessageId;

const REPLIES: RangeInclusive<usize> = 2..=4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub question: MessageId,
    /// Empty if seeds are compared.
    pub presets: Vec<String>,
    /// What to call each reply, such as `precise` or `seed 7`.
    pub labels: Vec<String>,
    /// One for each label. One that is stopped before its first word leaves the tree.
    pub replies: Vec<MessageId>,
    variants: Vec<Variant>,
}

impl Comparison {
    pub(super) fn new(question: MessageId, variants: Vec<Variant>) -> Self {
        let (mut presets, mut labels) = (Vec::new(), Vec::new());
        for variant in &variants {
            match variant {
                Variant::Preset(name) => {
                    presets.push(name.clone());
                    labels.push(name.clone());
                }
                Variant::Seed(seed) => labels.push(format!("seed {seed}")),
            }
        }
        Self { question, presets, labels, replies: Vec::new(), variants }
    }

    /// Asks for each reply that is not in the tree, and shows the first of those.
    pub(super) fn request_missing(&mut self, document: &mut Document, turns: &mut Turns) {
        let (previous_leaf, earlier) = (document.tree().leaf(), std::mem::take(&mut self.replies));
        for (index, variant) in self.variants.iter().enumerate() {
            let written =
                earlier.get(index).copied().filter(|&id| document.tree().get(id).is_some());
            let reply = written.unwrap_or_else(|| document.add_empty_reply(Some(self.question)));
            if written.is_none() {
                let variant = Some(variant.clone());
                turns.request(ReplyRequest { previous_leaf, variant, ..ReplyRequest::new(reply) });
            }
            self.replies.push(reply);
        }
        if let Some(first) = turns.replies().next() {
            document.tree_mut().select(first);
        }
    }
}

/// `words` is the names of presets, or one number of seeds.
pub(super) fn parse_variants(words: &[&str], defaults: &Defaults) -> Result<Vec<Variant>> {
    let seeds = if let [word] = words { word.parse().ok() } else { None };
    ensure!(
        REPLIES.contains(&seeds.unwrap_or(words.len())),
        "name two to four presets to compare, such as precise creative, or give a number of seeds \
         from 2 to 4"
    );
    match seeds {
        Some(count) => Ok((0..count).map(|_| Variant::Seed(random_seed())).collect()),
        None => words.iter().map(|name| defaults.preset_name(name).map(Variant::Preset)).collect(),
    }
}
