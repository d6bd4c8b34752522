//! Tells a slash command from a message.

/// The name after the slash of a command, and the rest with its leading space. A path or a
/// comment, such as `/usr/bin` or `// note`, is not a command.
pub fn split_slash(draft: &str) -> Option<(&str, &str)> {
    let line = draft.strip_prefix('/')?;
    let (name, rest) = line.split_at(line.find(char::is_whitespace).unwrap_or(line.len()));
    name.chars().all(|c| c.is_ascii_alphabetic() || c == '-').then_some((name, rest))
}

pub(super) fn is_command(draft: &str) -> bool {
    split_slash(draft).is_some()
}
