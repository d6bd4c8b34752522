//! A JSON schema for a server, which may enforce only a part of it without saying so.

use anyhow::{Context, Result, anyhow, bail};
use boon::{CompileError, Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use serde_json::{Value, json};

const SCHEMA_URL: &str = "nkeep:///schema";
const NEGATION_URL: &str = "nkeep:///negation";
/// Finding the place of a mismatch tries every alternative at every level of the reply.
const DEEPEST_EXPLAINED: usize = 6;

pub struct Schema {
    for_server: Value,
    compiled: Schemas,
    root: SchemaIndex,
    /// Under `not` the validator leaves an alternative at its first mismatch. Otherwise each level
    /// of a recursive schema would multiply its time.
    negation: SchemaIndex,
}

impl Schema {
    pub fn new(source: &str) -> Result<Self> {
        let mut schema: Value =
            serde_json::from_str(source).context("the JSON schema is not valid JSON")?;
        if schema == json!({}) {
            // As for a local model, and in llama.cpp.
            schema = json!({"type": "object"});
        }
        let (mut compiler, mut compiled) = (Compiler::new(), Schemas::new());
        // The default loader would read the files that a `$ref` names.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler.enable_format_assertions();
        let unusable = |error: CompileError| {
            let reason = format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" ");
            anyhow!("a reply cannot be checked against the JSON schema ({reason}); change it")
        };
        let mut compile = |url: &str, json: Value| {
            compiler.add_resource(url, json).map_err(unusable)?;
            compiler.compile(url, &mut compiled).map_err(unusable)
        };
        let root = compile(SCHEMA_URL, schema.clone())?;
        let negation = compile(NEGATION_URL, json!({"not": {"$ref": SCHEMA_URL}}))?;
        spell_out_patterns(&mut schema);
        Ok(Self { for_server: schema, compiled, root, negation })
    }

    pub fn for_server(&self) -> &Value {
        &self.for_server
    }

    pub fn check(&self, answer: &str) -> Result<()> {
        let fault = match serde_json::from_str(answer) {
            Err(_) => "the reply is not JSON".to_owned(),
            Ok(mut value) => {
                let depth = shallow_first(&mut value);
                if self.compiled.validate(&value, self.negation).is_err() {
                    return Ok(());
                }
                let mismatch = (depth <= DEEPEST_EXPLAINED).then(|| self.first_mismatch(&value));
                mismatch.flatten().unwrap_or_else(|| "the reply does not match it".into())
            }
        };
        bail!(
            "the server did not enforce the JSON schema ({fault}); \
             simplify the schema, or use a local model"
        )
    }

    fn first_mismatch(&self, value: &Value) -> Option<String> {
        let all = self.compiled.validate(value, self.root).err()?;
        let first = std::iter::successors(Some(&all), |error| error.causes.first()).last()?;
        Some(format!("at '{}': {}", first.instance_location, first.kind))
    }
}

/// Moves each object's flat members to its front, where they rule out an alternative before it is
/// followed down. Returns the value's depth.
fn shallow_first(value: &mut Value) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter_mut().map(shallow_first).max(),
        Value::Object(members) => {
            let mut sorted: Vec<_> = std::mem::take(members)
                .into_iter()
                .map(|(name, mut member)| (shallow_first(&mut member), (name, member)))
                .collect();
            sorted.sort_by_key(|(depth, _)| *depth);
            let deepest = sorted.last().map(|(depth, _)| *depth);
            members.extend(sorted.into_iter().map(|(_, member)| member));
            deepest
        }
        _ => None,
    };
    deepest.map_or(0, |depth| depth + 1)
}

fn spell_out_patterns(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(spell_out_patterns),
        Value::Object(members) => {
            for (name, member) in members {
                match member {
                    Value::String(pattern) if name == "pattern" => *pattern = spell_out(pattern),
                    _ => spell_out_patterns(member),
                }
            }
        }
        _ => {}
    }
}

/// llama.cpp, which ollama uses too, accepts any string for a pattern that has `\d`, `\w` or `\s`.
fn spell_out(pattern: &str) -> String {
    let (mut plain, mut chars, mut in_class) = (String::new(), pattern.chars(), false);
    while let Some(c) = chars.next() {
        if c != '\\' {
            in_class = c == '[' || (in_class && c != ']');
            plain.push(c);
            continue;
        }
        let escaped = chars.next();
        let members = match escaped {
            Some('d') => "0-9",
            Some('w') => "A-Za-z0-9_",
            // Its grammar would let the other spaces into the JSON string unescaped.
            Some('s') => " ",
            _ => {
                plain.extend(std::iter::once(c).chain(escaped));
                continue;
            }
        };
        plain += &if in_class { members.to_owned() } else { format!("[{members}]") };
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shorthand_classes_are_spelled_out() {
        assert_eq!(spell_out(r"^\d{2}[\w.]\s\\d\[\d$"), r"^[0-9]{2}[A-Za-z0-9_.][ ]\\d\[[0-9]$");
    }

    #[test]
    fn a_deep_reply_to_a_recursive_schema_is_judged() {
        let operation = |op| {
            let properties = json!({"left": {"$ref": "#/$defs/e"}, "op": {"const": op}});
            json!({"type": "object", "properties": properties})
        };
        let choices = json!([operation("+"), operation("-"), operation("*"), {"type": "integer"}]);
        let source = json!({"$ref": "#/$defs/e", "$defs": {"e": {"anyOf": choices}}});
        let schema = Schema::new(&source.to_string()).unwrap();
        let nested = |leaf| (0..60).fold(leaf, |left, _| json!({"left": left, "op": "*"}));
        assert!(schema.check(&nested(json!(1)).to_string()).is_ok());
        assert!(schema.check(&nested(json!("one")).to_string()).is_err());
    }

    #[test]
    fn a_reference_reads_no_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{}").unwrap();
        let source = json!({"$ref": format!("file://{}", file.path().display())});
        assert!(Schema::new(&source.to_string()).is_err());
    }
}
