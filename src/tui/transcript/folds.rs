//! The lines that stand for what a message holds besides prose: files, images, tool calls and
//! their results, and recalled passages.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::passages::{Passage, passages};
use crate::app::after_edit_note;
use crate::chat::{Message, Part, SpanKind, Tree};
use crate::tui::markdown::Canvas;
use crate::tui::text::{self, counted};

/// More files than this share one line while they are folded.
const MOST_FILES: usize = 3;

pub fn fold_mark(is_open: bool) -> &'static str {
    if is_open { "▾ " } else { "▸ " }
}

/// The name gives way to a short detail, and a long detail to the name.
fn label(mark: &'static str, name: (&str, Style), detail: &str, canvas: Canvas) -> Line<'static> {
    let (room, muted) = (canvas.columns.saturating_sub(2), canvas.theme.muted);
    let detail = if detail.is_empty() { String::new() } else { text::clip(detail, room) };
    let detail = if detail.is_empty() { detail } else { format!(" · {detail}") };
    let shown = text::clip(name.0, room.saturating_sub(text::width(&detail)).max(room / 2));
    let detail = text::clip(&detail, room.saturating_sub(text::width(&shown)));
    Line::from(vec![
        Span::styled(mark, muted),
        Span::styled(shown, name.1),
        Span::styled(detail, muted),
    ])
}

/// A line for each file, image and result.
pub fn attachments(message: &Message, is_open: bool, canvas: Canvas) -> Vec<Line<'static>> {
    if message.spans.is_empty() {
        return Vec::new();
    }
    let (mark, theme) = (fold_mark(is_open), canvas.theme);
    let files = message.files().count();
    let heading = (files > MOST_FILES).then(|| {
        let lines = counted(message.files().map(|file| file.lines()).sum(), "line");
        label(mark, (&counted(files, "file"), theme.accent), &lines, canvas)
    });
    let line = |part| match part {
        Part::File(_) if files > MOST_FILES && !is_open => None,
        Part::File(file) => {
            let mark = if files > MOST_FILES { "  " } else { mark };
            Some(label(mark, (file.name, theme.accent), &counted(file.lines(), "line"), canvas))
        }
        Part::Image(image) => Some(label("▪ ", (&image.name, theme.accent), "image", canvas)),
        Part::ToolResult(result, output) => {
            let (edited, output) =
                after_edit_note(output).map_or(("", output), |rest| ("edited · ", rest));
            let first = output.trim().lines().next().unwrap_or_default();
            let (style, detail) = match output.trim().lines().count() {
                _ if result.is_error => (theme.error, format!("failed: {first}")),
                0 => (theme.accent, "no text".into()),
                1 => (theme.accent, first.into()),
                lines => (theme.accent, format!("{} · {first}", counted(lines, "line"))),
            };
            Some(label(mark, (&result.name, style), &format!("{edited}{detail}"), canvas))
        }
        Part::Text(_) | Part::Reasoning(_) | Part::ToolCall(_) => None,
    };
    heading.into_iter().chain(message.parts().filter_map(line)).collect()
}

pub fn recalled(reply: &Message, tree: &Tree, is_open: bool, canvas: Canvas) -> Vec<Line<'static>> {
    let Canvas { columns, theme, .. } = canvas;
    let passages = passages(reply, tree);
    if passages.is_empty() {
        return Vec::new();
    }
    let title = format!("recalled {}", counted(passages.len(), "passage"));
    let detail = match passages.iter().filter(|passage| passage.is_excerpt).count() {
        _ if is_open => "/recalled goes to the source".into(),
        0 => String::new(),
        all if all == passages.len() => "excerpts of what is attached".into(),
        some => format!("{some} from what is attached"),
    };
    let mut lines = vec![label(fold_mark(is_open), (&title, theme.kept), &detail, canvas)];
    for Passage { source, text: passage, .. } in passages.iter().filter(|_| is_open) {
        lines.push(label("  ", (source, theme.accent), "", canvas));
        for mut line in text::wrap(passage.trim(), theme.muted, columns.saturating_sub(4).max(2)) {
            line.spans.insert(0, Span::styled("  │ ", theme.muted));
            lines.push(line);
        }
    }
    lines.extend(is_open.then(Line::default));
    lines
}

/// `unfinished` is the name and the length so far of a call that is still being written.
pub fn calls(
    message: &Message,
    unfinished: Option<(Option<&str>, usize)>,
    is_open: bool,
    canvas: Canvas,
) -> Vec<Line<'static>> {
    let Canvas { columns, theme, .. } = canvas;
    let (mark, mut lines) = (fold_mark(is_open), Vec::new());
    for span in &message.spans {
        let SpanKind::ToolCall(call) = &span.kind else { continue };
        let json = serde_json::from_str::<serde_json::Value>(&call.arguments);
        let name = (&*format!("calls {}", call.name), theme.accent);
        if is_open {
            let arguments =
                json.map_or_else(|_| call.arguments.clone(), |json| format!("{json:#}"));
            lines.push(label(mark, name, "", canvas));
            lines.extend(text::wrap(&arguments, theme.muted, columns));
        } else {
            let arguments = json.map_or_else(|_| call.arguments.clone(), |json| json.to_string());
            lines.push(label(mark, name, &arguments, canvas));
        }
    }
    if let Some((name, bytes)) = unfinished {
        let name = format!("calls {}", name.unwrap_or("a tool"));
        let progress = format!("writing, {} so far", counted(bytes, "byte"));
        lines.push(label(mark, (&name, theme.accent), &progress, canvas));
    }
    lines
}
