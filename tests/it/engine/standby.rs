//! A swap whose next window was evaluated while the reply went on.

use nkeep::chat::{Conversation, Role};
use nkeep::engine::{EngineOptions, SwapReport, Turn, TurnEvent};

use super::rig::{Rig, asking, options, settings, turn};
use crate::support::{Kind, fixture};

fn conversations() -> [Conversation; 3] {
    let mut chat = Conversation { system: Some("Be brief.".into()), ..Conversation::default() };
    for role in [Role::User, Role::Assistant].into_iter().cycle().take(5) {
        chat.push(role, "Some words here.");
    }
    [chat, asking("A story"), Conversation { raw: true, ..asking("Once upon a time") }]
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
