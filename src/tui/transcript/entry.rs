//! One message as a sequence of parts, each of which renders on its own.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use crate::chat::{Message, Role, attachment};
use crate::tui::markdown::{Canvas, Outline, Rendered};
use crate::tui::text::Row;

/// Rendered blocks that are kept for each text, around the one last asked for.
const KEPT_BLOCKS: usize = 256;

/// In screen order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// What stands between this message and the one before.
    Gap,
    Head,
    Reasoning(usize),
    /// Sets the answer off from the reasoning.
    Break,
    Answer(usize),
    Foot,
}

/// A stretch of the message's text.
#[derive(Default)]
pub struct Text {
    pub bytes: Range<usize>,
    outline: Outline,
    rendered: HashMap<usize, Rendered>,
}

impl Text {
    fn update(&mut self, whole: &str, part: &str, plain: bool) {
        let start = if part.is_empty() { 0 } else { part.as_ptr().addr() - whole.as_ptr().addr() };
        if self.bytes.is_empty() || self.bytes.start != start {
            *self = Self { outline: Outline::new(plain), ..Self::default() };
        }
        self.bytes = start..start + part.len();
        self.outline.update(part);
    }

    pub fn blocks(&self) -> usize {
        self.outline.blocks().len()
    }

    /// Where the block starts in the message.
    pub fn start_of(&self, block: usize) -> Option<usize> {
        Some(self.bytes.start + self.outline.blocks().get(block)?.bytes.start)
    }

    pub fn block_at(&self, byte: usize) -> Option<usize> {
        let byte = byte.checked_sub(self.bytes.start)?;
        self.outline.blocks().partition_point(|block| block.bytes.start <= byte).checked_sub(1)
    }

    pub fn rows(&mut self, whole: &str, index: usize, canvas: Canvas) -> Rc<Vec<Rc<Row>>> {
        let Some(block) = self.outline.blocks().get(index) else { return Rc::default() };
        if self.rendered.len() > 2 * KEPT_BLOCKS {
            self.rendered.retain(|kept, _| kept.abs_diff(index) < KEPT_BLOCKS / 2);
        }
        self.rendered.entry(index).or_default().rows(&whole[self.bytes.clone()], block, canvas)
    }
}

#[derive(Default)]
pub struct Entry {
    /// What folds away: a reply's reasoning, or the files of a user's message.
    pub reasoning: Text,
    /// Each file's name and its number of lines.
    pub files: Vec<(String, usize)>,
    pub answer: Text,
    /// The reasoning block has not been closed.
    pub thinking: bool,
    pub unfolded: bool,
    /// The text's length and whether it was being written, when it was last split.
    seen: Option<(usize, bool)>,
}

impl Entry {
    pub fn update(&mut self, message: &Message, writing: bool, plain: bool) {
        if self.seen.replace((message.text.len(), writing)) == Some((message.text.len(), writing)) {
            return;
        }
        let parts = message.split_reasoning();
        let plain = plain || message.role != Role::Assistant;
        let answer = if parts.undecided && writing { "" } else { parts.answer };
        let (files, answer) = match message.role {
            Role::User => attachment::split(answer),
            _ => (Vec::new(), answer),
        };
        let folded = match files.is_empty() {
            true => parts.reasoning.unwrap_or_default(),
            false => message.text[..message.text.len() - answer.len()].trim_end(),
        };
        self.files = files.iter().map(|file| (file.name.into(), file.lines)).collect();
        self.reasoning.update(&message.text, folded, true);
        self.answer.update(&message.text, answer, plain);
        self.thinking = parts.closer.is_some();
    }

    fn reasoning_blocks(&self) -> usize {
        if self.unfolded { self.reasoning.blocks() } else { 0 }
    }

    pub fn after(&self, part: Part) -> Option<Part> {
        let reasoning =
            |i| if i < self.reasoning_blocks() { Part::Reasoning(i) } else { Part::Break };
        let answer = |i| if i < self.answer.blocks() { Part::Answer(i) } else { Part::Foot };
        match part {
            Part::Gap => Some(Part::Head),
            Part::Head => Some(reasoning(0)),
            Part::Reasoning(block) => Some(reasoning(block + 1)),
            Part::Break => Some(answer(0)),
            Part::Answer(block) => Some(answer(block + 1)),
            Part::Foot => None,
        }
    }

    pub fn before(&self, part: Part) -> Option<Part> {
        let reasoning = |i: usize| i.checked_sub(1).map_or(Part::Head, Part::Reasoning);
        let answer = |i: usize| i.checked_sub(1).map_or(Part::Break, Part::Answer);
        match part {
            Part::Gap => None,
            Part::Head => Some(Part::Gap),
            Part::Reasoning(block) => Some(reasoning(block)),
            Part::Break => Some(reasoning(self.reasoning_blocks())),
            Part::Answer(block) => Some(answer(block)),
            Part::Foot => Some(answer(self.answer.blocks())),
        }
    }
}
