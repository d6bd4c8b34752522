//! Background jobs and other programs' requests, beside a chat.

use std::fs;

use nkeep::chat::{Conversation, Role, StopReason};
use nkeep::engine::{Command, EngineOptions, Steer, Turn, TurnEvent};

use super::rig::{Rig, asking, new_turn_tokens, options, stored_in, turn, turn_in};
use crate::support::{Kind, fixture};

fn request(system: &str, question: &str) -> Conversation {
    Conversation { system: Some(system.repeat(20)), uncut: true, ..asking(question) }
}

fn summary_of(conversation: &Conversation) -> Conversation {
    let mut summary = Conversation { uncut: true, ..conversation.clone() };
    summary.push(Role::User, "Sum up");
    summary
}

#[test]
fn a_background_job_costs_only_its_own_tokens_and_leaves_the_chat_cached() {
    for kind in Kind::ALL {
        let rig = Rig::new(&fixture(kind), options(512));
        let mut chat = asking(&"A long question. ".repeat(8));
        rig.reply(&mut chat, turn_in("a", 80));
        let job =
            rig.checked_reply(&mut summary_of(&chat), Turn { idle: true, ..turn_in("a", 60) });
        assert_eq!(job.stats.evaluated_tokens, new_turn_tokens("Sum up"), "{kind:?}");
        chat.push(Role::User, "Next");
        let next = rig.checked_reply(&mut chat, turn_in("a", 5));
        assert_eq!(next.stats.evaluated_tokens, new_turn_tokens("Next"), "{kind:?}");
    }
}

#[test]
fn a_background_job_writes_nothing_while_a_reply_does_and_then_goes_on() {
    for (kind, cache_budget) in Kind::ALL.into_iter().flat_map(|it| [(it, None), (it, Some(0))]) {
        let rig = Rig::new(&fixture(kind), EngineOptions { cache_budget, ..options(256) });
        let (mut chat, mut job) = (asking("Go on"), request("Rule. ", "Sum up"));
        let turns = vec![
            (&mut chat, Turn { paused: true, ..turn_in("a", 300) }),
            (&mut job, Turn { idle: true, ..turn(60) }),
        ];
        let mut order = Vec::new();
        let outcomes = rig.together(turns, |id, event| {
            // Without memory for both, the job cannot start beside the paused reply.
            let is_due = match event {
                TurnEvent::Token { .. } => !order.contains(&1),
                TurnEvent::Accepted { .. } => cache_budget.is_some(),
                _ => false,
            };
            if id == 1 && is_due {
                rig.send(Command::Steer(0, Steer::Resume));
            }
            order.extend(matches!(event, TurnEvent::Token { .. }).then_some(id));
        });
        let first = order.iter().position(|&id| id == 0).unwrap();
        assert_eq!(order[first..first + 300], [0; 300], "{kind:?}");
        assert_eq!(outcomes[1].stats.generated_tokens, 60);
    }
}

#[test]
fn a_request_s_prompt_takes_only_a_few_tokens_of_each_batch_of_a_chat() {
    let rig = Rig::new(&fixture(Kind::Plain), EngineOptions { speculate: false, ..options(256) });
    let (mut chat, mut guest) = (asking("Go"), request("Rule. ", "Go"));
    let turns = vec![(&mut chat, turn_in("a", 100_000)), (&mut guest, turn(1))];
    let mut progress = Vec::new();
    rig.together(turns, |id, event| match event {
        TurnEvent::Evaluating { done, .. } if id == 1 => progress.push(*done),
        TurnEvent::Done { .. } => rig.send(Command::Steer(0, Steer::Stop)),
        _ => {}
    });
    assert!(
        progress.len() > 20 && progress.windows(2).all(|pair| pair[1] - pair[0] <= 4),
        "{progress:?}"
    );
}

#[test]
fn a_request_that_fills_the_window_ends_there() {
    let rig = Rig::new(&fixture(Kind::Plain), options(256));
    let outcome = rig.checked_reply(&mut request("Rule. ", "Go"), turn(1000));
    assert_eq!((outcome.stop, outcome.swaps.len()), (StopReason::Limit, 0));
    assert_eq!(outcome.draws.last().unwrap().window.len(), 255);
}

#[test]
fn requests_reuse_any_earlier_one_but_never_a_chat_and_are_not_stored() {
    for kind in [Kind::Plain, Kind::Sliding, Kind::Hybrid] {
        let dir = tempfile::tempdir().unwrap();
        let rig = Rig::load(&fixture(kind), options(1024), stored_in(dir.path())).unwrap();
        let reused = |system, question| {
            rig.checked_reply(&mut request(system, question), turn(20)).stats.reused_tokens
        };
        assert!(reused("Rule A. ", "One") < 20 && reused("Rule B. ", "Two") < 20, "{kind:?}");
        assert!(reused("C. ", "Aside") < 20, "{kind:?}");
        assert!(reused("Rule A. ", "Three") > 160 && reused("Rule B. ", "Four") > 160, "{kind:?}");

        let mut chat = Conversation { uncut: false, ..request("Secret. ", "Hello") };
        rig.reply(&mut chat, turn_in("a", 20));
        assert!(reused("Secret. ", "Hello") < 20, "{kind:?}");
        chat.push(Role::User, "Next");
        let next = rig.checked_reply(&mut chat, turn_in("a", 5));
        assert_eq!(next.stats.evaluated_tokens, new_turn_tokens("Next"), "{kind:?}");
        drop(rig);
        let files = fs::read_dir(dir.path()).unwrap().map(|file| file.unwrap().file_name());
        assert!(files.eq(["a.snapshot"]));
    }
}

#[test]
fn requests_that_come_together_evaluate_their_common_start_once() {
    for kind in [Kind::Plain, Kind::Sliding, Kind::Hybrid] {
        let rig = Rig::new(&fixture(kind), options(1024));
        let mut requests = ["One", "Two", "Three", "Four"].map(|it| request("A longer rule. ", it));
        let outcomes =
            rig.together(requests.iter_mut().map(|it| (it, turn(30))).collect(), |_, _| {});
        let evaluated: usize = outcomes.iter().map(|outcome| outcome.stats.evaluated_tokens).sum();
        assert!(evaluated < 300 + 4 * 50, "{kind:?}: {evaluated}");
    }
}
