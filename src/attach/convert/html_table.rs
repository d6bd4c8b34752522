//! An HTML table as Markdown. htmd's own leaves out the headings of rows, and ignores spans.

use htmd::Element;
use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;

/// Pages ask for 1,000 columns to mean all of them.
const WIDEST_SPAN: usize = 40;

struct Cell {
    text: String,
    columns: usize,
    rows: usize,
}

pub fn to_markdown(handlers: &dyn Handlers, table: &Element) -> Option<HandlerResult> {
    let text = |node: &Node| handlers.walk_children(node, table.context).content.trim().to_owned();
    let cell = |node: Node| {
        let span = |name| node.attr(name).and_then(|count| count.parse().ok()).unwrap_or(1).max(1);
        Cell { text: text(&node), columns: span("colspan").min(WIDEST_SPAN), rows: span("rowspan") }
    };
    let is_cell = |node: &Node| matches!(node.tag_name(), Some("td" | "th"));
    let (mut blocks, mut rows) = (Vec::new(), Vec::<Vec<Cell>>::new());
    // The parser puts every row in a section.
    for part in table.node.children().iter() {
        blocks.extend((part.tag_name() == Some("caption")).then(|| text(&part)));
        for row in part.children().iter().filter(|node| node.tag_name() == Some("tr")) {
            rows.push(row.children().iter().filter(is_cell).map(cell).collect());
        }
    }
    if rows.iter().flatten().any(|cell| holds_blocks(&cell.text)) {
        blocks.extend(rows.into_iter().flatten().map(|cell| cell.text));
    } else if rows.iter().flatten().any(|cell| !cell.text.is_empty()) {
        blocks.push(grid(&rows));
    }
    blocks.retain(|block| !block.is_empty());
    Some(format!("\n\n{}\n\n", blocks.join("\n\n")).into())
}

/// Code, a heading or another table, which shows that the table only lays out the page.
fn holds_blocks(cell: &str) -> bool {
    cell.lines().any(|line| ["```", "# ", "## ", "| "].iter().any(|mark| line.starts_with(mark)))
}

/// A cell that spans others stands in the first, and leaves the rest empty.
fn grid(rows: &[Vec<Cell>]) -> String {
    // For each column, the first row that no cell above reaches into.
    let (mut lines, mut free_from) = (Vec::new(), Vec::<usize>::new());
    for (number, row) in rows.iter().enumerate().filter(|(_, row)| !row.is_empty()) {
        let mut texts = Vec::new();
        for cell in row {
            while free_from.get(texts.len()).is_some_and(|&free| free > number) {
                texts.push(String::new());
            }
            let columns = texts.len()..texts.len() + cell.columns;
            free_from.resize(free_from.len().max(columns.end), 0);
            free_from[columns.clone()].fill(number.saturating_add(cell.rows));
            texts.push(Vec::from_iter(cell.text.split_whitespace()).join(" ").replace('|', "\\|"));
            texts.resize(columns.end, String::new());
        }
        lines.push(format!("| {} |", texts.join(" | ")));
        if lines.len() == 1 {
            lines.push(format!("|{}", " - |".repeat(texts.len())));
        }
    }
    lines.join("\n")
}
