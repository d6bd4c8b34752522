//! Paths as people type them: which file the text after an `@` means, and how a path may go on.

use crate::config::expand_home;

/// How far a path with spaces and no quotes is looked for.
const MOST_WORDS: usize = 12;
const LONGEST_PATH: usize = 4096;
const MOST_ENTRIES: usize = 20_000;
const PUNCTUATION: [char; 11] = ['.', ',', ';', ':', '!', '?', ')', '，', '。', '？', '）'];

#[derive(Debug, PartialEq, Eq)]
pub enum Meaning {
    /// Can only be a path. `length` is how many bytes of the text spell it.
    File {
        path: String,
        length: usize,
    },
    /// A plain word, such as a decorator, that is also the name of a file here.
    Ambiguous(String),
    /// Like a file's name, but there is no such file.
    Missing(String),
    Text,
}

/// `text` is the rest of the line after the `@`. No file is opened.
pub fn meaning(text: &str) -> Meaning {
    let text = &text[..text.floor_char_boundary(LONGEST_PATH)];
    if let Some(quote) = text.chars().next().filter(|c| matches!(c, '"' | '\'')) {
        // Objective-C and C# spell strings like this.
        return match text[1..].split_once(quote) {
            Some((path, _)) if is_marked(path) => {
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
    let longest_first = spellings.iter().rev().flat_map(|s| [s, s.trim_end_matches(PUNCTUATION)]);
    let found = longest_first
        .map(|spelling| (unescaped(spelling), spelling.len()))
        .find(|(path, _)| expand_home(path).metadata().is_ok_and(|found| !found.is_dir()));
    match found {
        Some((path, length)) if is_marked(&path) => Meaning::File { path, length },
        Some((path, _)) => Meaning::Ambiguous(path),
        None if is_in_a_folder(word) => Meaning::File { path: word.into(), length: word.len() },
        None if is_marked(word) && !word.contains('(') => Meaning::Missing(word.into()),
        None => Meaning::Text,
    }
}

/// Unlike a package's name, such as `types/node`, it starts somewhere that is here.
fn is_in_a_folder(path: &str) -> bool {
    path.split_once('/').is_some_and(|(first, _)| first.is_empty() || expand_home(first).is_dir())
}

fn is_marked(path: &str) -> bool {
    path.contains(['/', '\\', '.'])
}

/// Terminals put a backslash before each space of a file that is dropped on them.
fn unescaped(path: &str) -> String {
    path.replace("\\ ", " ")
}

/// The paths that start as `typed` does, in any letter case. A folder's ends with a slash.
pub fn completions(typed: &str) -> Vec<String> {
    let typed = unescaped(typed.trim_start_matches(['"', '\'']));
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
        for text in ["", " 5 pm", "property", "app.route(\"/\")", "src and so on", "\"open"] {
            assert_eq!(meaning(text), Meaning::Text, "{text}");
        }
        assert_eq!(meaning("types/node"), Meaning::Missing("types/node".into()));
        assert_eq!(meaning("src/lbi.rs"), Meaning::File { path: "src/lbi.rs".into(), length: 10 });
        assert_eq!(meaning("Makefile"), Meaning::Ambiguous("Makefile".into()));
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
