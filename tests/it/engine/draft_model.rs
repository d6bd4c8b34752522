//! Speculative decoding with a second model.

use std::path::{Path, PathBuf};

use nkeep::engine::{EngineOptions, SnapshotOptions, Turn};

use super::rig::{Rig, asking, options, settings, turn};
use crate::support::quantize::quantize;
use crate::support::{Kind, fixture, fixture_with_seed, real_model};

#[test]
fn a_draft_model_changes_neither_the_logits_nor_the_text() {
    for kind in [Kind::Plain, Kind::Sliding] {
        let write = |draft_model| {
            let rig = Rig::new(&fixture(kind), EngineOptions { draft_model, ..options(1400) });
            let mut conversation = asking(&"A long question. ".repeat(15));
            let settings = settings(&[("temp", "0"), ("seed", "1"), ("frequency-penalty", "0.1")]);
            // Long enough for the draft model to move its own window.
            let outcome = rig.checked_reply(&mut conversation, Turn { settings, ..turn(1000) });
            outcome.draws.iter().step_by(197).for_each(|draw| rig.oracle.check(draw, kind.name()));
            conversation.messages[1].text[..100].to_owned()
        };
        let (alone, folder) = (write(None), tempfile::tempdir().unwrap());
        // Its twin is often right, and a stranger nearly never.
        for seed in [0, 1] {
            assert_eq!(write(Some(small_model(kind, seed, folder.path()))), alone);
        }
    }
}

/// A fixture with a sixth of the bytes, so that it is expected to pay as a draft model.
fn small_model(kind: Kind, seed: u64, folder: &Path) -> PathBuf {
    let path = folder.join(format!("{seed}.gguf"));
    quantize(&fixture_with_seed(kind, seed), &path, "Q4_0").unwrap();
    path
}

#[test]
fn a_draft_model_drafts_where_the_window_has_nothing_to_copy() {
    let folder = tempfile::tempdir().unwrap();
    let drafted = |draft_model| {
        let rig = Rig::new(&fixture(Kind::Plain), EngineOptions { draft_model, ..options(256) });
        // So short that no measured time has a say yet.
        rig.checked_reply(&mut asking("Hi"), turn(3)).stats.drafted_tokens
    };
    assert_eq!(drafted(None), 0);
    assert!(drafted(Some(small_model(Kind::Plain, 0, folder.path()))) > 0);
}

#[test]
fn a_draft_model_that_cannot_serve_is_refused_with_the_reason() {
    for (kind, draft, reason) in [
        (Kind::Plain, real_model(), "has another vocabulary"),
        (Kind::Hybrid, fixture(Kind::Plain), "leave out --model-draft"),
        (Kind::Plain, "missing.gguf".into(), "missing.gguf"),
    ] {
        let options = EngineOptions { draft_model: Some(draft), ..options(256) };
        let error = Rig::load(&fixture(kind), options, SnapshotOptions::default()).err().unwrap();
        assert!(error.contains(reason), "{error}");
    }
}
