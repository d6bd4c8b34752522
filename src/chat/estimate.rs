//! Token counts for the app, which has no tokenizer. They mostly err high.

pub fn most_tokens(text: &str) -> usize {
    text.chars().map(tenths_of_a_token).sum::<usize>() / 10
}

/// As much of `text` as fits `tokens`. Where the script has spaces, it ends between words.
pub fn start_within(text: &str, tokens: usize) -> &str {
    let mut tenths = 0;
    let first_out = text.char_indices().find(|&(_, c)| {
        tenths += tenths_of_a_token(c);
        tenths > tokens * 10
    });
    let Some((end, _)) = first_out else { return text };
    let space = text[..end].rfind([' ', '\n']).filter(|&space| space > end / 2);
    &text[..space.map_or(end, |space| space + 1)]
}

fn tenths_of_a_token(c: char) -> usize {
    match c {
        'a'..='z' | ' ' => 3,
        _ if c.is_ascii() => 10,
        _ => c.len_utf8() * 8,
    }
}
