//! Each family's calls, from the template through the grammar and back.
//!
//! `NKEEP_TEMPLATES` names a folder of more templates to check. Where `NAME.tools.txt` lies beside
//! `NAME.jinja`, it is the expected prompt for `round()`.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::{Calling, Grammar};
use crate::chat::stream::Splitter;
use crate::chat::*;
use crate::sampling::{Mask, TokenId};

const END: TokenId = 256;
const QUESTION: &str = "What now?";

/// `CALL` is each call, `c`; `FIRST` and `LAST` are the ends of them all.
const SKELETON: &str = "{% macro v(x) %}{% if x is string %}<|q|>{{ x }}<|q|>{% elif x is mapping %}{\
    {%- for k in x %}{{ k }}:{{ v(x[k]) }}{{ ',' if not loop.last }}{% endfor %}}\
    {%- elif x is iterable %}[{% for i in x %}{{ v(i) }}{{ ',' if not loop.last }}{% endfor %}]\
    {%- else %}{{ x | tojson }}{% endif %}{% endmacro %}{{ tools | tojson if tools }}\
    {% for m in messages %}<|start|>{{ m.role }}{{ m.content }}{% for t in m.tool_calls %}\
    {% set c = t.function %}{{ 'FIRST' if loop.first }}CALL{{ 'LAST' if loop.last }}{% endfor %}<|stop|>\
    {% endfor %}{{ '<|start|>assistant' if add_generation_prompt }}";
const EACH: &str = "{% for k, x in c.arguments | items %}";
const RAW: &str = "{{ x if x is string else x | tojson }}";

fn families() -> Vec<(String, String)> {
    let comma = "{{ ', ' if not loop.last }}";
    let single = "{{ raise_exception('one') if not loop.first }}";
    let object = r#"{"name": "{{ c.name }}", "arguments": $J"#;
    let calls = [
        ("hermes", "", format!("<call>$N{object}}}$N</call>{{{{ '\\n' if not loop.last }}}}"), ""),
        ("llama", "", format!("{single}{object}}}"), ""),
        (
            "nemo",
            "[CALLS][",
            format!(r#"{object}, "id": "{{{{ t.id if t.id | length == 9 else raise_exception('id') }}}}"}}{comma}"#),
            "]",
        ),
        ("mistral", "", "[CALLS]{{ c.name }}[ID]{{ t.id }}[ARGS]$J".into(), ""),
        ("deepseek", "<all>", "<one>function<sep>{{ c.name }}$N```json$N$J$N```</one>".into(), "</all>"),
        ("text", "<all>", "<one>{{ c.name }}<sep>{{ '' + c.arguments }}</one>".into(), "</all>"),
        ("kimi", "<all>", "<one>{{ t.id }}<sep>$J</one>".into(), "</all>"),
        (
            "harmony",
            "",
            "{% if loop.first %} to=functions.{{ c.name }}<|channel|>commentary json<|message|>$J<|call|>{% endif %}".into(),
            "",
        ),
        (
            "xml",
            "",
            format!("<call>$N<f={{{{ c.name }}}}>$N{EACH}<p={{{{ k }}}}>$N{{{{ x }}}}$N</p>$N{{% endfor %}}</f>$N</call>"),
            "",
        ),
        (
            "glm",
            "",
            format!("<call>{{{{ c.name }}}}{EACH}<k>{{{{ k }}}}</k><v>{RAW}</v>{{% endfor %}}</call>"),
            "",
        ),
        (
            "dsml",
            "<all>",
            format!(r#"<f n="{{{{ c.name }}}}">{EACH}<p n="{{{{ k }}}}" s="{{{{ x is string }}}}">{RAW}</p>{{% endfor %}}</f>"#),
            "</all>",
        ),
        ("gemma", "", "<|call>call:{{ c.name }}{{ v(c.arguments) }}<call|>".into(), ""),
        (
            "python",
            "<all>[",
            format!(r#"{{{{ c.name }}}}({EACH}{{{{ k }}}}={{{{ "'" + x + "'" if x is string else x }}}}{comma}{{% endfor %}}){comma}"#),
            "]</all>",
        ),
    ];
    let rendered = calls.map(|(name, first, call, last)| {
        let call = call.replace("$J", "{{ c.arguments | tojson }}").replace("$N", "{{ '\\n' }}");
        (
            name.into(),
            SKELETON.replace("FIRST", first).replace("LAST", last).replace("CALL{", &(call + "{")),
        )
    });
    let described = ["<tool_call>", "<|tool_call|>", "List of tools: "]
        .map(|sign| (sign.into(), format!("{{{{ '{sign}' if tools }}}}{}", silent())));
    rendered.into_iter().chain(described).collect()
}

/// A template that lists tools, and leaves calls out.
fn silent() -> String {
    SKELETON.replace("m.tool_calls", "[]")
}

fn family(name: &str) -> String {
    families().into_iter().find(|(own, _)| own == name).unwrap().1
}

/// A token for each byte, and a few control tokens.
struct Bytes(Arc<Vocabulary>);

impl Bytes {
    fn new() -> Self {
        let bytes = (0..=255).map(|byte| (vec![byte], TokenKind::Text));
        let markers = [
            ("<|stop|>", TokenKind::End),
            ("<|start|>", TokenKind::Control),
            ("<|q|>", TokenKind::Control),
            ("<call>", TokenKind::Control),
            ("Paris", TokenKind::Text),
        ];
        let markers = markers.map(|(text, kind)| (text.into(), kind));
        Self(Arc::new(Vocabulary::new(bytes.chain(markers))))
    }

    fn prompter(&self, source: &str) -> Prompter<'_> {
        Prompter::new(self, Some(Template::new(source, "<s>", "<|im_end|>"))).unwrap()
    }
}

impl Tokenizer for Bytes {
    fn vocabulary(&self) -> &Vocabulary {
        &self.0
    }

    fn tokenize(&self, text: &str) -> Vec<TokenId> {
        text.bytes().map(Into::into).collect()
    }

    fn bos(&self) -> Option<TokenId> {
        None
    }

    fn absorbs_space(&self, _: TokenId) -> bool {
        false
    }

    fn image(&self, image: &Image) -> Result<Vec<TokenId>, String> {
        if image.name == "seen" { Ok(vec![1 << 31; 3]) } else { Err("blind".into()) }
    }
}

fn tools() -> Arc<[ToolSpec]> {
    let properties = json!({
        "city": {"type": "string", "description": "Where"},
        "days": {"type": "integer", "minimum": 1, "maximum": 9},
        "zip": {"type": "string", "pattern": "^(?!0)"},
        "unit": {"type": "string", "enum": ["c", "f"], "default": "c"},
        "exact": {"type": "boolean"},
        "note": {"anyOf": [{"type": "string", "format": "path"}, {"type": "null"}]},
        "stops": {"type": "array", "items": {"$ref": "#/$defs/stop"}, "uniqueItems": true},
    });
    let stop = json!({
        "type": "object",
        "properties": {"at": {"type": "number"}, "by": {"type": "string"}, "via": {"$ref": "#/$defs/stop"}},
    });
    let weather = json!({
        "type": "object", "properties": properties, "required": ["city"], "$defs": {"stop": stop},
    });
    let tool = |name: &str, parameters| ToolSpec {
        name: name.into(),
        description: "Asks <é>".into(),
        parameters,
    };
    [tool("get-weather", weather), tool("get", json!({"type": "object", "properties": {}}))].into()
}

fn weather() -> Json {
    json!({
        "zip": "12345",
        "city": " it's \"Paris\", é\n\\ <b>{x}\n",
        "days": 3,
        "unit": "f",
        "exact": true,
        "note": null,
        "stops": [{"by": "a'b\n", "at": -1.5}, {"via": {}}],
    })
}

fn asking() -> Conversation {
    let system = Some("Be brief.".into());
    let mut conversation = Conversation { system, tools: tools(), ..Conversation::default() };
    conversation.push(Role::User, QUESTION);
    conversation
}

/// A question, these calls and their results.
fn round_of(calls: &[(&str, Json)], result: &str) -> Conversation {
    let (mut conversation, mut reply, mut results) =
        (asking(), Content::default(), Content::default());
    for (index, (name, arguments)) in calls.iter().enumerate() {
        let (id, name) = (format!("call0000{index}"), name.to_string());
        let answered = ToolResult { call: id.clone(), name: name.clone(), is_error: false };
        results.push(Part::ToolResult(&answered, result));
        reply.push(Part::ToolCall(&ToolCall { id, name, arguments: arguments.to_string() }));
    }
    conversation.push(Role::Assistant, reply);
    conversation.push(Role::Tool, results);
    conversation
}

fn round() -> Conversation {
    round_of(&[("get-weather", weather())], "Sunny, \"21\" <°C>")
}

fn window(prompter: &Prompter, mut conversation: Conversation) -> Result<Window, PromptError> {
    conversation.begin_reply(prompter.vocabulary().id());
    Planner { prompter, size: 1 << 20 }.plan(&conversation, 0)
}

/// A model with this template that has been asked a question.
struct Asked<'a> {
    prompter: Prompter<'a>,
    format: ReplyFormat,
    bytes: &'a Bytes,
}

impl<'a> Asked<'a> {
    fn new(bytes: &'a Bytes, source: &str) -> Self {
        let prompter = bytes.prompter(source);
        Self { format: window(&prompter, asking()).unwrap().format, prompter, bytes }
    }

    fn calling(&self) -> Calling {
        Calling::new(&self.bytes.0, &asking(), &self.format).unwrap()
    }

    /// The reply that is written in these pieces, and the answer that is shown of it.
    fn stream<'p>(&self, pieces: impl Iterator<Item = &'p str>) -> (Message, String) {
        let mut reply = Message::new(None, Role::Assistant, "");
        reply.begin_reply(self.bytes.0.id()).format = self.format.clone();
        let (mut splitter, mut shown) = (Splitter::new(0, false), 0);
        for piece in pieces {
            reply.text += piece;
            splitter.advance(&reply);
            shown = splitter.prose_end().max(shown);
        }
        if let Some(start) = splitter.calls_start() {
            reply.spans = self.calling().read(&reply.text, start);
        }
        let answer = reply.text.len() - reply.split_reasoning().answer.len();
        let prose = reply.text[answer..shown.max(answer)].to_owned() + &splitter.rest(&reply);
        (reply, prose)
    }

    /// What the template renders for the calls.
    fn markup(&self, calls: &[(&str, Json)]) -> Option<String> {
        let prompt = self.prompter.text(&round_of(calls, "Done")).ok()?;
        let (_, after) = prompt.rsplit_once(QUESTION)?;
        after.char_indices().find_map(|(at, _)| {
            let (reply, _) = self.stream([&after[at..]].into_iter());
            Some(
                reply.text[reply.spans.first()?.range.start..reply.spans.last()?.range.end]
                    .trim_end()
                    .into(),
            )
        })
    }

    /// Whether the grammar lets `markup` be written, and the turn end there.
    fn allows(&self, markup: &str) -> bool {
        let empty = Message::new(None, Role::Assistant, "");
        self.calling().forced_grammar(&empty, true).is_some_and(|grammar| follows(grammar, markup))
    }

    fn check(&self) -> Result<(), String> {
        let both = [("get", json!({})), ("get-weather", weather()), ("get", json!({}))];
        let has_several = self.format.calls().is_some_and(|calls| calls.next != Gap::default());
        for calls in [&both[..1], &both[1..2], &both[..if has_several { 3 } else { 1 }]] {
            let markup = self.markup(calls).ok_or("no call is read")?;
            for size in [1, 2, 7] {
                let chars: Vec<_> = markup.chars().collect();
                let pieces: Vec<String> = chars.chunks(size).map(String::from_iter).collect();
                let (reply, prose) = self.stream(pieces.iter().map(String::as_str));
                if calls_of(&reply) != calls || !prose.is_empty() {
                    return Err(format!("{markup:?} reads as {prose:?} {:?}", calls_of(&reply)));
                }
            }
        }
        // Python's way to print a list is not JSON, which is all that the XML forms may hold.
        let mut arguments = weather();
        if self
            .markup(&both[1..2])
            .is_some_and(|markup| markup.contains("[{'") && !markup.contains("stops="))
        {
            arguments["stops"] = json!([]);
        }
        let right = [("get", json!({})), ("get-weather", arguments)];
        let markup = self.markup(&right[usize::from(!has_several)..]).ok_or("no call is read")?;
        if !self.allows(&markup) {
            return Err(format!("the grammar refuses {markup:?}"));
        }
        let wrong = [
            json!({"days": 3}),
            json!({"city": "a", "days": 12}),
            json!({"city": "a", "unit": "k"}),
            json!({"city": "a", "exact": "yes"}),
            json!({"city": "a", "mood": "b"}),
        ];
        let wrong = wrong.map(|arguments| ("get-weather", arguments));
        for call in wrong.into_iter().chain([("got", json!({}))]) {
            let markup = self.markup(&[call]).ok_or("no call is read")?;
            if self.allows(&markup) {
                return Err(format!("the grammar allows {markup:?}"));
            }
        }
        Ok(())
    }
}

fn follows(mut grammar: Grammar, text: &str) -> bool {
    text.bytes().all(|byte| grammar.allows(byte.into()) && grammar.accept(byte.into()))
        && grammar.allows(END)
}

fn calls_of(reply: &Message) -> Vec<(&str, Json)> {
    let calls = reply.spans.iter().filter_map(|span| match &span.kind {
        SpanKind::ToolCall(call) => {
            Some((&*call.name, serde_json::from_str(&call.arguments).unwrap()))
        }
        _ => None,
    });
    calls.collect()
}

#[test]
fn a_rendered_call_fits_the_grammar_and_reads_back_however_it_is_split() {
    let (bytes, mut faults) = (Bytes::new(), Vec::new());
    let mut check = |name: &str, asked: Asked| {
        let outcome =
            if asked.prompter.calls_tools() { asked.check() } else { Err("no format".into()) };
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
            controls(&source, "a"),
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
