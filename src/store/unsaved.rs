//! Copies of sessions that could not be saved. What is deleted from the store leaves them too.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Session, SessionId, parse_session, to_json};
use crate::chat::{Content, MessageId};
use crate::private::write_atomically;

const PREFIX: &str = "unsaved-";

/// A last resort, for when the database fails but the disk does not. Returns the new file.
pub fn write_unsaved_copy(dir: &Path, session: &Session) -> io::Result<PathBuf> {
    // An earlier run's copy of this session has messages that this one lacks.
    let mut paths =
        (1u64..).map(|number| dir.join(format!("{PREFIX}{}-{number}.json", session.id)));
    let path = paths.find(|path| !path.exists()).unwrap_or_default();
    write_atomically(&path, &to_json(session)).map(|()| path)
}

/// What has been deleted from one session.
#[derive(Default)]
pub(super) struct Erased {
    pub whole_session: bool,
    /// Each with its time of creation, since an import may have chosen its id.
    pub messages: HashSet<(MessageId, i64)>,
    /// The draft as it was, and as it is now.
    pub draft: Option<(Content, Content)>,
}

/// A copy keeps all other text, since it may be the only place that has it.
pub(super) fn erase(dir: &Path, id: SessionId, erased: &Erased) -> io::Result<()> {
    let files = match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        files => files?,
    };
    for file in files {
        let path = file?.path();
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let Some(rest) = name.strip_prefix(PREFIX).filter(|_| name.ends_with(".json")) else {
            continue;
        };
        if erased.whole_session && rest.starts_with(&id.to_string()) {
            fs::remove_file(&path)?;
        } else if let Ok(mut copy) = parse_session(&fs::read(&path)?)
            && erase_from(&mut copy, id, erased)
        {
            if copy.tree.is_empty() && copy.draft.is_empty() {
                fs::remove_file(&path)?;
            } else {
                write_atomically(&path, &to_json(&copy))?;
            }
        }
    }
    Ok(())
}

/// Importing a copy can give the session another id, so any copy may hold the text.
fn erase_from(copy: &mut Session, id: SessionId, erased: &Erased) -> bool {
    let held = copy.tree.messages().filter(|m| erased.messages.contains(&(m.id, m.created)));
    let held: HashMap<_, _> = held.map(|message| (message.id, usize::MAX)).collect();
    copy.tree.excise(&held);
    let text = copy.draft.text();
    let has_draft = erased.draft.as_ref().is_some_and(|(before, now)| {
        let was_stored = *before == copy.draft || (copy.id == id && before.text().contains(text));
        was_stored && !now.text().contains(text)
    });
    if has_draft {
        copy.draft = Content::default();
    }
    has_draft || !held.is_empty()
}
