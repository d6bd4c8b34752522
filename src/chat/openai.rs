//! A message in the shape of OpenAI's chat API.

use serde_json::{Value, json};

use super::{Content, Role, SpanKind, ToolCall};

/// One message, or one for each result of a tool. The text before byte `from` is left out, and so
/// is the text that spells a call.
pub fn openai_messages(role: Role, content: &Content, from: usize) -> Vec<Value> {
    let (text, mut at) = (content.text(), from);
    let (mut messages, mut parts) = (Vec::new(), Vec::new());
    let mut message = json!({"role": role, "content": ""});
    let mut calls = Vec::new();
    for span in content.spans() {
        match &span.kind {
            SpanKind::ToolResult(result) => {
                if !message["tool_call_id"].is_null() {
                    push_text(&mut parts, text, &mut at, span.range.start);
                    message["content"] = joined(std::mem::take(&mut parts));
                    messages.push(message.clone());
                }
                message["tool_call_id"] = result.call.as_str().into();
                message["name"] = result.name.as_str().into();
            }
            SpanKind::ToolCall(call) => {
                push_text(&mut parts, text, &mut at, span.range.start);
                at = at.max(span.range.end);
                calls.push(openai_call(call));
            }
            SpanKind::Image(image) => {
                push_text(&mut parts, text, &mut at, span.range.start);
                parts.push(json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
            }
            _ => {}
        }
    }
    push_text(&mut parts, text, &mut at, text.len());
    message["content"] = joined(parts);
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    messages.push(message);
    messages
}

pub fn openai_call(call: &ToolCall) -> Value {
    let function = json!({"name": call.name, "arguments": call.arguments});
    json!({"id": call.id, "type": "function", "function": function})
}

fn push_text(parts: &mut Vec<Value>, text: &str, at: &mut usize, end: usize) {
    if end > *at {
        parts.push(json!({"type": "text", "text": text[*at..end]}));
        *at = end;
    }
}

/// A plain string where that will do, since not every server takes parts.
fn joined(parts: Vec<Value>) -> Value {
    let text: Option<String> = parts.iter().map(|part| part["text"].as_str()).collect();
    text.map_or(parts.into(), Value::from)
}
