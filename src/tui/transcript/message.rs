//! One message as a sequence of sections, each of which renders on its own.

use super::text_view::{Stretch, TextView};
use crate::chat::{Message, Part, Role};
use crate::tui::markdown::{self, Markup};
use crate::tui::text::counted;

/// In screen order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    /// What stands between this message and the one before.
    Gap,
    Head,
    /// A block of what folds away.
    Folded(usize),
    /// Sets the answer off from that.
    Break,
    Answer(usize),
    Foot,
}

/// The text of a message that is shown, which leaves out the markers around reasoning. With
/// `plain`, none of it is markup.
pub fn stretches(message: &Message, plain: bool) -> impl Iterator<Item = Stretch> {
    message.parts().filter_map(move |part| {
        let (text, markup, folds) = match part {
            Part::Text(text) if message.role == Role::Assistant => (text, Markup::Markdown, false),
            Part::Text(text) => (text, Markup::Fences, false),
            Part::File(file) => (file.block, Markup::Fences, true),
            Part::Reasoning(text) | Part::ToolResult(_, text) => (text, Markup::None, true),
            Part::Image(_) | Part::ToolCall(_) => return None,
        };
        let start = text.as_ptr().addr().wrapping_sub(message.text.as_ptr().addr());
        let markup = if plain { Markup::None } else { markup };
        (!text.is_empty()).then(|| Stretch { bytes: start..start + text.len(), markup, folds })
    })
}

/// The language and source of each code block of the message, attached files included.
pub fn code_blocks(message: &Message) -> Vec<(String, String)> {
    let (folded, open): (Vec<_>, Vec<_>) = stretches(message, false).partition(|text| text.folds);
    folded
        .into_iter()
        .chain(open)
        .flat_map(|text| markdown::code_blocks(&message.text[text.bytes], text.markup))
        .collect()
}

/// The line that stands for a file, an image or a tool's result.
pub struct Label {
    pub name: String,
    pub detail: String,
    pub folds: bool,
}

impl Label {
    fn of(part: Part) -> Option<Self> {
        let (name, detail, folds) = match part {
            Part::File(file) => (file.name, counted(file.lines(), "line"), true),
            Part::Image(image) => (&*image.name, "image".into(), false),
            Part::ToolResult(result, _) if result.is_error => {
                (&*result.name, "failed".into(), true)
            }
            Part::ToolResult(result, text) => {
                (&*result.name, counted(text.lines().count(), "line"), true)
            }
            Part::Text(_) | Part::Reasoning(_) | Part::ToolCall(_) => return None,
        };
        Some(Self { name: name.into(), detail, folds })
    }
}

/// A message's blocks and their rows, kept from one frame to the next.
#[derive(Default)]
pub struct MessageView {
    /// What folds away: reasoning, files and the results of tools.
    pub reasoning: TextView,
    pub labels: Vec<Label>,
    pub answer: TextView,
    /// The reasoning block has not been closed.
    pub thinking: bool,
    pub unfolded: bool,
    /// The lengths of the text and the spans, and whether they were being written, at the last update.
    seen: Option<(usize, usize, bool)>,
}

impl MessageView {
    pub fn update(&mut self, message: &Message, writing: bool, plain: bool) {
        let now = Some((message.text.len(), message.spans.len(), writing));
        if std::mem::replace(&mut self.seen, now) == now {
            return;
        }
        let split = message.split_reasoning();
        let (folded, mut answer): (Vec<_>, Vec<_>) =
            stretches(message, plain).partition(|stretch| stretch.folds);
        if split.undecided && writing {
            answer.clear();
        }
        if !message.spans.is_empty() {
            self.labels = message.parts().filter_map(Label::of).collect();
        }
        self.reasoning.update(&message.text, folded);
        self.answer.update(&message.text, answer);
        self.thinking = split.closer.is_some();
    }

    fn unfolded_blocks(&self) -> usize {
        if self.unfolded { self.reasoning.blocks() } else { 0 }
    }

    pub fn after(&self, section: Section) -> Option<Section> {
        let folded =
            |i| if i < self.unfolded_blocks() { Section::Folded(i) } else { Section::Break };
        let answer = |i| if i < self.answer.blocks() { Section::Answer(i) } else { Section::Foot };
        match section {
            Section::Gap => Some(Section::Head),
            Section::Head => Some(folded(0)),
            Section::Folded(block) => Some(folded(block + 1)),
            Section::Break => Some(answer(0)),
            Section::Answer(block) => Some(answer(block + 1)),
            Section::Foot => None,
        }
    }

    pub fn before(&self, section: Section) -> Option<Section> {
        let folded = |i: usize| i.checked_sub(1).map_or(Section::Head, Section::Folded);
        let answer = |i: usize| i.checked_sub(1).map_or(Section::Break, Section::Answer);
        match section {
            Section::Gap => None,
            Section::Head => Some(Section::Gap),
            Section::Folded(block) => Some(folded(block)),
            Section::Break => Some(folded(self.unfolded_blocks())),
            Section::Answer(block) => Some(answer(block)),
            Section::Foot => Some(answer(self.answer.blocks())),
        }
    }

    /// The block on screen that starts nearest before this byte.
    pub fn section_at(&self, byte: usize) -> Option<Section> {
        let folded = self.reasoning.block_at(byte).filter(|_| self.unfolded).map(Section::Folded);
        let sections = folded.into_iter().chain(self.answer.block_at(byte).map(Section::Answer));
        sections.max_by_key(|&section| self.start_of(section))
    }

    /// Where a block starts in the message's text.
    pub fn start_of(&self, section: Section) -> Option<usize> {
        match section {
            Section::Folded(block) => self.reasoning.start_of(block),
            Section::Answer(block) => self.answer.start_of(block),
            _ => None,
        }
    }
}
