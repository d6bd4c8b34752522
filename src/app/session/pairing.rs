//! Keeps each tool call paired with a result, which templates and servers insist on.

use std::sync::Arc;

use anyhow::{Result, bail};

use crate::chat::{Content, Message, Part, Role, Span, SpanKind, ToolResult};

/// For a call that is found without a result, as after a crash, an edit or an import.
pub(super) const INTERRUPTED: &str =
    "This call was interrupted and has no result. It is not known whether it ran.";
pub(super) const NOT_RUN: &str = "The reply was stopped, so this call was not run.";

/// An error result for each unanswered call at the end of a branch, which is given leaf first.
pub(super) fn missing_results<'a>(
    mut ancestry: impl Iterator<Item = &'a Arc<Message>>,
    why: &str,
) -> Option<Content> {
    let mut answered = Vec::new();
    let reply = ancestry.find(|message| {
        answered.extend(results(&message.spans).map(|result| &result.call));
        message.role != Role::Tool
    })?;
    let mut missing = Content::default();
    for span in &reply.spans {
        if let SpanKind::ToolCall(call) = &span.kind
            && !answered.contains(&&call.id)
        {
            let (call, name) = (call.id.clone(), call.name.clone());
            missing.push(Part::ToolResult(&ToolResult { call, name, is_error: true }, why));
        }
    }
    (!missing.is_empty()).then_some(missing)
}

fn results(spans: &[Span]) -> impl Iterator<Item = &ToolResult> {
    spans.iter().filter_map(|span| match &span.kind {
        SpanKind::ToolResult(result) => Some(result),
        _ => None,
    })
}

/// The edited text of a message, with the calls or results that the message had.
pub(super) fn carry_over(old: &Message, new: Content) -> Result<Content> {
    let is_paired =
        |span: &&Span| matches!(span.kind, SpanKind::ToolCall(_) | SpanKind::ToolResult(_));
    let paired: Vec<_> = old.spans.iter().filter(is_paired).collect();
    let kept = new.spans().iter().filter(is_paired).map(|span| &span.kind);
    if kept.eq(paired.iter().map(|span| &span.kind)) {
        return Ok(new);
    }
    let (mut text, _) = new.into_text_and_spans();
    let mut spans: Vec<Span> = Vec::new();
    match (old.role, &paired[..]) {
        (Role::Tool, [only]) => spans.push(Span { range: 0..text.len(), kind: only.kind.clone() }),
        (Role::Tool, _) => bail!("several results cannot be edited as one text; take them out"),
        _ => {
            for call in paired {
                let (written, from) =
                    (&old.text[call.range.clone()], spans.last().map_or(0, |span| span.range.end));
                let found = text[from..].find(written).filter(|_| !written.is_empty());
                let start = found.map_or(text.len(), |offset| from + offset);
                text.extend(found.is_none().then_some(written));
                spans.push(Span { range: start..start + written.len(), kind: call.kind.clone() });
            }
        }
    }
    Ok(Content::with_spans(text, spans))
}
