//! Makes what came from a file safe to index with. The text is never touched: only details that
//! contradict it are dropped. Cuts and recalled passages are checked where they are used.

use super::{Scroll, Session};
use crate::chat::{Content, Keep, Message};

/// The start of the year 9999, in Unix milliseconds.
const LAST_TIME: i64 = 253_370_764_800_000;
/// Far above any real window or line count, and far below overflow.
const LARGEST_COUNT: usize = 1 << 30;

pub(super) fn time(milliseconds: i64) -> i64 {
    milliseconds.clamp(0, LAST_TIME)
}

pub(super) fn header(session: &mut Session) {
    session.created = time(session.created);
    session.updated = time(session.updated);
    let settings = &mut session.settings;
    settings.ctx_size = settings.ctx_size.filter(|&size| size <= LARGEST_COUNT);
    if let Some(Keep::Tokens(count)) = &mut settings.keep {
        *count = LARGEST_COUNT.min(*count);
    }
    if let Scroll::At { line, .. } = &mut session.scroll {
        *line = LARGEST_COUNT.min(*line);
    }
}

/// How many of the message's token records are in order and lie on its characters.
pub(super) fn sound_records(message: &Message) -> usize {
    let mut end = 0;
    let sound = message.tokens().iter().take_while(|record| {
        let follows = std::mem::replace(&mut end, record.end) <= record.start;
        follows && message.text.get(record.range()).is_some()
    });
    sound.count()
}

pub(super) fn message(message: &mut Message) {
    message.created = time(message.created);
    if !message.spans.is_empty() {
        let (text, spans) = (std::mem::take(&mut message.text), std::mem::take(&mut message.spans));
        (message.text, message.spans) = Content::with_spans(text, spans).into_text_and_spans();
    }
    let sound = sound_records(message);
    if let Some(reply) = &mut message.reply {
        reply.tokens.truncate(sound);
        let mut previous = 0;
        for change in &mut reply.changes {
            change.offset = message.text.floor_char_boundary(change.offset).max(previous);
            previous = change.offset;
        }
    }
}
