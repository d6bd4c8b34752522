//! Chat templates, the replies of each model family, and constraints, through the binary.

pub mod calls;
mod constraints;
#[cfg(target_os = "linux")]
mod runaway;

use crate::support::binary::{Home, Ran};
use crate::support::{Kind, fixture};

/// The turns of a template in the manner of gpt-oss's.
const HARMONY: &str = "{% for m in messages %}<|start|>{{ m.role }}\
    {% if m.thinking and loop.last %}<|channel|>analysis<|message|>{{ m.thinking }}<|end|><|start|>assistant{% endif %}\
    {% if m.role == 'assistant' %}<|channel|>final{% endif %}<|message|>{{ m.content }}<|end|>\
    {% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}";

/// `nkeep ask` on a tiny model, under `template` if there is one.
fn ask(home: &Home, template: Option<&str>, args: &[&str]) -> Ran {
    let model = fixture(Kind::Plain);
    let mut all = vec!["ask", "-m", model.to_str().unwrap(), "--seed", "1"];
    if let Some(template) = template {
        home.write("chat.jinja", template);
        all.extend(["--chat-template-file", "chat.jinja"]);
    }
    home.run(&[&all, args].concat())
}

/// A grammar that makes the model write exactly `text`.
fn dictate(text: &str) -> String {
    format!("root ::= {text:?}")
}

#[test]
fn only_the_answer_is_printed_and_sent_back() {
    let own = "{% for m in messages %}[{% if m.reasoning_content and loop.last %}<muse>{{ m.reasoning_content }}</muse>\
        {% endif %}{{ m.content }}]{% endfor %}{{ '[' if add_generation_prompt }}";
    let next = "<|end|><|start|>assistant<|channel|>";
    let channels = format!(
        "<|channel|>analysis<|message|>Two{next}analysis<|message|>Two{next}commentary<|message|>Two\
         {next}final <|constrain|>text<|message|>Four."
    );
    for (template, reply) in [
        (own, "<muse>Two</muse>Four."),
        (own, "<seed:think>Two</seed:think>Four."),
        (own, "<mm:think>Two</mm:think>Four."),
        (own, "<|START_THINKING|>Two<|END_THINKING|><|START_RESPONSE|>Four."),
        (HARMONY, &channels),
    ] {
        let home = Home::new();
        let ask = |args: &[&str]| ask(&home, Some(template), &[&["--session", "s"], args].concat());
        assert_eq!(ask(&["--grammar", &dictate(reply), "Sum?"]).ok().stdout, "Four.\n");
        let prompt = ask(&["--print-prompt", "Sure?"]).ok().stdout;
        assert!(prompt.contains("Four.") && !prompt.contains("Two"), "{prompt}");
    }
}

#[test]
fn no_think_leads_into_the_final_channel() {
    let ran = ask(&Home::new(), Some(HARMONY), &["--no-think", "--print-prompt", "Hi"]).ok();
    assert!(ran.stdout.ends_with("<|start|>assistant<|channel|>final<|message|>"), "{ran:?}");
}

#[test]
fn a_template_that_asks_whether_tools_are_none_sees_no_tools() {
    let template = "{% if tools is not none or documents is not none %}You have tools. {% endif %}\
        {{ messages[-1].content }}";
    assert_eq!(ask(&Home::new(), Some(template), &["--print-prompt", "Hi"]).ok().stdout, "Hi");
}

#[test]
fn reasoning_options_reach_the_template_or_are_named() {
    let template = "{{ reasoning_effort }} {{ mood }} {{ messages[-1].content }}{# <think> #}";
    let options = ["--reasoning-effort", "low", "--chat-template-kwargs", r#"{"mood": "calm"}"#];
    let home = Home::new();
    let printed = ask(&home, Some(template), &[&options[..], &["--print-prompt", "Hi"]].concat());
    assert_eq!(printed.ok().stdout, "low calm Hi");

    let said = ask(&home, Some(template), &["--no-think", "-n", "1", "Hi"]).ok().stderr;
    assert!(said.contains("cannot turn thinking off"), "{said}");
    let said = ask(&home, None, &["--reasoning-effort", "low", "-n", "1", "Hi"]).ok().stderr;
    assert!(said.contains("`reasoning_effort`"), "{said}");
}
