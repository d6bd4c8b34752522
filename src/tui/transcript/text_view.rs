//! Some parts of a message as one numbered sequence of blocks, rendered when they are asked for.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use crate::tui::markdown::{Block, Canvas, Markup, Outline, Rendered};
use crate::tui::text::Row;

/// Rendered blocks that are kept for each part, around the one last asked for.
const KEPT_BLOCKS: usize = 256;

/// The bytes of one part of a message, and how they are shown.
pub struct Stretch {
    pub bytes: Range<usize>,
    pub markup: Markup,
    pub folds: bool,
}

struct PartView {
    bytes: Range<usize>,
    outline: Outline,
    rendered: HashMap<usize, Rendered>,
    /// The number of its first block.
    first: usize,
}

impl PartView {
    fn end(&self) -> usize {
        self.first + self.outline.blocks().len()
    }

    fn block(&self, index: usize) -> Option<&Block> {
        self.outline.blocks().get(index - self.first)
    }
}

/// Between two parts stands one more block, which is a blank row.
#[derive(Default)]
pub struct TextView {
    parts: Vec<PartView>,
}

impl TextView {
    pub(super) fn update(&mut self, whole: &str, stretches: Vec<Stretch>) {
        let mut earlier = std::mem::take(&mut self.parts).into_iter();
        for Stretch { bytes, markup, .. } in stretches {
            let (mut outline, rendered) = match earlier.next() {
                Some(part) if part.bytes.start == bytes.start => (part.outline, part.rendered),
                _ => (Outline::new(markup), HashMap::new()),
            };
            outline.update(&whole[bytes.clone()]);
            let first = self.parts.last().map_or(0, |last| last.end() + 1);
            self.parts.push(PartView { bytes, outline, rendered, first });
        }
    }

    pub fn blocks(&self) -> usize {
        self.parts.last().map_or(0, PartView::end)
    }

    /// Where the last part ends in the message.
    pub fn end(&self) -> usize {
        self.parts.last().map_or(0, |part| part.bytes.end)
    }

    fn part_of(&self, block: usize) -> Option<usize> {
        let after = self.parts.partition_point(|part| part.first <= block);
        after.checked_sub(1).filter(|_| block < self.blocks())
    }

    /// Where the block starts in the message.
    pub fn start_of(&self, block: usize) -> Option<usize> {
        let part = &self.parts[self.part_of(block)?];
        Some(part.block(block).map_or(part.bytes.end, |block| part.bytes.start + block.bytes.start))
    }

    pub fn block_at(&self, byte: usize) -> Option<usize> {
        let part = self.parts.iter().rfind(|part| part.bytes.start <= byte)?;
        let starts_before = |block: &Block| part.bytes.start + block.bytes.start <= byte;
        (part.first + part.outline.blocks().partition_point(starts_before)).checked_sub(1)
    }

    pub fn rows(&mut self, whole: &str, index: usize, canvas: Canvas) -> Rc<Vec<Rc<Row>>> {
        let Some(part) = self.part_of(index) else { return Rc::default() };
        let PartView { bytes, outline, rendered, first } = &mut self.parts[part];
        let index = index - *first;
        let Some(block) = outline.blocks().get(index) else { return Rc::new(vec![Rc::default()]) };
        if rendered.len() > 2 * KEPT_BLOCKS {
            rendered.retain(|kept, _| kept.abs_diff(index) < KEPT_BLOCKS / 2);
        }
        rendered.entry(index).or_default().rows(&whole[bytes.clone()], block, canvas)
    }
}
