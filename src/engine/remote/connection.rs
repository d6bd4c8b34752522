//! One model on one server, shared by its turns: what it can do, and asking it for a reply.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use reqwest::Url;
use serde_json::{Value, json};

use super::chunk::items;
use super::client::{Client, GiveWay, HttpError};
use super::dialect::Dialect;
use super::estimator::{Plan, TokenEstimator};
use super::fields::{Field, Fields, template_kwargs};
use super::profile::Profile;
use super::prompt::{self, END_THINK};
use super::schema::Schema;
use super::server::Server;
use super::stream::{FIRST_TOKEN_PATIENCE, Stream};
use crate::chat::{Conversation, Message, Template};
use crate::engine::protocol::{ModelInfo, Prompt, Turn};

pub struct Connection {
    client: Arc<Client>,
    profile: Profile,
    learned: Mutex<Learned>,
    /// Each turn that a user waits for holds a clone.
    in_use: Arc<()>,
}

/// What earlier requests have shown.
struct Learned {
    estimator: TokenEstimator,
    /// With their values, since another value may be accepted.
    rejected: Vec<Field>,
    /// The notices that the user has had.
    told: HashSet<String>,
}

/// A request for the next stretch of a reply.
pub struct CompletionRequest<'a> {
    pub turn: &'a Turn,
    /// The turn's constraint, if that is a schema.
    pub schema: Option<&'a Schema>,
    pub plan: &'a Plan,
    pub seed: u64,
    /// `None` leaves it to the server's window.
    pub max_tokens: Option<usize>,
}

impl Connection {
    /// An empty `model` takes the first that the server lists.
    pub fn open(
        server: Server,
        model: &str,
        ctx_size: Option<usize>,
        give_way: &mut GiveWay,
    ) -> Result<Self> {
        let client = Arc::new(Client::new(server)?);
        let profile = Profile::read(&client, model, ctx_size, give_way)?;
        tracing::info!(dialect = ?profile.dialect, window = profile.window, "connected to a server");
        let estimator = TokenEstimator::new(&profile);
        let learned = Mutex::new(Learned { estimator, rejected: Vec::new(), told: HashSet::new() });
        Ok(Self { client, profile, learned, in_use: Arc::default() })
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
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
            device: format!("server {}", self.client.server()),
            uses_gpu: false,
            threads: 0,
            window: profile.window,
            trained_window: profile.server_window.unwrap_or(profile.window),
            has_template: true,
            hides_reasoning_opener: profile.opens_reasoning,
            sees: profile.sees,
            calls_tools: profile.calls_tools,
            adapters: Vec::new(),
            sampling: profile.sampling.clone(),
            vocabulary: self.estimator().vocabulary().clone(),
            notices: profile.notices.clone(),
        }
    }

    /// Background jobs wait until this is dropped.
    pub fn claim(&self) -> Arc<()> {
        self.in_use.clone()
    }

    pub fn is_claimed(&self) -> bool {
        Arc::strong_count(&self.in_use) > 1
    }

    /// A copy of the best estimate so far.
    pub fn estimator(&self) -> TokenEstimator {
        self.learned().estimator.clone()
    }

    pub fn adopt(&self, estimator: &TokenEstimator) {
        self.learned().estimator = estimator.clone();
    }

    /// True only the first time for each notice.
    pub fn is_news(&self, notice: &str) -> bool {
        self.learned().told.insert(notice.to_owned())
    }

    pub fn excerpt(&self, text: &str) -> String {
        self.client.server().excerpt(text)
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
            _ if !has_reasoning(reply) => None,
            // It would go through the endpoint for plain text, which gives a call as text.
            _ if conversation.tools.is_empty() && self.can_replay_reasoning(reply) => None,
            _ => Some("This server cannot continue a reply that has reasoning"),
        }
    }

    /// A sentence for each template argument that the server's template, if shown, does not read.
    pub fn ignored_kwargs(&self, conversation: &Conversation) -> Vec<String> {
        let (Profile { template, bos, eos, .. }, kwargs) =
            (&self.profile, &conversation.template_kwargs);
        if template.is_empty() || kwargs.is_empty() || conversation.raw {
            return Vec::new();
        }
        Template::new(template, bos, eos).map_or(Vec::new(), |t| t.ignored_options(None, kwargs))
    }

    /// A server that cannot swap during a reply gets all the room it can before one.
    pub fn reserve(&self, prompt: &Prompt) -> usize {
        if self.profile.dialect == Dialect::Plain { self.profile.window } else { prompt.reserve }
    }

    /// Only llama-server can.
    pub fn count_tokens(&self, text: &str, give_way: &mut GiveWay) -> Result<usize> {
        let body = json!({"model": self.profile.model, "content": text});
        let url = self.client.server().native("tokenize");
        Ok(items(&self.client.json(url, Some(&body), give_way)?["tokens"]).len())
    }

    /// Asks again without each optional field that the server rejects.
    pub fn complete(&self, request: &CompletionRequest, give_way: &mut GiveWay) -> Result<Stream> {
        let (url, mut body, mut fields) = self.compose(request, give_way)?;
        let known = self.learned().rejected.clone();
        fields.withdraw(|field| known.contains(field));
        let patience = self.client.server().stall_timeout * FIRST_TOKEN_PATIENCE;
        loop {
            let error = match self.client.send(
                url.clone(),
                Some(&fields.with(&body)),
                patience,
                give_way,
            ) {
                Ok(response) => {
                    let news = fields.rejected().filter(|field| !known.contains(field));
                    self.learned().rejected.extend(news.cloned());
                    return Ok(Stream::new(self.client.clone(), response, fields.not_applied()));
                }
                Err(error) => error,
            };
            let has_yielded = match error.downcast_ref::<HttpError>() {
                Some(answer) if !is_overflow(&error) => {
                    (answer.mentions(prompt::REASONING) && prompt::remove_reasoning(&mut body))
                        || fields.yield_to(answer)
                }
                _ => false,
            };
            if !has_yielded {
                return Err(error);
            }
        }
    }

    fn compose(
        &self,
        request: &CompletionRequest,
        give_way: &mut GiveWay,
    ) -> Result<(Url, Value, Fields)> {
        let &CompletionRequest { turn, schema, plan, seed, max_tokens } = request;
        let (conversation, window) = (&turn.prompt.conversation, &plan.window);
        let (server, estimator) = (self.client.server(), self.estimator());
        let (markers, dialect) = (estimator.markers(), self.profile.dialect);
        let reply = conversation.open_reply().filter(|reply| !reply.text.is_empty());
        let chat = !conversation.raw && !reply.is_some_and(has_reasoning);

        let mut body = json!({"model": self.profile.model, "stream": true});
        let mut fields = Fields::new(dialect, chat);
        fields.add_sampling(turn, seed, max_tokens);
        fields.add_constraint(turn.constraint.as_ref(), schema)?;
        if conversation.raw {
            body["prompt"] = markers.defuse(&plan.text).into();
        } else if chat {
            body["messages"] =
                prompt::messages(conversation, window, self.profile.sees, markers, true);
            prompt::add_tools(&mut body, conversation, markers);
            let last = items(&body["messages"]).last();
            if last.is_some_and(|last| last["role"] == "assistant") && dialect != Dialect::Plain {
                body["continue_final_message"] = true.into();
                body["add_generation_prompt"] = false.into();
            }
            // Neither an answer that has begun nor a grammar leaves a place to think.
            fields.add_reasoning(turn, reply.is_none() && turn.constraint.is_none());
        } else {
            // The chat endpoint would drop the reasoning, or refuse the request.
            let question = json!({
                "model": self.profile.model,
                "messages": prompt::messages(conversation, window, self.profile.sees, markers, false),
                "chat_template_kwargs": template_kwargs(conversation, Some(true)),
            });
            let url = server.native("apply-template");
            let answer = self.client.json(url, Some(&question), give_way)?;
            let rendered = answer["prompt"]
                .as_str()
                .context("the server rendered no prompt; regenerate the reply")?;
            body["prompt"] =
                prompt::with_reasoning(rendered.into(), conversation, &window.usage, markers)
                    .into();
        }
        Ok((server.api(if chat { "chat/completions" } else { "completions" }), body, fields))
    }

    fn can_replay_reasoning(&self, reply: &Message) -> bool {
        self.profile.template.contains(END_THINK) && prompt::thought_start(reply).is_some()
    }

    fn learned(&self) -> MutexGuard<'_, Learned> {
        self.learned.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn has_reasoning(reply: &Message) -> bool {
    reply.split_reasoning().reasoning.is_some()
}

/// Whether the server found the prompt too long. Each has its own words for that.
pub fn is_overflow(error: &anyhow::Error) -> bool {
    let phrases =
        ["context size", "context length", "context_length", "context window", "model length"];
    error.downcast_ref().is_some_and(|answer: &HttpError| {
        matches!(answer.status(), 400 | 413 | 422)
            && phrases.iter().any(|phrase| answer.mentions(phrase))
    })
}
