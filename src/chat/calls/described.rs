//! The formats of models whose templates list tools but render no calls. Such a template expects
//! the calls in the reply's own text.

use serde_json::Value as Json;

use super::Call;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::chat) enum Described {
    /// SmolLM3, and many fine-tunes.
    Hermes,
    Granite3,
    Lfm2,
}

impl Described {
    /// The format that a prompt with tools asks for.
    pub fn by(prompt: &str) -> Option<Self> {
        let signs = [
            ("<tool_call>", Self::Hermes),
            ("<|tool_call|>", Self::Granite3),
            ("List of tools: ", Self::Lfm2),
        ];
        signs.into_iter().find(|(sign, _)| prompt.contains(sign)).map(|(_, format)| format)
    }

    /// `json` writes a value as Python would.
    pub fn write(self, calls: &[Call], json: impl Fn(&Json) -> String) -> String {
        let object = |call: &Call| {
            json(&serde_json::json!({"name": call.name, "arguments": call.arguments}))
        };
        let each = |write: &dyn Fn(&Call) -> String, separator: &str| {
            calls.iter().map(write).collect::<Vec<_>>().join(separator)
        };
        match self {
            Self::Hermes => {
                each(&|call| format!("<tool_call>\n{}\n</tool_call>", object(call)), "\n")
            }
            Self::Granite3 => format!("<|tool_call|>[{}]", each(&object, ", ")),
            Self::Lfm2 => {
                let pythonic = |call: &Call| {
                    let pairs =
                        call.arguments.iter().map(|(key, value)| format!("{key}={}", json(value)));
                    format!("{}({})", call.name, pairs.collect::<Vec<_>>().join(", "))
                };
                format!("<|tool_call_start|>[{}]<|tool_call_end|>", each(&pythonic, ", "))
            }
        }
    }
}
