//! Attached files, as they stand in a message's text: each under its name in a code fence.

use std::path::Path;

use super::content::SpanKind;

/// An attached file in a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct File<'a> {
    pub name: &'a str,
    pub body: &'a str,
    /// All that the model sees of it, from the name to the closing fence.
    pub block: &'a str,
}

impl File<'_> {
    /// The label of its fence.
    pub fn language(&self) -> &str {
        self.block.lines().nth(1).unwrap_or_default().trim_start_matches('`')
    }

    pub fn lines(&self) -> usize {
        self.body.lines().count()
    }
}

/// The label of a file's fence, going by its name.
pub fn language_of(name: &str) -> String {
    let extension = Path::new(name).extension().and_then(|end| end.to_str());
    // A range of lines may follow it.
    let extension = extension.and_then(|end| end.split(':').next());
    let language = extension.filter(|end| end.chars().all(char::is_alphanumeric));
    match language.unwrap_or_default().to_lowercase().as_str() {
        // A message can hold only the text that was taken out of these.
        "pdf" | "docx" => "text".into(),
        language => language.into(),
    }
}

/// The file as the model sees it, and its span's kind. Nothing in it can close the fence.
pub(super) fn fenced(language: &str, name: &str, text: &str) -> (String, SpanKind) {
    let name = name.replace(char::is_control, " ");
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest_run + 1).max(3));
    let (head, text) = (format!("Attached file {name}:\n{fence}{language}\n"), text.trim_end());
    let body = head.len()..head.len() + text.len();
    (format!("{head}{text}\n{fence}"), SpanKind::File { name, body })
}
