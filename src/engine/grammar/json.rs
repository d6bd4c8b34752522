//! Holds a reply to a JSON schema, with llguidance.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, SimpleVob, TokEnv, TokRxInfo, TokTrie};
use llguidance::{JsonCompileOptions, ParserFactory};

use super::{Matcher, schema};
use crate::chat::{TokenKind, Vocabulary};
use crate::sampling::{Mask, TokenId};

/// Enough to indent, and too little for a model to lose itself in.
const WHITESPACE: &str = r" |\n{1,2}[ \t]{0,40}";

/// The token trie of the last model that needed one. A large vocabulary's takes a while to build.
static LAST_TRIE: Mutex<Option<(Weak<Vocabulary>, Arc<ParserFactory>)>> = Mutex::new(None);

pub struct JsonMatcher {
    matcher: llguidance::Matcher,
    vocabulary: Arc<Vocabulary>,
    /// The tokens that may come next, once they are known.
    allowed: Option<SimpleVob>,
    failure: Option<String>,
}

impl JsonMatcher {
    pub fn new(vocabulary: &Arc<Vocabulary>, schema: &str) -> Result<Self, String> {
        let matcher = compile(&*factory_for(vocabulary)?, schema)?;
        Ok(Self { matcher, vocabulary: vocabulary.clone(), allowed: None, failure: None })
    }

    fn fail(&mut self, error: &anyhow::Error) {
        let advice = "simplify its patterns or its `anyOf`s";
        self.failure =
            Some(format!("the JSON schema cannot be followed: {}; {advice}", reason(error)));
    }
}

impl Matcher for JsonMatcher {
    fn accept(&mut self, token: TokenId) -> bool {
        if !is_text(self.vocabulary.piece(token), self.vocabulary.kind(token)) {
            return self.allows(token);
        }
        self.allowed = None;
        let consumed = self.matcher.try_consume_tokens(&[token]);
        consumed.inspect_err(|error| self.fail(error)).is_ok_and(|count| count == 1)
    }

    fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }
}

impl Mask for JsonMatcher {
    fn allows(&mut self, token: TokenId) -> bool {
        if self.allowed.is_none() && self.failure.is_none() {
            self.allowed =
                self.matcher.compute_mask_or_eos().inspect_err(|error| self.fail(error)).ok();
        }
        let ends = self.vocabulary.kind(token) == TokenKind::End;
        let token = if ends { end_token(&self.vocabulary) } else { token };
        self.allowed.as_ref().is_some_and(|allowed| allowed.is_allowed(token))
    }

    fn apply(&mut self, logits: &mut [f32]) {
        for (token, logit) in (0..).zip(logits) {
            if !self.allows(token) {
                *logit = f32::NEG_INFINITY;
            }
        }
    }
}

/// Checks a JSON schema before any model has loaded.
pub fn check_schema(schema: &str) -> Result<(), String> {
    compile(&factory(&ApproximateTokEnv::single_byte_env())?, schema).map(drop)
}

fn compile(factory: &ParserFactory, source: &str) -> Result<llguidance::Matcher, String> {
    let mut schema = schema::read(source)?;
    let whitespace_pattern = Some(WHITESPACE.into());
    JsonCompileOptions { whitespace_pattern, ..JsonCompileOptions::default() }
        .apply_to(&mut schema);
    let compile = || {
        let parser = factory.create_parser(TopLevelGrammar::from_json_schema(schema))?;
        let mut matcher = llguidance::Matcher::new(Ok(parser));
        matcher.compute_mask_or_eos().map(|_| matcher)
    };
    // llguidance follows a chain of `$ref`s by recursion.
    let thread = std::thread::Builder::new().stack_size((8 << 20) + 256 * source.len());
    let compiled = std::thread::scope(|scope| {
        let outcome = thread.spawn_scoped(scope, compile)?.join();
        outcome.unwrap_or_else(|_| Err(anyhow::anyhow!("llguidance failed on it")))
    });
    compiled.map_err(|error| {
        let reason = reason(&error);
        let advice = if reason.contains("oneOf") {
            return "the JSON schema has a `oneOf` whose choices may overlap, which cannot be \
                    enforced; use `anyOf`, or give each choice a required `const`"
                .into();
        } else if reason.contains("regex") && !reason.contains("range:") {
            "change its `pattern`"
        } else {
            "change or remove that part"
        };
        format!("the JSON schema cannot be enforced: {reason}; {advice}")
    })
}

/// llguidance's complaint, on one line.
fn reason(error: &anyhow::Error) -> String {
    let text = format!("{error:#}");
    let words: Vec<_> =
        text.split_whitespace().filter(|word| !word.chars().all(|c| c == '^')).collect();
    words.join(" ").chars().take(400).collect()
}

fn factory_for(vocabulary: &Arc<Vocabulary>) -> Result<Arc<ParserFactory>, String> {
    let mut last = LAST_TRIE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, factory)) =
        last.as_ref().filter(|(of, _)| of.as_ptr() == Arc::as_ptr(vocabulary))
    {
        return Ok(factory.clone());
    }
    // llguidance never allows an empty token.
    let mut pieces: Vec<Vec<u8>> = vocabulary
        .tokens()
        .map(|(_, piece, kind)| if is_text(piece, kind) { piece.into() } else { Vec::new() })
        .collect();
    pieces.push([&[TokTrie::SPECIAL_TOKEN_MARKER], &b"<end>"[..]].concat());
    let trie = TokTrie::from(&TokRxInfo::new(pieces.len() as u32, end_token(vocabulary)), &pieces);
    let factory = Arc::new(factory(&(Arc::new(ApproximateTokEnv::new(trie)) as TokEnv))?);
    tracing::debug!(tokens = vocabulary.size(), "built the token trie");
    *last = Some((Arc::downgrade(vocabulary), factory.clone()));
    Ok(factory)
}

fn factory(tokens: &TokEnv) -> Result<ParserFactory, String> {
    let mut factory = ParserFactory::new_simple(tokens).map_err(|error| reason(&error))?;
    // Its verbose errors quote the reply.
    factory.quiet().limits_mut().verbose_errors = false;
    Ok(factory)
}

/// One token past the vocabulary stands for all that end a reply.
fn end_token(vocabulary: &Vocabulary) -> TokenId {
    vocabulary.size() as TokenId
}

fn is_text(piece: &[u8], kind: TokenKind) -> bool {
    matches!(kind, TokenKind::Text | TokenKind::Added)
        && !piece.is_empty()
        && !piece.contains(&TokTrie::SPECIAL_TOKEN_MARKER)
}

#[cfg(test)]
mod tests {
    use super::*;

    const END: TokenId = 256;
    const CONTROL: TokenId = 257;

    fn matcher(schema: &str) -> JsonMatcher {
        let bytes = (0..=255).map(|byte| (vec![byte], TokenKind::Text));
        let markers = [(b"</s>".into(), TokenKind::End), (b"<x>".into(), TokenKind::Control)];
        JsonMatcher::new(&Arc::new(Vocabulary::new(bytes.chain(markers))), schema).unwrap()
    }

    fn follow(matcher: &mut JsonMatcher, text: &str) -> bool {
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

    /// Following each choice apart would take 4^200 steps.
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
            (r##"{"$ref": "#"}"##, "cannot be enforced"),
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
