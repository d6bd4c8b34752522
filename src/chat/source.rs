//! The stretches of a message that can be searched and quoted: its documents and its own words.

use std::ops::Range;

use super::{Message, Recalled, Role, Span, SpanKind};

/// A user's text of more bytes than this was pasted or piped, and is cited by line.
const PASTE: usize = 4000;
/// How each page of a PDF starts. All but the first follow a form feed.
const PAGE: &str = "[Page ";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin<'a> {
    /// What the user or the model wrote.
    Prose,
    Paste,
    File(&'a str),
    /// Of the tool with this name.
    Result(&'a str),
}

#[derive(Clone, Debug)]
pub struct Source<'a> {
    pub origin: Origin<'a>,
    /// Where `text` starts in its message.
    pub start: usize,
    pub text: &'a str,
}

impl<'a> Source<'a> {
    /// Documents first, so that they keep their place while the words around them are typed.
    /// Reasoning and tool calls are left out.
    pub fn all_in(message: &'a Message) -> impl Iterator<Item = Self> {
        let documents = message.spans.iter().filter_map(|span| Self::in_span(message, span));
        let answer = message.text.len() - message.split_reasoning().answer.len();
        let words = (0..=message.spans.len()).map(move |span| Self::before(message, span, answer));
        documents.chain(words.flatten().filter(|source| !source.text.trim().is_empty()))
    }

    /// The one that holds this byte.
    pub fn at(message: &'a Message, offset: usize) -> Option<Self> {
        let index = message.spans.partition_point(|span| span.range.end <= offset);
        match message.spans.get(index).filter(|span| span.range.contains(&offset)) {
            Some(span) => Self::in_span(message, span),
            None => Self::before(message, index, 0),
        }
    }

    fn in_span(message: &'a Message, Span { range, kind }: &'a Span) -> Option<Self> {
        let (origin, range) = match kind {
            SpanKind::File { name, body } => {
                (Origin::File(name), range.start + body.start..range.start + body.end)
            }
            SpanKind::ToolResult(result) => (Origin::Result(&result.name), range.clone()),
            SpanKind::Image(_) | SpanKind::ToolCall(_) => return None,
        };
        Some(Self { origin, start: range.start, text: message.text.get(range)? })
    }

    /// The plain text before the span at `index`, from byte `from` on.
    fn before(message: &'a Message, index: usize, from: usize) -> Option<Self> {
        let Message { text, spans, role, .. } = message;
        let start = spans[..index].last().map_or(0, |span| span.range.end).max(from);
        let text = text.get(start..spans.get(index).map_or(text.len(), |span| span.range.start))?;
        let is_paste = *role == Role::User && text.len() > PASTE;
        Some(Self { origin: if is_paste { Origin::Paste } else { Origin::Prose }, start, text })
    }

    pub fn is_document(&self) -> bool {
        self.origin != Origin::Prose
    }

    /// A document's name, and the number of its first line. `a.rs:10-40` starts at line 10.
    fn name(&self) -> Option<(String, usize)> {
        Some(match self.origin {
            Origin::Prose => return None,
            Origin::Paste => ("pasted text".into(), 1),
            Origin::Result(tool) => (format!("result of {tool}"), 1),
            Origin::File(name) => {
                let ranged = name.rsplit_once(':').and_then(|(path, lines)| {
                    let first: u32 = lines.split_once('-')?.0.parse().ok()?;
                    Some((path.into(), first as usize))
                });
                ranged.unwrap_or((name.into(), 1))
            }
        })
    }

    /// Such as "a.rs, lines 10-40" or "book.pdf, page 3", for these bytes of `text`.
    pub fn cite(&self, range: Range<usize>) -> Option<String> {
        let (name, first_line) = self.name()?;
        let (unit, first, last) = match (self.page_at(range.start), self.page_at(range.end)) {
            (Some(first), Some(last)) => ("page", first, last),
            _ => {
                let first = first_line + line_feeds(self.text.get(..range.start)?);
                ("line", first, first + line_feeds(self.text.get(range)?.trim_end()))
            }
        };
        Some(match first == last {
            true => format!("{name}, {unit} {first}"),
            false => format!("{name}, {unit}s {first}-{last}"),
        })
    }

    fn page_at(&self, offset: usize) -> Option<usize> {
        // Some source files have form feeds too.
        self.text.strip_prefix(PAGE)?;
        let start = self.text.get(..offset)?.rfind('\x0c').map_or(0, |feed| feed + 1);
        self.text[start..].strip_prefix(PAGE)?.split_once(']')?.0.parse().ok()
    }
}

pub(super) fn line_feeds(text: &str) -> usize {
    // Sums that fit a byte are vectorised, which counts a book ten times as fast.
    let in_chunk = |chunk: &[u8]| chunk.iter().map(|&byte| u8::from(byte == b'\n')).sum::<u8>();
    text.as_bytes().chunks(192).map(|chunk| usize::from(in_chunk(chunk))).sum()
}

impl Recalled {
    /// `None` if it does not lie on the characters of `message`.
    pub fn text<'a>(&self, message: &'a Message) -> Option<&'a str> {
        message.text.get(self.start..self.end)
    }

    /// Its file with the lines or the page, as the model is told. `None` for a message's own words.
    pub fn source(&self, message: &Message) -> Option<String> {
        let source = Source::at(message, self.start)?;
        source.cite(self.start.checked_sub(source.start)?..self.end.checked_sub(source.start)?)
    }
}
