//! What stands around a possible piece of markup.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    Paragraph,
    Cell,
}

/// Whether only spaces, or a lead-in that ends with a colon, stand before `at` on its line.
pub fn starts_line(text: &str, at: usize) -> bool {
    let before = text[..at].trim_end_matches([' ', '\t']);
    before.is_empty() || before.ends_with(['\n', ':'])
}

pub fn ends_line(text: &str, at: usize) -> bool {
    let after = text[at..].trim_start_matches([' ', '\t', '\r']);
    after.is_empty() || after.starts_with('\n')
}

pub fn char_before(text: &str, at: usize) -> char {
    text[..at].chars().next_back().unwrap_or(' ')
}

pub fn char_after(text: &str, at: usize) -> char {
    text[at..].chars().next().unwrap_or(' ')
}

/// Whether `c` is a letter of a script in which markup is not set off by spaces, such as Chinese,
/// Korean, Thai or Arabic.
pub fn is_unspaced(c: char) -> bool {
    let in_script = matches!(c as u32, 0x590..0x1D00 | 0x2E80..0xD800 | 0xF900..0xFFF0 | 0x20000..);
    in_script && c.is_alphabetic()
}

/// Whether `c` could be part of a name or a number in code.
pub fn is_word(c: char) -> bool {
    c.is_alphanumeric() && !is_unspaced(c)
}
