//! Restores the indentation of code in a PDF, from where the lines in a fixed-width font start.

use std::ops::Range;

/// A line that starts this many characters from the one before is in another column.
const FURTHEST_STEP: f64 = 40.0;
/// A shorter line, such as a bracket of a formula, has even widths in any font.
const FEWEST_CELLS: usize = 4;
/// So that a stray place cannot make the text large.
const DEEPEST: f64 = 120.0;

/// Where a visible ASCII character starts along its line, and how wide it is.
#[derive(Clone, Copy)]
pub struct Cell {
    pub start: f64,
    pub width: f64,
}

impl Cell {
    fn is_as_wide_as(self, other: Self) -> bool {
        (self.width - other.width).abs() < 0.01 * self.width
    }

    fn columns_from(self, other: Self) -> f64 {
        (self.start - other.start) / self.width
    }
}

pub struct CodeLine {
    first: Cell,
    cells: usize,
    /// The white space before its code, in the page's text. A line number may stand before that.
    space: Range<usize>,
    is_numbered: bool,
}

impl CodeLine {
    /// `None` unless `line`, which starts at byte `at` of the page, is in a fixed-width font.
    pub fn new(line: &str, at: usize, cells: &[Cell]) -> Option<Self> {
        let after_digits = line.trim_start_matches(|c: char| c.is_ascii_digit());
        let (digits, code) = (line.len() - after_digits.len(), after_digits.trim_start());
        let is_even = |cells: &[Cell]| cells.iter().all(|cell| cell.is_as_wide_as(cells[0]));
        // Line numbers have a font of their own.
        let is_numbered = !is_even(cells) && digits > 0 && code.len() < after_digits.len();
        let skipped = if is_numbered { digits..line.len() - code.len() } else { 0..0 };
        let cells = cells.get(skipped.start..)?;
        let is_code = is_even(cells) && code.starts_with(|c: char| c.is_ascii_graphic());
        let space = at + skipped.start..at + skipped.end;
        Some(Self { first: *cells.first()?, cells: cells.len(), space, is_numbered })
            .filter(|_| is_code)
    }
}

/// The left edge of the last block of code, which may go on on the next page.
#[derive(Default)]
pub struct Margin(Option<Cell>);

impl Margin {
    pub fn indent(&mut self, page: &str, lines: &[CodeLine]) -> String {
        let (mut indented, mut copied) = (String::new(), 0);
        let goes_on = |a: &CodeLine, b: &CodeLine| {
            a.first.is_as_wide_as(b.first) && b.first.columns_from(a.first).abs() < FURTHEST_STEP
        };
        for block in lines.chunk_by(goes_on) {
            let Some(edge) = self.edge_of(block) else { continue };
            for line in block {
                let depth = line.first.columns_from(edge).round().min(DEEPEST) as usize;
                indented += &page[copied..line.space.start];
                indented += &" ".repeat(depth + usize::from(line.is_numbered));
                copied = line.space.end;
            }
        }
        indented + &page[copied..]
    }

    /// `None` if nothing shows that the block is code.
    fn edge_of(&mut self, block: &[CodeLine]) -> Option<Cell> {
        let starts = block.iter().map(|line| line.first.start);
        let own = Cell { start: starts.fold(f64::INFINITY, f64::min), ..block[0].first };
        let is_in_step = |earlier: &Cell| {
            let depth = own.columns_from(*earlier);
            own.is_as_wide_as(*earlier)
                && (0.0..FURTHEST_STEP).contains(&depth)
                && (depth - depth.round()).abs() < 0.02
        };
        let is_code = block.iter().any(|line| line.cells >= FEWEST_CELLS);
        let edge = self.0.filter(is_in_step).or(is_code.then_some(own));
        self.0 = edge.or(self.0);
        edge
    }
}
