//! Attached files, as they stand in a message's text: first, each under its name in a code fence.

use std::path::Path;

use super::content::SpanKind;

const OPENING: &str = "Attached file ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attached<'a> {
    pub name: &'a str,
    pub lines: usize,
    /// All of it, from the name to the closing fence.
    pub block: &'a str,
}

/// An attached file in a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct File<'a> {
    pub name: &'a str,
    pub body: &'a str,
    /// All that the model sees of it, from the name to the closing fence.
    pub block: &'a str,
}

impl File<'_> {
    pub fn lines(&self) -> usize {
        self.body.lines().count()
    }
}

/// The file as the model sees it, and its span's kind. Nothing in it can close the fence.
pub(super) fn fenced(name: &str, text: &str) -> (String, SpanKind) {
    let name = name.replace(char::is_control, " ");
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest_run + 1).max(3));
    let extension = Path::new(&name).extension().and_then(|end| end.to_str());
    let language = extension.filter(|end| end.chars().all(char::is_alphanumeric));
    let language = language.unwrap_or_default().to_lowercase();
    let (head, text) = (format!("{OPENING}{name}:\n{fence}{language}\n"), text.trim_end());
    let body = head.len()..head.len() + text.len();
    (format!("{head}{text}\n{fence}"), SpanKind::File { name, body })
}

pub fn block(name: &str, text: &str) -> String {
    fenced(name, text).0
}

/// The files at the start of a message, and the text after them.
pub fn split(mut text: &str) -> (Vec<Attached<'_>>, &str) {
    let mut files = Vec::new();
    while let Some(file) = first(text) {
        let rest = &text[file.block.len()..];
        text = rest.strip_prefix("\n\n").unwrap_or(rest);
        files.push(file);
    }
    (files, text)
}

fn first(text: &str) -> Option<Attached<'_>> {
    let (title, rest) = text.strip_prefix(OPENING)?.split_once('\n')?;
    let (opening, rest) = rest.split_once('\n')?;
    let fence = &opening[..opening.len() - opening.trim_start_matches('`').len()];
    let (body, after) = rest.split_once(&format!("\n{fence}")).filter(|_| fence.len() >= 3)?;
    let block = &text[..text.len() - after.len()];
    Some(Attached { name: title.strip_suffix(':')?, lines: body.lines().count(), block })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_come_apart_again_whatever_they_hold() {
        let inner = block("inner.md", "```\nx\n```");
        let blocks = [block("a\nb.`c", &inner), block("empty", "")];
        let message = format!("{}\n\n{}\n\nWhy?", blocks[0], blocks[1]);
        let (files, rest) = split(&message);
        let found: Vec<_> = files.iter().map(|file| (file.name, file.lines, file.block)).collect();
        assert_eq!(found, [("a b.`c", 6, &*blocks[0]), ("empty", 0, &*blocks[1])]);
        assert_eq!(rest, "Why?");
    }

    #[test]
    fn other_text_holds_no_file() {
        for text in ["My code:\n```\nx\n```", "Attached file a:\n```\nnever closed", ""] {
            assert_eq!(split(text), (vec![], text));
        }
    }
}
