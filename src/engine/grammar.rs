//! llama.cpp's grammar engine, as a mask for the sampler.
#![allow(unsafe_code)]

use std::ffi::CString;

use llama_cpp_2::sampling::LlamaSampler;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token::data::LlamaTokenData;
use llama_cpp_2::token::data_array::LlamaTokenDataArray;
use llama_cpp_sys_2 as sys;
use serde_json::Value;

use super::backend;
use super::model::Model;
use super::protocol::Constraint;
use super::stderr::capturing_stderr;
use crate::chat::ReplyFormat;
use crate::sampling::{Mask, TokenId};

/// llama.cpp parses by recursion, so both the size and the nesting are limited.
const MOST_BYTES: usize = 1 << 20;
const DEEPEST: usize = 256;
/// llama.cpp's time grows with the square of an object's optional properties.
const MOST_PROPERTIES: usize = 500;

pub(super) struct Grammar(LlamaSampler);

impl Grammar {
    pub fn new(model: &Model, constraint: &Constraint, _: &ReplyFormat) -> Result<Self, String> {
        let source = &match constraint {
            Constraint::Gbnf(source) => source.clone(),
            Constraint::JsonSchema(schema) => from_json_schema(schema)?,
        };
        parse(source, || LlamaSampler::grammar(&model.llama, source, "root")).map(Self)
    }

    /// Whether the grammar allowed `token`; if so, it has moved past it.
    pub fn accept(&mut self, token: TokenId) -> bool {
        self.allows(token) && self.0.try_accept(LlamaToken(token as i32)).is_ok()
    }

    fn masked(&mut self, logits: impl Iterator<Item = (TokenId, f32)>) -> Vec<LlamaTokenData> {
        let data = logits.map(|(id, logit)| LlamaTokenData::new(LlamaToken(id as i32), logit, 0.0));
        let mut candidates = LlamaTokenDataArray::from_iter(data, false);
        self.0.apply(&mut candidates);
        candidates.data
    }
}

impl Mask for Grammar {
    fn allows(&mut self, token: TokenId) -> bool {
        self.masked([(token, 0.0)].into_iter()).iter().all(|data| data.logit().is_finite())
    }

    fn apply(&mut self, logits: &mut [f32]) {
        for data in self.masked((0..).zip(logits.iter().copied())) {
            logits[data.id().0 as usize] = data.logit();
        }
    }
}

/// Checks GBNF before any model has loaded.
pub fn check(source: &str) -> Result<(), String> {
    backend::init();
    let checked = parse(source, || {
        let source = CString::new(source).map_err(|_| "it holds a NUL character")?;
        // SAFETY: both are C strings, and llama.cpp's parser allows a null vocabulary.
        let sampler = unsafe {
            sys::llama_sampler_init_grammar(std::ptr::null(), source.as_ptr(), c"root".as_ptr())
        };
        if sampler.is_null() {
            return Err("it has no rules");
        }
        // SAFETY: it was just made, and is not used again.
        unsafe { sys::llama_sampler_free(sampler) };
        Ok(())
    });
    // A token named in the grammar can only be looked up once there is a model.
    checked.or_else(|error| if error.contains("no vocab") { Ok(()) } else { Err(error) })
}

pub fn from_json_schema(schema: &str) -> Result<String, String> {
    backend::init();
    if schema.len() > MOST_BYTES {
        return Err(format!("the JSON schema is over {MOST_BYTES} bytes; simplify it"));
    }
    let json = serde_json::from_str(schema)
        .map_err(|error| format!("the JSON schema is not valid JSON: {error}"))?;
    if most_properties(&json) > MOST_PROPERTIES {
        return Err(format!(
            "an object in the JSON schema has over {MOST_PROPERTIES} properties; nest some of them"
        ));
    }
    let (grammar, _) = capturing_stderr(|| llama_cpp_2::json_schema_to_grammar(schema));
    let grammar = grammar.map_err(|_| {
        "llama.cpp cannot turn this JSON schema into a grammar; check its `type`, `pattern` and `$ref` values"
    })?;
    check(&grammar).map(|()| grammar)
}

fn most_properties(schema: &Value) -> usize {
    let own = schema["properties"].as_object().map_or(0, |properties| properties.len());
    let items = schema.as_array().into_iter().flatten();
    let fields = schema.as_object().into_iter().flat_map(|fields| fields.values());
    items.chain(fields).map(most_properties).fold(own, usize::max)
}

/// Runs llama.cpp's parser, and turns its complaint into one line that says where.
fn parse<T, E: ToString>(source: &str, run: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    if source.len() > MOST_BYTES || nesting(source) > DEEPEST {
        return Err(format!(
            "the grammar is over {MOST_BYTES} bytes or {DEEPEST} parentheses deep; simplify it"
        ));
    }
    if source.trim().is_empty() {
        return Err("the grammar is empty; start it with `root ::=`".into());
    }
    let (result, printed) = capturing_stderr(|| backend::with_reason(run));
    result.map_err(|logged| {
        let complaint =
            printed.split_once("error parsing grammar: ").map(|(_, complaint)| complaint);
        let complaint = complaint.and_then(|text| text.strip_suffix(&format!("\n\n{source}\n")));
        format!("bad grammar{}", locate(source, complaint.unwrap_or(&logged)))
    })
}

/// llama.cpp marks the place by quoting all the text that follows it, or names a rule.
fn locate(source: &str, complaint: &str) -> String {
    let mut quotes =
        complaint.match_indices(" at ").map(|(at, _)| (&complaint[..at], &complaint[at + 4..]));
    let (reason, offset) = match quotes.find(|(_, rest)| source.ends_with(rest)) {
        Some((reason, rest)) => (reason, Some(source.len() - rest.len())),
        None if complaint.contains("end of input") => (complaint, Some(source.trim_end().len())),
        None if complaint.starts_with("Undefined") => {
            (complaint, complaint.split('\'').nth(1).and_then(|rule| source.find(rule)))
        }
        None => (complaint, None),
    };
    let place = offset.map_or(String::new(), |offset| {
        let before = &source[..offset];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        format!(" at line {}, column {column}", before.matches('\n').count() + 1)
    });
    format!("{place}: {}", reason.lines().next().unwrap_or_default())
}

/// The depth of parentheses, leaving out those in literals, classes, tokens and comments.
fn nesting(source: &str) -> usize {
    let (mut bytes, mut depth, mut deepest) = (source.bytes(), 0_usize, 0);
    // The bytes that would end the stretch being skipped, and whether it has escapes.
    let mut skipping: Option<(&[u8], bool)> = None;
    while let Some(byte) = bytes.next() {
        match (skipping, byte) {
            (Some((_, true)), b'\\') => drop(bytes.next()),
            (Some((ends, _)), _) => skipping = skipping.filter(|_| !ends.contains(&byte)),
            (None, b'"') => skipping = Some((b"\"", true)),
            (None, b'[') => skipping = Some((b"]", true)),
            (None, b'<') => skipping = Some((b">", false)),
            (None, b'#') => skipping = Some((b"\r\n", false)),
            (None, b'(') => depth += 1,
            (None, b')') => depth = depth.saturating_sub(1),
            (None, _) => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_say_where() {
        for (source, expected) in [
            ("root ::= item\nitem := \"a at b\"\n", "at line 2, column 6: expecting ::="),
            ("root ::= (\"a\"", "at line 1, column 14: expecting ')'"),
            ("root ::= \"a", "at line 1, column 12: unexpected end of input"),
            ("root ::= \"a\" rest", "at line 1, column 14: Undefined rule identifier 'rest'"),
            ("start ::= \"a\"", "'root'"),
            ("root ::= root \"a\"", "left recursion"),
        ] {
            let error = check(source).unwrap_err();
            assert!(error.contains(expected) && !error.contains('\n'), "{error}");
        }
    }

    #[test]
    fn only_real_parentheses_count_as_nesting() {
        for level in ["(", r#"(")""#, r#"("\")""#, r"([\])]", "(# )\n", "(<)>"] {
            let deep = format!("root ::= {}", level.repeat(100_000));
            assert!(check(&deep).unwrap_err().contains("deep"), "{level}");
        }
        assert_eq!(check(&format!("root ::= \"{}\"", "(".repeat(1000))), Ok(()));
    }

    #[test]
    fn a_schema_becomes_a_grammar_or_says_why_not() {
        assert!(from_json_schema(r#"{"type": "integer"}"#).unwrap().contains("root"));
        assert!(from_json_schema("{\n\"type\" 1}").unwrap_err().contains("line 2"));
        assert!(from_json_schema(r#"{"type": "colour"}"#).unwrap_err().contains("`type`"));
    }
}
