//! The stages that edit single logits: bias, bans, the three penalties, and DRY.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use super::field::{Editable, EditedLogits};
use super::history::History;
use super::order::Step;
use super::{HISTORY_CAPACITY, Param, Settings, TokenId, VocabFacts};

/// DRY grows exponentially, but must stay a penalty and never become a ban.
const MAX_DRY_PENALTY: f64 = 1e30;

pub struct Penalties {
    facts: Arc<VocabFacts>,
    pub history: History,
    pub banned: Vec<TokenId>,
    /// For each age, how many tokens from there back equal those from the newest back.
    matches: Vec<usize>,
    /// Tokens that would extend a repeat, with that repeat's length.
    repeats: Vec<(TokenId, Reverse<usize>)>,
}

impl Penalties {
    pub fn new(facts: Arc<VocabFacts>) -> Self {
        Self {
            history: History::new(facts.size(), HISTORY_CAPACITY),
            facts,
            banned: Vec::new(),
            matches: Vec::new(),
            repeats: Vec::new(),
        }
    }

    pub fn bias(&self, settings: &Settings, logits: &mut EditedLogits) {
        let bans = self.banned.iter().map(|token| (token, &f32::NEG_INFINITY));
        for (&token, bias) in settings.logit_bias.iter().chain(bans) {
            logits.edit(token, |logit| logit + bias);
        }
    }

    /// Does nothing for a step that is off, or is no penalty.
    pub fn apply(
        &mut self,
        step: Step,
        settings: &Settings,
        logits: &mut (impl Editable + ?Sized),
    ) {
        match step {
            Step::Penalties if settings.has_effect(Param::RepeatLastN) => {
                self.penalise_tokens(settings, logits)
            }
            Step::Dry if settings.has_effect(Param::DryLastN) => {
                self.penalise_phrases(settings, logits)
            }
            _ => {}
        }
    }

    fn penalise_tokens(&self, settings: &Settings, logits: &mut (impl Editable + ?Sized)) {
        let [repeat, frequency, presence] =
            [Param::RepeatPenalty, Param::FrequencyPenalty, Param::PresencePenalty]
                .map(|param| settings.get(param) as f32);
        for &(token, count) in self.history.counts() {
            if self.facts.can_penalise(token) {
                logits.edit(token, |logit| {
                    let scaled = if logit > 0.0 { logit / repeat } else { logit * repeat };
                    scaled - (count as f32 * frequency + presence)
                });
            }
        }
    }

    fn penalise_phrases(&mut self, settings: &Settings, logits: &mut (impl Editable + ?Sized)) {
        let recent = self.history.newest_first();
        let look_back = settings.get(Param::DryLastN) as usize;
        let span = look_back.min(recent.len());
        let allowed = settings.get(Param::DryAllowedLength) as usize;
        let breakers = Breakers { facts: &self.facts, texts: &settings.dry_breakers };
        let unbroken = breakers.tokens_since_last(recent, span);
        if unbroken < allowed {
            return;
        }

        self.matches.clear();
        self.matches.reserve(look_back);
        match_lengths(recent, span, &mut self.matches);
        self.repeats.clear();
        self.repeats.reserve(look_back);
        for age in (1..span).filter(|&age| self.matches[age] >= allowed) {
            self.repeats.push((recent[age - 1], Reverse(self.matches[age].min(unbroken))));
        }
        self.repeats.sort_unstable();
        self.repeats.dedup_by_key(|(token, _)| *token);

        let (multiplier, base) = (settings.get(Param::DryMultiplier), settings.get(Param::DryBase));
        for &(token, Reverse(length)) in &self.repeats {
            if self.facts.can_penalise(token) && !breakers.is_in(token) {
                let penalty = multiplier * base.powf((length - allowed) as f64);
                logits.edit(token, |logit| logit - penalty.min(MAX_DRY_PENALTY) as f32);
            }
        }
    }
}

/// The Z algorithm, which takes linear time even when the text is one long loop.
fn match_lengths(recent: &VecDeque<TokenId>, span: usize, lengths: &mut Vec<usize>) {
    lengths.resize(span, 0);
    let (mut start, mut end) = (0, 0);
    for age in 1..span {
        let mut length = if age < end { lengths[age - start].min(end - age) } else { 0 };
        while age + length < span && recent[length] == recent[age + length] {
            length += 1;
        }
        if age + length > end {
            (start, end) = (age, age + length);
        }
        lengths[age] = length;
    }
}

/// Found in the recent tokens' own bytes, so changing them needs no pass over the vocabulary.
struct Breakers<'a> {
    facts: &'a VocabFacts,
    texts: &'a [String],
}

impl Breakers<'_> {
    /// What is left of each breaker that starts in this token, past the token's end.
    fn started_in(&self, token: TokenId) -> impl Iterator<Item = &[u8]> {
        let piece = self.facts.piece(token);
        let texts = self.texts.iter().filter(|text| !text.is_empty());
        texts.flat_map(move |text| {
            (0..piece.len()).filter_map(move |start| remainder(text.as_bytes(), &piece[start..]))
        })
    }

    fn is_in(&self, token: TokenId) -> bool {
        self.started_in(token).any(<[u8]>::is_empty)
    }

    fn tokens_since_last(&self, recent: &VecDeque<TokenId>, span: usize) -> usize {
        let age_of_end = |mut rest: &[u8], mut age: usize| {
            while !rest.is_empty() {
                age = age.checked_sub(1)?;
                rest = remainder(rest, self.facts.piece(recent[age]))?;
            }
            Some(age)
        };
        let ended =
            |age| self.started_in(recent[age]).filter_map(|rest| age_of_end(rest, age)).min();
        (0..span).find_map(ended).unwrap_or(span)
    }
}

/// The part of `text` that `piece` does not cover, if the two agree as far as both go.
fn remainder<'a>(text: &'a [u8], piece: &[u8]) -> Option<&'a [u8]> {
    let agree = text.iter().zip(piece).all(|(a, b)| a == b);
    agree.then(|| &text[piece.len().min(text.len())..])
}
