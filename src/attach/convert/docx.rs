//! A Word document as Markdown.

use std::collections::HashMap;
use std::io::Cursor;

use office_oxide::docx::{
    BlockElement, NoteBody, Paragraph, ParagraphContent, Run, RunContent, TableCell,
};
use office_oxide::options::{OnIncomplete, ParseOptions};
use office_oxide::{Document, DocumentFormat};

use super::docx_numbers::Numbers;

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
    link_notes(&mut document.body.elements, &mut document.footnotes, "footnote");
    link_notes(&mut document.body.elements, &mut document.endnotes, "endnote");
    let mut numbers = Numbers::take_from(&mut document);
    let notes = document.footnotes.iter_mut().chain(&mut document.endnotes);
    let notes = notes.chain(&mut document.comments).map(|note| &mut note.content);
    let margins = document.headers_footers.iter_mut().map(|margin| &mut margin.content);
    for blocks in [&mut document.body.elements].into_iter().chain(notes).chain(margins) {
        each_paragraph(blocks, &mut |paragraph| {
            if let Some(label) = numbers.label(paragraph) {
                paragraph.content.insert(0, plain(format!("{label} ")));
            }
        });
        split_merged_cells(blocks);
    }
    Ok(document.to_markdown())
}

/// office_oxide drops a note's mark, and writes its text at the end like any other paragraph.
fn link_notes(body: &mut [BlockElement], notes: &mut [NoteBody], kind: &str) {
    let mut numbers = HashMap::new();
    each_paragraph(body, &mut |paragraph| {
        for piece in pieces(paragraph) {
            if let ("footnote", &RunContent::FootnoteRef(id, _))
            | ("endnote", &RunContent::EndnoteRef(id, _)) = (kind, &*piece)
            {
                let next = numbers.len() + 1;
                let number = numbers.entry(id).or_insert(next);
                *piece = RunContent::Text(format!(" ({kind} {number})"));
            }
        }
    });
    for note in notes {
        let mut label = numbers.get(&note.id).map(|number| format!("({kind} {number}) "));
        each_paragraph(&mut note.content, &mut |paragraph| {
            paragraph.content.splice(..0, label.take().map(plain));
        });
    }
}

/// In the order of reading, through tables and text boxes.
fn each_paragraph(blocks: &mut [BlockElement], visit: &mut impl FnMut(&mut Paragraph)) {
    for block in blocks {
        match block {
            BlockElement::Paragraph(paragraph) => {
                visit(paragraph);
                for piece in pieces(paragraph) {
                    if let RunContent::TextBox(blocks) = piece {
                        each_paragraph(blocks, visit);
                    }
                }
            }
            BlockElement::Table(table) => {
                let cells = table.rows.iter_mut().flat_map(|row| &mut row.cells);
                cells.for_each(|cell| each_paragraph(&mut cell.content, visit));
            }
        }
    }
}

fn pieces(paragraph: &mut Paragraph) -> impl Iterator<Item = &mut RunContent> {
    let runs = paragraph.content.iter_mut().flat_map(|content| match content {
        ParagraphContent::Run(run) => std::slice::from_mut(run),
        ParagraphContent::Hyperlink(link) => &mut link.runs,
    });
    runs.flat_map(|run| &mut run.content)
}

fn plain(text: String) -> ParagraphContent {
    ParagraphContent::Run(Run { properties: None, content: vec![RunContent::Text(text)] })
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
