//! A swap whose next window was evaluated while the reply went on.

use nkeep::chat::{Conversation, Role, TokenKind};
use nkeep::engine::{Constraint, EngineOptions, SwapReport, Turn, TurnEvent};

use super::rig::{Rig, asking, options, settings, turn};
use crate::support::{Kind, fixture};

fn conversations() -> [Conversation; 4] {
    let mut chat = Conversation { system: Some("Be brief.".into()), ..Conversation::default() };
    for role in [Role::User, Role::Assistant].into_iter().cycle().take(5) {
        chat.push(role, "Some words here.");
    }
    // Its reply is over half of the window when that is full.
    let mut short_chat = asking("A first question, and not a very short one.");
    short_chat.push(Role::Assistant, "An answer.");
    short_chat.push(Role::User, "More");
    [chat, short_chat, asking("A story"), Conversation { raw: true, ..asking("Once upon a time") }]
}

/// The reply, its swaps, and whether it stood still for any of them.
fn write(
    kind: Kind,
    mut conversation: Conversation,
    budget: Option<u64>,
) -> (Vec<usize>, Vec<SwapReport>, bool) {
    let options = EngineOptions { cache_budget: budget, speculate: false, ..options(256) };
    let rig = Rig::new(&fixture(kind), options);
    let endless = Turn { endless: true, settings: settings(&[("temp", "5")]), ..turn(600) };
    let mut paused = false;
    let mut outcomes = rig.together(vec![(&mut conversation, endless)], |_, event| {
        paused |= matches!(event, TurnEvent::Evaluating { swap: true, .. });
    });
    let outcome = outcomes.remove(0);
    (outcome.draws.iter().map(|draw| draw.window.len()).collect(), outcome.swaps, paused)
}

#[test]
fn a_swap_takes_a_few_tokens_in_each_batch_and_cuts_where_one_without_memory_does() {
    for (kind, conversation) in Kind::ALL.into_iter().flat_map(|k| conversations().map(|c| (k, c)))
    {
        let (lengths, swaps, paused) = write(kind, conversation.clone(), None);
        assert!(swaps.len() >= 3 && !paused, "{kind:?}: {swaps:?}");
        for swap in &swaps {
            assert!(swap.max_batch <= 6 && swap.batches > 16, "{kind:?}: {swap:?}");
            assert_eq!(swap.kept + swap.dropped + swap.reevaluated, 256);
        }
        let (plain_lengths, plain_swaps, paused) = write(kind, conversation, Some(0));
        assert!(paused && plain_swaps.iter().all(|swap| swap.max_batch == 32), "{kind:?}");
        assert_eq!(lengths, plain_lengths, "{kind:?}");
    }
}

#[test]
fn a_standby_is_not_wasted_when_the_reasoning_ends_just_before_the_swap() {
    let template = "{% for m in messages %}{{ m.role }}: {{ m.content.split('</think>')[-1] }}\n\
        {% endfor %}{% if add_generation_prompt %}assistant: <think>\n{% endif %}";
    let chat_template = Some(template.into());
    let options = EngineOptions { chat_template, speculate: false, ..options(256) };
    let rig = Rig::new(&fixture(Kind::Hybrid), options);
    // A grammar would turn thinking off, so the bytes that are no text are banned one by one.
    let is_banned = |piece: &[u8], kind| kind != TokenKind::Text || !piece.is_ascii();
    let banned = rig.info.vocabulary.tokens().filter(|&(_, piece, kind)| is_banned(piece, kind));
    let bans: Vec<_> = banned.map(|(id, ..)| format!("{id}-inf")).collect();
    let settings = settings(&Vec::from_iter(bans.iter().map(|ban| ("logit-bias", &ban[..]))));
    let turn = Turn { constraint: None, reasoning_budget: Some(205), settings, ..turn(240) };
    let mut conversation = asking("Why?");
    let outcome = rig.checked_reply(&mut conversation, turn);
    assert!(conversation.messages[1].text.contains("</think>"));
    let free = 256 - outcome.draws[205].window.len();
    assert!((10..32).contains(&free), "{free}");
    assert!(matches!(outcome.swaps[..], [swap] if swap.max_batch <= 6), "{:?}", outcome.swaps);
}

#[test]
fn a_standby_that_starts_inside_a_character_is_not_wasted() {
    for kind in Kind::ALL {
        let rig = Rig::new(&fixture(kind), EngineOptions { speculate: false, ..options(256) });
        // Each takes three of the fixtures' tokens.
        let constraint = Some(Constraint::Gbnf("root ::= [一-龥]*".into()));
        let swaps =
            rig.checked_reply(&mut asking("A poem"), Turn { constraint, ..turn(900) }).swaps;
        assert!(swaps.len() >= 6, "{kind:?}: {swaps:?}");
        assert!(swaps.iter().all(|swap| swap.max_batch <= 6), "{kind:?}: {swaps:?}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_logits_have_the_same_bits_after_swaps_however_the_work_was_split() {
    for kind in [Kind::Plain, Kind::Sliding] {
        let last_logits = |options| {
            let rig = Rig::new(&fixture(kind), options);
            let mut outcome = rig.reply(&mut asking("A story"), turn(360));
            assert_eq!(outcome.swaps.len(), 2);
            outcome.draws.pop().unwrap().logits
        };
        let expected = last_logits(options(256));
        for other in [
            EngineOptions { batch_size: Some(3), speculate: false, ..options(256) },
            EngineOptions { threads: Some(2), cache_budget: Some(0), ..options(256) },
        ] {
            assert!(last_logits(other) == expected, "{kind:?}");
        }
    }
}
