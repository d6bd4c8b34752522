//! Holds a reply to a JSON schema, with llguidance.

use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::{JsonCompileOptions, ParserFactory};

use super::guided::{self, Guided};
use super::schema;
use crate::chat::Vocabulary;

/// Enough to indent, and too little for a model to lose itself in.
pub const WHITESPACE: &str = r" |\n{1,2}[ \t]{0,40}";

pub fn matcher(vocabulary: &Arc<Vocabulary>, schema: &str) -> Result<Guided, String> {
    let matcher = compile(&*guided::factory_for(vocabulary)?, schema)?;
    Ok(Guided::new(matcher, vocabulary, Vec::new()))
}

/// Checks a JSON schema before any model has loaded.
pub fn check_schema(schema: &str) -> Result<(), String> {
    compile(&guided::byte_factory()?, schema).map(drop)
}

fn compile(factory: &ParserFactory, source: &str) -> Result<llguidance::Matcher, String> {
    let mut schema = schema::read(source)?;
    let whitespace_pattern = Some(WHITESPACE.into());
    JsonCompileOptions { whitespace_pattern, ..JsonCompileOptions::default() }
        .apply_to(&mut schema);
    let compiled =
        guided::compile(factory, TopLevelGrammar::from_json_schema(schema), source.len());
    compiled.map_err(|reason| {
        let advice = if reason.contains("oneOf") {
            return "the JSON schema has a `oneOf` whose choices may overlap, which cannot be \
                    enforced; use `anyOf`, or give each choice a required `const`"
                .into();
        } else if reason.contains("NoExtensionBias") {
            return "no value fits the JSON schema; check for a `$ref` that leads only to itself"
                .into();
        } else if reason.contains("regex") && !reason.contains("range:") {
            "change its `pattern`"
        } else {
            "change or remove that part"
        };
        format!("the JSON schema cannot be enforced: {reason}; {advice}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::TokenKind;
    use crate::engine::grammar::Matcher;
    use crate::sampling::{Mask, TokenId};

    const END: TokenId = 256;
    const CONTROL: TokenId = 257;

    fn matcher(schema: &str) -> Guided {
        let bytes = (0..=255).map(|byte| (vec![byte], TokenKind::Text));
        let markers = [(b"</s>".into(), TokenKind::End), (b"<x>".into(), TokenKind::Control)];
        super::matcher(&Arc::new(Vocabulary::new(bytes.chain(markers))), schema).unwrap()
    }

    fn follow(matcher: &mut Guided, text: &str) -> bool {
        text.bytes().all(|byte| matcher.allows(byte.into()) && matcher.accept(byte.into()))
    }

    #[test]
    fn a_schema_takes_what_fits_and_nothing_else() {
        let pair = r#""properties": {"a": {"type": "integer"}}, "required": ["a"]"#;
        let pet = |name| {
            format!(r#"{{"properties": {{"is": {{"const": "{name}"}}}}, "required": ["is"]}}"#)
        };
        let pets = format!(
            r##"{{"oneOf": [{{"$ref": "#/$defs/c"}}, {{"$ref": "#/$defs/d"}}], "$defs": {{"c": {}, "d": {}}}}}"##,
            pet("cat"),
            pet("dog")
        );
        for (schema, right, wrong) in [
            (r#"{"type": "string", "pattern": "^\\d{5}$"}"#, r#""12345""#, r#""Pink""#),
            (r#"{"pattern": "^[\\w.-]+\\s\\D$"}"#, r#""a.b c""#, "1"),
            (r#"{"type": "number", "minimum": 0.5, "maximum": 2}"#, "1.5", "2.5"),
            (r#"{"type": "integer"}"#, "-1234567890123456", "123456789012345678"),
            (r#"{"type": "integer", "minimum": -9223372036854775808, "maximum": 9}"#, "-70", "10"),
            (r#"{"minimum": -1.7e308, "maximum": 1.7e308}"#, "0.5", "null"),
            (r#"{"format": "date"}"#, r#""2024-02-29""#, r#""2024-13-01""#),
            (
                r#"{"format": "uuid4"}"#,
                r#""00000000-0000-4000-8000-000000000000""#,
                r#""00000000-0000-1000-8000-000000000000""#,
            ),
            ("\u{feff}{}", r#"{"a": [1, "é"]}"#, r#""a""#),
            (&format!("{{{pair}}}"), "{\n  \"a\": 1\n}", r#"{"a": 1, "b": 2}"#),
            (&format!(r#"{{{pair}, "additionalProperties": true}}"#), r#"{"a":1,"b":2}"#, "{}"),
            (
                &format!(r#"{{"allOf": [{{{pair}}}, {}]}}"#, pet("cat")),
                r#"{"a":1,"is":"cat"}"#,
                r#"{"a":1}"#,
            ),
            (
                r#"{"properties": {"not": {"const": {"if": 1}}}, "required": ["b"]}"#,
                r#"{"not":{"if":1},"b":1}"#,
                "{}",
            ),
            (
                r#"{"$schema": "http://json-schema.org/draft-04/schema#", "prefixItems": [{"const": 1}]}"#,
                "[1]",
                "[2]",
            ),
            (&pets, r#"{"is":"dog"}"#, r#"{"is":"cow"}"#),
        ] {
            assert_eq!(check_schema(schema), Ok(()), "{schema}");
            let takes = |text| {
                let mut matcher = matcher(schema);
                follow(&mut matcher, text) && matcher.allows(END)
            };
            assert!(takes(right), "{schema} refuses {right}");
            assert!(!takes(wrong), "{schema} takes {wrong}");
        }
    }

    #[test]
    fn whitespace_runs_out_everywhere() {
        let text = r#"{"a":[1,2]}"#;
        for at in (0..=text.len()).filter(|at| !(2..=3).contains(at)) {
            for space in [" ", "\n", "\t", "\r", "\n ", " \n"] {
                let mut matcher = matcher("{}");
                assert!(follow(&mut matcher, &text[..at]));
                assert!(!follow(&mut matcher, &space.repeat(50)), "{space:?} at {at}");
            }
        }
    }

    #[test]
    fn a_string_holds_no_control_token() {
        let mut matcher = matcher(r#"{"type": "string"}"#);
        assert!(follow(&mut matcher, "\"a"));
        assert!(
            [END, CONTROL, 255].into_iter().all(|id| !matcher.allows(id) && !matcher.accept(id))
        );
        assert!(follow(&mut matcher, "\"") && matcher.allows(END));
    }

    /// Tracking each choice separately would take 4^200 steps.
    #[test]
    fn a_recursive_schema_goes_to_any_depth() {
        let branches = ["+", "-", "*", "/"].map(|op| {
            let fields = format!(r##""left": {{"$ref": "#"}}, "op": {{"const": "{op}"}}"##);
            format!(r#"{{"properties": {{{fields}}}, "required": ["left", "op"]}}"#)
        });
        let schema = format!(r#"{{"anyOf": [{}, {{"type": "integer"}}]}}"#, branches.join(","));
        let text = r#"{"left":"#.repeat(200) + "1" + &r#","op":"*"}"#.repeat(200);
        let mut matcher = matcher(&schema);
        assert!(follow(&mut matcher, &text) && matcher.allows(END));
    }

    #[test]
    fn what_cannot_be_enforced_is_refused_by_name() {
        for (schema, named) in [
            ("{\n\"type\" 1}", "line 2"),
            ("[]", "object"),
            (r#"{"type": "colour"}"#, "colour"),
            (r#"{"items": {"type": "string", "format": "phone"}}"#, "`phone` at /items"),
            (r#"{"type": "integer", "format": "int8"}"#, "`int8`"),
            (r#"{"type": "array", "uniqueItems": true}"#, "`uniqueItems`"),
            (r#"{"$defs": {"a": {"not": {}}}}"#, "`not` at /$defs/a"),
            (r#"{"properties": {"a": {"maxlength": 3}}}"#, "maxLength"),
            (r#"{"x-guidance": {"lenient": true}}"#, "`x-guidance`"),
            (r#"{"prefixItems": [{}], "additionalItems": false}"#, "`additionalItems`"),
            (r#"{"oneOf": [{"type": "integer"}, {"type": "number"}]}"#, "`oneOf`"),
            (r#"{"pattern": "^(?=a)b$"}"#, "`pattern`"),
            (r#"{"pattern": "^(a)\\1$"}"#, "`pattern`"),
            (r#"{"$ref": "other.json"}"#, "other.json"),
            (r##"{"$ref": "#/$defs/none"}"##, "none"),
            (r##"{"$ref": "#"}"##, "no value fits"),
            (r#"{"enum": [[-9223372036854775808]]}"#, "huge number in `enum`"),
            (r#"{"type": "integer", "minimum": 2, "maximum": 1}"#, "minimum"),
        ] {
            let error = check_schema(schema).expect_err(schema);
            assert!(error.contains(named) && !error.contains('\n'), "{error}");
        }
    }

    #[test]
    fn a_long_chain_of_references_does_not_overflow_the_stack() {
        let link = |n| format!(r##""{n}":{{"items":{{"$ref":"#/$defs/{}"}}}},"##, n + 1);
        let links: String = (0..3000).map(link).collect();
        let schema = format!(r##"{{"$ref":"#/$defs/0","$defs":{{{links}"3000":{{}}}}}}"##);
        assert_eq!(check_schema(&schema), Ok(()));
    }
}
