//! After swaps, rewinds and drafts, the logits are those of a fresh evaluation.

use nkeep::chat::{Conversation, Role, StopReason};
use nkeep::engine::{
    Command, Constraint, EngineOptions, SnapshotOptions, Steer, SwapMode, Turn, TurnEvent,
};

use super::rig::{Rig, asking, new_turn_tokens, options, settings, turn};
use crate::support::{Kind, fixture, tolerance};

#[test]
fn the_logits_after_every_swap_match_a_fresh_evaluation() {
    for kind in Kind::ALL {
        for raw in [true, false] {
            let rig = Rig::new(&fixture(kind), options(128));
            // No grammar, so swaps also land inside characters.
            let endless = Turn { constraint: None, ..turn(700) };
            let outcome =
                rig.reply(&mut Conversation { raw, ..asking("Once upon a time") }, endless);
            assert_eq!(outcome.stats.generated_tokens, 700);

            let swapped: Vec<_> = outcome
                .draws
                .windows(2)
                .filter(|pair| pair[1].window.len() <= pair[0].window.len())
                .collect();
            assert!(
                swapped.len() >= 9 && swapped.len() == outcome.swaps.len(),
                "{kind:?}: {:?}",
                outcome.swaps
            );
            for (pair, swap) in swapped.iter().zip(&outcome.swaps) {
                rig.oracle.check(&pair[1], kind.name());
                assert_eq!(swap.kept + swap.dropped + swap.reevaluated, 128);
                assert!(
                    swap.kept >= 4 && swap.dropped >= 16 && swap.max_batch <= 32,
                    "{kind:?}: {swap:?}"
                );
                assert_eq!(pair[1].window[..swap.kept], pair[0].window[..swap.kept]);
            }
        }
    }
}

#[test]
fn a_turn_evaluates_only_what_is_new() {
    for kind in Kind::ALL {
        let rig = Rig::new(&fixture(kind), options(1024));
        let mut conversation = asking("First question");
        rig.checked_reply(&mut conversation, turn(60));
        let continued = rig.checked_reply(&mut conversation, turn(60));
        assert_eq!(continued.stats.evaluated_tokens, 1, "{kind:?}");

        conversation.push(Role::User, "Second");
        let mut again = conversation.clone();
        let second = rig.checked_reply(&mut conversation, turn(60));
        assert_eq!(second.stats.evaluated_tokens, new_turn_tokens("Second"), "{kind:?}");

        let regenerated = rig.checked_reply(&mut again, Turn { seed: 8, ..turn(60) });
        assert!(
            regenerated.stats.evaluated_tokens <= "< assistant\n".len(),
            "{kind:?}: {:?}",
            regenerated.stats
        );

        conversation.messages.truncate(2);
        conversation.push(Role::User, "Edited");
        let edited = rig.checked_reply(&mut conversation, turn(5));
        assert!(
            edited.stats.evaluated_tokens <= new_turn_tokens("Edited") - 10,
            "{kind:?}: {:?}",
            edited.stats
        );
    }
}

#[test]
fn the_logits_match_on_several_threads_with_either_attention() {
    for kind in Kind::ALL {
        for flash_attn in [None, Some(false)] {
            let (threads, threads_batch) = (Some(2), Some(3));
            let options = EngineOptions { threads, threads_batch, flash_attn, ..options(512) };
            Rig::new(&fixture(kind), options)
                .checked_reply(&mut asking(&"words ".repeat(50)), turn(8));
        }
    }
}

#[test]
fn a_stopped_evaluation_leaves_the_cache_sound() {
    for kind in Kind::ALL {
        let rig =
            Rig::new(&fixture(kind), EngineOptions { batch_size: Some(256), ..options(4096) });
        let mut conversation = asking(&"many words ".repeat(150));
        let endless = Turn { limit: None, ..turn(0) };
        let stopped = rig.steer(&mut conversation.clone(), endless, |event| {
            if matches!(event, TurnEvent::Evaluating { done, .. } if (200..400).contains(done)) {
                rig.send(Command::Steer(0, Steer::Stop));
                rig.send(Command::Steer(0, Steer::Resume));
            }
        });
        assert_eq!(stopped.unwrap().stop, StopReason::Cancel);
        rig.checked_reply(&mut conversation, turn(2));
    }
}

#[test]
fn draft_tokens_change_neither_the_logits_nor_the_text() {
    for kind in [Kind::Plain, Kind::Sliding] {
        let write = |speculate| {
            let rig = Rig::new(&fixture(kind), EngineOptions { speculate, ..options(256) });
            let mut conversation = asking("Repeat");
            // Mostly a repeated line, so that tokens are drafted, and some of them wrong.
            let constraint = Some(Constraint::Gbnf(
                r#"root ::= ("the-same-line-again-and-again" [ab])*"#.into(),
            ));
            let outcome = rig.reply(
                &mut conversation,
                Turn { constraint, settings: settings(&[("temp", "5")]), ..turn(400) },
            );
            outcome.draws.iter().step_by(7).for_each(|draw| rig.oracle.check(draw, kind.name()));
            assert_eq!(outcome.stats.drafted_tokens > 0, speculate, "{:?}", outcome.stats);
            conversation.messages[1].text.clone()
        };
        assert_eq!(write(true), write(false));
    }
}

#[test]
fn shifting_swaps_without_evaluating_and_is_refused_where_it_is_unsafe() {
    let shifting = EngineOptions { swap: SwapMode::Shift, ..options(128) };
    let rig = Rig::new(&fixture(Kind::Plain), shifting.clone());
    let outcome = rig.reply(&mut Conversation { raw: true, ..asking("Once") }, turn(300));
    assert!(outcome.swaps.len() >= 3);
    for swap in outcome.swaps {
        assert_eq!(
            (swap.reevaluated, swap.kept + swap.dropped + swap.shifted),
            (1, 127),
            "{swap:?}"
        );
    }
    for kind in [Kind::Sliding, Kind::Recurrent, Kind::Hybrid] {
        let refusal =
            Rig::load(&fixture(kind), shifting.clone(), SnapshotOptions::default()).err().unwrap();
        assert!(refusal.contains("cannot be shifted; use --swap reevaluate"), "{refusal}");
    }
}

#[test]
fn the_oracle_allows_for_a_batch_split_but_not_for_a_wrong_token() {
    for kind in Kind::ALL {
        let rig = Rig::new(&fixture(kind), EngineOptions { batch_size: Some(1), ..options(256) });
        let mut draw = rig.reply(&mut asking("Count to a hundred"), turn(100)).draws.pop().unwrap();
        let split = rig.oracle.distance(&draw);
        let recent = draw.window.len() - 20;
        draw.window[recent] ^= 1;
        let wrong = rig.oracle.distance(&draw);
        println!("{kind:?}: {split} from the split, {wrong} from a wrong token");
        assert!(split < tolerance() && tolerance() < wrong, "{kind:?}: {split}, {wrong}");
    }
}

#[test]
fn a_long_rope_model_writes_the_same_whatever_the_batch_size() {
    let write = |batch| {
        let options = EngineOptions { batch_size: Some(batch), ..options(2048) };
        let mut conversation = asking(&"some words ".repeat(40));
        let greedy = Turn { settings: settings(&[("temp", "0")]), ..turn(150) };
        Rig::new(&fixture(Kind::LongRope), options).checked_reply(&mut conversation, greedy);
        conversation.messages[1].text.clone()
    };
    assert_eq!(write(128), write(2048));
}
