//! The fields of a request beside its prompt, in each server's spelling.

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::client::HttpError;
use super::dialect::Dialect;
use super::schema::Schema;
use crate::chat::Conversation;
use crate::engine::protocol::{Constraint, Turn};
use crate::sampling::{ALTERNATIVES, Key, Param};

const EFFORT: &str = "reasoning_effort";
const KWARGS: &str = "chat_template_kwargs";

/// A field that the request can do without.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    name: &'static str,
    value: Value,
    /// What the user calls it, if leaving it out changes the reply.
    setting: Option<&'static str>,
}

impl Field {
    fn is_named_by(&self, answer: &HttpError) -> bool {
        match self.name {
            // The one is invalid without the other.
            "top_logprobs" => answer.mentions("logprobs"),
            // ollama says that the model "does not support thinking".
            EFFORT => answer.mentions("reasoning") || answer.mentions("think"),
            name => answer.mentions(name),
        }
    }
}

pub struct Fields {
    dialect: Dialect,
    /// Tells the chat endpoint from the one for plain text.
    chat: bool,
    /// Never withdrawn: a constraint binds, or the request fails.
    constraint: Option<(&'static str, Value)>,
    optional: Vec<Field>,
    withdrawn: Vec<Field>,
    /// Settings that are in use, but that the server has no field for.
    missing: Vec<&'static str>,
}

impl Fields {
    pub fn new(dialect: Dialect, chat: bool) -> Self {
        let (optional, withdrawn, missing) = Default::default();
        let mut fields = Self { dialect, chat, constraint: None, optional, withdrawn, missing };
        if chat {
            fields.add(Some("logprobs"), json!(true), None);
            fields.add(Some("top_logprobs"), json!(ALTERNATIVES), None);
        } else {
            fields.add(Some("logprobs"), json!(ALTERNATIVES), None);
        }
        fields.add(Some("stream_options"), json!({"include_usage": true}), None);
        fields.add((dialect == Dialect::Llama).then_some("return_progress"), json!(true), None);
        fields
    }

    /// Stop strings are not among these: a server would not say whether one of them or the model
    /// ended the reply.
    pub fn add_sampling(&mut self, turn: &Turn, seed: u64, max_tokens: Option<usize>) {
        let (settings, llama) = (&turn.settings, self.dialect == Dialect::Llama);
        for param in Param::ALL {
            let value = settings.get(param);
            let matters = settings.has_effect(param) && !param.is_off(value);
            let value = match param {
                Param::TopK if value == 0.0 && !llama => json!(-1),
                _ if param.spec().integer => json!(value as i64),
                _ => json!(value),
            };
            self.add(self.dialect.name_of(param), value, matters.then_some(param.name()));
        }
        // llama-server takes 32 bits, of which all ones mean "random".
        let seed = seed % if llama { u32::MAX.into() } else { 1 << 63 };
        self.add(Some("seed"), json!(seed), Some(Key::Seed.name()));
        if settings.get(Param::DryMultiplier) > 0.0 {
            // It refuses an empty list, so a character that no text has stands for none.
            let breakers = match settings.dry_breakers.is_empty() {
                true => json!(["\u{1}"]),
                false => json!(settings.dry_breakers),
            };
            let name = llama.then_some("dry_sequence_breakers");
            self.add(name, breakers, Some(Key::DryBreaker.name()));
        }
        if !settings.logit_bias.is_empty() {
            let bias = settings.logit_bias.iter();
            let bias = bias.map(|(id, bias)| (id.to_string(), json!(bias.clamp(-100.0, 100.0))));
            let bias: Map<_, _> = bias.collect();
            self.add(Some("logit_bias"), bias.into(), Some(Key::LogitBias.name()));
        }
        if !settings.samplers.is_default() {
            let order = json!(settings.samplers.names());
            self.add(llama.then_some("samplers"), order, Some(Key::Samplers.name()));
        }
        if turn.ignore_eos {
            let name = (self.dialect != Dialect::Plain).then_some("ignore_eos");
            self.add(name, json!(true), Some("ignore-eos"));
        }
        self.add(Some("max_tokens"), json!(max_tokens), None);
    }

    pub fn add_constraint(
        &mut self,
        constraint: Option<&Constraint>,
        schema: Option<&Schema>,
    ) -> Result<()> {
        let schema = schema.map(Schema::for_server);
        self.constraint = Some(match (constraint, self.dialect) {
            (None, _) => return Ok(()),
            (Some(Constraint::Gbnf(grammar)), Dialect::Llama) => ("grammar", json!(grammar)),
            (Some(Constraint::Gbnf(grammar)), Dialect::Vllm) => {
                // Its earlier name.
                self.add(Some("guided_grammar"), json!(grammar), None);
                ("structured_outputs", json!({"grammar": grammar}))
            }
            (Some(Constraint::Gbnf(_)), Dialect::Plain) => bail!(
                "this server cannot enforce a grammar; use --json-schema, llama-server or vLLM"
            ),
            (_, Dialect::Llama) if !self.chat => ("json_schema", json!(schema)),
            (_, Dialect::Plain) if !self.chat => {
                bail!(
                    "this server cannot enforce a JSON schema on raw text; turn off --raw or /raw"
                )
            }
            _ => {
                let named = json!({"name": "answer", "strict": true, "schema": schema});
                ("response_format", json!({"type": "json_schema", "json_schema": named}))
            }
        });
        Ok(())
    }

    /// Adds the template's arguments, and whether and how much the model may think.
    pub fn add_reasoning(&mut self, turn: &Turn, may_think: bool) {
        let (conversation, budget) = (&turn.prompt.conversation, turn.reasoning_budget);
        let given = &conversation.template_kwargs;
        let wanted = if budget == Some(0) { Some(false) } else { conversation.wants_thinking() };
        let effort = given.get(EFFORT).cloned();

        if self.dialect == Dialect::Plain {
            // OpenAI and ollama have one field for both, and no way to ask for thinking as such.
            match (wanted, effort) {
                (Some(false), _) => self.add(Some(EFFORT), json!("none"), Some("no-think")),
                (_, Some(effort)) => self.add(Some(EFFORT), effort, Some("reasoning-effort")),
                (wanted, None) => self.missing.extend(wanted.map(|_| "thinking")),
            }
            if given.keys().any(|name| name != EFFORT && name != "enable_thinking") {
                self.missing.push("chat-template-kwargs");
            }
        } else {
            let kwargs =
                template_kwargs(conversation, if may_think { wanted } else { Some(false) });
            let setting = (!given.is_empty()).then_some("chat-template-kwargs");
            if !kwargs.is_empty() {
                self.add(Some(KWARGS), kwargs.into(), setting.or(wanted.map(|_| "thinking")));
            }
        }
        let (llama, vllm) = (self.dialect == Dialect::Llama, self.dialect == Dialect::Vllm);
        // For gpt-oss, vLLM uses no template.
        if let Some(effort) = given.get(EFFORT).filter(|_| vllm) {
            self.add(Some(EFFORT), effort.clone(), None);
        }
        // It may have been started so that it leaves the reasoning in the answer.
        self.add(llama.then_some("reasoning_format"), json!("auto"), None);
        if let Some(budget) = budget.filter(|_| may_think) {
            let name = match self.dialect {
                Dialect::Llama => Some("thinking_budget_tokens"),
                Dialect::Vllm => Some("thinking_token_budget"),
                Dialect::Plain => None,
            };
            self.add(name, json!(budget), (budget > 0).then_some("reasoning-budget"));
        }
    }

    /// `body` with these fields.
    pub fn with(&self, body: &Value) -> Value {
        let mut body = body.clone();
        let optional = self.optional.iter().map(|field| (field.name, field.value.clone()));
        optional.chain(self.constraint.clone()).for_each(|(name, value)| body[name] = value);
        body
    }

    /// Takes out what the server's answer blames. Returns false if no change would help.
    pub fn yield_to(&mut self, answer: &HttpError) -> bool {
        match answer.status() {
            // OpenAI forbids them for some models.
            403 => self.withdraw(|field| field.name.ends_with("logprobs")),
            400 | 422 => {
                self.withdraw(|field| field.is_named_by(answer))
                    || self.loosen_schema()
                    // It does not say which, so try with only what every server has.
                    || (self.dialect == Dialect::Plain
                        && self.withdraw(|f| !matches!(f.name, "temperature" | "top_p" | "max_tokens")))
            }
            _ => false,
        }
    }

    /// Takes fields out of the request, and returns whether there were any.
    pub fn withdraw(&mut self, unwanted: impl Fn(&Field) -> bool) -> bool {
        let before = self.withdrawn.len();
        for field in self.optional.extract_if(.., |field| unwanted(field)) {
            tracing::debug!(field = field.name, "the server rejects a field");
            self.withdrawn.push(field);
        }
        self.withdrawn.len() > before
    }

    /// The withdrawn fields that a later request may have again with the same value.
    pub fn rejected(&self) -> impl Iterator<Item = &Field> {
        self.withdrawn.iter().filter(|field| !matches!(field.name, "seed" | "max_tokens"))
    }

    /// The settings that the request goes without.
    pub fn not_applied(&self) -> Vec<&'static str> {
        let withdrawn = self.withdrawn.iter().filter_map(|field| field.setting);
        self.missing.iter().copied().chain(withdrawn).collect()
    }

    /// OpenAI is strict with only some schemas. The finished reply is checked either way.
    fn loosen_schema(&mut self) -> bool {
        let value = self.constraint.as_mut().map(|(_, value)| value);
        let strict = value.and_then(|value| value.pointer_mut("/json_schema/strict"));
        self.dialect == Dialect::Plain
            && strict.is_some_and(|strict| std::mem::replace(strict, json!(false)) == true)
    }

    /// `name` is `None` if the server has no such field.
    fn add(&mut self, name: Option<&'static str>, value: Value, setting: Option<&'static str>) {
        match name {
            Some(name) => self.optional.push(Field { name, value, setting }),
            None => self.missing.extend(setting),
        }
    }
}

/// The user's arguments for the server's template, with `thinking` if that is decided.
pub fn template_kwargs(conversation: &Conversation, thinking: Option<bool>) -> Map<String, Value> {
    let mut kwargs = Map::clone(&conversation.template_kwargs);
    kwargs.extend(thinking.map(|thinking| ("enable_thinking".to_owned(), thinking.into())));
    kwargs
}
