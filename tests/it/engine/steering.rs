//! Commands that reach a reply while it is written.

use nkeep::chat::{Conversation, Role, StopReason};
use nkeep::engine::{Command, Constraint, EngineOptions, Steer, Turn, TurnEvent};
use nkeep::sampling::{Sampler, Settings, TokenId, VocabFacts};

use super::rig::{Rig, asking, options, settings, turn};
use crate::support::{Kind, fixture};

fn rig() -> Rig {
    Rig::new(&fixture(Kind::Plain), options(512))
}

fn ids(conversation: &Conversation) -> Vec<TokenId> {
    conversation
        .messages
        .last()
        .unwrap()
        .tokens()
        .iter()
        .map(|record| record.token.odds.id)
        .collect()
}

#[test]
fn a_change_reaches_the_next_token_and_keeps_the_history_and_the_random_stream() {
    let rig = rig();
    let before = settings(&[("temp", "0.5")]);
    let after = settings(&[("temp", "1.5"), ("presence-penalty", "2"), ("repeat-last-n", "200")]);
    let mut conversation = asking("");
    let mut seen = 0;
    let mut changed_at = None;
    let endless = Turn { settings: before.clone(), seed: 3, ignore_eos: true, ..Turn::default() };
    let outcome = rig.steer(&mut conversation, endless, |event| match event {
        TurnEvent::Token { .. } => {
            seen += 1;
            if seen == 20 {
                rig.send(Command::Steer(0, Steer::Tune(after.clone())));
            } else if changed_at.is_some_and(|at| seen == at + 100) {
                rig.send(Command::Steer(0, Steer::Stop));
            }
        }
        TurnEvent::Tuned { .. } => changed_at = Some(seen),
        _ => {}
    });

    // One sampler that is never replaced must draw the same tokens from the same logits.
    let vocabulary = &rig.info.vocabulary;
    let facts = VocabFacts::new(vocabulary.tokens().map(|(id, piece, _)| (piece, id < 5)));
    let mut sampler = Sampler::new(facts.into(), before, 3);
    sampler.set_banned(
        vocabulary.tokens().filter(|t| t.2 == nkeep::chat::TokenKind::End).map(|t| t.0).collect(),
    );
    for (index, (draw, id)) in outcome.unwrap().draws.iter().zip(ids(&conversation)).enumerate() {
        if Some(index) == changed_at {
            sampler.set_settings(after.clone());
        }
        assert_eq!(sampler.sample(&draw.logits, None).unwrap(), id, "token {index}");
        sampler.accept(id);
    }
}

#[test]
fn the_penalty_history_follows_a_reply_through_a_swap_and_a_stop() {
    let penalised =
        settings(&[("temp", "0"), ("frequency-penalty", "2"), ("repeat-last-n", "500")]);
    let write = |lengths: &[usize]| {
        let rig = Rig::new(&fixture(Kind::Plain), options(64));
        let mut conversation = Conversation { raw: true, ..asking("Once") };
        for &length in lengths {
            rig.reply(&mut conversation, Turn { settings: penalised.clone(), ..turn(length) });
        }
        ids(&conversation)
    };
    assert_eq!(write(&[200]), write(&[120, 80]));
}

#[test]
fn a_paused_reply_steps_and_its_candidates_follow_the_settings() {
    let rig = rig();
    let greedy = settings(&[("top-k", "1")]);
    let (mut paused_at, mut tokens, mut expected) = (None, 0, None);
    let mut conversation = asking("Hello");
    rig.steer(
        &mut conversation,
        Turn { ignore_eos: true, watch: true, ..Turn::default() },
        |event| match event {
            TurnEvent::Accepted { .. } => {
                [Command::Steer(0, Steer::Pause), Command::Steer(0, Steer::Tune(greedy.clone()))]
                    .into_iter()
                    .for_each(|c| rig.send(c))
            }
            TurnEvent::Tuned { .. } => paused_at = Some(tokens),
            TurnEvent::Candidates(candidates) if paused_at.is_some() && expected.is_none() => {
                let survivors: Vec<_> =
                    candidates.iter().filter(|candidate| candidate.cut.is_none()).collect();
                assert_eq!((survivors.len(), survivors[0].sampled_p), (1, 1.0));
                expected = Some(survivors[0].id);
                rig.send(Command::Steer(0, Steer::Step));
            }
            TurnEvent::Token { .. } => {
                tokens += 1;
                if expected.is_some() {
                    rig.send(Command::Steer(0, Steer::Stop));
                }
            }
            _ => {}
        },
    )
    .unwrap();
    assert_eq!(ids(&conversation)[paused_at.unwrap()..], [expected.unwrap()]);
}

#[test]
fn a_picked_alternative_continues_the_reply_on_every_memory_kind() {
    for kind in Kind::ALL {
        let rig = Rig::new(&fixture(kind), options(128));
        let mut conversation = asking("Hello");
        rig.reply(&mut conversation, turn(300));
        let reply = conversation.messages.pop().unwrap();
        let record = reply.tokens()[200];
        let pick = record.token.alternatives.iter().map(|odds| odds.id).find(|&id| id > 4).unwrap();
        conversation.messages.push(reply.edited(&reply.text[..record.range().start]).into());
        rig.checked_reply(
            &mut conversation,
            Turn { first_token: Some(pick), constraint: None, ..turn(3) },
        );
        assert_eq!(ids(&conversation)[200], pick);
    }
}

#[test]
fn an_endless_reply_starts_no_other_turn() {
    let rig = rig();
    let writes_marker = |endless| {
        let mut conversation = asking("Hello");
        let settings = settings(&[("logit-bias", "3+50")]);
        rig.reply(&mut conversation, Turn { endless, settings, constraint: None, ..turn(5) });
        conversation.messages[1].text.contains("<|im_start|>")
    };
    assert!(writes_marker(false) && !writes_marker(true));
}

#[test]
fn a_stop_string_ends_the_reply_across_tokens_and_held_text_is_flushed() {
    let rig = rig();
    let stopping = |stop: &str, limit| {
        let mut conversation = asking("Hello");
        let constraint = Some(Constraint::Gbnf(r#"root ::= "one-two-three-four""#.into()));
        let outcome = rig.reply(
            &mut conversation,
            Turn { constraint, settings: settings(&[("stop", stop)]), ..turn(limit) },
        );
        (conversation.messages[1].text.clone(), outcome.stop)
    };
    assert_eq!(stopping("three", 18), ("one-two-".into(), StopReason::Stop));
    assert_eq!(stopping("three", 11), ("one-two-thr".into(), StopReason::Limit));
}

#[test]
fn a_grammar_holds_across_a_continuation_and_ends_the_reply() {
    let rig = rig();
    let constraint =
        Some(Constraint::JsonSchema(r#"{"enum": [{"ok": true}, {"ok": false}]}"#.into()));
    let mut conversation = asking("Hello");
    let constrained = |limit| Turn {
        constraint: constraint.clone(),
        limit,
        settings: Settings::default(),
        ..Turn::default()
    };
    rig.reply(&mut conversation, constrained(Some(4)));
    assert_eq!(rig.reply(&mut conversation, constrained(None)).stop, StopReason::Eos);
    let value: serde_json::Value = serde_json::from_str(&conversation.messages[1].text).unwrap();
    assert!(value["ok"].is_boolean());
}

#[test]
fn answering_now_closes_the_block_that_the_template_opened() {
    let chat_template =
        Some("{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}<think>\n".into());
    let rig = Rig::new(&fixture(Kind::Plain), EngineOptions { chat_template, ..options(4096) });
    let mut conversation = Conversation::default();
    conversation.push(Role::User, "Think");
    let mut text = String::new();
    rig.steer(
        &mut conversation,
        Turn { ignore_eos: true, watch: true, ..Turn::default() },
        |event| match event {
            TurnEvent::Accepted { .. } => rig.send(Command::Steer(0, Steer::AnswerNow)),
            TurnEvent::Token { text: piece, .. } => {
                text += piece;
                if text.contains("</think>") {
                    rig.send(Command::Steer(0, Steer::Stop));
                }
            }
            _ => {}
        },
    )
    .unwrap();
    let parts = conversation.messages[1].split_reasoning();
    assert!(parts.reasoning.is_some() && parts.closer.is_none());
}
