//! The fields of a request. Each is taken by what honours it, and any that is left is refused.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::error::{ApiError, Result};

/// They cannot change the reply.
const IGNORED: &[&str] = &[
    "user",
    "metadata",
    "store",
    "service_tier",
    "safety_identifier",
    "prompt_cache_key",
    "prompt_cache_retention",
    "prediction",
    "keep_alive",
    "cache_prompt",
    "id_slot",
    "n_keep",
    "n_cache_reuse",
    "return_progress",
    "timings_per_token",
    "sse_ping_interval",
    "reasoning_control",
    "backend_sampling",
    "speculative.n_max",
    "speculative.n_min",
    "speculative.p_min",
];

/// Fields that nkeep lacks, each with the value at which it does nothing.
fn neutral_value(name: &str) -> Option<Value> {
    Some(match name {
        "n" | "n_cmpl" | "best_of" | "tfs_z" => json!(1),
        "n_probs" | "n_indent" | "min_keep" | "t_max_predict_ms" | "top_a" => json!(0),
        "adaptive_target" => json!(-1),
        "echo" | "post_sampling_probs" | "return_tokens" | "grammar_lazy" => json!(false),
        "parse_tool_calls" => json!(true),
        "suffix" => json!(""),
        "lora" | "functions" => json!([]),
        "modalities" => json!(["text"]),
        "verbosity" => json!("medium"),
        _ => return None,
    })
}

pub struct Fields(Map<String, Value>);

impl Fields {
    pub fn new(mut fields: Map<String, Value>) -> Self {
        fields.retain(|name, value| !value.is_null() && !IGNORED.contains(&name.as_str()));
        Self(fields)
    }

    pub fn take_json(&mut self, name: &str) -> Option<Value> {
        self.0.swap_remove(name)
    }

    pub fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        self.take_json(name).map(|value| read(name, value)).transpose()
    }

    pub fn require<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        self.take(name)?.ok_or_else(|| ApiError::invalid(name, "it is missing; add it"))
    }

    pub fn refuse_the_rest(self) -> Result<()> {
        self.0.iter().try_for_each(|(name, value)| match neutral_value(name) {
            Some(neutral) if neutral == *value => Ok(()),
            // 1.0 is not 1 to serde_json.
            Some(neutral) if value.is_f64() && neutral.as_f64() == value.as_f64() => Ok(()),
            Some(neutral) => Err(ApiError::unsupported(name, &format!("give {neutral}"))),
            None => Err(ApiError::unsupported(name, "leave it out")),
        })
    }
}

pub fn read<T: DeserializeOwned>(name: &str, value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let place = match error.path().to_string() {
            path if path == "." => name.to_owned(),
            path if path.starts_with('[') => format!("{name}{path}"),
            path => format!("{name}.{path}"),
        };
        ApiError::invalid(&place, error.inner())
    })
}
