//! What a message or a draft holds: the exact text that the model sees, with typed spans over it.

use std::ops::Range;
use std::sync::Arc;

use super::Image;
use super::attachment;
pub use super::attachment::File;

/// What sets a file apart from its neighbours, and one paragraph from the next.
const BLANK_LINE: &str = "\n\n";

/// A draft, a queued message, or what is sent. A clone shares the text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Content {
    text: Arc<String>,
    spans: Vec<Span>,
}

/// A stretch of a text that is not plain prose. Spans are in order and do not overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// In bytes. It is empty for an image, and for a tool call that a server or an import gave.
    pub range: Range<usize>,
    pub kind: SpanKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SpanKind {
    File {
        name: String,
        /// Where the file's own text is, counted from the start of the span.
        body: Range<usize>,
    },
    Image(Image),
    ToolCall(ToolCall),
    ToolResult(ToolResult),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    File(File<'a>),
    Image(&'a Image),
    ToolCall(&'a ToolCall),
    ToolResult(&'a ToolResult, &'a str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which is usually JSON.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolResult {
    /// The [`ToolCall::id`] that this answers.
    pub call: String,
    pub name: String,
    pub is_error: bool,
}

impl Span {
    /// The same span in a text in which it starts at `start`.
    pub(super) fn moved_to(&self, start: usize) -> Self {
        Self { range: start..start + self.range.len(), kind: self.kind.clone() }
    }

    /// `None` if the span does not lie on the characters of `text`.
    fn part<'a>(&'a self, text: &'a str) -> Option<Part<'a>> {
        let covered = text.get(self.range.clone())?;
        Some(match &self.kind {
            SpanKind::File { name, body } => {
                Part::File(File { name, body: covered.get(body.clone())?, block: covered })
            }
            SpanKind::Image(image) => Part::Image(image),
            SpanKind::ToolCall(call) => Part::ToolCall(call),
            SpanKind::ToolResult(result) => Part::ToolResult(result, covered),
        })
    }

    fn is_file(&self) -> bool {
        matches!(self.kind, SpanKind::File { .. })
    }
}

impl Content {
    /// Drops any span that is out of order or does not fit the text, and leaves its text plain.
    pub fn with_spans(text: String, mut spans: Vec<Span>) -> Self {
        let mut end = 0;
        spans.retain(|span| {
            let fits = span.range.start >= end && span.part(&text).is_some();
            if fits {
                end = span.range.end;
            }
            fits
        });
        Self { text: text.into(), spans }
    }

    /// Those that are not empty, with a blank line between each two.
    pub fn paragraphs(contents: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        let mut joined = Self::default();
        contents.into_iter().for_each(|content| joined.append(&content.into()));
        joined
    }

    /// Exactly what the model sees, files included.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    pub fn into_text_and_spans(self) -> (String, Vec<Span>) {
        (Arc::unwrap_or_clone(self.text), self.spans)
    }

    /// Of the text, in bytes.
    pub fn len(&self) -> usize {
        self.text.len()
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && self.spans.is_empty()
    }

    /// Whether it holds nothing but white space.
    pub fn is_blank(&self) -> bool {
        self.parts().all(|part| matches!(part, Part::Text(text) if text.trim().is_empty()))
    }

    /// In order, without the blank lines that set a file apart.
    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        parts_from(0, &self.text, &self.spans)
    }

    pub fn files(&self) -> impl Iterator<Item = File<'_>> {
        files_in(&self.text, &self.spans)
    }

    /// With each image as [`Image::portable`] gives it.
    pub fn with_portable_images(mut self) -> Self {
        for span in &mut self.spans {
            if let SpanKind::Image(image) = &mut span.kind {
                *image = image.portable();
            }
        }
        self
    }

    pub fn push_text(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let last_file = self.spans.iter().rfind(|span| span.is_file());
        let follows_file = last_file.is_some_and(|file| file.range.end == self.text.len());
        Arc::make_mut(&mut self.text).extend([if follows_file { BLANK_LINE } else { "" }, text]);
    }

    /// The model sees the file under its name, in a code fence.
    pub fn push_file(&mut self, name: &str, body: &str) {
        self.push_file_in(&attachment::language_of(name), name, body);
    }

    /// For a text that is not in the language that its name suggests.
    pub fn push_file_in(&mut self, language: &str, name: &str, body: &str) {
        let (block, kind) = attachment::fenced(language, name, body);
        self.start_paragraph();
        self.push_span(&block, kind);
    }

    pub fn push_image(&mut self, image: Image) {
        self.push_span("", SpanKind::Image(image));
    }

    /// Reasoning is marked as most models mark it. It counts as such only at the start of a reply.
    pub fn push(&mut self, part: Part<'_>) {
        match part {
            Part::Text(text) => self.push_text(text),
            Part::Reasoning(text) => self.push_text(&format!("<think>\n{text}\n</think>\n\n")),
            Part::File(file) => self.push_file_in(file.language(), file.name, file.body),
            Part::Image(image) => self.push_image(image.clone()),
            Part::ToolCall(call) => self.push_span("", SpanKind::ToolCall(call.clone())),
            Part::ToolResult(result, text) => {
                self.push_span(text, SpanKind::ToolResult(result.clone()));
            }
        }
    }

    /// Adds `other` after a blank line.
    pub fn append(&mut self, other: &Self) {
        if self.is_empty() {
            return self.clone_from(other);
        }
        if !other.text.is_empty() {
            self.start_paragraph();
        }
        let shift = self.text.len();
        self.spans.extend(other.spans.iter().map(|span| span.moved_to(shift + span.range.start)));
        if !other.text.is_empty() {
            Arc::make_mut(&mut self.text).push_str(&other.text);
        }
    }

    fn start_paragraph(&mut self) {
        if !self.text.is_empty() {
            Arc::make_mut(&mut self.text).push_str(BLANK_LINE);
        }
    }

    fn push_span(&mut self, text: &str, kind: SpanKind) {
        let start = self.text.len();
        Arc::make_mut(&mut self.text).push_str(text);
        self.spans.push(Span { range: start..self.text.len(), kind });
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self { text: text.into(), spans: Vec::new() }
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&String> for Content {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

impl From<&Self> for Content {
    fn from(content: &Self) -> Self {
        content.clone()
    }
}

impl PartialEq<&str> for Content {
    fn eq(&self, text: &&str) -> bool {
        self.spans.is_empty() && self.text() == *text
    }
}

impl<'a> FromIterator<Part<'a>> for Content {
    fn from_iter<I: IntoIterator<Item = Part<'a>>>(parts: I) -> Self {
        let mut content = Self::default();
        parts.into_iter().for_each(|part| content.push(part));
        content
    }
}

/// The parts of `text`, whose plain text counts only from byte `at` on.
pub(super) fn parts_from<'a>(
    mut at: usize,
    text: &'a str,
    spans: &'a [Span],
) -> impl Iterator<Item = Part<'a>> {
    let mut follows_file = false;
    let spans = spans.iter().filter_map(move |span| Some((span, span.part(text)?)));
    // The final `None` stands for the end of the text.
    let parts = spans.map(Some).chain([None]).flat_map(move |next| {
        let range = next.map_or(text.len()..text.len(), |(span, _)| span.range.clone());
        let is_file = next.is_some_and(|(span, _)| span.is_file());
        let mut plain = text.get(at..range.start).unwrap_or_default();
        if follows_file && !plain.is_empty() {
            plain = plain.strip_prefix(BLANK_LINE).unwrap_or(plain);
            follows_file = false;
        }
        if is_file {
            plain = plain.strip_suffix(BLANK_LINE).unwrap_or(plain);
        }
        follows_file = is_file || (follows_file && range.is_empty());
        at = at.max(range.end);
        [(!plain.is_empty()).then_some(Part::Text(plain)), next.map(|(_, part)| part)]
    });
    parts.flatten()
}

pub(super) fn files_in<'a>(text: &'a str, spans: &'a [Span]) -> impl Iterator<Item = File<'a>> {
    spans.iter().filter_map(move |span| match span.part(text)? {
        Part::File(file) => Some(file),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_fenced_and_set_apart() {
        let mut content = Content::default();
        content.push_file("a\nb.RS", "```\nx\n```\n");
        content.push_text("Why?");
        assert_eq!(content.text(), "Attached file a b.RS:\n````rs\n```\nx\n```\n````\n\nWhy?");
        let [Part::File(file), Part::Text("Why?")] = content.parts().collect::<Vec<_>>()[..] else {
            panic!("{content:?}")
        };
        assert_eq!((file.name, file.body, file.lines()), ("a b.RS", "```\nx\n```", 3));
    }

    #[test]
    fn text_that_looks_like_a_file_is_text() {
        let text = "Attached file a:\n```\nx\n```";
        assert!(Content::from(text).parts().eq([Part::Text(text)]));
    }

    #[test]
    fn parts_come_back_as_they_went_in_whatever_their_order() {
        let image = Image::new("cat.png", "image/png", *b"pixels");
        let call = ToolCall { id: "1".into(), name: "add".into(), arguments: "{}".into() };
        let result = ToolResult { call: "1".into(), name: "add".into(), is_error: false };
        let mut attached = Content::default();
        attached.push_file("é.txt", "body");
        let kinds = [
            Part::Text("\n\nwords\n\n"),
            attached.parts().next().unwrap(),
            Part::Image(&image),
            Part::ToolCall(&call),
            Part::ToolResult(&result, "3"),
        ];
        for number in 0..5usize.pow(4) {
            let mut parts = [1, 5, 25, 125].map(|place| kinds[number / place % 5]).to_vec();
            parts.dedup_by(|a, b| matches!((a, b), (Part::Text(_), Part::Text(_))));
            let content: Content = parts.iter().copied().collect();
            assert_eq!(content.parts().collect::<Vec<_>>(), parts);
        }
    }

    #[test]
    fn paragraphs_keep_their_files() {
        let mut attached = Content::default();
        attached.push_file("a", "x");
        let joined =
            Content::paragraphs(["one".into(), "".into(), attached, "two".into()] as [Content; 4]);
        assert_eq!(joined.text(), "one\n\nAttached file a:\n```\nx\n```\n\ntwo");
        assert_eq!(joined.files().map(|file| file.body).collect::<Vec<_>>(), ["x"]);
    }

    #[test]
    fn spans_that_do_not_fit_leave_plain_text() {
        let file = |range, body| Span { range, kind: SpanKind::File { name: "a".into(), body } };
        let spans = vec![file(0..1, 0..0), file(0..9, 0..1), file(2..4, 0..3), file(2..4, 0..1)];
        let overlapping = file(3..4, 0..1);
        let content = Content::with_spans("éab".into(), [spans, vec![overlapping]].concat());
        assert_eq!(content.spans(), [file(2..4, 0..1)]);
    }
}
