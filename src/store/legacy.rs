//! What format 1 and export version 1 left in plain text: a message's attached files came first,
//! each under its name in a code fence. Nothing else may look for files in text.

use rusqlite::Connection;

use super::content::ContentReader;
use super::sql::{first, read_field, run};
use super::{Fault, SessionId, draft, spans, unindex};
use crate::chat::{Content, Role, Span, SpanKind};

const OPENING: &str = "Attached file ";

/// The spans of a message's files. The text stays as it is, and so does the prompt.
pub(super) fn spans_of(role: Role, text: &str) -> Vec<Span> {
    let (mut spans, mut start) = (Vec::new(), 0);
    while let Some(span) = file_at(text, start).filter(|_| role == Role::User) {
        start = span.range.end + if text[span.range.end..].starts_with("\n\n") { 2 } else { 0 };
        spans.push(span);
    }
    spans
}

/// `column` is the message's `spans`, which a store of format 1 lacks.
pub(super) fn read_spans(
    db: &Connection,
    is_legacy: bool,
    role: Role,
    text: &str,
    column: Option<String>,
) -> Result<Vec<Span>, Fault> {
    match column {
        Some(json) => spans::read(db, serde_json::from_str(&json)?),
        None if is_legacy => Ok(spans_of(role, text)),
        None => Ok(Vec::new()),
    }
}

pub(super) fn draft_of(text: String) -> Content {
    let spans = spans_of(Role::User, &text);
    Content::with_spans(text, spans)
}

fn file_at(text: &str, start: usize) -> Option<Span> {
    let (title, rest) = text[start..].strip_prefix(OPENING)?.split_once('\n')?;
    let (opening, rest) = rest.split_once('\n')?;
    let fence = &opening[..opening.len() - opening.trim_start_matches('`').len()];
    let (body, after) = rest.split_once(&format!("\n{fence}")).filter(|_| fence.len() >= 3)?;
    let head = text.len() - rest.len() - start;
    let kind =
        SpanKind::File { name: title.strip_suffix(':')?.into(), body: head..head + body.len() };
    Some(Span { range: start..text.len() - after.len(), kind })
}

/// Gives the files in a store that has just gained the tables of format 2 their spans, and moves
/// its drafts into pieces. A damaged row is left for its own session to report.
pub(super) fn migrate(db: &Connection) -> Result<(), Fault> {
    let mut attached = db.prepare(
        "SELECT messages.key FROM messages JOIN passages ON message = messages.key AND start = 0
         WHERE role = 'user' AND instr(text, ?) = 1",
    )?;
    let mut content = ContentReader::new(db)?;
    for key in attached.query_map([OPENING], first)?.collect::<Result<Vec<i64>, _>>()? {
        if let Some(text) = unless_damaged(content.text(key))? {
            let spans = spans::column(&spans_of(Role::User, &text))?;
            run(db, "UPDATE messages SET spans = ? WHERE key = ?", (spans, key))?;
        }
    }
    let mut drafted = db.prepare("SELECT session FROM session_fields WHERE field = 'draft'")?;
    for id in drafted.query_map([], first)?.collect::<Result<Vec<i64>, _>>()? {
        if let Some(text) = unless_damaged(read_field(db, SessionId(id), "draft"))? {
            run(db, "DELETE FROM session_fields WHERE session = ? AND field = 'draft'", [id])?;
            draft::write(db, SessionId(id), &draft_of(text), &Content::default())?;
        }
    }
    // 0.1.0 left the starts of deleted words in the index.
    unindex::rewrite(db)
}

fn unless_damaged<T>(result: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match result {
        Err(Fault::Damaged(_)) => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_come_apart_again_whatever_they_hold() {
        let mut inner = Content::default();
        inner.push_file("inner.md", "```\nx\n```");
        let mut content = Content::default();
        content.push_file("a\nb.`c", inner.text());
        content.push_file("empty", "");
        content.push_text("Why?");
        assert_eq!(draft_of(content.text().into()), content);
        assert_eq!(spans_of(Role::Assistant, content.text()), []);
    }

    #[test]
    fn other_text_holds_no_file() {
        for text in ["My code:\n```\nx\n```", "Attached file a:\n```\nnever closed", ""] {
            assert_eq!(spans_of(Role::User, text), []);
        }
    }
}
