//! Speculative decoding with a second model.

use nkeep::engine::{EngineOptions, SnapshotOptions, Turn};

use super::rig::{Rig, asking, options, settings, turn};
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
            (outcome.stats.drafted_tokens, conversation.messages[1].text[..100].to_owned())
        };
        let alone = write(None);
        // Its twin is often right, and a stranger nearly never.
        let [twin, stranger] = [0, 1].map(|seed| write(Some(fixture_with_seed(kind, seed))));
        assert!(twin.0 > alone.0 && stranger.0 < alone.0 + 100, "{alone:?} {twin:?} {stranger:?}");
        assert_eq!([twin.1, stranger.1], [alone.1.clone(), alone.1]);
    }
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
