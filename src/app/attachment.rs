//! Files that were attached earlier, and have changed since.

use crate::attach::present_text;
use crate::chat::Content;

/// They are read again while the user waits, so a large folder is checked only this far.
const MOST_CHECKED: usize = 500;

/// A sentence on the attached text files that now read differently on the disk, if any do.
pub(super) fn stale_attachments(content: &Content) -> impl Iterator<Item = String> {
    let sent = content.files().take(MOST_CHECKED);
    let mut stale = sent.filter(|sent| present_text(sent.name).is_some_and(|now| now != sent.body));
    let first = stale.next().map(|file| file.name);
    let which = first.map(|name| match stale.count() {
        0 => format!("{name} has changed since it was attached"),
        more => format!("{name} and {more} more have changed since they were attached"),
    });
    which.into_iter().map(|which| {
        format!("{which}, and the earlier text was sent; attach it again to send the new one")
    })
}
