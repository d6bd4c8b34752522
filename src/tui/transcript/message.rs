//! One message as a sequence of sections, each of which renders on its own.

use std::rc::Rc;

use super::text_view::{Stretch, TextView};
use crate::chat::stream::Splitter;
use crate::chat::{Image, Message, Part, Role, SpanKind};
use crate::tui::markdown::{self, Markup};
use crate::tui::text::Row;

/// In screen order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    /// What stands between this message and the one before.
    Gap,
    Head,
    /// The lines for files, images, results and recalled passages.
    Labels,
    Picture(usize),
    /// The line for reasoning.
    Thought,
    /// A block of what folds away.
    Folded(usize),
    /// Sets the answer off from that.
    Break,
    Answer(usize),
    Calls,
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
        // A model puts line ends between its calls.
        let is_blank = text.is_empty() || (!message.spans.is_empty() && text.trim().is_empty());
        (!is_blank).then(|| Stretch { bytes: start..start + text.len(), markup, folds })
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

/// A message's blocks and their rows, kept from one frame to the next.
#[derive(Default)]
pub struct MessageView {
    /// What folds away: reasoning, files and the results of tools.
    pub reasoning: TextView,
    pub answer: TextView,
    pub images: Vec<Image>,
    /// Finds the tool calls of a reply that is being written.
    splitter: Option<Splitter>,
    /// The rows of those two sections, once they were asked for.
    pub labels: Option<Rc<Vec<Rc<Row>>>>,
    pub calls: Option<Rc<Vec<Rc<Row>>>>,
    /// The reasoning block has not been closed.
    pub thinking: bool,
    pub unfolded: bool,
    /// At the last update: the lengths of the text, the spans and the recalled passages, and
    /// whether they were being written.
    seen: Option<([usize; 3], bool)>,
}

impl MessageView {
    pub fn update(&mut self, message: &Message, writing: bool, plain: bool) {
        let recalled = message.reply.as_ref().map_or(0, |reply| reply.recalled.len());
        let now = Some(([message.text.len(), message.spans.len(), recalled], writing));
        if std::mem::replace(&mut self.seen, now) == now {
            return;
        }
        let split = message.split_reasoning();
        let (folded, mut answer): (Vec<_>, Vec<_>) =
            stretches(message, plain).partition(|stretch| stretch.folds);
        if split.undecided && writing {
            answer.clear();
        }
        self.splitter.take_if(|_| !writing);
        if writing && !plain && !message.text.is_empty() {
            let splitter = self.splitter.get_or_insert_with(|| Splitter::new(0, false));
            splitter.advance(message);
            let end = splitter.prose_end();
            answer.retain(|stretch| stretch.bytes.start < end);
            answer.iter_mut().for_each(|stretch| stretch.bytes.end = stretch.bytes.end.min(end));
        }
        let images = message.spans.iter().filter_map(|span| match &span.kind {
            SpanKind::Image(image) => Some(image.clone()),
            _ => None,
        });
        (self.images, self.labels, self.calls) = (images.collect(), None, None);
        self.reasoning.update(&message.text, folded);
        self.answer.update(&message.text, answer);
        self.thinking = split.closer.is_some();
    }

    /// The tool's name, once that is known, and the bytes written, of a call that has no span yet.
    pub fn unfinished_call<'a>(&self, message: &'a Message) -> Option<(Option<&'a str>, usize)> {
        let splitter = self.splitter.as_ref()?;
        let start = splitter.calls_start()?;
        let has_span = message.spans.last().is_some_and(|span| span.range.end > start);
        (!has_span).then(|| (splitter.call_name(message), message.text.len() - start))
    }

    fn unfolded_blocks(&self) -> usize {
        if self.unfolded { self.reasoning.blocks() } else { 0 }
    }

    pub fn after(&self, section: Section) -> Option<Section> {
        let folded =
            |i| if i < self.unfolded_blocks() { Section::Folded(i) } else { Section::Break };
        let answer = |i| if i < self.answer.blocks() { Section::Answer(i) } else { Section::Calls };
        let picture =
            |i| if i < self.images.len() { Section::Picture(i) } else { Section::Thought };
        match section {
            Section::Gap => Some(Section::Head),
            Section::Head => Some(Section::Labels),
            Section::Labels => Some(picture(0)),
            Section::Picture(index) => Some(picture(index + 1)),
            Section::Thought => Some(folded(0)),
            Section::Folded(block) => Some(folded(block + 1)),
            Section::Break => Some(answer(0)),
            Section::Answer(block) => Some(answer(block + 1)),
            Section::Calls => Some(Section::Foot),
            Section::Foot => None,
        }
    }

    pub fn before(&self, section: Section) -> Option<Section> {
        let folded = |i: usize| i.checked_sub(1).map_or(Section::Thought, Section::Folded);
        let picture = |i: usize| i.checked_sub(1).map_or(Section::Labels, Section::Picture);
        let answer = |i: usize| i.checked_sub(1).map_or(Section::Break, Section::Answer);
        match section {
            Section::Gap => None,
            Section::Head => Some(Section::Gap),
            Section::Labels => Some(Section::Head),
            Section::Picture(index) => Some(picture(index)),
            Section::Thought => Some(picture(self.images.len())),
            Section::Folded(block) => Some(folded(block)),
            Section::Break => Some(folded(self.unfolded_blocks())),
            Section::Answer(block) => Some(answer(block)),
            Section::Calls => Some(answer(self.answer.blocks())),
            Section::Foot => Some(Section::Calls),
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
