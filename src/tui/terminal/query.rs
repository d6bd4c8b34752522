//! Asks the terminal which graphics it draws, and how large its cells are.
//!
//! crossterm drops these answers, and bytes that are read here cannot be handed back to it. So
//! nothing is read unless it is certain to hold no key: the question is put twice, and the unread
//! input must grow by the same length each time.

use std::time::{Duration, Instant};

use ratatui_image::picker::ProtocolType;
use ratatui_image::picker::cap_parser::{Parser, Response};

use super::unix::{read_input, unread_input};

/// The size of a cell, and then the device attributes, which every terminal reports.
const SIXEL_QUESTION: &str = "\x1b[16t\x1b[c";
/// kitty before 0.28 does not know the key `U`, and would show an image's placeholders as boxes.
const KITTY_QUESTION: &str = "\x1b_Gi=31,s=1,v=1,a=q,t=d,f=24,U=1;AAAA\x1b\\\x1b[c";
const SHORTEST_ANSWER: usize = "\x1b[?6c".len();
const PATIENCE: Duration = Duration::from_millis(400);
/// The two parts of an answer come no further apart than this.
const GAP: Duration = Duration::from_millis(4);

/// What to ask a terminal whose name suggests this protocol.
pub(super) fn question_for(named: Option<ProtocolType>) -> Option<&'static str> {
    match named {
        None => Some(SIXEL_QUESTION),
        Some(ProtocolType::Kitty) => Some(KITTY_QUESTION),
        Some(_) => None,
    }
}

/// Nothing else may be reading the terminal. `None` if it is silent, or the user is typing.
pub(super) fn ask(mut put_question: impl FnMut()) -> Option<Vec<Response>> {
    let mut answer_after = |unread: usize| {
        (unread_input() == unread).then(&mut put_question)?;
        Some(wait_for_more_than(unread)? - unread).filter(|&length| length >= SHORTEST_ANSWER)
    };
    let length = answer_after(0)?;
    let bytes = (answer_after(length)? == length).then(|| read_input(2 * length))?;
    let mut parser = Parser::new();
    Some(bytes.into_iter().flat_map(|byte| parser.push(byte.into())).collect())
}

fn wait_for_more_than(unread: usize) -> Option<usize> {
    let (start, mut last) = (Instant::now(), unread);
    while start.elapsed() < PATIENCE {
        std::thread::sleep(GAP);
        let now = unread_input();
        if std::mem::replace(&mut last, now) == now && now > unread {
            return Some(now);
        }
    }
    None
}
