//! A Word document as Markdown.

use std::io::Cursor;

use office_oxide::docx::{BlockElement, TableCell};
use office_oxide::options::{OnIncomplete, ParseOptions};
use office_oxide::{Document, DocumentFormat};

/// The start of the container in which Word keeps an encrypted document.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";
/// Word's tables have no more columns.
const WIDEST_SPAN: u32 = 63;

pub fn to_markdown(bytes: Vec<u8>) -> Result<String, String> {
    if bytes.starts_with(COMPOUND_FILE) {
        return Err("is encrypted, or in Word's old format; save it as a plain docx file".into());
    }
    let mut options = ParseOptions::default();
    options.limits.part_bytes = 128 << 20;
    options.on_incomplete = OnIncomplete::Error;
    let mut document =
        Document::from_reader_with(Cursor::new(bytes), DocumentFormat::Docx, &options)
            .ok()
            .and_then(|document| document.as_docx().cloned())
            .ok_or("is damaged, or too large once unpacked; save it again, or as text")?;
    split_merged_cells(&mut document.body.elements);
    Ok(document.to_markdown())
}

/// office_oxide writes a merged cell as one column, which puts the rest under the wrong headings.
fn split_merged_cells(blocks: &mut [BlockElement]) {
    for block in blocks {
        let BlockElement::Table(table) = block else { continue };
        for row in &mut table.rows {
            for mut cell in std::mem::take(&mut row.cells) {
                split_merged_cells(&mut cell.content);
                let span = cell.properties.as_mut().and_then(|it| it.grid_span.take());
                let empty = TableCell { properties: cell.properties.clone(), content: Vec::new() };
                row.cells.push(cell);
                row.cells.extend((1..span.unwrap_or(1).min(WIDEST_SPAN)).map(|_| empty.clone()));
            }
        }
    }
}
