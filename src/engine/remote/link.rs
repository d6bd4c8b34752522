//! One model on one server: what it can do, and asking it for a reply.

use anyhow::{Context, Result};
use reqwest::Url;
use serde_json::{Value, json};

use super::chunk::items;
use super::client::{Client, Refusal, Watch};
use super::fields::{Field, Fields};
use super::profile::{Dialect, Profile};
use super::prompt::{self, END_THINK};
use super::stream::{FIRST_TOKEN_PATIENCE, Stream};
use super::window::{Gauge, Plan};
use crate::chat::{Conversation, Message};
use crate::engine::{ModelInfo, Prompt, Turn};

/// The most text that the server is asked to count.
const SAMPLE_BYTES: usize = 256 << 10;

pub struct Link {
    pub client: Client,
    pub profile: Profile,
    pub gauge: Gauge,
    /// With their values, since another value may be accepted.
    refused: Vec<Field>,
}

/// A request for the next stretch of a reply.
pub struct Request<'a> {
    pub turn: &'a Turn,
    pub plan: &'a Plan,
    pub seed: u64,
    /// `None` leaves it to the server's window.
    pub max_tokens: Option<usize>,
}

impl Link {
    pub fn new(client: Client, profile: Profile) -> Self {
        Self { gauge: Gauge::new(&profile), client, profile, refused: Vec::new() }
    }

    pub fn info(&self) -> ModelInfo {
        let profile = &self.profile;
        ModelInfo {
            // llama-server may name its model by its path.
            name: match profile.model.strip_suffix(".gguf") {
                Some(path) => path.rsplit(['/', '\\']).next().unwrap_or(path).to_owned(),
                None => profile.model.clone(),
            },
            quantization: String::new(),
            device: format!("server {}", self.client.server),
            uses_gpu: false,
            threads: 0,
            window: profile.window,
            trained_window: profile.server_window.unwrap_or(profile.window),
            has_template: true,
            sampling: profile.sampling.clone(),
            vocabulary: self.gauge.vocabulary.clone(),
            notices: profile.notices.clone(),
        }
    }

    /// Why the server cannot go on from the reply as it stands, if it cannot.
    pub fn obstacle(&self, turn: &Turn) -> Option<&'static str> {
        let conversation = &turn.prompt.conversation;
        let reply = conversation.open_reply().filter(|reply| !reply.text.is_empty())?;
        match self.profile.dialect {
            _ if turn.constraint.is_some() => {
                Some("A server cannot continue a reply under a grammar")
            }
            _ if conversation.raw => None,
            Dialect::Plain => Some("This server cannot continue a reply"),
            _ if reply.split_reasoning().reasoning.is_none()
                || self.can_replay_reasoning(reply) =>
            {
                None
            }
            _ => Some("This server cannot continue a reply that has reasoning"),
        }
    }

    fn can_replay_reasoning(&self, reply: &Message) -> bool {
        self.profile.template.contains(END_THINK) && prompt::thought_start(reply).is_some()
    }

    /// A server that cannot swap during a reply gets all the room it can before one.
    pub fn reserve(&self, prompt: &Prompt) -> usize {
        if self.profile.dialect == Dialect::Plain { self.gauge.size } else { prompt.reserve }
    }

    /// Has llama-server count the newest text, so that no guess drops or refuses a message.
    pub fn calibrate(&mut self, conversation: &Conversation, watch: &mut Watch) -> Result<()> {
        let most = SAMPLE_BYTES.min(self.gauge.size * 8);
        let mut sample = String::new();
        let texts = conversation.messages.iter().rev().map(|message| &message.text);
        for text in texts.chain(&conversation.system) {
            sample += &text[..text.floor_char_boundary(most - sample.len())];
        }
        let body = json!({"model": self.profile.model, "content": sample});
        let answer = self.client.json(self.client.server.native("tokenize"), Some(&body), watch)?;
        if let tokens @ [_, ..] = items(&answer["tokens"]) {
            self.gauge.learn_from(&sample, tokens.len());
        }
        Ok(())
    }

    /// Returns the stream, and the settings that it was started without.
    pub fn open(
        &mut self,
        request: &Request,
        watch: &mut Watch,
    ) -> Result<(Stream, Vec<&'static str>)> {
        let (url, body, mut fields) = self.compose(request, watch)?;
        fields.withdraw(|field| self.refused.contains(field));
        let patience = self.client.server.stall_timeout * FIRST_TOKEN_PATIENCE;
        let mut withdrawn = Vec::new();
        loop {
            let mut body = body.clone();
            fields.sent.iter().for_each(|field| body[field.name] = field.value.clone());
            let error = match self.client.send(url.clone(), Some(&body), patience, watch) {
                Ok(response) => {
                    // These two differ in every request.
                    withdrawn.retain(|field: &Field| !matches!(field.name, "seed" | "max_tokens"));
                    self.refused.extend(withdrawn);
                    return Ok((Stream::new(response), fields.not_applied));
                }
                Err(error) => error,
            };
            let complaint = error.downcast_ref::<Refusal>().filter(|refusal| {
                matches!(refusal.status.as_u16(), 400 | 422) && !is_overflow(&error)
            });
            let Some(Refusal { body: words, .. }) = complaint else { return Err(error) };
            let mut blamed = fields.withdraw(|field| words.contains(field.name));
            if blamed.is_empty() && self.profile.dialect == Dialect::Plain {
                // It does not say which, so first try with only what every server has.
                blamed =
                    fields.withdraw(|f| !matches!(f.name, "temperature" | "top_p" | "max_tokens"));
            }
            if blamed.is_empty() {
                return Err(error);
            }
            withdrawn.extend(blamed);
        }
    }

    fn compose(&self, request: &Request, watch: &mut Watch) -> Result<(Url, Value, Fields)> {
        let &Request { turn, plan, seed, max_tokens } = request;
        let (conversation, usage) = (&turn.prompt.conversation, &plan.window.usage);
        let (server, markers, dialect) =
            (&self.client.server, &self.gauge.markers, self.profile.dialect);
        let reply = conversation.open_reply().filter(|reply| !reply.text.is_empty());
        let has_reasoning = reply.is_some_and(|reply| reply.split_reasoning().reasoning.is_some());
        let chat = !conversation.raw && !has_reasoning;

        let mut body = json!({"model": self.profile.model, "stream": true});
        let mut fields = Fields::new(dialect, turn, seed, chat);
        fields.add(Some("max_tokens"), json!(max_tokens), None);
        if conversation.raw {
            body["prompt"] = markers.defuse(&plan.text).into();
        } else if has_reasoning {
            // The chat endpoint would drop the reasoning, or refuse the request.
            let messages = prompt::messages(conversation, usage, markers, false);
            let ask = json!({
                "model": self.profile.model,
                "messages": messages,
                "chat_template_kwargs": {"enable_thinking": true},
            });
            let answer = self.client.json(server.native("apply-template"), Some(&ask), watch)?;
            let rendered = answer["prompt"]
                .as_str()
                .context("the server rendered no prompt; regenerate the reply")?;
            body["prompt"] =
                prompt::with_reasoning(rendered.into(), conversation, usage, markers).into();
        } else {
            body["messages"] = prompt::messages(conversation, usage, markers, true);
            let last = items(&body["messages"]).last();
            if last.is_some_and(|last| last["role"] == "assistant") && dialect != Dialect::Plain {
                body["continue_final_message"] = true.into();
                body["add_generation_prompt"] = false.into();
            }
            // Neither an answer that has begun nor a grammar leaves a place to think.
            let no_place = (reply.is_some() || turn.constraint.is_some()).then_some(false);
            if let Some(thinking) = no_place.or(conversation.thinking) {
                let name = (dialect != Dialect::Plain).then_some("chat_template_kwargs");
                let setting = conversation.thinking.map(|_| "thinking");
                fields.add(name, json!({"enable_thinking": thinking}), setting);
            }
        }
        Ok((server.api(if chat { "chat/completions" } else { "completions" }), body, fields))
    }
}

/// Whether the server found the prompt too long. Each has its own words for that.
pub fn is_overflow(error: &anyhow::Error) -> bool {
    let phrases =
        ["context size", "context length", "context_length", "context window", "model length"];
    error.downcast_ref().is_some_and(|refusal: &Refusal| {
        matches!(refusal.status.as_u16(), 400 | 413 | 422)
            && phrases.iter().any(|phrase| refusal.body.contains(phrase))
    })
}
