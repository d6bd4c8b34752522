//! The markers that model families put around their reasoning and their answer.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// What comes before and after one part of a reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Markers {
    pub open: Cow<'static, str>,
    pub close: Cow<'static, str>,
}

impl Markers {
    pub const fn fixed(open: &'static str, close: &'static str) -> Self {
        Self { open: Cow::Borrowed(open), close: Cow::Borrowed(close) }
    }

    pub fn new(open: &str, close: &str) -> Self {
        Self { open: open.to_owned().into(), close: close.to_owned().into() }
    }

    /// The opening marker, as it is found in a trimmed reply.
    pub fn opener(&self) -> &str {
        self.open.trim()
    }

    pub fn closer(&self) -> Option<&str> {
        Some(&*self.close).filter(|close| !close.is_empty())
    }

    /// Whether these are control tokens, which no ordinary answer holds.
    pub fn are_control(&self) -> bool {
        self.open.contains("<|")
    }
}

pub static THINK: Markers = Markers::fixed("<think>", "</think>");

/// Recognised at the start of any reply, whatever its template.
pub static REASONING: [Markers; 9] = [
    Markers::fixed("<think>", "</think>"),
    // Mistral
    Markers::fixed("[THINK]", "[/THINK]"),
    // Gemma 4
    Markers::fixed("<|channel>thought", "<channel|>"),
    // Seed
    Markers::fixed("<seed:think>", "</seed:think>"),
    // MiniMax M3
    Markers::fixed("<mm:think>", "</mm:think>"),
    // Cohere
    Markers::fixed("<|START_THINKING|>", "<|END_THINKING|>"),
    // Kimi K3
    Markers::fixed("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
    // Kimi-VL
    Markers::fixed("◁think▷", "◁/think▷"),
    // Apertus
    Markers::fixed("<|inner_prefix|>", "<|inner_suffix|>"),
];

/// Recognised at the start of any answer.
pub static ANSWERS: [Markers; 3] = [
    // Cohere
    Markers::fixed("<|START_RESPONSE|>", "<|END_RESPONSE|>"),
    Markers::fixed("<|START_TEXT|>", "<|END_TEXT|>"),
    // Kimi K3
    Markers::fixed("<|open|>response<|sep|>", "<|close|>response<|sep|>"),
];
