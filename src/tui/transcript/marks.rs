//! The rows around a message's text: who wrote it, what the model still sees, and how it ended.

use std::time::Duration;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Page;
use super::entry::Entry;
use crate::chat::{Message, Role, StopReason, Usage};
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

pub fn head(page: Page, depth: usize, entry: &Entry, canvas: Canvas) -> Vec<Line<'static>> {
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
    if message.pinned {
        notes.push(("pinned".into(), theme.kept));
    }
    if let Some((place, count @ 2..)) = page.tree.position(message.id) {
        notes.push((format!("‹ {place}/{count} ›"), theme.accent));
    }
    let notes: Line =
        notes.iter().map(|(note, style)| Span::styled(format!(" {note}"), *style)).collect();
    let name = text::clip(name, columns.saturating_sub(notes.width() + 1).max(3));
    let mut lines = vec![text::spread(Span::styled(name, style.bold()).into(), notes, columns)];
    lines.extend(entry.files.iter().map(|(name, length)| {
        let length = format!(" · {}", counted(*length, "line"));
        let name = text::clip(name, columns.saturating_sub(text::width(&length) + 2));
        Line::from(vec![
            Span::styled(if entry.unfolded { "▾ " } else { "▸ " }, theme.muted),
            Span::styled(name, theme.accent),
            Span::styled(length, theme.muted),
        ])
    }));
    if entry.files.is_empty() && entry.reasoning.blocks() > 0 {
        let label = reasoning_label(message, entry, page.writing == Some(message.id));
        lines.push(Span::styled(label, theme.muted.italic()).into());
    }
    lines
}

fn reasoning_label(message: &Message, entry: &Entry, writing: bool) -> String {
    let mut label = String::from(if entry.unfolded { "▾ " } else { "▸ " });
    label += if entry.thinking && writing { "Thinking" } else { "Thought" };
    if let Some(millis) = message.reply.as_ref().and_then(|reply| reply.reasoning_ms) {
        label += &format!(" for {}", text::duration(Duration::from_millis(millis)));
    }
    match message.tokens().partition_point(|token| token.range().start < entry.reasoning.bytes.end)
    {
        0 => label,
        tokens => format!("{label} · {}", counted(tokens, "token")),
    }
}

pub fn foot(page: Page, message: &Message, entry: &Entry, canvas: Canvas) -> Vec<Line<'static>> {
    let Canvas { columns, theme, .. } = canvas;
    let writing = page.writing == Some(message.id);
    let mut lines = Vec::new();
    if writing && entry.reasoning.blocks() + entry.answer.blocks() == 0 {
        lines.push(Span::styled("▌", theme.accent).into());
    }
    let Some(reply) = &message.reply else { return lines };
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
        Some(StopReason::Eos) => {
            message.text.trim().is_empty().then_some("The model wrote nothing")
        }
        Some(StopReason::Cancel) => Some("Stopped · /continue goes on"),
        Some(StopReason::Limit) => Some("Reached the token limit · /continue goes on"),
        Some(StopReason::Stop) => Some("Ended at a stop string"),
        None => Some("Unfinished · /continue goes on"),
    };
    lines.extend(ending.map(|ending| Span::styled(ending, theme.muted.italic()).into()));
    lines
}
