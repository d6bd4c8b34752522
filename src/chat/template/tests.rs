use super::*;

pub fn render(source: &str, messages: &[(Role, &str)]) -> Result<String, TemplateError> {
    let messages: Vec<_> =
        messages.iter().map(|&(role, text)| TemplateMessage::new(role, text)).collect();
    let options = RenderOptions { date: 1_000_000_000_000, ..RenderOptions::default() };
    Template::new(source, "<s>", "</s>")?.render(&messages, options)
}

#[test]
fn a_strict_template_gets_alternating_roles() {
    let strict = "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}\
            {{ raise_exception('alternate') }}{% endif %}[{{ m.content }}]{% endfor %}";
    let messages =
        [(Role::System, "s"), (Role::User, "a"), (Role::User, "b"), (Role::Assistant, "c")];
    assert_eq!(render(strict, &messages).unwrap(), "[s\n\na\n\nb][c]");
    assert_eq!(render(strict, &[(Role::Assistant, "c")]).unwrap(), "[…][c]");
}

#[test]
fn a_template_that_refuses_an_empty_reply_gets_an_ellipsis() {
    let strict = "{% for m in messages %}[{{ m.content or raise_exception('empty') }}]{% endfor %}";
    let messages = [(Role::User, "a"), (Role::Assistant, ""), (Role::User, "b")];
    assert_eq!(render(strict, &messages).unwrap(), "[a][…][b]");
}

#[test]
fn a_dropped_system_message_joins_the_first_question() {
    let deaf = "{% for m in messages if m.role != 'system' %}{{ m.content }}{% endfor %}";
    assert_eq!(render(deaf, &[(Role::System, "s"), (Role::User, "a")]).unwrap(), "s\n\na");
}

#[test]
fn the_transformers_extensions_work() {
    let source = "{{ bos_token }}\r\n  {%- generation %}\r\n{{ strftime_now('%Y') }}{% endgeneration %}\
            {{ {'a': messages[0].content.strip()} | tojson(ensure_ascii=False) }}";
    let rendered = render(source, &[(Role::User, r" <é>\u003c ")]).unwrap();
    assert_eq!(rendered, r#"<s>2001{"a": "<é>\\u003c"}"#);
}

#[test]
fn values_are_written_as_python_writes_them() {
    for (expression, expected) in [
        ("0.00005", "5e-05"),
        ("0.00005 | string + none | string + missing | string", "5e-05None"),
        ("[1.0, 1e21, 0.0001, 7, none, true] | tojson", "[1.0, 1e+21, 0.0001, 7, null, true]"),
        ("{'b': [], 'a': 1} | tojson(sort_keys=true, separators=(',', ':'))", r#"{"a":1,"b":[]}"#),
        ("{'a': [1], 'b': {} } | tojson(indent=1)", "{\n \"a\": [\n  1\n ],\n \"b\": {}\n}"),
        ("'é🙂' | tojson(ensure_ascii=true)", r#""\u00e9\ud83d\ude42""#),
    ] {
        let rendered = render(&format!("{{{{ {expression} }}}}"), &[(Role::User, "")]);
        assert_eq!(rendered.unwrap(), expected);
    }
}

#[test]
fn text_that_looks_like_a_tag_stays_as_it_is() {
    let source = "{% raw %}{% set x = 1 %}{% endraw %}{{ '{% generation %}' }}";
    let rendered = render(source, &[(Role::User, "")]).unwrap();
    assert_eq!(rendered, "{% set x = 1 %}{% generation %}");
}

#[test]
fn a_failure_gives_the_templates_reason() {
    let error = render("{{ raise_exception('no thanks') }}", &[(Role::User, "a")]).unwrap_err();
    assert!(error.to_string().contains("no thanks"), "{error}");
}

#[test]
fn tools_and_documents_are_none() {
    let source =
        "{{ tools is none }} {{ documents is none }} {{ tools is iterable and tools | length }}";
    assert_eq!(render(source, &[(Role::User, "")]).unwrap().to_lowercase(), "true true false");
}

/// A template whose replies are `reply`, after `<|bot|>`, and whose generation prompt ends in `lead`.
fn family(reply: &str, lead: &str) -> Template {
    let reply = reply
        .replace("(", "{% if m.reasoning_content %}")
        .replace(")", "{% endif %}")
        .replace("$R", "{{ m.reasoning_content }}")
        .replace("$A", "{{ m.content }}");
    let source = format!(
        "{{% for m in messages %}}{{% if m.role == 'assistant' %}}<|bot|>{reply}\
         {{% else %}}<|you|>{{{{ m.content }}}}{{% endif %}}<|stop|>{{% endfor %}}\
         {{% if add_generation_prompt %}}<|bot|>{lead}{{% endif %}}"
    );
    Template::new(&source, "", "<|stop|>").unwrap()
}

const HARMONY: &str =
    "(<|channel|>analysis<|message|>$R<|end|><|start|>assistant)<|channel|>final<|message|>$A";
const COHERE: &str = "(<|START_THINKING|>$R<|END_THINKING|>)<|START_TEXT|>$A<|END_TEXT|>";
const MUSE: &str = "( to=self<|message|>$R<|eom|><|start|>assistant) to=user<|message|>$A";

/// The generation prompt, with what leads from it into `reply`.
fn lead_in(template: &Template, reply: Option<&Message>, thinking: Option<bool>) -> String {
    let options = RenderOptions { generation_prompt: true, thinking, ..RenderOptions::default() };
    let prompt = template.render(&[TemplateMessage::new(Role::User, "?")], options).unwrap();
    let bridge = template.bridge(&prompt, reply, thinking, false);
    prompt.rsplit_once("<|bot|>").unwrap().1.to_owned() + &bridge
}

#[test]
fn the_markers_come_from_the_template() {
    for (reply, lead, written, terminator) in [
        ("(<muse>$R</muse>)$A", "", "<muse>hm</muse>Yes", None),
        ("(<muse>\n$R\n</muse>\n)$A", "<muse>\n", "hm\n</muse>\nYes", None),
        ("<muse>($R)</muse>$A", "<muse>", "hm</muse>Yes", None),
        ("([PLAN]$R[DONE])$A", "", "[PLAN]hm[DONE]Yes", None),
        ("(Musing: $R Saying: )$A", "", "Musing: hm Saying: Yes", None),
        ("$A{{ '!' if '</thought>' in m.content }}", "<thought>\n", "hm</thought>Yes", None),
        ("$A", "{% if enable_thinking %}<a>{% else %}<a></a>{% endif %}", "hm</a>Yes", None),
        ("$A{# <mm:think> #}", "", "<mm:think>hm</mm:think>Yes", None),
        ("(<think>$R</think>)<say>$A</say>", "<think>", "hm</think>\n<say>\nYes", Some("</say>")),
        (
            "$A{# <think> <response></response> #}",
            "",
            "<think>hm</think><response>Yes",
            Some("</response>"),
        ),
        (COHERE, "<|START_THINKING|>", "hm<|END_THINKING|><|START_TEXT|>Yes", Some("<|END_TEXT|>")),
        (COHERE, "<|START_THINKING|>", "hm<|START_TEXT|>Yes", Some("<|END_TEXT|>")),
        (
            MUSE,
            "",
            " to=self<|message|>hm<|eom|><|start|>assistant to=user<|message|>Yes",
            Some("<|end|>"),
        ),
        (
            "(<|think|>$R<|end|><|begin|>assistant)<|content|>$A<|end|>",
            "",
            "<|think|>hm<|end|><|begin|>assistant<|content|>Yes",
            Some("<|end|>"),
        ),
        (
            "$A{# [BEGIN FINAL RESPONSE] [END FINAL RESPONSE] #}",
            "Here are my reasoning steps:\n",
            "hm\n[BEGIN FINAL RESPONSE]\nYes",
            Some("[END FINAL RESPONSE]"),
        ),
    ] {
        let template = family(reply, lead);
        let format = template.reply_format();
        let opened = format.is_opened_by(&lead_in(&template, None, Some(true)));
        let split = format.split(written, opened);
        let parts = (split.reasoning, split.answer, split.terminator);
        assert_eq!(parts, (Some("hm"), "Yes", terminator), "{reply}: {format:?}");
    }
    assert_eq!(family("$A", "").reply_format(), &ReplyFormat::default());
}

#[test]
fn a_closing_marker_at_the_start_is_no_part_of_the_answer() {
    let template = family("(<mm:think>$R)</mm:think>$A", "");
    let split = template.reply_format().split("</mm:think>Yes", false);
    assert_eq!((split.reasoning, split.answer), (None, "Yes"));
}

#[test]
fn a_marker_that_also_closes_reasoning_ends_only_an_answer() {
    let template = family("(<|muse|>$R<|done|>)<|say|>$A<|done|>", "");
    let terminator = |text| template.reply_format().split(text, false).terminator;
    assert_eq!(["", "\n", "<|mu", "<|muse|>hm", "<|muse|>hm<|done|>"].map(terminator), [None; 5]);
    assert_eq!(["Yes", "<|muse|>hm<|done|><|say|>"].map(terminator), [Some("<|done|>"); 2]);
}

#[test]
fn endless_mode_spares_what_opens_an_answer_and_not_what_ends_it() {
    let template = family("(<|a|>$R<|b|>)<|c|>$A<|d|>", "");
    let needed = ["<|a|>", "<|b|>", "<|c|>", "<|d|>", "<|you|>"];
    assert_eq!(
        needed.map(|token| template.reply_format().needs(token)),
        [true, true, true, false, false]
    );
}

#[test]
fn thinking_is_turned_off_or_the_template_says_that_it_cannot() {
    for (reply, lead, expected) in [
        ("$A", "{{ '<think></think>' if enable_thinking is false }}", "<think></think>"),
        ("$A", "{{ '<think>' if thinking | default(true) else '</think>' }}", "</think>"),
        ("$A", "{{ '</mm:think>' if thinking_mode == 'disabled' }}", "</mm:think>"),
        ("$A", "<think>\n", "<think>\n\n</think>\n\n"),
        ("$A", "", ""),
        (HARMONY, "", "<|channel|>final<|message|>"),
        (MUSE, "", " to=user<|message|>"),
        (COHERE, "<|START_THINKING|>", "<|START_THINKING|><|END_THINKING|><|START_TEXT|>"),
    ] {
        let template = family(reply, lead);
        assert_eq!(lead_in(&template, None, Some(false)), expected);
        assert_eq!(template.ignored_options(Some(false), &Map::new()), [""; 0], "{reply}{lead}");
    }
    let notes = family("(<think>$R</think>)$A", "").ignored_options(Some(false), &Map::new());
    assert!(notes[0].contains("cannot turn thinking off"), "{notes:?}");
    let notes = family("$A", "").ignored_options(Some(true), &Map::new());
    assert!(notes[0].contains("cannot turn thinking on"), "{notes:?}");
}

#[test]
fn a_reply_goes_on_in_the_channel_that_it_began_in() {
    let template = family(HARMONY, "");
    for (text, expected) in [
        ("", ""),
        ("{\"a\"", "<|channel|>final<|message|>"),
        ("<|channel|>final<|message|>Yes", ""),
        ("<|channel|>analysis<|message|>hm", ""),
    ] {
        let reply = Message::new(None, Role::Assistant, text);
        assert_eq!(lead_in(&template, Some(&reply), None), expected, "{text}");
    }
}

#[test]
fn keyword_arguments_reach_the_template_or_are_named() {
    let template =
        Template::new("{{ reasoning_strength }} {{ a.b }} {{ messages | length }}", "", "")
            .unwrap();
    let kwargs = serde_json::json!({"reasoning_effort": "low", "a": {"b": [1, 0.5]}, "messages": [], "mood": 1});
    let options = RenderOptions { kwargs: kwargs.as_object(), ..RenderOptions::default() };
    let rendered = template.render(&[TemplateMessage::new(Role::User, "?")], options);
    assert_eq!(rendered.unwrap(), "low [1, 0.5] 1");
    let notes = template.ignored_options(None, kwargs.as_object().unwrap());
    assert!(matches!(&notes[..], [note] if note.contains("`mood`")), "{notes:?}");
}
#[test]
fn a_template_gets_the_shape_of_message_that_it_reads() {
    let chat = [(Role::User, "a"), (Role::Assistant, "b")];
    let in_parts =
        "{% for m in messages %}{% for part in m.content %}{{ part.text }}{% endfor %}{% endfor %}";
    assert_eq!(render(in_parts, &chat).unwrap(), "ab");
    let wants_reasoning = "{% for m in messages %}{{ m.reasoning + '|' if m.role == 'assistant' }}{{ m.content }}{% endfor %}";
    assert_eq!(render(wants_reasoning, &chat).unwrap(), "a|b");
}
