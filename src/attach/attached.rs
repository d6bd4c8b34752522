//! What was read, and the words that tell the user what was taken and what was not.

use crate::chat::{Content, Image, SpanKind};

/// The most text that one file, folder or page may give.
pub const ATTACHED_LIMIT: u64 = 32 << 20;

#[derive(Clone, Debug, Default)]
pub struct Attached {
    /// What the message calls it: the path, the folder with its slash, the glob or the address.
    pub name: String,
    pub content: Content,
    /// Sentences on what the model will not see of a file that was taken.
    pub(super) notes: Vec<String>,
    /// For a folder or a glob: each name that was not taken, with the reason.
    pub(super) left_out: Option<Vec<(String, String)>>,
}

impl Attached {
    pub(super) fn empty(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn image(image: Image) -> Self {
        let mut attached = Self::empty(&image.name);
        attached.content.push_image(image);
        attached
    }

    /// The names of the files and images, in order.
    pub fn taken(&self) -> impl Iterator<Item = &str> {
        self.content.spans().iter().filter_map(|span| match &span.kind {
            SpanKind::File { name, .. } => Some(name.as_str()),
            SpanKind::Image(image) => Some(image.name.as_str()),
            _ => None,
        })
    }

    /// At most three lines for the user. A list stops after about `room` bytes, and counts the rest.
    pub fn listing(&self, room: usize) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(left_out) = &self.left_out {
            let taken: Vec<_> = self.taken().map(String::from).collect();
            let files = if taken.len() == 1 { "file" } else { "files" };
            let (count, taken) = (taken.len(), listed(&taken, ", ", room));
            lines.push(format!("Attached {count} {files} from {}: {taken}", self.name));
            lines.extend((!left_out.is_empty()).then(|| left_out_line(left_out, room)));
        }
        lines.extend((!self.notes.is_empty()).then(|| listed(&self.notes, ". ", room)));
        lines
    }
}

pub(super) fn left_out_line(left_out: &[(String, String)], room: usize) -> String {
    let items: Vec<_> = left_out.iter().map(|(name, why)| format!("{name} ({why})")).collect();
    format!("Left out: {}", listed(&items, ", ", room))
}

pub(super) fn listed(items: &[String], separator: &str, room: usize) -> String {
    let mut used = 0;
    let fits = |item: &&String| {
        used += item.len() + separator.len();
        used <= room
    };
    let shown = items.iter().take_while(fits).count().max(1).min(items.len());
    let list = items[..shown].join(separator).replace(char::is_control, " ");
    match items.len() - shown {
        0 => list,
        rest => format!("{list} and {rest} more"),
    }
}
