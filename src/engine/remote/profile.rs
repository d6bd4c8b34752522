//! What a server says about itself and its model.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::chunk::{count, items};
use super::client::{Client, GiveWay, HttpError, Interrupted};
use super::dialect::{Dialect, llama_name};
use crate::chat::{ReplyFormat, Template};
use crate::engine::options::MIN_WINDOW;
use crate::sampling::{Overrides, Param};

/// For a server that does not tell. It is ollama's default, which truncates without a word.
const ASSUMED_WINDOW: usize = 4096;
const NAMES_SHOWN: usize = 8;

pub struct Profile {
    pub dialect: Dialect,
    pub model: String,
    /// The window that nkeep keeps to.
    pub window: usize,
    pub server_window: Option<usize>,
    pub template: String,
    pub bos: String,
    pub eos: String,
    /// The prompt is known to end inside a reasoning block.
    pub opens_reasoning: bool,
    /// These two are true unless the server says otherwise. It can still refuse a request.
    pub sees: bool,
    pub calls_tools: bool,
    /// The defaults that the server was started with.
    pub sampling: Overrides,
    pub notices: Vec<String>,
}

impl Profile {
    /// Whether the server itself refuses a prompt, and ends a reply, at the end of our window.
    pub fn guards_window(&self) -> bool {
        self.dialect != Dialect::Plain && self.server_window == Some(self.window)
    }

    /// An empty `wanted` takes the first model that the server lists.
    pub fn read(
        client: &Client,
        wanted: &str,
        ctx_size: Option<usize>,
        give_way: &mut GiveWay,
    ) -> Result<Self> {
        let server = client.server();
        let has_status = |error: &anyhow::Error, status: u16| {
            error.downcast_ref().is_some_and(|answer: &HttpError| answer.status() == status)
        };
        let list = match client.json(server.api("models"), None, give_way) {
            Err(error) if has_status(&error, 404) && !wanted.is_empty() => Value::Null,
            list => list?,
        };
        let mut notices = Vec::new();
        let (model, entry) = choose(items(&list["data"]), wanted, &mut notices)?;

        let mut url = server.native("props");
        url.query_pairs_mut().append_pair("model", model);
        let props = match client.json(url, None, give_way) {
            Err(error) if error.is::<Interrupted>() => return Err(error),
            // llama-server lists its models to anyone, so this is where a wrong key first shows.
            Err(error) if has_status(&error, 401) && entry["owned_by"] == "llamacpp" => {
                return Err(error);
            }
            props => props.unwrap_or_default(),
        };
        let defaults = &props["default_generation_settings"];
        let dialect = match entry["owned_by"].as_str() {
            Some("vllm") => Dialect::Vllm,
            Some("llamacpp") => Dialect::Llama,
            _ if defaults.is_object() => Dialect::Llama,
            _ => Dialect::Plain,
        };

        let sizes = [
            &defaults["n_ctx"],
            &entry["meta"]["n_ctx"],
            &entry["max_model_len"],
            &entry["context_length"],
        ];
        let server_window = sizes.into_iter().filter_map(count).find(|&size| size >= MIN_WINDOW);
        let window = match (ctx_size, server_window) {
            (Some(asked), Some(most)) if asked > most => {
                notices.push(format!("The server's window holds {most} tokens, not {asked}"));
                most
            }
            (Some(size), _) | (None, Some(size)) => size,
            (None, None) => {
                notices.push(format!(
                    "The server does not give its window, so nkeep keeps to {ASSUMED_WINDOW} tokens; \
                     set another with --ctx-size or /ctx-size"
                ));
                ASSUMED_WINDOW
            }
        };
        if server.exposes_key() {
            notices.push(format!("The key goes to {server} unencrypted; use https if it has that"));
        }
        let text = |name: &str| props[name].as_str().unwrap_or_default().to_owned();
        let opens_reasoning = match dialect {
            Dialect::Vllm => vllm_opens_reasoning(client, model, give_way)?,
            _ => Template::new(&text("chat_template"), "", "").is_ok_and(|it| it.opens_reasoning()),
        };
        Ok(Self {
            dialect,
            model: model.to_owned(),
            window,
            server_window,
            template: text("chat_template"),
            bos: text("bos_token"),
            eos: text("eos_token"),
            opens_reasoning,
            sees: props["modalities"]["vision"] != false,
            calls_tools: props["chat_template_caps"]["supports_tool_calls"] != false,
            sampling: recommended_sampling(&defaults["params"]),
            notices,
        })
    }
}

/// vLLM does not show its template, but it spells out the tokens of a prompt.
fn vllm_opens_reasoning(client: &Client, model: &str, give_way: &mut GiveWay) -> Result<bool> {
    let messages = [json!({"role": "user", "content": "?"})];
    let body = json!({"model": model, "messages": messages, "return_token_strs": true});
    let answer = match client.json(client.server().native("tokenize"), Some(&body), give_way) {
        Err(error) if error.is::<Interrupted>() => return Err(error),
        answer => answer.unwrap_or_default(),
    };
    let prompt = String::from_iter(items(&answer["token_strs"]).iter().filter_map(Value::as_str));
    // Vocabularies spell a line end in one of these two ways.
    let prompt = prompt.replace('Ċ', "\n").replace("<0x0A>", "\n");
    Ok(ReplyFormat::well_known().is_opened_by(&prompt))
}

fn choose<'a>(
    listed: &'a [Value],
    wanted: &'a str,
    notices: &mut Vec<String>,
) -> Result<(&'a str, &'a Value)> {
    let models: Vec<_> =
        listed.iter().filter_map(|entry| Some((entry["id"].as_str()?, entry))).collect();
    let names: Vec<_> = models.iter().take(NAMES_SHOWN).map(|(name, _)| *name).collect();
    let names = names.join(", ") + if models.len() > NAMES_SHOWN { ", …" } else { "" };
    let Some(&first) = models.first() else {
        ensure!(!wanted.is_empty(), "the server lists no models; name one with -m");
        return Ok((wanted, &Value::Null));
    };
    if wanted.is_empty() {
        if models.len() > 1 {
            notices.push(format!("Using {}; choose with -m or /model from {names}", first.0));
        }
        return Ok(first);
    }
    let exact = models.iter().find(|(name, _)| *name == wanted);
    let alike = models.iter().find(|(name, entry)| {
        name.trim_end_matches(":latest").eq_ignore_ascii_case(wanted)
            || items(&entry["aliases"]).iter().any(|alias| alias == wanted)
    });
    match exact.or(alike) {
        Some(&model) => Ok(model),
        None => bail!("the server has no model named {wanted}; choose from {names}"),
    }
}

fn recommended_sampling(params: &Value) -> Overrides {
    let mut sampling = Overrides::default();
    for param in Param::ALL {
        // They are single-precision values, printed as doubles.
        let value = params[llama_name(param)].as_f64().map(|value| value as f32);
        if let Some(value) = value.filter(|&value| value != param.spec().default as f32) {
            // A value that nkeep has no equal for leaves its own default.
            sampling.set(param.name(), &value.to_string()).ok();
        }
    }
    sampling
}
