//! Small drawing pieces that the views share. All of them are safe in an area of any size.

use std::borrow::Borrow;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Widget};

use super::theme::Theme;
use crate::app::SessionStatus;

/// One line a row, as far as they fit.
pub fn lines<'a>(
    buffer: &mut Buffer,
    area: Rect,
    lines: impl IntoIterator<Item = impl Borrow<Line<'a>>>,
) {
    let area = area.intersection(buffer.area);
    for (y, line) in (area.top()..area.bottom()).zip(lines) {
        buffer.set_line(area.x, y, line.borrow(), area.width);
    }
}

/// A rounded box over whatever was there. Returns the room inside it.
pub fn frame(buffer: &mut Buffer, area: Rect, border: Style, title: Line, footer: Line) -> Rect {
    let area = area.intersection(buffer.area);
    Clear.render(area, buffer);
    Block::bordered().border_type(BorderType::Rounded).border_style(border).render(area, buffer);
    let edge = area.inner(Margin::new(2, 0));
    let mut label = |mut line: Line, y: u16, at_right: bool| {
        if line.width() > 0 && !edge.is_empty() {
            line.spans.insert(0, " ".into());
            line.push_span(" ");
            let width = line.width().min(edge.width.into()) as u16;
            let x = if at_right { edge.right() - width } else { edge.x };
            Clear.render(Rect::new(x, y, width, 1), buffer);
            buffer.set_line(x, y, &line, width);
        }
    };
    label(title, area.y, false);
    label(footer, area.bottom().saturating_sub(1), true);
    area.inner(Margin::new(2, 1))
}

/// A rule down the left edge. Returns the room beside it.
pub fn side_pane(buffer: &mut Buffer, area: Rect, focused: bool, theme: &Theme) -> Rect {
    let (edge, inside) = split_left(area, 2);
    let rule = Line::from(Span::styled("│", if focused { theme.accent } else { theme.muted }));
    lines(buffer, edge, std::iter::repeat(&rule));
    inside
}

/// At most `width` by `height`, in the middle of `area`.
pub fn centred(area: Rect, width: u16, height: u16) -> Rect {
    let (width, height) = (width.min(area.width), height.min(area.height));
    Rect::new(area.x + (area.width - width) / 2, area.y + (area.height - height) / 2, width, height)
}

/// `wanted`, or all of `room` if only scraps of what is behind would show beside it.
pub fn overlay_width(room: Rect, wanted: u16) -> u16 {
    if room.width < wanted + 8 { room.width } else { wanted }
}

/// `area` as its first `rows`, and the rest.
pub fn split_top(area: Rect, rows: u16) -> (Rect, Rect) {
    let rows = rows.min(area.height);
    (Rect { height: rows, ..area }, Rect { y: area.y + rows, height: area.height - rows, ..area })
}

/// `area` as the rest, and its last `rows`.
pub fn split_bottom(area: Rect, rows: u16) -> (Rect, Rect) {
    split_top(area, area.height.saturating_sub(rows))
}

/// `area` as its first `columns`, and the rest.
pub fn split_left(area: Rect, columns: u16) -> (Rect, Rect) {
    let width = columns.min(area.width);
    (Rect { width, ..area }, Rect { x: area.x + width, width: area.width - width, ..area })
}

/// The width of the pane to the right of the text. It grows with the screen.
pub fn side_width(screen: u16) -> u16 {
    (screen / 3).clamp(37, 50)
}

/// What a session's reply is doing, with a space before it; nothing if the session is at rest.
pub fn session_status(status: SessionStatus, theme: &Theme) -> Span<'static> {
    match status {
        SessionStatus::Idle => Span::default(),
        SessionStatus::Writing => Span::styled(" writing", theme.accent),
        SessionStatus::Waiting => Span::styled(" waiting", theme.changed),
        SessionStatus::Asking => Span::styled(" asks", theme.changed.bold()),
        SessionStatus::Unread => Span::styled(" unread", theme.good.bold()),
    }
}

/// Whether a session's KV cache is at hand.
pub fn warmth(warm: bool, theme: &Theme) -> Span<'static> {
    if warm { Span::styled("● ", theme.good) } else { Span::styled("○ ", theme.muted) }
}

/// A thin bar filled to `fraction`, in half cells.
pub fn bar(fraction: f64, columns: usize, style: Style, theme: &Theme) -> [Span<'static>; 2] {
    let halves = (fraction.clamp(0.0, 1.0) * 2.0 * columns as f64).round() as usize;
    let filled = "━".repeat(halves / 2) + &"╾".repeat(halves % 2);
    [
        Span::styled(filled, style),
        Span::styled("─".repeat(columns - halves.div_ceil(2)), theme.muted),
    ]
}
