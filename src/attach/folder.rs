//! Reads the files of a folder, or those that a glob matches.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use globset::{GlobBuilder, GlobMatcher};
use ignore::WalkBuilder;

use super::attached::{ATTACHED_LIMIT, Attached, left_out_line};
use super::convert::Format;
use super::file::{FileReader, load};
use super::kind::Kind;
use super::source::with_slashes;
use crate::config::check_size;
use crate::models::Cancel;

const MOST_FILES: usize = 20_000;
const MOST_IMAGES: usize = 20;
/// Of the files and folders that are looked at, taken or not.
const MOST_ENTRIES: usize = 200_000;

/// A walk that leaves out what git would, also outside a repository. It follows no link.
pub fn walk(root: &Path) -> WalkBuilder {
    let absolute = root.canonicalize().unwrap_or_default();
    let mut walk = WalkBuilder::new(root);
    // This keeps a .gitignore above a repository from applying inside it.
    walk.require_git(absolute.ancestors().any(|folder| folder.join(".git").exists()));
    walk
}

/// `name` is the folder as the user wrote it, followed by any `glob`.
pub fn read(
    name: &str,
    root: &Path,
    glob: Option<&str>,
    files: FileReader,
    cancel: &Cancel,
) -> Result<Attached> {
    let base = &name[..name.len() - glob.map_or(0, str::len)];
    root.read_dir().with_context(|| format!("cannot read {}", root.display()))?;
    let pattern = Pattern::new(glob.unwrap_or("**"))?;
    let named =
        |path: &Path| with_slashes(&format!("{}{}", base.trim_start_matches("./"), path.display()));
    let Found { paths, skipped } = find(name, root, &pattern, cancel)?;
    let mut left_out: Vec<_> = Vec::new();
    let (mut all, mut images) = (Attached::empty(name), 0);
    for path in paths {
        ensure!(!cancel.is_cancelled(), "stopped");
        let file = named(&path);
        match take(&file, &root.join(path), pattern.names_kind, files) {
            Ok(one) => {
                images += one.content.spans().len() - one.content.files().count();
                all.content.append(&one.content);
                all.notes.extend(one.notes);
            }
            Err(error) => left_out.push((file.clone(), reason(&error, &file))),
        }
        check_size(all.content.len(), &format!("the text in {name}"), ATTACHED_LIMIT)?;
        ensure!(images <= MOST_IMAGES, "{name} has over {MOST_IMAGES} images; name fewer");
    }
    left_out.extend(skipped.iter().map(|(path, why)| (named(path), why.to_string())));
    match (all.content.is_empty(), left_out.is_empty()) {
        (false, _) => Ok(Attached { left_out: Some(left_out), ..all }),
        (true, true) if glob.is_some() => bail!("no file matches {name}; check the spelling"),
        (true, true) => bail!("{name} is empty; name a folder with files in it"),
        (true, false) => {
            let list = left_out_line(&left_out, 120);
            bail!("{name} has no file to attach; name one to attach it anyway. {list}")
        }
    }
}

fn take(name: &str, path: &Path, is_named: bool, files: FileReader) -> Result<Attached> {
    let kind = match Kind::of_file(path)? {
        Kind::Image if !is_named => bail!("an image"),
        // Among other files it is most likely source code.
        Kind::Document(Format::Html) if !is_named => Kind::Text,
        kind => kind,
    };
    let files = if is_named { files } else { files.without_scans() };
    files.take(name, kind, load(name, path, kind)?, None)
}

/// The cause alone, without the file's name and the next step.
fn reason(error: &anyhow::Error, name: &str) -> String {
    let message = error.root_cause().to_string();
    let cause = message.strip_prefix(name).unwrap_or(&message).trim_start();
    cause.trim_start_matches("is ").split(';').next().unwrap_or_default().into()
}

#[derive(Clone)]
struct Pattern {
    whole: GlobMatcher,
    /// The parts that start with a dot, and so name what is hidden.
    hidden: Vec<GlobMatcher>,
    depth: Option<usize>,
    /// It asks for an extension, as `*.png` does.
    names_kind: bool,
}

impl Pattern {
    fn new(glob: &str) -> Result<Self> {
        let compile = |glob: &str| {
            // Cameras and scanners write `.JPG` and `.PDF`.
            let glob =
                GlobBuilder::new(glob).literal_separator(true).case_insensitive(true).build();
            glob.map(|glob| glob.compile_matcher())
        };
        let hidden = glob.split('/').filter(|part| part.starts_with('.'));
        let last = glob.rsplit('/').next().unwrap_or_default();
        Ok(Self {
            whole: compile(glob)?,
            hidden: hidden.filter_map(|part| compile(part).ok()).collect(),
            depth: (!glob.contains("**")).then(|| glob.split('/').count()),
            names_kind: last.contains('.') && !last.ends_with('*'),
        })
    }

    fn hides(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default();
        name.as_encoded_bytes().starts_with(b".") && !self.hidden.iter().any(|h| h.is_match(name))
    }
}

/// Relative to the root, and in order.
#[derive(Default)]
struct Found {
    paths: BTreeSet<PathBuf>,
    skipped: BTreeMap<PathBuf, &'static str>,
}

fn find(name: &str, root: &Path, pattern: &Pattern, cancel: &Cancel) -> Result<Found> {
    let (mut found, mut entries, filter) = (Found::default(), 0, pattern.clone());
    let mut walk = walk(root);
    walk.hidden(false).max_depth(pattern.depth).filter_entry(move |e| !filter.hides(e.path()));
    for entry in walk.build().flatten() {
        ensure!(!cancel.is_cancelled(), "stopped");
        let (Ok(path), Some(kind)) = (entry.path().strip_prefix(root), entry.file_type()) else {
            continue;
        };
        found.skipped.remove(path);
        if entry.depth() == 0 || (kind.is_dir() && Some(entry.depth()) != pattern.depth) {
            // The walk does not tell what it passes over, so each entry is skipped until it comes.
            let Ok(inside) = entry.path().read_dir() else {
                found.skipped.insert(path.into(), "cannot be read");
                continue;
            };
            for child in inside.flatten().take(MOST_ENTRIES + 1) {
                entries += 1;
                let child = path.join(child.file_name());
                let why = if pattern.hides(&child) { "hidden" } else { "ignored" };
                if pattern.whole.is_match(&child) {
                    found.skipped.insert(child, why);
                }
            }
        } else if kind.is_file() && pattern.whole.is_match(path) {
            found.paths.insert(path.into());
        } else if pattern.whole.is_match(path) {
            let why = match (kind.is_symlink(), kind.is_dir()) {
                (true, _) => "a link",
                (_, true) => "a folder",
                _ => "a pipe, socket or device",
            };
            found.skipped.insert(path.into(), why);
        }
        ensure!(
            found.paths.len() <= MOST_FILES && entries <= MOST_ENTRIES,
            "{name} has over {MOST_FILES} files; name a folder inside it"
        );
    }
    Ok(found)
}
