//! Helpers for the views' tests.

use ratatui::buffer::{Buffer, CellWidth};

/// The screen as text, without trailing spaces.
pub fn buffer_text(buffer: &Buffer) -> String {
    let row = |y| {
        let (mut text, mut x) = (String::new(), 0);
        while let Some(cell) = buffer.cell((x, y)) {
            text += cell.symbol();
            x += cell.cell_width().max(1);
        }
        text.trim_end().to_owned()
    };
    (0..buffer.area.height).map(row).collect::<Vec<_>>().join("\n")
}
