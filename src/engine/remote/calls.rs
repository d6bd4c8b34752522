//! Puts tool calls together from the stretches in which a server sends them.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::markers::restore;
use crate::chat::{ToolCall, new_call_id};

const MOST_CALLS: usize = 256;
const MOST_BYTES: usize = 16 << 20;

/// A call, or its next stretch.
#[derive(Debug)]
pub struct CallDelta {
    index: Option<u64>,
    call: ToolCall,
}

impl CallDelta {
    /// `function` holds the name and the arguments, and `call` the rest.
    pub fn read(call: &Value, function: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let arguments = match &function["arguments"] {
            whole @ (Value::Object(_) | Value::Array(_)) => whole.to_string(),
            stretch => text(stretch),
        };
        let (id, name) = (text(&call["id"]), text(&function["name"]));
        Self { index: call["index"].as_u64(), call: ToolCall { id, name, arguments } }
    }

    /// Some servers give every call the same index, or none.
    fn continues(&self, earlier: &Self) -> bool {
        let (id, is_named) = (&self.call.id, !self.call.name.is_empty());
        let is_same_id = !id.is_empty() && *id == earlier.call.id;
        match self.index {
            Some(_) => self.index == earlier.index && (is_same_id || id.is_empty() || !is_named),
            None => !is_named,
        }
    }
}

#[derive(Default)]
pub struct Calls {
    calls: Vec<CallDelta>,
    bytes: usize,
}

impl Calls {
    pub fn add(&mut self, delta: CallDelta) -> Result<()> {
        self.bytes += delta.call.id.len() + delta.call.name.len() + delta.call.arguments.len();
        ensure!(
            self.bytes <= MOST_BYTES && self.calls.len() <= MOST_CALLS,
            "the server sent over {MOST_CALLS} tool calls or 16 MiB of them; try again"
        );
        match self.calls.iter_mut().rfind(|earlier| delta.continues(earlier)) {
            Some(CallDelta { call, .. }) => {
                // Some servers repeat the name in each stretch.
                if delta.call.name != call.name {
                    call.name += &delta.call.name;
                }
                call.arguments += &delta.call.arguments;
            }
            None => self.calls.push(delta),
        }
        Ok(())
    }

    /// Each with an id of its own, and with `{}` for no arguments.
    pub fn take(&mut self) -> Vec<ToolCall> {
        let mut whole: Vec<ToolCall> = Vec::new();
        for CallDelta { mut call, .. } in self.calls.drain(..) {
            if call.id.is_empty() || whole.iter().any(|earlier| earlier.id == call.id) {
                call.id = new_call_id();
            }
            if call.arguments.trim().is_empty() {
                call.arguments = "{}".into();
            }
            call.arguments = restore(&call.arguments);
            whole.push(call);
        }
        whole
    }
}
