//! A message that is too long for the window. It keeps its request, and a line says what the model
//! sees only in recalled passages.

use std::ops::Range;

use super::Planner;
use crate::chat::source::line_feeds;
use crate::chat::{Content, File, Message, Part};

/// Beside more documents than this, the short ones are no likelier to matter than the rest.
const FEW: usize = 8;
/// About the length of the line that stands for a document.
pub const NOTICE_TOKENS: usize = 24;

pub struct Excerpted {
    pub depth: usize,
    /// What stands in the message's place.
    pub content: Content,
    /// The bytes of the message that `content` has.
    pub seen: Vec<Range<usize>>,
}

impl Excerpted {
    /// Documents stay whole as far as they fit in `room` tokens. `None` if nothing is shortened.
    pub fn new(planner: Planner, depth: usize, message: &Message, room: usize) -> Option<Self> {
        let size = planner.size;
        let mut room = if message.spans.len() <= FEW { room } else { 0 };
        let mut stays = |text: &str| {
            let tokens = planner.count_within(text, room);
            tokens.inspect(|tokens| room -= tokens).is_some()
        };
        let (mut content, mut seen, mut files) = (Content::default(), Vec::new(), Vec::new());
        let mut see = |text: &str| {
            let start = text.as_ptr().addr() - message.text.as_ptr().addr();
            seen.push(start..start + text.len());
        };
        let mut is_shortened = false;
        for part in message.parts() {
            match part {
                Part::File(file) if !stays(file.block) => files.push(file),
                Part::ToolResult(result, text) if !stays(text) => {
                    let notice =
                        format!("[{}]", notice(&format!("This result ({})", extent(text))));
                    content.push(Part::ToolResult(result, &notice));
                    is_shortened = true;
                }
                Part::Text(text) if planner.count_within(text, size / 4).is_none() => {
                    let (start, end) = ends(text, size / 4);
                    [start, end].into_iter().for_each(&mut see);
                    let notice = format!("[{}]", notice(&format!("This text ({})", extent(text))));
                    content.append(&Content::paragraphs([start, &notice, end]));
                    is_shortened = true;
                }
                Part::Text(text) => {
                    see(text);
                    content.append(&text.into());
                }
                Part::File(File { block: text, .. }) | Part::ToolResult(_, text) => {
                    see(text);
                    content.push(part);
                }
                _ => content.push(part),
            }
        }
        if !files.is_empty() {
            let notice =
                format!("[{}]", notice(&format!("Attached: {}. It", list(&files, size / 4))));
            content = Content::paragraphs([notice.into(), content]);
        }
        (is_shortened || !files.is_empty()).then_some(Self { depth, content, seen })
    }
}

fn notice(subject: &str) -> String {
    format!("{subject} is too long to show whole, so only excerpts are shown.")
}

fn extent(text: &str) -> String {
    match line_feeds(text.trim_end()) + 1 {
        1 => "1 line".into(),
        lines => format!("{lines} lines"),
    }
}

/// The names that fit in about `bytes`, and the number of the others.
fn list(files: &[File], bytes: usize) -> String {
    let mut text = String::new();
    for (index, file) in files.iter().enumerate() {
        if text.len() > bytes {
            return format!("{text} and {} more files", files.len() - index);
        }
        text += if index > 0 { ", " } else { "" };
        text += file.name;
    }
    text
}

/// The first and the last paragraph, where a request is, or up to `most` bytes of each.
fn ends(text: &str, most: usize) -> (&str, &str) {
    let text = text.trim();
    let most = most.min(text.len() / 3);
    let start = &text[..text.floor_char_boundary(most)];
    let end = &text[text.ceil_char_boundary(text.len() - most)..];
    let first = start.split_once("\n\n").or_else(|| start.rsplit_once('\n'));
    let last = end.rsplit_once("\n\n").or_else(|| end.split_once('\n'));
    (first.map_or(start, |(first, _)| first), last.map_or(end, |(_, last)| last))
}
