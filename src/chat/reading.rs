//! Reading documents whole, one part at a time, with notes that are carried from part to part.

use std::ops::Range;
use std::sync::Arc;

use super::estimate::most_tokens;
use super::recall::split;
use super::source::{Origin, Source};
use super::{Conversation, Message, Role};

/// A document is divided in steps of at most so many bytes.
const STEP: usize = 600;
/// A paste is its own request, which is taken from this many bytes at each end.
const REQUEST_BYTES: usize = 300;

/// Bytes of the document that starts at `source` in the message.
struct Stretch {
    source: usize,
    range: Range<usize>,
}

pub struct Reading {
    /// Without messages.
    blank: Conversation,
    message: Arc<Message>,
    request: String,
    parts: Vec<Vec<Stretch>>,
    /// The most tokens in a part, by estimate.
    room: usize,
    done: usize,
    /// On each part since they were last condensed.
    notes: Vec<String>,
    note_tokens: usize,
    window: usize,
}

impl Reading {
    /// For a conversation that ends with the user's request. It reads that message's documents, or
    /// else the latest on the branch. `None` if there are none.
    pub fn new(conversation: &Conversation, window: usize) -> Option<Self> {
        let has_documents = |message: &&Arc<Message>| documents(message).next().is_some();
        let message = conversation.messages.iter().rfind(has_documents)?.clone();
        let request = request_in(conversation.messages.last()?);
        let system = conversation.system.as_deref().unwrap_or_default();
        let room =
            (window * 3 / 4).saturating_sub(most_tokens(system) + most_tokens(&request) + 100);
        let blank = Conversation {
            system: conversation.system.clone(),
            template_kwargs: conversation.template_kwargs.clone(),
            thinking: conversation.thinking,
            date: conversation.date,
            ..Conversation::default()
        };
        let room = room.saturating_sub(window / 8).max(window / 8);
        let whole = |it: Source| Stretch { source: it.start, range: 0..it.text.len() };
        let parts = divide(&message, documents(&message).map(whole), room);
        let (done, notes, note_tokens) = Default::default();
        Some(Self { blank, message, request, parts, room, done, notes, note_tokens, window })
    }

    /// Halves the parts that are left, when one took more tokens than was estimated. False if that
    /// cannot help.
    pub fn shrink(&mut self) -> bool {
        let helps = !self.must_condense() && self.room > self.window / 16;
        if helps {
            self.room /= 2;
            let left = self.parts.split_off(self.done).into_iter().flatten();
            self.parts.extend(divide(&self.message, left, self.room));
        }
        helps
    }

    /// Whether it is short enough to be answered from without notes, whatever the estimate's error.
    fn is_short(&self) -> bool {
        matches!(&self.parts[..], [only] if self.text_of(only).len() <= self.window * 3 / 2)
    }

    /// The parts that were read, and all of them.
    pub fn progress(&self) -> (usize, usize) {
        (self.done, self.parts.len())
    }

    /// Rewriting the notes at every part would wear the first ones away, so each part adds its own,
    /// and they are condensed only when they fill their room.
    fn must_condense(&self) -> bool {
        self.notes.len() > 1 && self.note_tokens > self.window * 3 / 8
    }

    /// The next question and the most tokens for its answer, until all is read.
    pub fn next_part(&self) -> Option<(Conversation, usize)> {
        let request = &self.request;
        let (question, limit) = if self.is_short() {
            return None;
        } else if self.must_condense() {
            let notes = self.notes.join("\n\n");
            let task =
                "Shorten these notes. Keep what the request needs, from the first to the last.";
            (format!("{notes}\n\nThe request: {request}\n\n{task}"), self.window / 6)
        } else {
            let text = self.text_of(self.parts.get(self.done)?);
            let (part, parts) = (self.done + 1, self.parts.len());
            let question = format!(
                "{text}\n\nThat was part {part} of {parts}. The request for the whole is: {request}\n\n\
                 Write short notes on what this part says that the request needs."
            );
            (question, (self.window / 12).min(400))
        };
        Some((Conversation { thinking: Some(false), ..self.asking(question) }, limit))
    }

    /// Takes in the reply to [`Self::next_part`].
    pub fn take_notes(&mut self, reply: &Message) {
        let notes = reply.split_reasoning().answer.trim();
        let tokens = reply.tokens().len().max(most_tokens(notes));
        if self.must_condense() {
            (self.notes, self.note_tokens) = (vec![notes.into()], tokens);
        } else {
            self.note_tokens += tokens + most_tokens("Part 10: ");
            self.done += 1;
            self.notes.push(format!("Part {}: {notes}", self.done));
        }
    }

    /// Asks for the answer, once every part is read.
    pub fn answer(&self) -> Conversation {
        let (notes, request) = (self.notes.join("\n\n"), &self.request);
        self.asking(match &self.parts[..] {
            [only] if self.is_short() => format!("{}\n\n{request}", self.text_of(only)),
            _ => format!(
                "What a long text says, part by part:\n\n{notes}\n\n\
                 Now, about that text as a whole: {request}"
            ),
        })
    }

    fn asking(&self, question: String) -> Conversation {
        let mut conversation = self.blank.clone();
        conversation.push(Role::User, question);
        conversation
    }

    fn text_of(&self, part: &[Stretch]) -> String {
        Vec::from_iter(part.iter().filter_map(|stretch| self.quote(stretch))).join("\n\n")
    }

    fn quote(&self, Stretch { source, range }: &Stretch) -> Option<String> {
        let source = Source::at(&self.message, *source)?;
        Some(format!("[{}]\n{}", source.cite(range.clone())?, source.text.get(range.clone())?))
    }
}

fn documents(message: &Message) -> impl Iterator<Item = Source<'_>> {
    Source::all_in(message).filter(Source::is_document)
}

fn request_in(message: &Message) -> String {
    let mut texts = Vec::new();
    for Source { origin, text, .. } in Source::all_in(message) {
        let text = text.trim();
        match origin {
            Origin::Prose => texts.push(text),
            Origin::Paste => {
                let ends = [text.split("\n\n").next(), text.rsplit("\n\n").next()];
                texts.extend(ends.into_iter().flatten().filter(|end| end.len() <= REQUEST_BYTES));
            }
            Origin::File(_) | Origin::Result(_) => {}
        }
    }
    if texts.is_empty() { "Summarise it.".into() } else { texts.join("\n") }
}

/// Parts of at most `room` tokens, which together hold all of `stretches`.
fn divide(
    message: &Message,
    stretches: impl Iterator<Item = Stretch>,
    room: usize,
) -> Vec<Vec<Stretch>> {
    const CITATION: usize = 16;
    let (mut parts, mut left): (Vec<Vec<Stretch>>, usize) = (Vec::new(), 0);
    for Stretch { source, range: whole } in stretches {
        let Some(Source { origin, text, .. }) = Source::at(message, source) else { continue };
        let name = if let Origin::File(name) = origin { most_tokens(name) } else { 0 };
        for piece in split(&text[whole.clone()], STEP.min(room / 2)) {
            let range = whole.start + piece.range.start..whole.start + piece.range.end;
            let tokens = most_tokens(&text[range.clone()]) + 1;
            let part = parts.last_mut().filter(|_| tokens + name + CITATION <= left);
            match part.and_then(|part| part.last_mut()) {
                Some(last) if last.source == source => last.range.end = range.end,
                room_left => {
                    if room_left.is_none() {
                        parts.push(Vec::new());
                        left = room;
                    }
                    let last = parts.len() - 1;
                    parts[last].push(Stretch { source, range });
                    left = left.saturating_sub(name + CITATION);
                }
            }
            left = left.saturating_sub(tokens);
        }
    }
    parts
}
