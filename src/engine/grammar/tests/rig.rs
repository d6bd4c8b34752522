//! A model of bytes, which is asked a question under a template and writes given calls.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use crate::chat::stream::{Phase, Splitter};
use crate::chat::*;
use crate::engine::grammar::{Calling, Grammar};
use crate::sampling::{Mask, TokenId};

pub const END: TokenId = 256;
const QUESTION: &str = "What now?";
/// Strings that a reader could take for another type, trim or unescape.
const ODD_TEXTS: [&str; 10] =
    ["", " ", "\n", "7", "true", "[1]", r#"{"a": 1}"#, "'q'", "a\\n\r\n\t🙂", "x)] </b>"];

/// A token for each byte, and a few control tokens.
pub struct Bytes(pub Arc<Vocabulary>);

impl Bytes {
    pub fn new() -> Self {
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

    pub fn prompter(&self, source: &str) -> Prompter<'_> {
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

pub fn tools() -> Arc<[ToolSpec]> {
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

pub fn asking() -> Conversation {
    let system = Some("Be brief.".into());
    let mut conversation = Conversation { system, tools: tools(), ..Conversation::default() };
    conversation.push(Role::User, QUESTION);
    conversation
}

/// A question, these calls and their results.
pub fn round_of(calls: &[(&str, Json)], result: &str) -> Conversation {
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

pub fn round() -> Conversation {
    round_of(&[("get-weather", weather())], "Sunny, \"21\" <°C>")
}

pub fn window(prompter: &Prompter, mut conversation: Conversation) -> Result<Window, PromptError> {
    conversation.begin_reply(prompter.vocabulary().id());
    Planner { prompter, size: 1 << 20 }.plan(&conversation, 0)
}

/// A model with this template that has been asked a question.
pub struct Asked<'a> {
    pub prompter: Prompter<'a>,
    pub format: ReplyFormat,
    bytes: &'a Bytes,
}

impl<'a> Asked<'a> {
    pub fn new(bytes: &'a Bytes, source: &str) -> Self {
        let prompter = bytes.prompter(source);
        let format = window(&prompter, asking()).map(|window| window.format).unwrap_or_default();
        Self { format, prompter, bytes }
    }

    pub fn calling(&self) -> Calling {
        Calling::new(&self.bytes.0, &asking(), &self.format).unwrap()
    }

    /// The reply that is written in these pieces, and the answer that is shown of it.
    pub fn stream<'p>(&self, pieces: impl Iterator<Item = &'p str>) -> (Message, String) {
        let mut reply = Message::new(None, Role::Assistant, "");
        reply.begin_reply(self.bytes.0.id()).format = self.format.clone();
        let (mut splitter, mut shown) = (Splitter::new(0, false), 0);
        for piece in pieces {
            reply.text += piece;
            splitter.advance(&reply);
            if matches!(splitter.phase(), Phase::Answer { .. } | Phase::Undecided) {
                shown = splitter.prose_end().max(shown);
            }
        }
        if let Some(start) = splitter.calls_start() {
            reply.spans = self.calling().read(&reply.text, start);
        }
        let answer = reply.text.len() - reply.split_reasoning().answer.len();
        let prose = reply.text[answer..shown.max(answer)].to_owned() + &splitter.rest(&reply);
        (reply, prose)
    }

    /// What the template renders for the calls.
    pub fn markup(&self, calls: &[(&str, Json)]) -> Option<String> {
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
    pub fn allows(&self, markup: &str) -> bool {
        let empty = Message::new(None, Role::Assistant, "");
        self.calling().forced_grammar(&empty, true).is_some_and(|grammar| follows(grammar, markup))
    }

    pub fn check(&self) -> Result<(), String> {
        let both = [("get", json!({})), ("get-weather", weather()), ("get", json!({}))];
        let has_several = self.format.calls().is_some_and(|calls| calls.next != Gap::default());
        let odd = ODD_TEXTS.map(|city| [("get-weather", json!({"city": city, "days": 1}))]);
        let several = [&both[..2], &both[1..]].into_iter().filter(|_| has_several);
        for calls in both[..2].chunks(1).chain(several).chain(odd.iter().map(|call| &call[..])) {
            let markup = self.markup(calls).ok_or(format!("{calls:?} is not read"))?;
            for size in [1, 7] {
                let chars: Vec<_> = markup.chars().collect();
                let pieces: Vec<String> = chars.chunks(size).map(String::from_iter).collect();
                let (reply, prose) = self.stream(pieces.iter().map(String::as_str));
                if calls_of(&reply) != calls || !prose.is_empty() {
                    return Err(format!("{markup:?} reads as {prose:?} {:?}", calls_of(&reply)));
                }
            }
        }
        // Where nothing is escaped, the grammar takes a quote before a comma for the string's end.
        let mut arguments = weather();
        arguments["city"] = arguments["city"].as_str().unwrap().replace(',', "").into();
        // Python's way to print a list is not JSON, which is all that the XML forms may hold.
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

pub fn follows(mut grammar: Grammar, text: &str) -> bool {
    text.bytes().all(|byte| grammar.allows(byte.into()) && grammar.accept(byte.into()))
        && grammar.allows(END)
}

pub fn calls_of(reply: &Message) -> Vec<(&str, Json)> {
    let calls = reply.spans.iter().filter_map(|span| match &span.kind {
        SpanKind::ToolCall(call) => {
            Some((&*call.name, serde_json::from_str(&call.arguments).unwrap()))
        }
        _ => None,
    });
    calls.collect()
}
