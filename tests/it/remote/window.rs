//! Staying within the window of a server whose tokens are not what nkeep guesses.

use serde_json::{Value, json};

use super::mock::{Answer, Make, Mock, WINDOW, finish, refuse, tokens, words};
use super::rig::Rig;
use crate::support::binary::Home;

/// It counts upwards from the prompt's last number, for at most `length` tokens.
fn counting(make: Make, length: usize) -> Mock {
    Mock::new(make, move |_, body| {
        let prompt = words(body);
        let asked = body["max_tokens"].as_u64().map(|most| most as usize);
        if prompt + asked.filter(|_| make == Make::Vllm).unwrap_or(1) > WINDOW {
            return refuse(400, "over the maximum context length");
        }
        let last = body["messages"].as_array().and_then(|all| all.last());
        let text = last.map_or(&body["prompt"], |last| &last["content"]).as_str().unwrap();
        let from: usize = text.rsplit(' ').next().unwrap().parse().unwrap_or(0);
        let count = length.min(WINDOW - prompt).min(asked.unwrap_or(usize::MAX));
        let numbers: String = (1..=count).map(|n| tokens(&format!(" {}", from + n))).collect();
        let usage = json!({"prompt_tokens": prompt, "completion_tokens": count});
        Answer::Send(numbers + &finish(if count < length { "length" } else { "stop" }, usage))
    })
}

#[test]
fn a_long_reply_goes_on_through_swaps() {
    let expected: String = (1..=700).map(|n| format!(" {n}")).collect();
    for (make, mode) in [
        (Make::Llama, &[][..]),
        (Make::Vllm, &["--system", "Head."]),
        (Make::Vllm, &["-c", "128"]),
        (Make::Plain, &["--raw", "-c", "200"]),
    ] {
        let mock = counting(make, usize::MAX);
        let args = [&["ask", "Count", "--json", "-n", "700", "--server", &mock.url], mode].concat();
        let done = Home::new().run(&args).ok().events().pop().unwrap();
        assert_eq!((&done["text"], &done["stop"]), (&json!(expected), &json!("limit")), "{mode:?}");
        assert!(done["swaps"].as_u64().unwrap() >= 3, "{mode:?}");
        let requests = mock.completions();
        assert!(requests.len() < 40, "{mode:?} took {} requests", requests.len());
        assert!(requests.iter().all(|body| body.to_string().contains("Count")), "{mode:?}");
    }
}

#[test]
fn old_turns_leave_the_window_and_the_head_stays() {
    for make in [Make::Llama, Make::Vllm, Make::Plain] {
        let (mock, home) = (counting(make, 20), Home::new());
        let mut rig = Rig::new(&home, &mock.url);
        rig.app.tune().set("system", "Head.").unwrap();
        rig.app.tune().set("ctx-size", &WINDOW.to_string()).unwrap();
        rig.until(|rig| rig.app.model_info().is_some());
        for turn in 0..12 {
            // Far more tokens than so few letters usually are.
            rig.app.replies().send(format!("{}turn{turn}", "a ".repeat(30))).unwrap();
            assert!(rig.finish().text.ends_with(" 20"), "{}", rig.told);
            assert_eq!(rig.app.session().tree.branch().len(), 2 * turn + 2, "{}", rig.told);
        }
        let last = mock.completions().pop().unwrap();
        assert_eq!(last["messages"][0], json!({"role": "system", "content": "Head."}));
        assert_eq!(last["messages"][1]["role"], "user");
        assert!(last.to_string().contains("turn0") && !last.to_string().contains("turn2"));
        assert!(rig.swaps > 0 && rig.last().reply.as_ref().unwrap().cut.is_some());
    }
}

#[test]
fn a_message_is_refused_by_the_servers_count_and_not_by_a_guess() {
    for make in [Make::Llama, Make::Vllm] {
        let (mock, home) = (counting(make, 1), Home::new());
        let ask = |text: &str, flag| home.run(&["ask", text, flag, "--server", &mock.url]);
        let (fits, long) = ("extraordinary ".repeat(120), "a ".repeat(WINDOW + 1));
        ask(&fits, "--no-recall").ok();
        ask(&long, "--no-recall").assert_fails(1, "does not fit");
        // Only llama-server counts tokens on request.
        assert_eq!(ask(&fits, "--no-save").ok().stderr.contains("excerpts"), make == Make::Vllm);
        assert!(ask(&long, "--no-save").ok().stderr.contains("excerpts"));
    }
}

#[test]
fn a_reply_that_cannot_go_on_ends_with_the_reason() {
    let mock = counting(Make::Plain, usize::MAX);
    let ran = Home::new().run(&["ask", "Count", "-c", "100", "--server", &mock.url]).ok();
    assert!(ran.stderr.contains("ends here, at the end of the window"), "{ran:?}");

    let capped =
        Mock::new(Make::Llama, |_, _| Answer::Send(tokens("a") + &finish("length", Value::Null)));
    let ran = Home::new().run(&["ask", "Count", "--server", &capped.url]).ok();
    assert!(ran.stderr.contains("a length limit of its own"), "{ran:?}");
}
