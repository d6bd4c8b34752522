//! What the label of an attachment says, and which attachments a mention stands for.

use crate::attach::{Excerpt, glob_base, with_slashes};
use crate::chat::{Content, Part};
use crate::tui::paths::PUNCTUATION;
use crate::tui::text::counted;

/// What follows a PDF's name in the name of one of its scanned pages.
const PAGE: &str = " page ";

pub fn name_of<'a>(part: Part<'a>) -> Option<&'a str> {
    match part {
        Part::File(file) => Some(file.name),
        Part::Image(image) => Some(&image.name),
        _ => None,
    }
}

/// Such as `[@notes.md · 40 lines]` or `[@src/ · 12 files]`.
pub fn label(content: &Content, mention: &str) -> String {
    let parts: Vec<_> = content.parts().collect();
    let label = match parts[..] {
        [Part::ToolCall(call)] => format!("Call of {}", call.name),
        [Part::ToolResult(..)] => "A tool's result".into(),
        _ => {
            let first = parts.first().copied().and_then(name_of).unwrap_or_default();
            let name = mention.get(1..).unwrap_or(first);
            let more = if mention.is_empty() && parts.len() > 1 { " and more" } else { "" };
            format!("@{name}{more} · {}", size(content, name))
        }
    };
    format!("[{}]", label.replace(char::is_control, " "))
}

fn size(content: &Content, name: &str) -> String {
    let files: Vec<_> = content.files().collect();
    let text = match files[..] {
        [] => None,
        [file] if file.name == name && file.body.starts_with("[Page ") => {
            Some(counted(file.body.split('\x0c').count(), "page"))
        }
        [file] if file.name == name => Some(counted(file.lines(), "line")),
        _ => Some(counted(files.len(), "file")),
    };
    match (text, content.spans().len() - files.len()) {
        (None, 1) => "image".into(),
        (None, images) => counted(images, "image"),
        (Some(text), 0) => text,
        (Some(text), images) => format!("{text}, {}", counted(images, "image")),
    }
}

/// The start of `text` that stands for the attachment `name`: that name, or that of the folder,
/// glob or PDF which it came from.
pub fn mention_at<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    // The dot of `src/.hidden` ends no sentence.
    let ends_word = |rest: &str| {
        let rest = rest.strip_prefix('.').unwrap_or(rest);
        rest.chars().next().is_none_or(|c| c.is_whitespace() || PUNCTUATION.contains(&c))
    };
    // The name and the two characters after it, since `text` may be all of a long draft.
    let slashed = with_slashes(&text[..text.ceil_char_boundary(name.len() + 2)]);
    let is_spelled = |source: &&str| slashed.strip_prefix(source).is_some_and(ends_word);
    let folders = name.rmatch_indices('/').map(|(slash, _)| &name[..=slash]);
    let mut sources = name.rsplit_once(PAGE).map(|(pdf, _)| pdf).into_iter().chain(folders);
    match Some(name).filter(|name| slashed.starts_with(name)).or_else(|| sources.find(is_spelled)) {
        Some(source) => Some(&text[..source.len()]),
        None => {
            let word = text.split(char::is_whitespace).next()?.trim_end_matches(PUNCTUATION);
            covers(&with_slashes(word), name, false).then_some(word)
        }
    }
}

/// Whether reading `mention` could have given the attachment `name`.
pub fn covers(mention: &str, name: &str, is_one_file: bool) -> bool {
    let folder = if mention.ends_with('/') { Some(mention) } else { glob_base(mention) };
    match folder.filter(|_| !is_one_file) {
        Some(_) if Excerpt::split(name).is_some() => false,
        Some(folder) => name.starts_with(folder.trim_start_matches("./")),
        None => name.strip_prefix(mention).is_some_and(|rest| rest.starts_with(PAGE)),
    }
}
