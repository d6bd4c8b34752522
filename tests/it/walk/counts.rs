//! How many tokens are evaluated, and what the snapshots hold.

use nkeep::app::{Launch, Limit};
use nkeep::config::Paths;
use nkeep::engine::{TurnStats, snapshots};

use super::checked::{Checked, launch};
use super::render::Template;
use crate::support::binary::Home;
use crate::support::{Kind, fixture};

const REPLY_TOKENS: usize = 60;
const LONG_QUESTION: &str = "A question of some length, so that evaluating it again would show. \
    It goes on for well over the span of a sliding window, and then for a little longer still.";

/// Every reply is `REPLY_TOKENS` letters, and nothing is evaluated ahead.
fn plain_launch(home: &Home, kind: Kind, template: Template) -> Launch {
    let mut launch = launch(home.path(), &fixture(kind), template);
    // Either would add work, and a title a turn, to what is counted.
    (launch.config.type_ahead, launch.config.titles) = (false, false);
    launch.reply.limit = Limit::Tokens(REPLY_TOKENS);
    launch.reply.constraint = Some(nkeep::engine::Constraint::Gbnf("root ::= [a-z]{200}".into()));
    launch
}

fn ask(live: &mut Checked, question: &str) -> TurnStats {
    live.app.replies().send(question).unwrap();
    live.finish();
    assert_eq!(live.errors, [""; 0]);
    live.finished.pop().unwrap()
}

/// The last token of the reply before, then the question and the template's text around it.
fn new_turn(question: &str, template: Template) -> usize {
    let opener = if template == Template::Reasoning { "<think>\n\n</think>\n\n" } else { "" };
    1 + format!("| \n| user\n{question}| \n| assistant\n{opener}").len()
}

#[test]
fn a_switch_or_a_restart_evaluates_the_new_turn_and_a_rewritten_reply() {
    for (kind, template) in Kind::ALL.into_iter().flat_map(|k| Template::ALL.map(|t| (k, t))) {
        let home = Home::new();
        let start = |snapshot_ram, type_ahead| {
            let mut launch = plain_launch(&home, kind, template);
            (launch.config.snapshot_ram, launch.config.type_ahead) = (snapshot_ram, type_ahead);
            Checked::start(launch)
        };
        let mut live = start(1 << 26, false);
        for name in ["a", "b"] {
            live.app.sessions().open_new(Some(name)).unwrap();
            ask(&mut live, &format!("{name}: {LONG_QUESTION}"));
        }
        let rewritten = "| assistant\n".len() + REPLY_TOKENS;
        let most = new_turn("Next", template) + rewritten * template as usize;
        for (snapshot_ram, type_ahead) in [(0, false), (1 << 26, true), (0, true), (0, false)] {
            for name in ["a", "b"] {
                live.app.sessions().open(name).unwrap();
                let stats = ask(&mut live, "Next");
                assert!(stats.evaluated_tokens <= most, "{kind:?}, {template:?}: {stats:?}");
            }
            live.quit();
            live = start(snapshot_ram, type_ahead);
        }
    }
}

#[test]
fn a_session_saved_at_4096_answers_at_512() {
    for kind in Kind::ALL {
        let home = Home::new();
        let start = |size| {
            let mut launch = plain_launch(&home, kind, Template::Verbatim);
            launch.flags.ctx_size = Some(size);
            Checked::start(launch)
        };
        let mut live = start(4096);
        for question in [&LONG_QUESTION.repeat(4), LONG_QUESTION, LONG_QUESTION] {
            assert_eq!(ask(&mut live, question).swaps, 0);
        }
        live.quit();

        let mut live = start(512);
        let stats = ask(&mut live, "And now?");
        assert_eq!((stats.swaps, stats.generated_tokens), (1, REPLY_TOKENS), "{kind:?}");
        assert_eq!(live.app.session().tree.branch().len(), 8);
        assert_eq!(live.app.stats().usage.as_ref().unwrap().size, 512);
    }
}

#[test]
fn a_reply_goes_on_where_the_head_and_the_template_leave_little_room() {
    let home = Home::new();
    let mut launch = plain_launch(&home, Kind::Plain, Template::Reasoning);
    launch.flags.ctx_size = Some(128);
    launch.flags.system = Some("s".repeat(40));
    let stats = ask(&mut Checked::start(launch), "Why?");
    assert!(stats.generated_tokens == REPLY_TOKENS && stats.swaps > 0, "{stats:?}");
}

#[test]
fn a_comparison_evaluates_its_prompt_once() {
    for kind in Kind::ALL {
        let home = Home::new();
        let mut live = Checked::start(plain_launch(&home, kind, Template::Verbatim));
        ask(&mut live, LONG_QUESTION);
        live.app.replies().compare(&["precise", "balanced", "creative"]).unwrap();
        live.finish();
        let evaluated: Vec<_> = live.finished.iter().map(|stats| stats.evaluated_tokens).collect();
        // Memory that cannot rewind goes back to before the generation prompt.
        let most = if kind == Kind::Plain { 1 } else { "| assistant\n".len() };
        assert_eq!(evaluated.len(), 3);
        assert!(evaluated.iter().all(|&count| count <= most), "{kind:?}: {evaluated:?}");
    }
}

#[test]
fn no_snapshot_is_left_of_a_deleted_session_or_an_unused_one() {
    for kind in Kind::ALL {
        let home = Home::new();
        let mut launch = plain_launch(&home, kind, Template::Verbatim);
        launch.config.type_ahead = true;
        launch.config.layer.system = Some("The same for every session.".into());
        let mut live = Checked::start(launch);
        ask(&mut live, LONG_QUESTION);
        let id = live.app.session().id;
        live.app.sessions().delete(id).unwrap();
        live.type_ahead("");
        live.quit();
        assert_eq!(snapshots::stored_keys(&Paths::under(home.path()).snapshots()), [""; 0]);
    }
}

#[test]
fn a_continued_reply_keeps_its_reasoning_and_its_answer_under_another_template() {
    for [first, second] in [Template::ALL, [Template::Reasoning, Template::Verbatim]] {
        let home = Home::new();
        let start = |template| {
            let mut launch = launch(home.path(), &fixture(Kind::Plain), template);
            (launch.reply.limit, launch.reply.ignore_eos) = (Limit::Tokens(20), true);
            Checked::start(launch)
        };
        let mut live = start(first);
        ask(&mut live, "Hi");
        live.quit();
        let mut live = start(second);
        live.app.replies().continue_reply().unwrap();
        live.finish();
        let reply = &live.app.session().tree.branch()[1];
        assert_eq!(reply.split_reasoning().reasoning.is_some(), first == Template::Reasoning);
    }
}

#[test]
fn a_first_message_typed_ahead_is_not_evaluated_again() {
    let home = Home::new();
    let mut launch = plain_launch(&home, Kind::Plain, Template::Verbatim);
    launch.config.type_ahead = true;
    let mut live = Checked::start(launch);
    live.type_ahead(LONG_QUESTION);
    assert_eq!(ask(&mut live, LONG_QUESTION).evaluated_tokens, 0);
}
