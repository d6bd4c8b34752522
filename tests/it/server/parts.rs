//! Reasoning, tool calls and images, on the real binary and a tiny model.

use std::io::Cursor;

use image::{ImageFormat, Rgb, RgbImage};
use nkeep::chat::Image;
use serde_json::{Value, json};

use super::client::{CHAT, Served, content, question};
use crate::support::binary::Home;
use crate::support::{Encoder, projector_fixture};

/// It opens the reasoning itself.
const TEMPLATE: &str = "{% for t in tools or [] %}{{ t.function.name }} {% endfor %}\
    {% for m in messages %}<|im_start|>{{ m.role }}: {{ m.content }}{% for c in m.tool_calls %}\
    <call={{ c.function.name }}>{% for k, v in c.function.arguments | items %}<p={{ k }}>{{ v }}</p>\
    {% endfor %}</call>{% endfor %}<|im_end|>{% endfor %}{% if add_generation_prompt %}\
    <|im_start|>assistant: <think>{{ '</think>' if enable_thinking is false }}{% endif %}";

fn with_template() -> Served {
    let home = Home::new();
    home.write("chat.jinja", TEMPLATE);
    Served::start(&["--chat-template-file", &home.path().join("chat.jinja").display().to_string()])
}

#[test]
fn reasoning_comes_apart_and_keeps_to_its_budget() {
    let served = with_template();
    // The bias makes it write nothing but the byte "a".
    let only_a = json!({"logit_bias": {"102": 100}, "max_tokens": 20, "thinking_budget_tokens": 3});
    let mut body = question("Hi", only_a);
    let whole = served.client.send(CHAT, &body).ok();
    assert_eq!(whole["choices"][0]["message"]["reasoning_content"], "aaa");
    assert!(content(&whole).starts_with('a'), "{whole}");

    body["stream"] = true.into();
    let streamed = served.client.send(CHAT, &body);
    assert_eq!(streamed.streamed("/delta/reasoning_content"), "aaa");
    assert_eq!(streamed.streamed("/delta/content"), content(&whole));
    body["reasoning_effort"] = "none".into();
    assert_eq!(served.client.send(CHAT, &body).streamed("/delta/content"), "a".repeat(20));
}

#[test]
fn the_call_that_is_demanded_is_made_and_its_result_is_read() {
    let served = with_template();
    let parameters = json!({"properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]});
    let tool =
        |name| json!({"type": "function", "function": {"name": name, "parameters": parameters}});
    let offer = json!({"tools": [tool("weather"), tool("time")], "reasoning_effort": "none"});
    let mut body = question("Hi", offer);
    // The bias for "<" would have it start another call, and another.
    (body["tool_choice"], body["logit_bias"]) = (tool("time"), json!({"65": 100}));
    let mut first = served.client.send(CHAT, &body).ok();
    assert_eq!(first["choices"][0]["finish_reason"], "tool_calls", "{first}");
    let message = first["choices"][0]["message"].take();
    let [call] = &message["tool_calls"].as_array().unwrap()[..] else { panic!("{message}") };
    let arguments: Value =
        serde_json::from_str(call["function"]["arguments"].as_str().unwrap()).unwrap();
    assert_eq!((&call["function"]["name"], arguments), (&json!("time"), json!({"city": "Oslo"})));

    let result = json!({"role": "tool", "tool_call_id": call["id"], "content": "Noon"});
    body["messages"].as_array_mut().unwrap().extend([message, result]);
    (body["tool_choice"], body["max_tokens"]) = (json!("none"), json!(1));
    let second = served.client.send(CHAT, &body).ok();
    assert!(second["usage"]["prompt_tokens"].as_u64() > first["usage"]["total_tokens"].as_u64());
}

#[test]
fn an_image_changes_the_reply_and_a_damaged_one_is_refused() {
    let png = |shade: u8| {
        let mut bytes = Cursor::new(Vec::new());
        let pixels = RgbImage::from_fn(32, 32, |x, y| Rgb([shade, x as u8, y as u8]));
        pixels.write_to(&mut bytes, ImageFormat::Png).unwrap();
        bytes.into_inner()
    };
    let about = |bytes: &[u8]| {
        let url = Image::new("", "image/png", bytes).data_url();
        let parts = json!([{"type": "image_url", "image_url": {"url": url}}]);
        let messages = json!([{"role": "user", "content": parts}]);
        json!({"messages": messages, "max_tokens": 1, "ignore_eos": true, "temperature": 0, "logprobs": true})
    };
    let served = Served::start(&["--mmproj", projector_fixture(Encoder::Grid).to_str().unwrap()]);
    let odds =
        |shade| served.client.send(CHAT, &about(&png(shade))).ok()["choices"][0]["logprobs"].take();
    assert_ne!(odds(0), odds(255));
    served.client.send(CHAT, &about(&png(0)[..80])).assert_refused(400, "damaged");
    assert!(served.home.files().is_empty());
    Served::start(&[]).client.send(CHAT, &about(&png(0))).assert_refused(400, "cannot see");
}
