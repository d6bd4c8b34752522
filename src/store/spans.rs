//! The stored form of spans, and the images that they refer to.

use std::collections::HashSet;
use std::sync::Arc;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::sql::{first, lookup, run};
use super::{Fault, SessionId};
use crate::chat::{Image, Span, SpanKind, ToolCall, ToolResult};

/// A span in JSON. An image's bytes are kept elsewhere, once, under their digest.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct StoredSpan {
    start: usize,
    end: usize,
    #[serde(flatten)]
    kind: StoredKind,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum StoredKind {
    File { name: String, body: (usize, usize) },
    Image { name: String, media_type: String, digest: String },
    ToolCall { id: String, name: String, arguments: String },
    ToolResult { call: String, name: String, is_error: bool },
}

pub(super) fn to_stored(spans: &[Span]) -> Vec<StoredSpan> {
    let stored = spans.iter().cloned().map(|Span { range, kind }| {
        let kind = match kind {
            SpanKind::File { name, body } => {
                StoredKind::File { name, body: (body.start, body.end) }
            }
            SpanKind::Image(image) => {
                let digest = image.digest().into();
                StoredKind::Image { name: image.name, media_type: image.media_type, digest }
            }
            SpanKind::ToolCall(ToolCall { id, name, arguments }) => {
                StoredKind::ToolCall { id, name, arguments }
            }
            SpanKind::ToolResult(ToolResult { call, name, is_error }) => {
                StoredKind::ToolResult { call, name, is_error }
            }
        };
        StoredSpan { start: range.start, end: range.end, kind }
    });
    stored.collect()
}

/// `image_bytes` finds an image by its digest.
pub(super) fn from_stored<E>(
    spans: Vec<StoredSpan>,
    image_bytes: impl Fn(&str) -> Result<Arc<[u8]>, E>,
) -> Result<Vec<Span>, E> {
    let spans = spans.into_iter().map(|StoredSpan { start, end, kind }| {
        let kind = match kind {
            StoredKind::File { name, body } => SpanKind::File { name, body: body.0..body.1 },
            StoredKind::Image { name, media_type, digest } => {
                SpanKind::Image(Image::new(&name, &media_type, image_bytes(&digest)?))
            }
            StoredKind::ToolCall { id, name, arguments } => {
                SpanKind::ToolCall(ToolCall { id, name, arguments })
            }
            StoredKind::ToolResult { call, name, is_error } => {
                SpanKind::ToolResult(ToolResult { call, name, is_error })
            }
        };
        Ok(Span { range: start..end, kind })
    });
    spans.collect()
}

/// The `spans` column.
pub(super) fn column(spans: &[Span]) -> serde_json::Result<Option<String>> {
    (!spans.is_empty()).then(|| serde_json::to_string(&to_stored(spans))).transpose()
}

/// The names of images, and the names and arguments of calls, one to a line.
pub(super) fn words(spans: &[StoredSpan]) -> String {
    let lines = spans.iter().filter_map(|span| match &span.kind {
        StoredKind::Image { name, .. } => Some(format!("{name}\n")),
        StoredKind::ToolCall { name, arguments, .. } => Some(format!("{name} {arguments}\n")),
        StoredKind::File { .. } | StoredKind::ToolResult { .. } => None,
    });
    lines.collect()
}

pub(super) fn images(spans: &[Span]) -> impl Iterator<Item = &Image> {
    spans.iter().filter_map(|span| match &span.kind {
        SpanKind::Image(image) => Some(image),
        _ => None,
    })
}

pub(super) fn read(db: &Connection, spans: Vec<StoredSpan>) -> Result<Vec<Span>, Fault> {
    from_stored(spans, |digest| {
        let bytes = lookup::<Vec<u8>>(db, "SELECT bytes FROM blobs WHERE digest = ?", [digest])?;
        bytes.map(Arc::from).ok_or_else(|| Fault::Damaged("an image is missing".into()))
    })
}

/// Makes the images in `spans` the ones that the message with this row key uses, or else the
/// draft. The schema erases an image with its last use.
pub(super) fn write_images(
    db: &Connection,
    session: SessionId,
    message: Option<i64>,
    spans: &[Span],
) -> Result<(), Fault> {
    let sql = "SELECT digest FROM blob_uses WHERE session = ? AND message IS ?";
    let mut used: HashSet<String> = db
        .prepare_cached(sql)?
        .query_map((session.0, message), first)?
        .collect::<Result<_, _>>()?;
    let mut unused = used.clone();
    for image in images(spans) {
        let digest = image.digest();
        unused.remove(digest);
        if used.insert(digest.into()) {
            run(db, "INSERT OR IGNORE INTO blobs VALUES (?, ?)", (digest, &image.bytes()[..]))?;
            run(db, "INSERT INTO blob_uses VALUES (?, ?, ?)", (digest, session.0, message))?;
        }
    }
    for digest in unused {
        let sql = "DELETE FROM blob_uses WHERE session = ? AND message IS ? AND digest = ?";
        run(db, sql, (session.0, message, digest))?;
    }
    Ok(())
}
