//! Makes what came from a file safe to index with. The text is never touched: only details that
//! contradict it are dropped.

use super::{Scroll, Session};
use crate::chat::{Cut, Keep, Message, Role, Tree};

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

/// Drops each cut that does not fit its branch; the engine then works out a new one.
pub(super) fn cuts(tree: &mut Tree) {
    let mut misfits = Vec::new();
    let (mut path, mut reply_depths) = (Vec::<&Message>::new(), Vec::new());
    let mut pending: Vec<_> = tree.children(None).iter().map(|&id| (id, 0)).collect();
    while let Some((id, depth)) = pending.pop() {
        let Some(message) = tree.get(id) else { continue };
        path.truncate(depth);
        path.push(message);
        reply_depths.truncate(reply_depths.partition_point(|&at| at < depth));
        if message.role == Role::Assistant {
            reply_depths.push(depth);
        }
        let cut = message.reply.as_ref().and_then(|reply| reply.cut);
        if cut.is_some_and(|cut| !fits(cut, &path, &reply_depths)) {
            misfits.push(id);
        }
        pending.extend(tree.children(Some(id)).iter().map(|&child| (child, depth + 1)));
    }
    for id in misfits {
        tree.update(id, |message| message.reply.iter_mut().for_each(|reply| reply.cut = None));
    }
}

/// `skip` counts into the first message after the gap in raw mode, and else into the first reply.
fn fits(cut: Cut, path: &[&Message], reply_depths: &[usize]) -> bool {
    let skips_into =
        |depth: usize| path.get(depth).is_some_and(|m| m.text.is_char_boundary(cut.skip));
    let first_reply = reply_depths.get(reply_depths.partition_point(|&at| at < cut.message));
    skips_into(cut.message) || first_reply.is_some_and(|&depth| skips_into(depth))
}
