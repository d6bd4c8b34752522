//! The rows around a message's text: who wrote it, what the model still sees, and how it ended.

use std::time::Duration;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::folds::fold_mark;
use super::message::MessageView;
use super::page::Page;
use crate::chat::{Message, Reply, Role, StopReason, Usage};
use crate::tui::markdown::Canvas;
use crate::tui::text::{self, counted};

pub fn is_hidden(usage: &Usage, depth: usize) -> bool {
    usage.hidden.binary_search(&depth).is_ok()
}

pub fn gap(page: Page, depth: usize, Canvas { columns, theme, .. }: Canvas) -> Vec<Line<'static>> {
    let blank = Line::default();
    let Some(previous) = depth.checked_sub(1) else {
        let system = page.system.filter(|_| !page.raw).map(|system| {
            let prompt = text::clip(system, columns.saturating_sub(8));
            Line::from(vec![
                Span::styled("System  ", theme.kept),
                Span::styled(prompt, theme.muted),
            ])
        });
        return system.map_or_else(Vec::new, |line| vec![line, blank]);
    };
    match page.usage.filter(|usage| usage.hidden.last() == Some(&previous)) {
        Some(usage) => {
            let verb = if usage.hidden.len() == 1 { "is" } else { "are" };
            let count = counted(usage.hidden.len(), "message");
            let label = format!(" {count} above {verb} out of context ");
            let rule = Line::from(Span::styled(format!("{label:┄^columns$}"), theme.changed));
            vec![blank.clone(), rule, blank]
        }
        None => vec![blank],
    }
}

pub fn head(page: Page, depth: usize, canvas: Canvas) -> Line<'static> {
    let Canvas { columns, theme, .. } = canvas;
    let message = &page.tree.branch()[depth];
    let model = message.reply.as_ref().map(|reply| reply.model.as_str());
    let (name, style) = match message.role {
        Role::System => ("System", theme.kept),
        Role::User if page.raw => ("Text", theme.user),
        Role::User => ("You", theme.user),
        Role::Tool => ("Tool", theme.kept),
        Role::Assistant => (model.filter(|name| !name.is_empty()).unwrap_or("Model"), theme.model),
    };
    let mut notes: Vec<(String, Style)> = Vec::new();
    match page.usage {
        Some(usage) if is_hidden(usage, depth) => {
            notes.push(("out of context".into(), theme.muted))
        }
        Some(usage) if usage.clipped.is_some_and(|(clipped, _)| clipped == depth) => {
            notes.push(("its start is out of context".into(), theme.changed));
        }
        _ => {}
    }
    if page.usage.is_some_and(|usage| usage.excerpted.contains(&depth)) {
        notes.push(("the model sees excerpts · /whole reads it all".into(), theme.changed));
    }
    if message.is_pinned() {
        notes.push(("pinned".into(), theme.kept));
    }
    if let Some((place, count @ 2..)) = page.tree.position(message.id) {
        notes.push((format!("‹ {place}/{count} ›"), theme.accent));
    }
    let notes: Line =
        notes.iter().map(|(note, style)| Span::styled(format!(" {note}"), *style)).collect();
    let name = text::clip(name, columns.saturating_sub(notes.width() + 1).max(3));
    text::spread(Span::styled(name, style.bold()).into(), notes, columns)
}

pub fn thought(
    page: Page,
    message: &Message,
    view: &MessageView,
    canvas: Canvas,
) -> Option<Line<'static>> {
    (message.role == Role::Assistant && view.reasoning.blocks() > 0).then(|| {
        let label = reasoning_label(message, view, page.writing == Some(message.id));
        Span::styled(label, canvas.theme.muted.italic()).into()
    })
}

fn reasoning_label(message: &Message, view: &MessageView, writing: bool) -> String {
    let mut label = String::from(fold_mark(view.unfolded));
    label += if view.thinking && writing { "Thinking" } else { "Thought" };
    if let Some(millis) = message.reply.as_ref().and_then(|reply| reply.reasoning_ms) {
        label += &format!(" for {}", text::duration(Duration::from_millis(millis)));
    }
    match message.tokens().partition_point(|token| token.range().start < view.reasoning.end()) {
        0 => label,
        tokens => format!("{label} · {}", counted(tokens, "token")),
    }
}

pub fn foot(
    page: Page,
    message: &Message,
    view: &MessageView,
    canvas: Canvas,
) -> Vec<Line<'static>> {
    let theme = canvas.theme;
    let writing = page.writing == Some(message.id);
    let mut lines = Vec::new();
    let is_blank = view.reasoning.blocks() + view.answer.blocks() == 0 && message.spans.is_empty();
    if writing && is_blank && view.unfinished_call(message).is_none() {
        lines.push(Span::styled("▌", theme.accent).into());
    }
    if let Some(reply) = &message.reply {
        lines.extend(late_reasoning(reply.late_reasoning.trim(), view.unfolded, canvas));
        lines.extend(ending(message, reply, writing, canvas));
    }
    lines.extend(summary(page, message, canvas));
    lines
}

fn late_reasoning(thought: &str, unfolded: bool, canvas: Canvas) -> Vec<Line<'static>> {
    let (muted, mut lines) = (canvas.theme.muted, Vec::new());
    if !thought.is_empty() {
        let label = format!("{}Thought while answering", fold_mark(unfolded));
        lines.push(Span::styled(label, muted.italic()).into());
        if unfolded {
            lines.extend(text::wrap(thought, muted, canvas.columns));
        }
    }
    lines
}

/// Under the last message that it covers: the one in the window, or else the newest.
fn summary(page: Page, message: &Message, canvas: Canvas) -> Option<Line<'static>> {
    let summary = message.summary.as_ref()?;
    let in_window = page.usage.and_then(|usage| usage.summary);
    let state = match in_window.filter(|&(depth, _)| page.tree.depth(message.id) == Some(depth)) {
        Some((_, bytes)) if bytes < summary.text.trim().len() => ", cut to fit the window",
        Some(_) => ", in the window",
        None if page.summarised == Some(message.id) => "",
        None => return None,
    };
    let label = format!("≡ /summary of all above{state}");
    let start = text::clip(&summary.text, canvas.columns.saturating_sub(text::width(&label) + 3));
    let start = Span::styled(format!(" · {start}"), canvas.theme.muted);
    Some(Line::from(vec![Span::styled(label, canvas.theme.kept), start]))
}

fn ending(message: &Message, reply: &Reply, writing: bool, canvas: Canvas) -> Vec<Line<'static>> {
    let Canvas { columns, theme, .. } = canvas;
    let mut lines = Vec::new();
    if let Some(last) = reply.changes.last() {
        let changes = last.settings.changes_from(&reply.settings);
        let changes: Vec<_> = changes.iter().map(ToString::to_string).collect();
        let summary = if changes.is_empty() {
            "sampling changed, and changed back".into()
        } else {
            changes.join(", ")
        };
        lines.extend(text::wrap(&format!("◆ {summary}"), theme.changed, columns));
    }
    let ending = match reply.stop {
        _ if writing => None,
        Some(StopReason::Eos) => (message.spans.is_empty() && message.text.trim().is_empty())
            .then_some("The model wrote nothing"),
        Some(StopReason::Cancel) => Some("Stopped · /continue goes on"),
        Some(StopReason::Limit) => Some("Reached the token limit · /continue goes on"),
        Some(StopReason::Stop) => Some("Ended at a stop string"),
        None => Some("Unfinished · /continue goes on"),
    };
    lines.extend(ending.map(|ending| Span::styled(ending, theme.muted.italic()).into()));
    lines
}
