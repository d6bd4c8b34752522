//! Damaged grammars, schemas and calls.

use rand::seq::IndexedRandom;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value as Json, json};

use super::families::families;
use super::rig::*;
use crate::chat::*;
use crate::engine::grammar::{Calling, Grammar, check, json};
use crate::fuzz;
use crate::sampling::Mask;

/// What a model that takes random bytes writes. `None` if it has not ended after a while.
fn babble(mut grammar: Grammar, rng: &mut Xoshiro256PlusPlus) -> Option<String> {
    let mut text = Vec::new();
    while !grammar.allows(END) {
        // Half of the time it would rather close something.
        let liked = *[&b"\"]}<,"[..], b"\"]}[{:,-.0159aeflnrtu"].choose(rng)?;
        let mut allowed = |bytes: &mut dyn Iterator<Item = u8>| {
            Vec::from_iter(bytes.filter(|&byte| grammar.allows(byte.into()))).choose(rng).copied()
        };
        let byte = allowed(&mut liked.iter().copied()).or_else(|| allowed(&mut (0..=255)))?;
        text.push(byte);
        (grammar.accept(byte.into()) && text.len() < 400).then_some(())?;
    }
    String::from_utf8(text).ok()
}

fn schema() -> Json {
    json!({"type": "object", "required": ["a", "b", "c", "d", "e"], "properties": {
        "a": {"type": "integer", "minimum": 1, "exclusiveMaximum": 90, "multipleOf": 3},
        "b": {"type": "string", "pattern": "^[a-f]+$", "minLength": 2, "maxLength": 4},
        "c": {"type": "array", "prefixItems": [{"const": 1}], "items": {"$ref": "#/$defs/n"}, "minItems": 2, "maxItems": 3},
        "d": {"oneOf": [{"enum": ["x", 2]}, {"type": ["boolean", "null"]}]},
        "e": {"anyOf": [{"type": "number", "maximum": 0.5}, {"$ref": "#/$defs/n"}]},
    }, "$defs": {"n": {"type": "object", "properties": {"n": {"$ref": "#/$defs/n"}}, "additionalProperties": false}}})
}

/// `None` if the validator does not take it for a schema.
fn is_valid(value: &Json, schema: &Json) -> Option<bool> {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("nkeep:///schema", schema.clone()).ok()?;
    let root = compiler.compile("nkeep:///schema", &mut schemas).ok()?;
    Some(schemas.validate(value, root).is_ok())
}

#[test]
fn a_damaged_schema_is_refused_or_allows_only_what_it_should() {
    let (bytes, mut rng, mut checked) = (Bytes::new(), fuzz::rng(), 0);
    for _ in fuzz::rounds(150) {
        let schema = fuzz::damaged_json(&mut rng, &schema());
        match json::matcher(&bytes.0, &schema.to_string()) {
            Err(why) => assert!(!why.contains('\n') && !why.contains("panic"), "{schema}: {why}"),
            Ok(matcher) => {
                let text = babble(Grammar(Box::new(matcher)), &mut rng);
                // A number may be too large for a float.
                let Some(Ok(value)) = text.as_deref().map(serde_json::from_str) else { continue };
                assert_ne!(is_valid(&value, &schema), Some(false), "{schema} allows {text:?}");
                checked += 1;
            }
        }
    }
    assert!(checked > 20, "{checked}");
}

#[test]
fn a_tool_with_a_damaged_schema_can_still_be_called() {
    let (bytes, mut rng) = (Bytes::new(), fuzz::rng());
    let all =
        Vec::from_iter(families().iter().map(|(_, source)| Asked::new(&bytes, source).format));
    for round in fuzz::rounds(30) {
        let parameters = fuzz::damaged_json(&mut rng, &schema());
        let tool = ToolSpec { name: "get".into(), description: String::new(), parameters };
        let conversation = Conversation { tools: [tool.clone()].into(), ..asking() };
        let calling = Calling::new(&bytes.0, &conversation, &all[round % all.len()]).unwrap();
        let grammar = calling.forced_grammar(&Message::new(None, Role::Assistant, ""), false);
        let Some(text) = babble(grammar.expect("a grammar"), &mut rng) else { continue };
        assert!(!calling.read(&text, 0).is_empty(), "{} gives {text:?}", tool.parameters);
    }
}

#[test]
fn damaged_calls_are_read_as_whole_calls_or_as_none() {
    let (bytes, mut rng) = (Bytes::new(), fuzz::rng());
    let arguments =
        json!({"city": "é \"a\", b=\\u", "stops": [{"at": -1.5, "via": {}}], "exact": true});
    for (_, source) in families() {
        let asked = Asked::new(&bytes, &source);
        let markup = asked.markup(&[("get-weather", arguments.clone())]).unwrap().repeat(2);
        for _ in fuzz::rounds(50) {
            let text =
                String::from_utf8_lossy(&fuzz::damaged(&mut rng, markup.as_bytes())).into_owned();
            let (reply, _) = asked.stream(text.split_inclusive(['<', '"', 'é']));
            assert!(reply.spans.iter().all(|span| text.get(span.range.clone()).is_some()));
            assert!(reply.spans.is_sorted_by(|a, b| a.range.end <= b.range.start), "{text}");
            assert!(calls_of(&reply).iter().all(|(name, it)| !name.is_empty() && it.is_object()));
        }
    }
}

#[test]
fn any_gbnf_is_taken_or_refused_on_one_line() {
    let pieces = [
        "\"a\"",
        "\"",
        "[a-é]",
        "[^",
        "]",
        "(",
        ")",
        "|",
        "*",
        "?",
        "{2,3}",
        "{99999999999}",
        "{3,1}",
        "{",
        "\\",
        "\\x",
        "\\U0011",
        " root",
        " b",
        "\nb ::= ",
        "#",
        "\r\n",
        ".",
        "!",
        "<[5]>",
        "<",
        " at ",
    ];
    let (mut rng, mut taken) = (fuzz::rng(), 0);
    for _ in fuzz::rounds(500) {
        let source = format!("root ::= {}", fuzz::text(&mut rng, &pieces, 6));
        match check(&source) {
            Ok(()) => taken += 1,
            Err(why) => assert_eq!(why.lines().count(), 1, "{source:?}"),
        }
    }
    assert!(taken > 20);
}
