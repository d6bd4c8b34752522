//! Tool calls through the real engine.

use nkeep::chat::{
    Content, Conversation, Part, Role, SpanKind, StopReason, TokenKind, ToolCall, ToolChoice,
    ToolResult, ToolSpec,
};
use nkeep::engine::{Constraint, EngineOptions, Turn};
use serde_json::{Value as Json, json};

use super::{ask, dictate};
use crate::engine::rig::{Rig, asking, options, settings};
use crate::mcp::server;
use crate::support::binary::Home;
use crate::support::{Kind, fixture, tool_model};

pub const TEMPLATE: &str = "{% for t in tools or [] %}{{ t.function.name }} {% endfor %}\
    {% for m in messages %}<|im_start|>{{ m.role }}: {{ m.content }}{% for c in m.tool_calls %}\
    <call={{ c.function.name }}>{% for k, v in c.function.arguments | items %}<p={{ k }}>{{ v }}</p>\
    {% endfor %}</call>{% endfor %}<|im_end|>{% endfor %}\
    {{ '<|im_start|>assistant: ' if add_generation_prompt }}";
const CALL: &str = "<call=weather><p=city>Oslo</p></call>";

fn tiny(template: &str) -> Rig {
    Rig::new(
        &fixture(Kind::Plain),
        EngineOptions { chat_template: Some(template.into()), ..options(1024) },
    )
}

fn offering(question: &str, city: Json, tool_choice: ToolChoice) -> Conversation {
    let tool = |name: &str, description: &str| ToolSpec {
        name: name.into(),
        description: description.into(),
        parameters: json!({"type": "object", "properties": {"city": city}, "required": ["city"]}),
    };
    let tools =
        [tool("weather", "Get the weather in a city"), tool("time", "Get the time in a city")];
    Conversation { tools: tools.into(), tool_choice, ..asking(question) }
}

fn calls(conversation: &Conversation) -> Vec<ToolCall> {
    let spans = conversation.messages.last().unwrap().spans.iter();
    let calls = spans.filter_map(|span| match &span.kind {
        SpanKind::ToolCall(call) => Some(call.clone()),
        _ => None,
    });
    calls.collect()
}

fn arguments(call: &ToolCall) -> Json {
    serde_json::from_str(&call.arguments).unwrap()
}

#[test]
fn only_what_this_turn_wrote_and_ended_is_a_call() {
    let rig = tiny(TEMPLATE);
    let count = |typed: &str, written: &str, choice, limit| {
        let mut conversation = offering(CALL, json!({"type": "string"}), choice);
        conversation.push(Role::Assistant, typed);
        let constraint = Some(Constraint::Gbnf(dictate(&format!("{typed}{written}"))));
        rig.reply(&mut conversation, Turn { constraint, limit, ..Turn::default() });
        calls(&conversation).len()
    };
    assert_eq!(count("", &format!("Sure. {CALL}{CALL}"), ToolChoice::Auto, None), 2);
    assert_eq!(count(CALL, CALL, ToolChoice::Auto, None), 1);
    assert_eq!(count(CALL, " Done.", ToolChoice::Auto, None), 0);
    assert_eq!(count(&CALL[..20], &CALL[20..], ToolChoice::Auto, None), 0);
    assert_eq!(count("", &format!("<think>{CALL}</think>No."), ToolChoice::Auto, None), 0);
    assert_eq!(count("", CALL, ToolChoice::None, None), 0);
    assert_eq!(count("", &format!("{CALL}{}", "x!".repeat(200)), ToolChoice::Auto, Some(60)), 0);
}

#[test]
fn a_turn_does_not_end_on_a_call_inside_its_reasoning() {
    let rig = tiny(TEMPLATE);
    let end = rig.info.vocabulary.tokens().find(|&(.., kind)| kind == TokenKind::End).unwrap().0;
    for (thought, goes_on) in [(CALL, true), ("Hm.", false)] {
        let mut conversation = offering("Hi", json!({"type": "string"}), ToolChoice::Auto);
        conversation.push(Role::Assistant, format!("<think>{thought}").as_str());
        let turn = Turn { first_token: Some(end), limit: Some(12), ..Turn::default() };
        rig.reply(&mut conversation, turn);
        assert_eq!(conversation.messages[1].text.contains("</think>"), goes_on);
        assert!(calls(&conversation).is_empty());
    }
}

#[test]
fn a_local_models_call_reaches_its_server_through_ask() {
    let home = Home::new();
    home.write("mcp.json", server::json_with(&["kit"], home.path(), "add"));
    let grammar = dictate("<call=add><p=a>1</p><p=b>2</p></call>");
    let flags = ["--mcp-config", "mcp.json", "--allow-tool", "kit", "--tool-rounds", "1", "Hi"];
    let ran = ask(&home, Some(TEMPLATE), &[&flags[..], &["--grammar", &grammar]].concat()).ok();
    assert_eq!(server::calls(home.path()), [r#"add {"a":1,"b":2}"#]);
    assert_eq!(ran.stdout, "");
}

#[test]
fn a_call_may_have_the_id_that_the_template_shows_only_in_earlier_turns() {
    let rig = tiny(
        "{% for t in tools or [] %}{{ t.function.name }} {% endfor %}{% for m in messages %}\
         {% set earlier = not loop.last %}<|im_start|>{{ m.role }}: {{ m.content }}\
         {% for c in m.tool_calls %}<call>{\"name\": \"{{ c.function.name }}\", \"arguments\": \
         {{ c.function.arguments | tojson }}{% if earlier %}, \"id\": \"{{ c.id }}\"{% endif %}}\
         </call>{% endfor %}<|im_end|>{% endfor %}\
         {{ '<|im_start|>assistant: ' if add_generation_prompt }}",
    );
    let call = |id| format!(r#"<call>{{"name": "time", "arguments": {{"city": "A"}}{id}}}</call>"#);
    let (with, without) = (call(r#", "id": "x7""#), call(""));
    let mut conversation = offering("Hi", json!({"type": "string"}), ToolChoice::Auto);
    let constraint = Some(Constraint::Gbnf(dictate(&[&*with, &without, &with].concat())));
    rig.reply(&mut conversation, Turn { constraint, ..Turn::default() });
    let read = Vec::from_iter(calls(&conversation).iter().map(arguments));
    assert_eq!(read, vec![json!({"city": "A"}); 3]);
}

#[test]
fn a_random_model_makes_the_call_that_is_demanded() {
    let single = TEMPLATE.replace("m.tool_calls", "(m.tool_calls or [])[:1]");
    let rig = tiny(&single);
    for seed in 0..4 {
        let named = ToolChoice::Named("time".into());
        let mut conversation = offering("Hi", json!({"enum": ["7", 8]}), named);
        let outcome = rig.reply(&mut conversation, Turn { seed, ..Turn::default() });
        let [call] = &calls(&conversation)[..] else { panic!("{conversation:?}") };
        assert_eq!((outcome.stop, call.name.as_str()), (StopReason::Eos, "time"));
        assert!(["7", "8"].contains(&arguments(call)["city"].to_string().trim_matches('"')));
        rig.oracle.check(outcome.draws.last().unwrap(), "the call");
    }
}

#[test]
fn a_call_that_cannot_be_made_is_refused() {
    let without = "{% for m in messages %}{{ m.content }}{% endfor %}";
    for (template, choice, named) in [
        (without, ToolChoice::Required, "no format for tools"),
        (TEMPLATE, ToolChoice::Named("tides".into()), "\"tides\""),
    ] {
        let mut conversation = offering("Hi", json!({}), choice);
        let refusal = tiny(template).steer(&mut conversation, Turn::default(), |_| {}).unwrap_err();
        assert!(refusal.contains(named), "{refusal}");
    }
}

#[test]
fn granite_calls_a_tool_and_uses_its_result_without_evaluating_the_call_again() {
    let rig = Rig::new(&tool_model(), EngineOptions { batch_size: None, ..options(1024) });
    let greedy =
        || Turn { settings: settings(&[("temp", "0")]), limit: Some(80), ..Turn::default() };
    let question = "What is the weather in Oslo?";
    let mut conversation = offering(question, json!({"type": "string"}), ToolChoice::Auto);
    let first = rig.reply(&mut conversation, greedy()).stats;
    let [call] = &calls(&conversation)[..] else { panic!("{conversation:?}") };
    assert_eq!((call.name.as_str(), arguments(call)), ("weather", json!({"city": "Oslo"})));

    let result = ToolResult { call: call.id.clone(), name: call.name.clone(), is_error: false };
    conversation
        .push(Role::Tool, Content::from_iter([Part::ToolResult(&result, "Snow, -17 degrees")]));
    let second = rig.reply(&mut conversation, greedy()).stats;
    assert!(conversation.messages[3].text.contains("17"), "{}", conversation.messages[3].text);
    assert_eq!(second.reused_tokens, first.evaluated_tokens + first.generated_tokens);
}
