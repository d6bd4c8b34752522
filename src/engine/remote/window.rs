//! The window policy over estimated tokens, corrected by what the server counts.

use std::sync::Arc;

use anyhow::Result;

use super::estimate::{self, Estimator, SCALES};
use super::markers::Markers;
use super::profile::Profile;
use crate::chat::{Conversation, Planner, Prompter, Role, Template, Tokenizer, Vocabulary, Window};
use crate::engine::{Prepared, WindowText};

/// About as wordy as most, for a server whose own is unknown.
const GENERIC_TEMPLATE: &str = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}\
    <|im_end|>\n{% endfor %}<|im_start|>assistant\n";
/// In a shorter prompt the template's share would mislead.
const TELLING_LENGTH: usize = 400;

pub struct Plan {
    pub window: Window,
    /// What the window's tokens spell.
    pub text: String,
    /// The tokens that a swap has just dropped.
    pub dropped: usize,
}

pub struct Gauge {
    pub markers: Markers,
    pub vocabulary: Arc<Vocabulary>,
    pub size: usize,
    template: String,
    eos: String,
    /// The server's tokens for each that `estimate::cost` expects.
    scale: f64,
}

impl Gauge {
    pub fn new(profile: &Profile) -> Self {
        let Profile { template, bos, eos, .. } = profile;
        let markers = Markers::new(&[template, bos, eos]);
        let mut gauge = Self {
            vocabulary: Arc::new(estimate::vocabulary(&markers)),
            markers,
            size: profile.window,
            template: template.clone(),
            eos: eos.clone(),
            scale: 1.0,
        };
        let mut probe = Conversation::default();
        probe.push(Role::User, "probe");
        probe.begin_reply(0);
        if !gauge.plan(&probe, 0).is_ok_and(|plan| plan.text.contains("probe")) {
            gauge.template = GENERIC_TEMPLATE.into();
        }
        gauge
    }

    /// The conversation ends with an open reply.
    pub fn plan(&self, conversation: &Conversation, reserve: usize) -> Result<Plan> {
        self.with_planner(|planner, estimator| {
            let window = planner.plan(conversation, reserve)?;
            let before = planner.length_before(conversation, &window)?;
            let (text, dropped) =
                (estimator.spell(&window.tokens), before.saturating_sub(window.tokens.len()));
            Ok(Plan { window, text, dropped })
        })
    }

    /// The same, where the last question is a draft.
    pub fn measure(&self, conversation: &Conversation, reserve: usize) -> Result<Prepared> {
        self.with_planner(|planner, estimator| {
            let usage = planner.plan(conversation, reserve)?.usage;
            let draft = &conversation.messages[conversation.messages.len() - 2].text;
            Ok(Prepared { usage, draft_tokens: estimator.tokenize(draft).len() })
        })
    }

    pub fn describe(&self, conversation: &Conversation, reserve: usize) -> Result<WindowText> {
        self.with_planner(|planner, estimator| {
            Ok(WindowText::new(planner, conversation, reserve, |tokens| estimator.spell(tokens))?)
        })
    }

    /// Takes in that the server has `counted` tokens for a prompt of `estimated`.
    pub fn learn(&mut self, estimated: usize, counted: usize) {
        if estimated >= TELLING_LENGTH.min(self.size / 4) {
            self.set_scale(self.scale * counted as f64 / estimated as f64);
        }
    }

    /// Takes in that the server has `counted` tokens for `text`.
    pub fn learn_from(&mut self, text: &str, counted: usize) {
        self.set_scale(counted as f64 / text.chars().map(estimate::cost).sum::<f64>().max(1.0));
    }

    /// Expects more tokens of every text. Returns false if that has reached its limit.
    pub fn raise(&mut self, factor: f64) -> bool {
        self.set_scale(self.scale * factor);
        self.scale < SCALES.1
    }

    pub fn scale(&self) -> f64 {
        self.scale
    }

    pub fn set_scale(&mut self, scale: f64) {
        self.scale = scale.clamp(SCALES.0, SCALES.1);
    }

    fn with_planner<T>(&self, work: impl FnOnce(Planner, &Estimator) -> Result<T>) -> Result<T> {
        let estimator = Estimator::new(&self.vocabulary, self.scale);
        let prompter =
            Prompter::new(&estimator, Some(Template::new(&self.template, "", &self.eos)))?;
        work(Planner { prompter: &prompter, size: self.size }, &estimator)
    }
}
