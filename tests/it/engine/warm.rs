//! Work done once stays done: snapshots, and evaluating ahead.

use std::fs;
use std::path::Path;

use nkeep::chat::{Conversation, Role};
use nkeep::engine::{Command, EngineOptions, SnapshotOptions, SwapMode};

use super::rig::{Rig, asking, new_turn_tokens, options, stored_in, turn_in};
use crate::support::{Kind, fixture, fixture_with_seed, tolerance};

fn start(model: &Path, dir: &Path, ram_budget: u64) -> Rig {
    let snapshots = SnapshotOptions { ram_budget, ..stored_in(dir) };
    Rig::load(model, options(1024), snapshots).unwrap()
}

fn evaluated_for_next_turn(rig: &Rig, session: &str, conversation: &mut Conversation) -> usize {
    conversation.push(Role::User, "Next");
    rig.checked_reply(conversation, turn_in(session, 50)).stats.evaluated_tokens
}

#[test]
fn a_switch_or_a_restart_evaluates_only_the_new_turn() {
    for kind in Kind::ALL {
        let dir = tempfile::tempdir().unwrap();
        let (mut a, mut b) = (asking("Session A"), asking("Another session"));
        for (round, ram_budget) in [1 << 30, 0, 1 << 30].into_iter().enumerate() {
            let rig = start(&fixture(kind), dir.path(), ram_budget);
            if round == 0 {
                rig.reply(&mut a, turn_in("a", 100));
                rig.reply(&mut b, turn_in("b", 100));
            }
            for _ in 0..2 {
                assert_eq!(
                    evaluated_for_next_turn(&rig, "a", &mut a),
                    new_turn_tokens("Next"),
                    "{kind:?}"
                );
                assert_eq!(
                    evaluated_for_next_turn(&rig, "b", &mut b),
                    new_turn_tokens("Next"),
                    "{kind:?}"
                );
            }
        }
        // Going back further than a sliding window needs the checkpoints that were stored too.
        a.messages.pop();
        let regenerated =
            start(&fixture(kind), dir.path(), 0).checked_reply(&mut a, turn_in("a", 5));
        assert!(regenerated.stats.evaluated_tokens <= 12, "{kind:?}: {:?}", regenerated.stats);
    }
}

#[test]
fn a_damaged_or_foreign_snapshot_is_evaluated_again() {
    type Damage = fn(snapshot: &Path, model: &Path);
    let damages: [Damage; 4] = [
        |snapshot, _| fs::remove_file(snapshot).unwrap(),
        |snapshot, _| fs::write(snapshot, &fs::read(snapshot).unwrap()[..5000]).unwrap(),
        |snapshot, _| {
            let mut bytes = fs::read(snapshot).unwrap();
            let middle = bytes.len() / 2;
            bytes[middle] ^= 0x40;
            fs::write(snapshot, bytes).unwrap();
        },
        |_, model| {
            let modified = fs::metadata(model).unwrap().modified().unwrap();
            fs::copy(fixture_with_seed(Kind::Plain, 99), model).unwrap();
            fs::File::options().append(true).open(model).unwrap().set_modified(modified).unwrap();
        },
    ];
    for damage in damages {
        let dir = tempfile::tempdir().unwrap();
        let model = dir.path().join("model.gguf");
        fs::copy(fixture(Kind::Plain), &model).unwrap();
        let mut conversation = asking("Remember this");
        start(&model, dir.path(), 0).reply(&mut conversation, turn_in("a", 100));
        damage(&dir.path().join("a.snapshot"), &model);
        let rig = start(&model, dir.path(), 0);
        assert_eq!(rig.checked_reply(&mut conversation, turn_in("a", 5)).stats.reused_tokens, 0);
    }
}

#[test]
fn a_draft_is_evaluated_while_it_is_typed_and_is_never_stored() {
    for kind in Kind::ALL {
        let dir = tempfile::tempdir().unwrap();
        let rig = start(&fixture(kind), dir.path(), 0);
        let mut conversation = asking("First");
        rig.reply(&mut conversation, turn_in("a", 80));
        let draft = "A longer question, typed slowly with a typo, is it ready?";
        for typed in
            ["", "A longer question, tpyed slowly with a typo, and much more", &draft[..30], draft]
        {
            assert_eq!(rig.type_ahead(&turn_in("a", 0), &conversation, typed), typed.len());
        }
        conversation.push(Role::User, draft);
        let evaluated =
            rig.checked_reply(&mut conversation, turn_in("a", 40)).stats.evaluated_tokens;
        let recurrent = matches!(kind, Kind::Recurrent | Kind::Hybrid);
        assert_eq!(
            evaluated,
            if recurrent { "<> \n< assistant\n".len() - 1 } else { 0 },
            "{kind:?}"
        );

        rig.type_ahead(&turn_in("a", 0), &conversation, "a secret draft, never sent");
        assert_eq!(rig.info.vocabulary.text(u32::from(b's') + 229), "s");
        drop(rig);
        assert!(!holds_secret(&dir.path().join("a.snapshot")), "{kind:?}");
        let continued =
            start(&fixture(kind), dir.path(), 0).checked_reply(&mut conversation, turn_in("a", 3));
        assert_eq!(continued.stats.evaluated_tokens, 1, "{kind:?}");
    }
}

#[test]
fn the_swap_that_a_turn_needs_is_done_ahead() {
    for kind in Kind::ALL {
        let rig = Rig::new(&fixture(kind), options(400));
        let mut conversation = Conversation::default();
        for _ in 0..5 {
            conversation.push(Role::User, "Go on");
            rig.reply(&mut conversation, turn_in("a", 40));
        }
        let mut turn = turn_in("a", 5);
        turn.prompt.reserve = 100;
        rig.type_ahead(&turn, &conversation, "");
        conversation.push(Role::User, "More");
        let outcome = rig.checked_reply(&mut conversation, turn);
        assert_eq!(outcome.swaps.len(), 1);
        assert!(
            outcome.stats.reused_tokens > 100
                && outcome.stats.evaluated_tokens < new_turn_tokens("More"),
            "{kind:?}: {:?}",
            outcome.stats
        );
    }
}

#[test]
fn a_reply_that_was_stopped_after_its_last_token_was_evaluated_continues_after_a_restart() {
    for kind in Kind::ALL {
        let dir = tempfile::tempdir().unwrap();
        let rig = start(&fixture(kind), dir.path(), 0);
        let mut conversation = asking("First");
        rig.reply(&mut conversation, turn_in("a", 80));
        // A turn of no tokens ends where a stop during a token does.
        rig.reply(&mut conversation, turn_in("a", 0));
        drop(rig);
        let continued =
            start(&fixture(kind), dir.path(), 0).checked_reply(&mut conversation, turn_in("a", 3));
        assert!(continued.stats.evaluated_tokens <= 1, "{kind:?}: {:?}", continued.stats);
    }
}

#[test]
fn an_erased_draft_is_not_stored_after_the_reply_is_continued() {
    for kind in Kind::ALL {
        let dir = tempfile::tempdir().unwrap();
        let rig = start(&fixture(kind), dir.path(), 0);
        let mut conversation = asking("First");
        rig.reply(&mut conversation, turn_in("a", 80));
        rig.reply(&mut conversation, turn_in("a", 0));
        rig.type_ahead(&turn_in("a", 0), &conversation, "a secret draft, never sent.");
        // It needs no evaluation, so nothing rewinds the sequence.
        rig.reply(&mut conversation, turn_in("a", 1));
        drop(rig);
        assert!(!holds_secret(&dir.path().join("a.snapshot")), "{kind:?}");
    }
}

fn holds_secret(snapshot: &Path) -> bool {
    let ids = "secret".bytes().flat_map(|byte| (u32::from(byte) + 229).to_le_bytes());
    let secret: Vec<_> = ids.collect();
    fs::read(snapshot).unwrap().windows(secret.len()).any(|bytes| bytes == secret)
}

#[test]
fn a_shift_made_while_typing_survives_a_restart() {
    let first_logits = |restarts: bool| {
        let dir = tempfile::tempdir().unwrap();
        let start = || {
            let (dir, disk_budget) = (Some(dir.path().into()), 1 << 30);
            let snapshots = SnapshotOptions { dir, disk_budget, ..SnapshotOptions::default() };
            let options = EngineOptions { swap: SwapMode::Shift, ..options(400) };
            Rig::load(&fixture(Kind::Plain), options, snapshots).unwrap()
        };
        let (mut rig, mut conversation) = (start(), Conversation::default());
        for _ in 0..5 {
            conversation.push(Role::User, "Go on");
            rig.reply(&mut conversation, turn_in("a", 40));
        }
        let mut turn = turn_in("a", 1);
        rig.type_ahead(&turn, &conversation, "");
        // All of the swapped history is held already, so the shift is the last thing done.
        turn.prompt.reserve = 100;
        rig.type_ahead(&turn, &conversation, "");
        if restarts {
            drop(rig);
            rig = start();
        }
        conversation.push(Role::User, "More");
        let mut outcome = rig.reply(&mut conversation, turn);
        assert!(
            outcome.stats.swaps == 1 && outcome.stats.reused_tokens > 100,
            "{:?}",
            outcome.stats
        );
        outcome.draws.remove(0).logits
    };
    let (unbroken, resumed) = (first_logits(false), first_logits(true));
    assert!(unbroken.iter().zip(resumed).all(|(a, b)| (a - b).abs() < tolerance()));
}

#[test]
fn each_key_of_a_draft_is_measured_and_evaluated() {
    for kind in Kind::ALL {
        let rig = Rig::new(&fixture(kind), options(1024));
        let mut conversation = asking("First");
        rig.reply(&mut conversation, turn_in("a", 80));
        rig.type_ahead(&turn_in("a", 0), &conversation, "");
        let draft = "A question, typed one key at a time?";
        for length in (1..draft.len()).step_by(5).chain([draft.len()]) {
            rig.send(Command::Draft(draft[..length].into()));
            assert_eq!(rig.await_idle(), length);
        }
        conversation.push(Role::User, draft);
        let stats = rig.checked_reply(&mut conversation, turn_in("a", 5)).stats;
        assert!(stats.evaluated_tokens < new_turn_tokens(""), "{kind:?}: {stats:?}");
    }
}

#[test]
fn more_sessions_than_the_cache_holds_all_come_back_warm() {
    let dir = tempfile::tempdir().unwrap();
    let rig = start(&fixture(Kind::Plain), dir.path(), 1 << 30);
    // Short ones run out of sequences, and long ones out of cells.
    for (count, tokens) in [(13, 20), (4, 700)] {
        let name = |index| format!("s{tokens}n{index}");
        let mut chats: Vec<_> = (0..count).map(|index| asking(&name(index))).collect();
        for (index, chat) in chats.iter_mut().enumerate() {
            rig.reply(chat, turn_in(&name(index), tokens));
        }
        for (index, chat) in chats.iter_mut().enumerate() {
            assert_eq!(evaluated_for_next_turn(&rig, &name(index), chat), new_turn_tokens("Next"));
        }
    }
}
