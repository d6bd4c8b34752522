//! Keeps the generated parts of the manual current.

use std::fs;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

/// Checks that `page`, a path from the repository's root, has `text` between the lines
/// `<!-- begin generated NAME -->` and `<!-- end generated NAME -->`.
/// With `UPDATE_DOCS=1`, writes it there instead.
pub fn assert_generated(page: &str, name: &str, text: &str) {
    // Two tests may update blocks of one page.
    static PAGES: Mutex<()> = Mutex::new(());
    let _held = PAGES.lock().unwrap_or_else(PoisonError::into_inner);

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(page);
    let content = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{page}: {error}"));
    let [begin, end] = ["begin", "end"].map(|edge| format!("<!-- {edge} generated {name} -->"));
    let parts = content.split_once(&begin).and_then(|(a, rest)| Some((a, rest.split_once(&end)?)));
    let Some((before, (block, after))) = parts else { panic!("{page} needs {begin} and {end}") };
    let text = text.trim();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, format!("{before}{begin}\n{text}\n{end}{after}"))
            .expect("the page is writable");
    } else {
        assert_eq!(block.trim(), text, "{page} is out of date; run the tests with UPDATE_DOCS=1");
    }
}

/// A Markdown table.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let line = |cells: [String; N]| {
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
    };
    let rule = format!("{}|\n", "|---".repeat(N));
    [line(header.map(String::from)), rule].into_iter().chain(rows.into_iter().map(line)).collect()
}
