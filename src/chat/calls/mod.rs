//! Tools as the model sees them, and the calls that it writes.

mod derive;
mod described;
mod format;
mod gap;
mod literal;
mod reader;
mod schema;

use rand::distr::{Alphanumeric, SampleString};
use serde_json::{Map, Value as Json, json};

pub(super) use derive::{allow_ids, derive_format, id_field, sample_calls, sample_tools};
pub(super) use described::Described;
pub use format::{ArgumentSyntax, CallFormat, PairSyntax, ValueSyntax};
pub use gap::{Gap, GapPiece};
pub use reader::read_calls;
pub use schema::{Choice, Schema};

#[derive(Clone, Debug, PartialEq)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// The JSON schema of its arguments.
    pub parameters: Json,
}

impl ToolSpec {
    /// In OpenAI's shape, which templates expect too.
    pub fn to_json(&self) -> Json {
        let Self { name, description, parameters } = self;
        let function = json!({"name": name, "description": description, "parameters": parameters});
        json!({"type": "function", "function": function})
    }
}

/// Whether a reply may call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ToolChoice {
    #[default]
    Auto,
    /// The tools are shown, but none is called.
    None,
    Required,
    Named(String),
}

impl ToolChoice {
    pub fn forces_a_call(&self) -> bool {
        matches!(self, Self::Required | Self::Named(_))
    }

    pub fn allows(&self, tool: &ToolSpec) -> bool {
        match self {
            Self::Auto | Self::Required => true,
            Self::None => false,
            Self::Named(name) => *name == tool.name,
        }
    }
}

/// A call as a template is given it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Call {
    pub id: String,
    pub name: String,
    pub arguments: Map<String, Json>,
}

/// Mistral's templates refuse an id that is not this many letters and digits.
pub(super) const ID_LENGTH: usize = 9;

pub fn new_call_id() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), ID_LENGTH)
}

pub(super) fn is_short_id(id: &str) -> bool {
    id.len() == ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
}
