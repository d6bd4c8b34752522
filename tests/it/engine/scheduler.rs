//! Several turns at once.

use nkeep::chat::{Conversation, Role, StopReason};
use nkeep::engine::{Command, EngineOptions, Steer, SwapMode, Turn, TurnEvent};

use super::rig::{Rig, asking, options, settings, turn_in};
use crate::support::{Kind, fixture};

fn questions<const N: usize>() -> [Conversation; N] {
    std::array::from_fn(|index| asking(&format!("Question {index}. ").repeat(1 + index % 3)))
}

/// A session of its own for each.
fn turns(conversations: &mut [Conversation], tokens: usize) -> Vec<(&mut Conversation, Turn)> {
    let turn = |index| Turn { seed: index, ..turn_in(&format!("s{index}"), tokens) };
    conversations.iter_mut().zip((0..).map(turn)).collect()
}

/// Starts them paused and lets all go once each is accepted, so that none gets a head start.
fn at_once(rig: &Rig, mut turns: Vec<(&mut Conversation, Turn)>) -> Vec<(u64, TurnEvent)> {
    turns.iter_mut().for_each(|(_, turn)| turn.paused = true);
    let (count, mut events) = (turns.len() as u64, Vec::new());
    rig.together(turns, |id, event| {
        if id == count - 1 && matches!(event, TurnEvent::Accepted { .. }) {
            (0..count).for_each(|id| rig.send(Command::Steer(id, Steer::Resume)));
        }
        events.push((id, event.clone()));
    });
    events
}

#[test]
fn replies_that_run_together_swap_exactly_and_none_waits() {
    for kind in Kind::ALL {
        let rig = Rig::new(&fixture(kind), options(128));
        let mut conversations = questions::<4>();
        let events = at_once(&rig, turns(&mut conversations, 300));
        assert!(!events.iter().any(|(_, event)| matches!(event, TurnEvent::Queued)), "{kind:?}");
        let swaps = events.iter().filter(|(_, event)| matches!(event, TurnEvent::Swapped { .. }));
        assert!(swaps.count() >= 4 * 4, "{kind:?}");
        assert!(conversations.iter().all(|chat| chat.messages[1].tokens().len() == 300));
    }
}

#[test]
fn past_the_memory_replies_wait_their_turn_and_the_one_on_screen_never_does() {
    for kind in Kind::ALL {
        let rig = Rig::new(&fixture(kind), EngineOptions { cache_budget: Some(0), ..options(256) });
        let mut conversations = questions::<4>();
        let mut turns = turns(&mut conversations, 300);
        turns[2].1.foreground = true;
        let events = at_once(&rig, turns);
        let waits =
            |turn| events.iter().any(|(id, e)| *id == turn && matches!(e, TurnEvent::Queued));
        assert!(waits(3) && !waits(2), "{kind:?}");
        assert!(conversations.iter().all(|chat| chat.messages[1].tokens().len() == 300));
    }
}

#[test]
fn more_replies_than_sequences_all_end_whatever_the_batch_size() {
    for (kind, batch) in Kind::ALL.into_iter().flat_map(|kind| [(kind, 1), (kind, 32)]) {
        let rig =
            Rig::new(&fixture(kind), EngineOptions { batch_size: Some(batch), ..options(256) });
        let mut conversations = questions::<13>();
        at_once(&rig, turns(&mut conversations, 12));
        assert!(conversations.iter().all(|chat| chat.messages[1].tokens().len() == 12));
    }
}

#[test]
fn each_reply_is_steered_alone() {
    let rig = Rig::new(&fixture(Kind::Hybrid), options(256));
    let mut conversations = questions::<3>();
    let mut turns = turns(&mut conversations, 0);
    turns.iter_mut().for_each(|(_, turn)| turn.limit = None);
    let (mut written, mut tuned) = ([0; 3], Vec::new());
    let outcomes = rig.together(turns, |id, event| match event {
        TurnEvent::Token { .. } => {
            written[id as usize] += 1;
            match (id, written[id as usize]) {
                (2, 5) => rig.send(Command::Steer(1, Steer::Tune(settings(&[("temp", "2")])))),
                (2, 10) => rig.send(Command::Steer(0, Steer::Stop)),
                _ => {}
            }
        }
        TurnEvent::Tuned { .. } => tuned.push(id),
        // Each is stopped only once the one before has ended, so it must have outlived that.
        TurnEvent::Done { .. } => rig.send(Command::Steer(id + 1, Steer::Stop)),
        _ => {}
    });
    assert_eq!(tuned, [1]);
    assert!(outcomes.iter().all(|outcome| outcome.stop == StopReason::Cancel));
}

#[test]
fn replies_to_one_prompt_evaluate_it_once_and_then_swap_apart() {
    for kind in Kind::ALL {
        let rig = Rig::new(&fixture(kind), options(512));
        let mut conversations = [0; 3].map(|_| asking(&"A long question. ".repeat(10)));
        let seeds = (0..).map(|seed| Turn { seed, ..turn_in("a", 400) });
        let outcomes = rig.together(conversations.iter_mut().zip(seeds).collect(), |_, _| {});
        let evaluated: Vec<_> = outcomes.iter().map(|o| o.stats.evaluated_tokens).collect();
        assert!(
            evaluated[0] > 170 && evaluated[1..].iter().all(|&n| n <= 12),
            "{kind:?}: {evaluated:?}"
        );
        assert!(outcomes.iter().all(|outcome| !outcome.swaps.is_empty()));

        let [_, mut kept, other] = conversations;
        assert_ne!(kept.messages[1].text, other.messages[1].text);
        kept.push(Role::User, "Next");
        rig.checked_reply(&mut kept, turn_in("a", 5));
    }
}

#[test]
fn a_context_shift_leaves_the_replies_that_share_its_cells_exact() {
    let rig =
        Rig::new(&fixture(Kind::Plain), EngineOptions { swap: SwapMode::Shift, ..options(256) });
    let raw = || Conversation { raw: true, ..asking(&"Once upon a time. ".repeat(10)) };
    let mut waiting = Turn { id: 1, paused: true, ..turn_in("a", 1) };
    waiting.prompt.conversation = raw();
    rig.send(Command::Generate(Box::new(waiting)));
    let outcome = rig.steer(&mut raw(), turn_in("a", 100), |_| {}).unwrap();
    assert_eq!(outcome.swaps.len(), 1);
    rig.send(Command::Steer(1, Steer::Resume));
    rig.oracle.check(&rig.await_end(1)[0], "the reply that waited");
}

#[test]
fn a_prompt_is_read_while_another_reply_fills_the_batch() {
    let options = EngineOptions { batch_size: Some(1), ..options(1024) };
    let rig = Rig::new(&fixture(Kind::Plain), options);
    let mut conversations = [asking("Go on"), asking(&"A long question. ".repeat(3))];
    let mut turns = turns(&mut conversations, 1);
    turns[0].1.limit = None;
    let mut tokens_waited = None;
    rig.together(turns, |id, event| match (id, event) {
        (1, TurnEvent::Accepted { .. }) => tokens_waited = Some(0),
        (1, TurnEvent::Done { .. }) => {
            tokens_waited = None;
            rig.send(Command::Steer(0, Steer::Stop));
        }
        (0, TurnEvent::Token { .. }) => {
            tokens_waited = tokens_waited.map(|count| count + 1);
            assert!(tokens_waited < Some(200));
        }
        _ => {}
    });
}

#[test]
fn a_reply_that_fits_only_by_sharing_a_larger_cache_waits_once() {
    // It starts with 1,792 cells of 256 bytes. The replies need 2,100 shared, or 3,900 once moved.
    let budget = Some(2560 * 256);
    let rig =
        Rig::new(&fixture(Kind::Plain), EngineOptions { cache_budget: budget, ..options(1024) });
    let mut conversations = [0; 4].map(|_| asking(&"A long question. ".repeat(35)));
    let seeds = (0..).map(|seed| Turn { seed, ..turn_in("a", 380) });
    let events = at_once(&rig, conversations.iter_mut().zip(seeds).collect());
    let waits = events.iter().filter(|(_, event)| matches!(event, TurnEvent::Queued)).count();
    assert!(waits <= 4, "{waits}");
}
