//! Telling a server's reasoning from its answer, and asking for less of it.

use serde_json::{Value, json};

use super::mock::{Answer, Make, Mock, refuse, reply, thought, tokens};
use super::rig::Rig;
use crate::support::binary::Home;

const CLOSE_ONLY: &str = "Two |and two.|\n|</think>|\n\n|Four.";

#[test]
fn each_way_to_mark_reasoning_leaves_the_answer() {
    for events in [
        tokens(CLOSE_ONLY),
        tokens("Two and two.</|think>Four."),
        tokens("<seed:think>|Two |and two.|</seed:think>|Four."),
        tokens("<mm:think>Two and two.</mm:think>Four."),
        tokens("<¦START_THINKING¦>Two and two.<¦END_THINKING¦><¦START_RESPONSE¦>|Four.<¦END_RESPONSE¦>")
            .replace('¦', "|"),
        thought("Two ") + &tokens("") + &thought("and two.") + &tokens("\n\n|Four."),
    ] {
        let (mock, home) = (Mock::sending(Make::Vllm, events), Home::new());
        assert_eq!(mock.ask(&home, &["--think"]).ok().stdout, "Four.\n");
        let mut events = mock.ask(&home, &["--think", "--json"]).ok().events();
        let done = events.pop().unwrap();
        assert_eq!((&done["text"], &done["stop"]), (&json!("Four."), &json!("eos")));
        let answer = events.iter().filter(|token| token["reasoning"].is_null());
        assert_eq!(answer.filter_map(|token| token["text"].as_str()).collect::<String>(), "Four.");

        let mut rig = Rig::new(&home, &mock.url);
        rig.begin("Four.");
        let split = rig.finish().split_reasoning();
        assert_eq!((split.reasoning, split.answer), (Some("Two and two."), "Four."));
        rig.begin("Four.");
        rig.finish();
        assert_eq!(mock.completions().pop().unwrap()["messages"][1]["content"], "Four.");
    }
}

#[test]
fn reasoning_that_the_server_sets_apart_never_reaches_the_answer() {
    let events = thought("Is it </think>?") + &tokens("Yes") + &thought("Or not.") + &tokens(".");
    let (mock, home) = (Mock::sending(Make::Llama, events), Home::new());
    assert_eq!(mock.ask(&home, &["--session", "s"]).ok().stdout, "Yes.\n");
    let shown = home.run(&["sessions", "show", "s", "--json"]).ok().stdout;
    let reply = &serde_json::from_str::<Value>(&shown).unwrap()[1];
    assert_eq!(reply["content"], "Yes.");
    assert!(reply["reasoning_content"].as_str().unwrap().ends_with("?\n\nOr not."), "{reply}");
    let events = mock.ask(&home, &["--json"]).ok().events();
    assert!(events.iter().any(|it| it["text"] == "Or not." && it["reasoning"] == true));
}

#[test]
fn vllm_is_asked_whether_its_prompt_opens_the_reasoning() {
    for (make, opens) in [(Make::ThinkingVllm, true), (Make::Vllm, false)] {
        let (mock, home) = (Mock::sending(make, tokens(CLOSE_ONLY)), Home::new());
        let rig = Rig::new(&home, &mock.url);
        assert_eq!(rig.app.model_info().unwrap().hides_reasoning_opener, opens);
    }
}

#[test]
fn no_think_works_or_says_that_it_cannot() {
    let is_off = |body: &Value| {
        body["reasoning_effort"] == "none"
            || body["chat_template_kwargs"]["enable_thinking"] == false
    };
    for make in [Make::Llama, Make::Vllm, Make::Plain] {
        let mock = Mock::sending(make, tokens("a"));
        assert!(!mock.ask(&Home::new(), &["--no-think"]).ok().stderr.contains("think"));
        assert!(is_off(&mock.completions()[0]));
        for deaf in [thought("Hm") + &tokens("a"), tokens("<think>Hm</think>a")] {
            let ran = Mock::sending(make, deaf).ask(&Home::new(), &["--no-think"]).ok();
            assert!(ran.stderr.contains("cannot turn this model's thinking off"), "{ran:?}");
        }
    }
    let strict = Mock::new(Make::Plain, move |_, body| match is_off(body) {
        true => refuse(400, "invalid think value: \"none\""),
        false => reply("a"),
    });
    let told = strict.ask(&Home::new(), &["--no-think"]).ok().stderr;
    assert!(told.contains("no-think") && !told.contains("seed"), "{told}");
}

#[test]
fn the_reasoning_flags_are_sent_or_reported() {
    let flags = [
        "--reasoning-effort",
        "low",
        "--reasoning-budget",
        "9",
        "--chat-template-kwargs",
        "{\"style\":1}",
    ];
    let sent = |make| {
        let mock = Mock::sending(make, tokens("a"));
        (mock.ask(&Home::new(), &flags).ok().stderr, mock.completions().remove(0))
    };
    for (make, budget) in
        [(Make::Llama, "thinking_budget_tokens"), (Make::Vllm, "thinking_token_budget")]
    {
        let (told, body) = sent(make);
        assert_eq!(body["chat_template_kwargs"], json!({"style": 1, "reasoning_effort": "low"}));
        assert!(body[budget] == 9 && !told.contains("reasoning-"), "{told}");
        assert_eq!(told.contains("template has no `style`"), make == Make::Llama, "{told}");
    }
    let (told, body) = sent(Make::Plain);
    assert_eq!(body["reasoning_effort"], "low");
    assert!(told.contains("chat-template-kwargs, reasoning-budget"), "{told}");
}

#[test]
fn a_budget_that_the_server_ignores_is_kept_by_nkeep() {
    let mock = Mock::new(Make::Llama, |number, _| match number {
        0 => Answer::Repeat(String::new(), thought("Hm ")),
        _ => reply("Yes"),
    });
    assert_eq!(mock.ask(&Home::new(), &["--reasoning-budget", "5"]).ok().stdout, "Yes\n");
    let prompt = mock.completions()[1]["prompt"].to_string();
    assert!(prompt.contains("Hm </think>") && prompt.matches("Hm").count() < 20, "{prompt}");
}
