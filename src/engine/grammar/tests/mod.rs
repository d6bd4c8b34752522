//! Each family's calls, from the template through the grammar and back.
//!
//! `NKEEP_TEMPLATES` names a folder of more templates to check. Where `NAME.tools.txt` lies beside
//! `NAME.jinja`, it is the expected prompt for `round()`.

mod families;
mod random;
mod rig;

use std::sync::Arc;

use serde_json::json;

use crate::chat::*;
use crate::sampling::Mask;
use families::{families, family, silent};
use rig::*;

#[test]
fn a_rendered_call_fits_the_grammar_and_reads_back_however_it_is_split() {
    let (bytes, mut faults) = (Bytes::new(), Vec::new());
    let mut check = |name: &str, asked: Asked| {
        let outcome =
            if asked.format.calls().is_some() { asked.check() } else { Err("no format".into()) };
        faults.extend(outcome.err().map(|fault| format!("{name}: {fault}")));
    };
    for (name, source) in families() {
        check(&name, Asked::new(&bytes, &source));
    }
    let folder = std::env::var_os("NKEEP_TEMPLATES").map(|path| std::fs::read_dir(path).unwrap());
    let mut differing = Vec::new();
    for path in folder.into_iter().flatten().map(|entry| entry.unwrap().path()) {
        let source = std::fs::read_to_string(&path).unwrap();
        if path.extension().is_some_and(|end| end == "jinja") && source.contains("tool_call") {
            let asked = Asked::new(&bytes, &source);
            let expected = std::fs::read_to_string(path.with_extension("tools.txt")).ok();
            let prompt = asked.prompter.text(&round()).unwrap_or_else(|error| error.to_string());
            if let Some(expected) = expected.filter(|expected| *expected != prompt) {
                let at = prompt
                    .floor_char_boundary(common_prefix(expected.as_bytes(), prompt.as_bytes()));
                let [own, other] =
                    [&prompt, &expected].map(|text| String::from_iter(text[at..].chars().take(80)));
                differing.push(format!("{}: has {own:?} for {other:?}", path.display()));
            }
            check(&path.to_string_lossy(), asked);
        }
    }
    faults.extend(differing);
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn only_whole_calls_in_the_answer_count() {
    let bytes = Bytes::new();
    let (hermes, llama) =
        (Asked::new(&bytes, &family("hermes")), Asked::new(&bytes, &family("llama")));
    let call = hermes.markup(&[("get", json!({}))]).unwrap();
    let cut_off = &call[..call.len() - 1];
    for (asked, text, calls, answer) in [
        (&hermes, format!("<think>{call}</think>No."), 0, "No."),
        (&hermes, format!("<think>Hm.</think>Sure <b>.\n\n{call}\n"), 1, "Sure <b>."),
        (&hermes, format!("{call} and {call}"), 2, "and "),
        (&hermes, cut_off.into(), 0, cut_off),
        (&hermes, "A <cal\n".into(), 0, "A <cal\n"),
        (&llama, r#"{"name": "Ada", "age": 3}"#.into(), 0, r#"{"name": "Ada", "age": 3}"#),
        (&llama, r#"<|python_tag|>{"type":"function","name":"get","arguments":{}}"#.into(), 1, ""),
    ] {
        let (reply, prose) = asked.stream(text.split_inclusive(|_| true));
        assert_eq!((reply.spans.len(), prose.as_str()), (calls, answer), "{text}");
    }
}

#[test]
fn gpt_oss_may_name_the_tool_after_the_channel() {
    let bytes = Bytes::new();
    let source = family("harmony") + "{# <|channel|>analysis<|message|> <|end|> #}";
    let asked = Asked::new(&bytes, &source);
    let call =
        "<|start|>assistant<|channel|>commentary to=functions.get <|constrain|>json<|message|>{}";
    let text = format!("<|channel|>analysis<|message|>Hm.<|end|>{call}");
    let (reply, prose) = asked.stream(text.split_inclusive(|_| true));
    assert_eq!((calls_of(&reply), prose.as_str()), (vec![("get", json!({}))], ""));
    assert_eq!(reply.split_reasoning().reasoning, Some("Hm."));
    assert!(asked.allows(&text));
    let (begun, rest) = call.split_at(call.find("get").unwrap());
    assert!(follows(asked.calling().begun_grammar(begun).unwrap(), rest));
}

#[test]
fn an_id_after_the_arguments_may_be_left_out() {
    let bytes = Bytes::new();
    let asked = Asked::new(&bytes, &family("nemo"));
    let text = r#"[CALLS][{"name": "get", "arguments": {}}, {"name": "get", "arguments": {}}]"#;
    assert!(asked.allows(text));
    assert_eq!(asked.stream([text].into_iter()).0.spans.len(), 2);
}

#[test]
fn a_call_holds_only_its_own_control_tokens() {
    let bytes = Bytes::new();
    let asked = Asked::new(&bytes, &family("gemma"));
    let mut grammar = asked.calling().begun_grammar("<|call>call:get-weather{city:").unwrap();
    let [start, quote] = [END + 1, END + 2];
    assert!(grammar.allows(quote) && grammar.accept(quote));
    assert!(!grammar.allows(start) && !grammar.allows(END));
    assert!(grammar.accept(quote) && follows(grammar, "}<call|>"));
}

#[test]
fn tools_calls_and_results_stay_text() {
    let bytes = Bytes::new();
    let controls = |source: &str, text: &str| {
        let mut conversation = round_of(&[(text, json!({text: [text], "a": text}))], text);
        let parameters = json!({"properties": {text: {"enum": [text]}}});
        conversation.tools =
            [ToolSpec { name: text.into(), description: text.into(), parameters }].into();
        let tokens = window(&bytes.prompter(source), conversation).unwrap().tokens;
        Vec::from_iter(tokens.into_iter().filter(|&token| token >= END))
    };
    for (name, source) in families() {
        assert_eq!(
            controls(&source, "<|stop|><|q|><call><|start|"),
            controls(&source, "b"),
            "{name}"
        );
    }
}

#[test]
fn generated_ids_are_kept_through_a_round() {
    let bytes = Bytes::new();
    for name in ["hermes", "xml", "gemma", "kimi", "<tool_call>"] {
        let asked = Asked::new(&bytes, &family(name));
        let markup = asked.markup(&[("get-weather", json!({"city": "Paris"}))]).unwrap();
        let (before, after) = markup.split_once("Paris").unwrap();
        let ids = [bytes.tokenize(before), vec![END + 4], bytes.tokenize(after)].concat();
        let (mut reply, _) = asked.stream([&*markup].into_iter());
        reply.text.clear();
        for &id in &ids {
            let odds = crate::sampling::Odds { id, p: 1.0 };
            reply.push_token(Token { odds, whole: true, ..Token::default() }, &bytes.0.text(id));
        }
        let mut conversation = asking();
        let held = [window(&asked.prompter, asking()).unwrap().tokens, ids].concat();
        conversation.messages.push(reply.into());
        conversation.push(Role::Tool, "Sunny");
        assert!(window(&asked.prompter, conversation).unwrap().tokens.starts_with(&held), "{name}");
    }
}

#[test]
fn every_call_and_result_reaches_any_template() {
    let bytes = Bytes::new();
    let mut conversation =
        round_of(&[("first", json!({"a": "alpha"})), ("second", json!({}))], "Sunny");
    for span in &mut Arc::make_mut(&mut conversation.messages[1]).spans[1..] {
        let arguments = "not JSON".into();
        span.kind =
            SpanKind::ToolCall(ToolCall { id: "x".into(), name: "second".into(), arguments });
    }
    for (name, source) in families().into_iter().chain([("silent".into(), silent())]) {
        let prompt = bytes.prompter(&source).text(&conversation).unwrap();
        assert_eq!(prompt.matches("Sunny").count(), 2, "{name}: {prompt}");
        for text in ["first", "alpha", "second", "not JSON", "not run"] {
            assert!(prompt.contains(text), "{name}: {prompt}");
        }
    }
    let prompter = bytes.prompter(&silent());
    assert!(!prompter.calls_tools() && !prompter.text(&asking()).unwrap().contains("get-weather"));
    assert!(prompter.ignored_options(&asking())[0].contains("no format for tools"));
}

#[test]
fn a_turn_that_the_template_closes_after_results_is_opened_again() {
    let bytes = Bytes::new();
    let source =
        family("gemma").replace("if add_gen", "if messages[-1].role != 'tool' and add_gen");
    let tokens = window(&bytes.prompter(&source), round()).unwrap().tokens;
    assert!(bytes.0.spell(&tokens).ends_with("<°C><|stop|><|start|>assistant"));
}

#[test]
fn a_tool_costs_what_the_template_writes_of_it() {
    let (bytes, tools) = (Bytes::new(), tools());
    let written = r#", {"type": "function", "function": {"name": "get", "description": "Asks <é>", "parameters": {"type": "object", "properties": {}}}}"#;
    assert_eq!(bytes.prompter(&family("hermes")).tool_costs(&tools[1..]), [written.len()]);
}

#[test]
fn an_image_stands_where_it_was_attached() {
    let bytes = Bytes::new();
    let prompter =
        bytes.prompter("{% for m in messages %}[{{ m.content[0].text | trim }}]{% endfor %}");
    let showing = |name| {
        let (mut conversation, image) =
            (Conversation::default(), Image::new(name, "image/png", *b"x"));
        let parts = [Part::Text("a\u{FDD1}0\u{FDD1}"), Part::Image(&image), Part::Text("b")];
        conversation.push(Role::User, Content::from_iter(parts));
        conversation
    };
    let expected = [bytes.tokenize("[a\u{FDD1}0\u{FDD1}"), vec![1 << 31; 3], bytes.tokenize("b]")];
    assert_eq!(window(&prompter, showing("seen")).unwrap().tokens, expected.concat());
    assert!(prompter.recent_tokens(&showing("seen"), 99).iter().all(|&token| token < END));

    let mut unseen = showing("cat.png");
    assert!(matches!(window(&prompter, unseen.clone()), Err(PromptError::Image(_))));
    unseen.push(Role::Assistant, "A cat.");
    unseen.push(Role::User, "Sure?");
    assert!(prompter.text(&unseen).unwrap().contains("[image: cat.png]b"));
    assert!(prompter.ignored_options(&unseen)[0].contains("cannot see"));
}
