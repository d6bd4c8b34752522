//! One message answered several times, under different presets, profiles, models or seeds.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};

use super::document::Document;
use super::request::{ReplyRequest, Variant, random_seed};
use super::turns::Turns;
use crate::app::services::Services;
use crate::chat::MessageId;
use crate::models::{ModelSpec, Resolved};

const REPLIES: RangeInclusive<usize> = 2..=4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub question: MessageId,
    /// What to call each reply, such as `precise` or `seed 7`.
    pub labels: Vec<String>,
    /// One for each label. One that is stopped before its first word leaves the tree.
    pub replies: Vec<MessageId>,
    variants: Vec<Variant>,
}

impl Comparison {
    pub(super) fn new(question: MessageId, variants: Vec<Variant>) -> Self {
        let label = |variant: &Variant| match variant {
            Variant::Preset(name) | Variant::Model(name, _) => name.clone(),
            Variant::Profile(profile, _) => profile.name.clone(),
            Variant::Seed(seed) => format!("seed {seed}"),
        };
        Self {
            question,
            labels: variants.iter().map(label).collect(),
            replies: Vec::new(),
            variants,
        }
    }

    /// The command that makes later replies like this one; `None` for a seed.
    pub fn command_for(&self, index: usize) -> Option<String> {
        Some(match self.variants.get(index)? {
            Variant::Preset(name) => format!("/preset {name}"),
            Variant::Profile(profile, _) => format!("/profile {}", profile.name),
            Variant::Model(_, model) => format!("/model {}", model.spec),
            Variant::Seed(_) => return None,
        })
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

/// `words` is the names of presets, profiles and models, or one number of seeds.
pub(super) fn parse_variants(
    words: &[&str],
    own: Option<&Resolved>,
    with: &Services,
) -> Result<Vec<Variant>> {
    let seeds = if let [word] = words { word.parse().ok() } else { None };
    ensure!(
        REPLIES.contains(&seeds.unwrap_or(words.len())),
        "name two to four presets, profiles or models to compare, such as precise creative, or \
         give a number of seeds from 2 to 4"
    );
    match seeds {
        Some(count) => Ok((0..count).map(|_| Variant::Seed(random_seed())).collect()),
        None => words.iter().map(|name| named(name, own, with)).collect(),
    }
}

fn named(name: &str, own: Option<&Resolved>, with: &Services) -> Result<Variant> {
    let (defaults, source) = (&with.defaults, with.models.source());
    if let Ok(preset) = defaults.preset_name(name) {
        return Ok(Variant::Preset(preset));
    }
    if let Some(profile) = defaults.config().profiles.find(name) {
        let model = profile.spec(None).map(|spec| source.at_hand(&ModelSpec::parse(&spec)?));
        let other = model.transpose()?.filter(|model| Some(model) != own);
        return Ok(Variant::Profile(profile.clone().into(), other));
    }
    let model = source.find(&source.interpret(name, own)?)?.with_context(|| {
        let profiles = defaults.config().profiles.iter().map(|profile| profile.name.as_str());
        let names = Vec::from_iter(defaults.config().presets.names().chain(profiles)).join(", ");
        format!("there is no preset, profile or local model {name:?}; name a model, or {names}")
    })?;
    let label = name.rsplit(['/', '\\']).next().unwrap_or(name);
    Ok(Variant::Model(label.into(), model))
}
