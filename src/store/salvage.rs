//! Rescues the new text of a session that another process has deleted.

use super::Session;
use crate::chat::{Content, common_prefix};

impl Session {
    /// For when another process has deleted this session: a new one with only the text that was
    /// never stored in it. It is blank if there is none.
    pub fn salvage(&self) -> Self {
        let stored = &self.baseline.header;
        let mut new = Self::new(None);
        (new.model, new.settings) = (self.model.clone(), self.settings.clone());
        new.settings.system.take_if(|system| stored.settings.system.as_ref() == Some(system));
        if self.note != stored.note {
            new.note.clone_from(&self.note);
        }
        new.draft = newly_typed(&stored.draft, &self.draft);
        new.unsent_edit = newly_typed(&stored.unsent_edit, &self.unsent_edit);
        new.queue.extend(self.queue.iter().filter(|sent| !stored.queue.contains(sent)).cloned());
        new.tree = self.tree.clone();
        new.tree.excise(&self.baseline.lengths().collect());
        new
    }
}

/// What was typed into `before` to make `now`. A draft that was rewritten is all new.
fn newly_typed(before: &Content, now: &Content) -> Content {
    if now.spans().len() > before.spans().len() {
        return now.clone();
    }
    match (inserted(before.text(), now.text()), inserted(now.text(), before.text())) {
        (_, Some(_)) => Content::default(),
        (Some(typed), None) if !before.is_empty() => typed.into(),
        _ => now.clone(),
    }
}

/// The text whose insertion at one place makes `long` of `short`, if there is one.
pub(super) fn inserted<'a>(short: &str, long: &'a str) -> Option<&'a str> {
    let at = short.floor_char_boundary(common_prefix(short.as_bytes(), long.as_bytes()));
    long[at..].strip_suffix(&short[at..])
}
