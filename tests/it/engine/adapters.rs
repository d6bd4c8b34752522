//! LoRA adapters, and changing their scales.

use std::path::Path;

use nkeep::chat::Role;
use nkeep::engine::{Adapter, Command, EngineOptions, SnapshotOptions, Steer, Turn, TurnEvent};

use super::rig::{Rig, asking, options, stored_in, turn_in};
use crate::support::{Kind, adapter_fixture, fixture, tolerance};

fn with(adapters: &[(&Path, f32)]) -> EngineOptions {
    let adapters = adapters.iter().map(|&(path, scale)| Adapter { path: path.into(), scale });
    EngineOptions { adapters: adapters.collect(), ..options(256) }
}

#[test]
fn a_new_scale_takes_effect_in_the_middle_of_a_reply() {
    // The kernels take both products of the second, and only one of the first.
    for adapter in [4, 16].map(adapter_fixture) {
        let mut rig = Rig::new(&fixture(Kind::Plain), with(&[(&adapter, 1.0)]));
        let (turn, mut tokens) = (Turn { paused: true, ..turn_in("a", 300) }, 0);
        let outcome = rig.steer(&mut asking("Go"), turn, |event| match event {
            TurnEvent::Accepted { .. } => rig.send(Command::Steer(0, Steer::Step)),
            TurnEvent::Token { .. } if std::mem::replace(&mut tokens, 1) == 0 => {
                rig.send(Command::ScaleAdapters(vec![-0.5]));
                rig.send(Command::Steer(0, Steer::Resume));
            }
            _ => {}
        });
        let draws = outcome.unwrap().draws;
        for (index, scale) in [(0, 1.0), (1, -0.5), (299, -0.5)] {
            assert!(rig.oracle.distance_under(&draws[index], &adapter, scale) < tolerance());
            assert!(rig.oracle.distance(&draws[index]) > 5.0 * tolerance());
        }
    }
}

#[test]
fn adapters_add_up_and_stay_when_the_cache_grows() {
    let adapter = adapter_fixture(4);
    let mut rig = Rig::new(&fixture(Kind::Plain), with(&[(&adapter, 0.25), (&adapter, 0.5)]));
    for id in 1..4 {
        let mut waiting = Turn { id, paused: true, ..turn_in(&format!("s{id}"), 1) };
        waiting.prompt.conversation = asking(&id.to_string().repeat(200));
        rig.send(Command::Generate(Box::new(waiting)));
    }
    let draws = rig.reply(&mut asking("Go"), turn_in("a", 20)).draws;
    assert!(rig.oracle.distance_under(&draws[19], &adapter, 0.75) < tolerance());
}

#[test]
fn a_snapshot_serves_only_the_adapters_and_scales_that_made_it() {
    let ([first, second], dir) = ([4, 16].map(adapter_fixture), tempfile::tempdir().unwrap());
    let mut conversation = asking("A question that takes some tokens");
    let mut is_warm = |adapter: &Path, scale| {
        let rig =
            Rig::load(&fixture(Kind::Plain), with(&[(adapter, scale)]), stored_in(dir.path()));
        let stats = rig.unwrap().reply(&mut conversation, turn_in("a", 2)).stats;
        conversation.push(Role::User, "More");
        stats.reused_tokens > 0
    };
    let runs = [(&first, 1.0), (&first, 1.0), (&first, 0.5), (&second, 0.5), (&second, 0.5)];
    assert_eq!(
        runs.map(|(adapter, scale)| is_warm(adapter, scale)),
        [false, true, false, false, true]
    );
}

#[test]
fn a_wrong_adapter_is_refused_with_the_cause() {
    let (adapter, model) = (adapter_fixture(4), fixture(Kind::Plain));
    for (kind, path, cause) in [
        (Kind::Sliding, adapter.as_path(), "arch mismatch"),
        (Kind::Plain, model.as_path(), "to be 'adapter'"),
        (Kind::Plain, Path::new("Cargo.toml"), "not a GGUF file"),
        (Kind::Plain, Path::new("absent.gguf"), "cannot read the adapter absent.gguf"),
    ] {
        let rig = Rig::load(&fixture(kind), with(&[(path, 1.0)]), SnapshotOptions::default());
        let reason = rig.err().unwrap();
        assert!(reason.contains(cause), "{reason}");
    }
}
