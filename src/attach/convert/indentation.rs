//! Restores the indentation of code in a PDF, from where its lines start.
//!
//! In a fixed-width font that is counted in characters. In any other, only what stands under a
//! line that opens a block is indented, so that prose stays as it is.

use super::line::{Cell, Line, Stretch};

/// A line that starts this many characters from the one before is in another column.
const FURTHEST_STEP: f64 = 40.0;
/// A shorter line, such as a bracket of a formula, has even widths in any font.
const FEWEST_CELLS: usize = 4;
/// So that a stray place cannot make the text large.
const DEEPEST: usize = 120;
/// In units of the font's size: one level is at least this, and at most that.
const LEVEL: std::ops::Range<f64> = 0.2..5.0;
const SPACES_PER_LEVEL: usize = 4;

/// What is known of the last block of code, which may go on on the next page.
#[derive(Default)]
pub struct Margin {
    /// The left edge of code in a fixed-width font, without line numbers and with them.
    edges: [Option<Cell>; 2],
    /// Where each open level starts, in any other font.
    levels: Vec<f64>,
}

impl Margin {
    pub fn indent(&mut self, page: &str, lines: &[Line]) -> String {
        let codes = Vec::from_iter((0..lines.len()).filter_map(|at| Line::code(lines, at)));
        let (mut indented, mut copied) = (String::new(), 0);
        for (code, columns) in codes.iter().zip(self.columns(&codes)) {
            let Some(spaces) = columns.or_else(|| self.nested(code)) else { continue };
            indented += &page[copied..code.space.start];
            indented += &" ".repeat(spaces.min(DEEPEST) + usize::from(code.is_numbered));
            copied = code.space.end;
        }
        indented + &page[copied..]
    }

    /// For each line that is code in a fixed-width font, how many characters it is indented by.
    fn columns(&mut self, codes: &[&Stretch]) -> Vec<Option<usize>> {
        let mut columns = vec![None; codes.len()];
        let even = Vec::from_iter(codes.iter().copied().enumerate().filter(|(_, it)| it.is_even));
        let goes_on = |(_, a): &(usize, &Stretch), (_, b): &(usize, &Stretch)| {
            a.is_numbered == b.is_numbered
                && a.first.has_font_of(b.first)
                && b.first.columns_from(a.first).abs() < FURTHEST_STEP
        };
        for block in even.chunk_by(goes_on) {
            let Some(edge) = self.edge_of(block) else { continue };
            for (at, code) in block {
                columns[*at] = Some(code.first.columns_from(edge).round() as usize);
            }
        }
        columns
    }

    /// `None` if nothing shows that the block is code.
    fn edge_of(&mut self, block: &[(usize, &Stretch)]) -> Option<Cell> {
        let starts = block.iter().map(|(_, code)| code.first.start);
        let own = Cell { start: starts.fold(f64::INFINITY, f64::min), ..block[0].1.first };
        let is_in_step = |earlier: &Cell| {
            let depth = own.columns_from(*earlier);
            own.has_font_of(*earlier)
                && (0.0..FURTHEST_STEP).contains(&depth)
                && (depth - depth.round()).abs() < 0.02
        };
        let is_code = block.iter().any(|(_, code)| code.cells >= FEWEST_CELLS);
        let last = &mut self.edges[usize::from(block[0].1.is_numbered)];
        let edge = last.filter(is_in_step).or(is_code.then_some(own));
        *last = edge.or(*last);
        edge
    }

    /// The spaces for a line in a proportional font, if it stands within a block.
    fn nested(&mut self, code: &Stretch) -> Option<usize> {
        let Cell { start, size, .. } = code.first;
        let step = |level: &f64| (start - level) / size;
        self.levels.retain(|level| step(level) > -LEVEL.start);
        match self.levels.last().map(step) {
            // Such as a page number.
            Some(step) if step >= LEVEL.end && !code.opens_block => return None,
            Some(step) if step >= LEVEL.end => self.levels.clear(),
            Some(step) if step >= LEVEL.start => self.levels.push(start),
            _ => {}
        }
        if self.levels.len() <= 1 {
            self.levels = Vec::from_iter(code.opens_block.then_some(start));
            return None;
        }
        // Spaces that were typed are exact.
        (code.is_numbered || code.space.is_empty())
            .then(|| SPACES_PER_LEVEL * (self.levels.len() - 1))
    }
}
