//! Matches the names that people type with the names that exist.

/// A key as the tables spell it: `Top_K` is `top-k`.
pub fn normal_key(typed: &str) -> String {
    typed.trim().trim_start_matches('-').to_lowercase().replace('_', "-")
}

/// The name most like `typed`, however unlike that is.
pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    nearest_above(f64::NEG_INFINITY, typed, names.into_iter().map(|name| (name, name)))
}

/// What goes with the spelling most like `typed`, if their likeness, from 0 to 1, is above `floor`.
/// The last of equals wins.
pub fn nearest_above<T>(
    floor: f64,
    typed: &str,
    spellings: impl IntoIterator<Item = (impl AsRef<str>, T)>,
) -> Option<T> {
    let scored = |(text, item): (_, T)| (strsim::jaro_winkler(AsRef::as_ref(&text), typed), item);
    let close = spellings.into_iter().map(scored).filter(|(likeness, _)| *likeness > floor);
    close.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, item)| item)
}
