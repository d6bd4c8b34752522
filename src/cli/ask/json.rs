//! The lines of `--json`.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

use crate::chat::{Message, MessageId, Recalled, Role, StopReason};
use crate::sampling::TokenId;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Line<'a> {
    Token {
        id: TokenId,
        text: &'a str,
        p: f32,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        reasoning: bool,
    },
    Swap {
        kept: usize,
        dropped: usize,
        reevaluated: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        shifted: Option<usize>,
        batches: usize,
        max_batch: usize,
    },
    Recall {
        passages: Vec<Passage<'a>>,
    },
    ToolCall {
        id: &'a str,
        name: &'a str,
        /// An object, unless a server sent text that is not JSON.
        arguments: Value,
    },
    ToolResult {
        id: &'a str,
        name: &'a str,
        text: &'a str,
        is_error: bool,
    },
    Done {
        text: &'a str,
        stop: StopReason,
        seed: Option<u64>,
        prompt_tokens: usize,
        reused_tokens: usize,
        evaluated_tokens: usize,
        generated_tokens: usize,
        swaps: usize,
        first_token_ms: Option<f64>,
        tokens_per_second: Option<f64>,
    },
    Error {
        message: &'a str,
    },
}

#[derive(Serialize)]
pub struct Passage<'a> {
    message: MessageId,
    role: Role,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    text: &'a str,
}

impl<'a> Passage<'a> {
    pub fn new(recalled: &Recalled, message: &'a Message) -> Option<Self> {
        let (source, text) = (recalled.source(message), recalled.text(message)?);
        Some(Self { message: message.id, role: message.role, source, text })
    }
}

impl Line<'_> {
    pub fn encode(&self) -> io::Result<String> {
        // JSON escapes the C0 controls, but a terminal acts on the C1 ones too.
        let mut line = String::new();
        for c in serde_json::to_string(self)?.chars() {
            match c.is_control() {
                true => line.push_str(&format!("\\u{:04x}", u32::from(c))),
                false => line.push(c),
            }
        }
        Ok(line + "\n")
    }
}

/// The last line of a failed `--json` run.
pub fn report_failure(message: &str) {
    let line = Line::Error { message }.encode();
    line.and_then(|line| io::stdout().write_all(line.as_bytes())).ok();
}
