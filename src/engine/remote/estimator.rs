//! The window policy over estimated tokens, corrected by what the server counts.

use std::sync::Arc;

use anyhow::Result;

use super::markers::Markers;
use super::profile::Profile;
use super::tokenizer::{self, SCALES, StandInTokenizer};
use crate::chat::{
    Conversation, Planner, Prompter, Role, Template, Tokenizer, ToolSpec, Vocabulary, Window,
};
use crate::engine::protocol::{DraftRefusal, Prepared, WindowText};

/// About as wordy as most, for a server whose own is unknown.
const GENERIC_TEMPLATE: &str = "\
    {% if tools %}<|im_start|>system\nTools:{% for tool in tools %}{{ '\\n' + tool | tojson }}\
    {% endfor %}<|im_end|>\n{% endif %}\
    {% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content or '' }}\
    {% for call in m.tool_calls or [] %}<tool_call>\n{\"name\": \"{{ call.function.name }}\", \
    \"arguments\": {{ call.function.arguments | tojson }}}\n</tool_call>{% endfor %}<|im_end|>\n\
    {% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";
/// In a shorter prompt the template's share would mislead.
const TELLING_LENGTH: usize = 400;
/// The most text that the server is asked to count.
const SAMPLE_BYTES: usize = 256 << 10;

pub struct Plan {
    pub window: Window,
    /// What the window's tokens spell.
    pub text: String,
    /// The tokens that a swap has just dropped.
    pub dropped: usize,
}

#[derive(Clone)]
pub struct TokenEstimator {
    markers: Arc<Markers>,
    vocabulary: Arc<Vocabulary>,
    size: usize,
    template: Arc<str>,
    /// The server may offer tools in a way of its own, where its template shows none.
    template_with_tools: Arc<str>,
    eos: String,
    /// The server's tokens for each that `tokenizer::cost` expects.
    scale: f64,
}

impl TokenEstimator {
    pub fn new(profile: &Profile) -> Self {
        let Profile { template, bos, eos, .. } = profile;
        let markers = Markers::new(&[template, bos, eos]);
        let mut estimator = Self {
            vocabulary: Arc::new(tokenizer::vocabulary(&markers)),
            markers: Arc::new(markers),
            size: profile.window,
            template: template.as_str().into(),
            template_with_tools: template.as_str().into(),
            eos: eos.clone(),
            scale: 1.0,
        };
        let mut probe = Conversation::default();
        probe.push(Role::User, "probe");
        probe.begin_reply(0);
        if !estimator.plan(&probe, 0).is_ok_and(|plan| plan.text.contains("probe")) {
            estimator.template = GENERIC_TEMPLATE.into();
        }
        let (name, parameters) =
            ("probed_tool", serde_json::json!({"type": "object", "properties": {}}));
        probe.tools = [ToolSpec { name: name.into(), description: name.into(), parameters }].into();
        if !estimator.plan(&probe, 0).is_ok_and(|plan| plan.text.contains(name)) {
            estimator.template_with_tools = GENERIC_TEMPLATE.into();
        }
        estimator
    }

    pub fn markers(&self) -> &Markers {
        &self.markers
    }

    pub fn vocabulary(&self) -> &Arc<Vocabulary> {
        &self.vocabulary
    }

    /// The conversation ends with an open reply.
    pub fn plan(&self, conversation: &Conversation, reserve: usize) -> Result<Plan> {
        self.with_planner(conversation, |planner, tokenizer| {
            let window = planner.plan(conversation, reserve)?;
            let before = planner.length_before(conversation, &window)?;
            let (text, dropped) =
                (tokenizer.spell(&window.tokens), before.saturating_sub(window.tokens.len()));
            Ok(Plan { window, text, dropped })
        })
    }

    /// The same, where the last question is a draft.
    pub fn measure(
        &self,
        conversation: &Conversation,
        reserve: usize,
    ) -> Result<Result<Prepared, DraftRefusal>> {
        self.with_planner(conversation, |planner, tokenizer| {
            let draft = &conversation.messages[conversation.messages.len() - 2].text;
            Ok(match planner.plan(conversation, reserve) {
                Ok(Window { usage, .. }) => {
                    Ok(Prepared { usage, draft_tokens: tokenizer.tokenize(draft).len() })
                }
                Err(why) => Err(DraftRefusal::new(&why, planner, draft)),
            })
        })
    }

    pub fn describe(&self, conversation: &Conversation, reserve: usize) -> Result<WindowText> {
        self.with_planner(conversation, |planner, tokenizer| {
            Ok(WindowText::new(planner, conversation, reserve, |tokens| tokenizer.spell(tokens))?)
        })
    }

    pub fn tool_costs(&self, tools: &[ToolSpec]) -> Vec<usize> {
        let tokenizer = StandInTokenizer::new(&self.vocabulary, self.scale, self.size);
        tools.iter().map(|spec| tokenizer.tokenize(&spec.to_json().to_string()).len()).collect()
    }

    /// Takes in that the server has `counted` tokens for a prompt of `estimated`.
    pub fn learn(&mut self, estimated: usize, counted: usize) {
        if estimated >= TELLING_LENGTH.min(self.size / 4) {
            self.set_scale(self.scale * counted as f64 / estimated as f64);
        }
    }

    /// The newest text, for the server to count.
    pub fn sample(&self, conversation: &Conversation) -> String {
        let (most, mut sample) = (SAMPLE_BYTES.min(self.size * 8), String::new());
        let texts = conversation.messages.iter().rev().map(|message| &message.text);
        for text in texts.chain(&conversation.system) {
            sample += &text[..text.floor_char_boundary(most - sample.len())];
        }
        sample
    }

    /// Takes in that the server has `counted` tokens for `text`.
    pub fn learn_from(&mut self, text: &str, counted: usize) {
        self.set_scale(counted as f64 / text.chars().map(tokenizer::cost).sum::<f64>().max(1.0));
    }

    /// Expects more tokens of every text. Returns false if that has reached its limit.
    pub fn raise(&mut self, factor: f64) -> bool {
        self.set_scale(self.scale * factor);
        self.scale < SCALES.1
    }

    pub fn set_scale(&mut self, scale: f64) {
        self.scale = scale.clamp(SCALES.0, SCALES.1);
    }

    fn with_planner<T>(
        &self,
        conversation: &Conversation,
        work: impl FnOnce(Planner, &StandInTokenizer) -> Result<T>,
    ) -> Result<T> {
        let tokenizer = StandInTokenizer::new(&self.vocabulary, self.scale, self.size);
        let source =
            if conversation.tools.is_empty() { &self.template } else { &self.template_with_tools };
        let prompter = Prompter::new(&tokenizer, Some(Template::new(source, "", &self.eos)))?;
        work(Planner { prompter: &prompter, size: self.size }, &tokenizer)
    }
}
