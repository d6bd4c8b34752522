//! Paths as people type them: which file the text after an `@` means, and how a path may go on.

use std::path::Path;

use crate::attach::{Excerpt, glob_base, has_binary_extension, is_url, with_slashes};
use crate::config::expand_home;

/// How far a path with spaces and no quotes is looked for.
const MOST_WORDS: usize = 12;
const LONGEST_PATH: usize = 4096;
const MOST_ENTRIES: usize = 20_000;
const LONGEST_DROP: usize = 64 << 10;
pub const PUNCTUATION: [char; 11] = ['.', ',', ';', ':', '!', '?', ')', '，', '。', '？', '）'];

#[derive(Debug, PartialEq, Eq)]
pub enum Meaning {
    /// Can only be a path, a glob or an address. `length` is how many bytes of the text spell it.
    File {
        path: String,
        length: usize,
    },
    /// A plain word, such as a decorator, that also names a file or folder here.
    Ambiguous(String),
    /// Like a file's name, but there is no such file.
    Missing(String),
    Text,
}

/// `text` is the rest of the line after the `@`. No file is opened.
pub fn meaning(text: &str) -> Meaning {
    let text = with_slashes(&text[..text.floor_char_boundary(LONGEST_PATH)]);
    if let Some(quote) = text.chars().next().filter(|c| matches!(c, '"' | '\'')) {
        // Objective-C and C# spell strings like this.
        return match text[1..].split_once(quote) {
            Some((path, _)) if is_marked(path) && !is_url(path) => {
                Meaning::File { path: path.into(), length: path.len() + 2 }
            }
            _ => Meaning::Text,
        };
    }
    let ends = text.match_indices(char::is_whitespace).map(|(at, _)| at).chain([text.len()]);
    let spellings: Vec<_> = ends.take(MOST_WORDS).map(|end| &text[..end]).collect();
    let word = spellings[0].trim_end_matches(PUNCTUATION);
    if word.is_empty() {
        return Meaning::Text;
    }
    if is_url(word) {
        // The bracket that ends an address such as `/wiki/Rust_(fungus)` is part of it.
        let is_open = word.matches('(').count() > word.matches(')').count();
        let length = word.len() + usize::from(is_open && text[word.len()..].starts_with(')'));
        return Meaning::File { path: text[..length].into(), length };
    }
    let longest_first = spellings.iter().rev().flat_map(|s| [s, s.trim_end_matches(PUNCTUATION)]);
    let found = longest_first
        .map(|spelling| (from_file_url(spelling).unwrap_or_else(|| unescaped(spelling)), spelling))
        .find(|(path, _)| exists(path) || excerpt_of(path).is_some_and(exists));
    let whole_word = || Meaning::File { path: word.into(), length: word.len() };
    match found {
        Some((path, spelling)) if is_marked(&path) || excerpt_of(&path).is_some() => {
            Meaning::File { path, length: spelling.len() }
        }
        Some((path, _)) => Meaning::Ambiguous(path),
        None if is_in_a_folder(word) || is_glob(word) => whole_word(),
        None if is_marked(word) && !word.contains('(') => Meaning::Missing(word.into()),
        None => Meaning::Text,
    }
}

fn exists(path: &str) -> bool {
    expand_home(path).exists()
}

fn excerpt_of(path: &str) -> Option<&str> {
    Excerpt::split(path).map(|(file, _)| file)
}

/// Unlike a scope of packages, such as `types/*`, it starts in the working folder.
fn is_glob(word: &str) -> bool {
    glob_base(word) == Some("") && word.contains(['*', '{']) && is_marked(word)
}

/// Unlike a package's name, such as `types/node`, it starts somewhere that is here.
fn is_in_a_folder(path: &str) -> bool {
    path.split_once('/').is_some_and(|(first, _)| first.is_empty() || expand_home(first).is_dir())
}

fn is_marked(path: &str) -> bool {
    path.contains(['/', '\\', '.'])
}

/// Terminals put a backslash before each space or bracket of a file that is dropped on them.
fn unescaped(path: &str) -> String {
    let (mut plain, mut characters) = (String::new(), path.chars().peekable());
    while let Some(character) = characters.next() {
        let escaped = characters.next_if(|&next| character == '\\' && is_escaped(next));
        plain.push(escaped.unwrap_or(character));
    }
    plain
}

/// Before any other character, a backslash parts the folders of a Windows path.
fn is_escaped(character: char) -> bool {
    !character.is_alphanumeric() && !"._\\".contains(character)
}

fn from_file_url(text: &str) -> Option<String> {
    let url = reqwest::Url::parse(text).ok().filter(|_| text.starts_with("file:"))?;
    url.to_file_path().ok()?.into_os_string().into_string().ok()
}

/// Each spelling and its path, if `paste` is what a terminal writes for files dropped on it: only
/// whole paths that exist. A bare path is more likely pasted to be talked about, so it counts only
/// for an image, a PDF or a docx file, or where the user `expects` a file.
pub fn dropped(paste: &str, expects: bool) -> Option<Vec<(&str, String)>> {
    if paste.len() > LONGEST_DROP {
        return None;
    }
    let lines = paste.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty());
    let lines = lines.map(|line| (line, line.to_owned())).collect();
    let as_files = |words: Vec<(_, String)>| {
        let as_file = |(spelling, word): (_, String)| {
            let path = from_file_url(&word).unwrap_or(word);
            // A path of one name, such as `/run`, may be a command.
            let is_whole = Path::new(&path).is_absolute() && Path::new(&path).iter().count() > 2;
            (is_whole && exists(&path)).then_some((spelling, path))
        };
        words.into_iter().map(as_file).collect::<Option<Vec<_>>>()
    };
    let files: Vec<(&str, String)> = as_files(shell_words(paste)).or_else(|| as_files(lines))?;
    let counts = |(spelling, path): &(&str, String)| spelling != path || has_binary_extension(path);
    let is_drop = expects || paste.ends_with(' ') || files.iter().any(counts);
    (is_drop && !files.is_empty()).then_some(files)
}

/// Each word as it is spelled, and without its quotes and backslashes.
fn shell_words(text: &str) -> Vec<(&str, String)> {
    let (mut words, mut word, mut start, mut quote) = (Vec::new(), String::new(), 0, None);
    let mut characters = text.char_indices().chain([(text.len(), ' ')]).peekable();
    while let Some((at, character)) = characters.next() {
        match (quote, character) {
            (None, '"' | '\'') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None, '\\') => {
                let escaped = characters.next_if(|&(at, next)| at < text.len() && is_escaped(next));
                word.push(escaped.map_or(character, |(_, next)| next));
            }
            _ if at == text.len() || (quote.is_none() && character.is_ascii_whitespace()) => {
                words.extend((start < at).then(|| (&text[start..at], std::mem::take(&mut word))));
                start = at + 1;
            }
            _ => word.push(character),
        }
    }
    words
}

/// The paths that start as `typed` does, in any letter case. A folder's ends with a slash.
pub fn completions(typed: &str) -> Vec<String> {
    let typed = unescaped(&with_slashes(typed.trim_start_matches(['"', '\''])));
    let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let start = start.to_lowercase();
    let entries = expand_home(if folder.is_empty() { "." } else { folder }).read_dir();
    let path_of = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let hidden = name.starts_with('.') && start.is_empty();
        (!hidden && name.to_lowercase().starts_with(&start))
            .then(|| format!("{folder}{name}{}", if entry.path().is_dir() { "/" } else { "" }))
    };
    let entries = entries.into_iter().flatten().flatten().take(MOST_ENTRIES);
    let mut paths: Vec<_> = entries.filter_map(path_of).collect();
    paths.sort_by_cached_key(|path| path.to_lowercase());
    paths
}

/// Terminals put quotes around a file that is dropped on them.
pub fn unquoted(path: &str) -> &str {
    path.trim_matches(['"', '\''])
}

/// Only letters and digits of the label are used, so it never leads to another folder.
pub fn file_name(label: &str, extension: &str) -> String {
    let words = label.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let stem: String = words.take(6).collect::<Vec<_>>().join("-").chars().take(48).collect();
    format!("{}.{extension}", if stem.is_empty() { "session".into() } else { stem.to_lowercase() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_ends_where_the_file_does() {
        let folder = tempfile::tempdir().unwrap();
        let path = format!("{}/my notes.txt", folder.path().display());
        std::fs::write(&path, "").unwrap();
        for (spelling, rest) in [
            (path.clone(), ""),
            (path.clone(), ", please"),
            (format!("'{path}'"), " and more"),
            (path.replace(' ', "\\ "), "?"),
        ] {
            let file = Meaning::File { path: path.clone(), length: spelling.len() };
            assert_eq!(meaning(&format!("{spelling}{rest}")), file);
        }
        assert_eq!(completions(&path.replace("my notes.txt", "MY n")), [path]);
    }

    #[test]
    fn names_and_decorators_are_no_files() {
        for text in ["", " 5 pm", "property", "app.route(\"/\")", "**bold**", "\"open"] {
            assert_eq!(meaning(text), Meaning::Text, "{text}");
        }
        assert_eq!(meaning("types/node"), Meaning::Missing("types/node".into()));
        assert_eq!(meaning("src/lbi.rs"), Meaning::File { path: "src/lbi.rs".into(), length: 10 });
        assert_eq!(meaning("Makefile"), Meaning::Ambiguous("Makefile".into()));
        assert_eq!(meaning("src and so on"), Meaning::Ambiguous("src".into()));
        assert_eq!(meaning("\"https://example.com\""), Meaning::Text);
    }

    #[test]
    fn folders_globs_ranges_and_addresses_end_before_punctuation() {
        for path in
            ["src/", "*.{md,toml}", "src/**/*.rs", "Makefile:3-9", "https://a.example/b_(c)"]
        {
            let file = Meaning::File { path: path.into(), length: path.len() };
            assert_eq!(meaning(&format!("{path}), and more")), file);
        }
    }

    #[test]
    fn a_path_is_always_spelled_by_the_start_of_the_text() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("é a.txt"), "").unwrap();
        let pieces =
            ["é", " ", "\\ ", "a.txt", "é a.txt", "\"", "'", "。", ",", "\u{3000}", "\0", "İ"];
        let (mut rng, mut files) = (crate::fuzz::rng(), 0);
        for round in crate::fuzz::rounds(1000) {
            let (quote, rest) =
                (["", "\"", "'"][round % 3], crate::fuzz::text(&mut rng, &pieces, 6));
            let text = format!("{quote}{}/{rest}", folder.path().display());
            if let Meaning::File { path, length } = meaning(&text) {
                let spelling = &text[quote.len()..length - quote.len()];
                assert!(path == spelling || path == unescaped(spelling), "{text:?}");
                files += usize::from(path.ends_with("/é a.txt"));
            }
            assert!(completions(&text).iter().all(|path| path.ends_with("/é a.txt")), "{text:?}");
        }
        assert!(files > 0);
    }
}
