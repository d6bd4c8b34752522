//! Writes the grammar of a reply's calls in llguidance's dialect of Lark.
//!
//! Arguments may come in any order, since a model that is held to the schema's order loses each one
//! that it would have written later.

use std::collections::HashMap;

use serde_json::{Map, Value as Json, json};

use super::{json, schema};
use crate::chat::{
    ArgumentSyntax, CallFormat, Choice, Gap, GapPiece, PairSyntax, Schema, ToolSpec, ValueSyntax,
};

/// Deeper values may be anything, which also ends a recursive schema.
const DEEPEST: usize = 8;
/// Once the grammar has this many rules, further values may be anything.
const MOST_RULES: usize = 5000;
/// llguidance has this many bits with which to note the keys that have come.
const MOST_KEYS: usize = 64;
const MOST_COUNTED_ITEMS: u64 = 100;
const ANYTHING: &str = "/(?s:.*)/";
const KEY: &str = r#"/[^\s<>:=,"'(){}\[\]]{1,100}/"#;
/// The keywords of a string or a number that are enforced where they can be.
const BOUNDS: [&str; 9] = [
    "pattern",
    "format",
    "minLength",
    "maxLength",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
];

/// The reasoning that comes before the calls.
#[derive(Clone, Copy)]
pub enum Thought<'a> {
    None,
    Optional { open: &'a str, close: &'a str },
    Open { close: &'a str },
}

/// Without `typed`, the arguments may be any.
pub fn calls(format: &CallFormat, tools: &[ToolSpec], thought: Thought, typed: bool) -> String {
    let quote = match &format.arguments {
        ArgumentSyntax::Pairs(pairs) => match &pairs.values {
            ValueSyntax::Quoted { quote, .. } => Some(quote.as_str()),
            ValueSyntax::Raw { .. } => None,
        },
        ArgumentSyntax::Json => None,
    };
    let mut lark = Lark { quote, ..Lark::default() };
    lark.define_any();

    let after = lark.after(&format.next, &format.end);
    let to_arguments = lark.gap(&format.to_arguments);
    let each = tools.iter().map(|tool| {
        let schema = Schema::new(if typed { &tool.parameters } else { &Json::Null });
        let schema = schema.object().unwrap_or(Schema::new(&Json::Null));
        let rest = match &format.arguments {
            ArgumentSyntax::Json => format!("{to_arguments} {} {after}", lark.object(schema, 0)),
            ArgumentSyntax::Pairs(pairs) => {
                let bare = lark.after(&pairs.bare_next, &pairs.bare_end);
                let (members, may_be_empty) = lark.pairs(pairs, schema);
                let full = members.map(|members| format!("{to_arguments} {members} {after}"));
                either(full.into_iter().chain(may_be_empty.then_some(bare)))
            }
        };
        format!("{} {rest}", text(&tool.name))
    });
    let call = either(each);

    let open = lark.gap(&format.open);
    let open = lark.terminal(format!(r"/\s{{0,2}}/ {open}"));
    let thought = match thought {
        Thought::None => String::new(),
        Thought::Open { close } => lark.up_to("", close),
        Thought::Optional { open, close } => {
            let open = lark.terminal(format!(r"/\s{{0,2}}/ {}", text(open)));
            format!("({open} {})?", lark.up_to("", close))
        }
    };
    format!("start: {thought} {open} call\ncall: {call}\n{}", lark.source)
}

#[derive(Default)]
struct Lark<'a> {
    /// Around a string, where values are not JSON.
    quote: Option<&'a str>,
    source: String,
    /// By their definitions, so that each is written once.
    names: HashMap<String, String>,
}

impl Lark<'_> {
    /// `definition` is given the name.
    fn define(&mut self, prefix: &str, definition: impl Fn(&str) -> String) -> String {
        let name = format!("{prefix}{}", self.names.len());
        let name = self.names.entry(definition(prefix)).or_insert_with(|| {
            self.source.extend([definition(&name).as_str(), "\n"]);
            name
        });
        name.clone()
    }

    fn rule(&mut self, body: String) -> String {
        self.define("r", |name| format!("{name}: {body}"))
    }

    fn terminal(&mut self, body: String) -> String {
        self.define("T", |name| format!("{name}: {body}"))
    }

    /// `start`, and then any text up to the first `end`.
    fn up_to(&mut self, start: &str, end: &str) -> String {
        self.define("r", |name| format!("{name}[lazy]: {} {ANYTHING} {}", text(start), text(end)))
    }

    fn gap(&mut self, gap: &Gap) -> String {
        match gap_body(gap) {
            body if body == r#"("")"# => String::new(),
            body => self.terminal(body),
        }
    }

    /// Another call, or the end.
    fn after(&mut self, next: &Gap, end: &Gap) -> String {
        let end = match self.gap(end) {
            end if end.is_empty() => format!("{}?", self.terminal(r"/\s{1,2}/".into())),
            end => self.terminal(format!(r"{end} /\s{{0,2}}/")),
        };
        let next = next.alternatives().next().is_some().then(|| format!("{} call", self.gap(next)));
        self.rule(either(next.into_iter().chain([end])))
    }

    /// Punctuation, with white space on the sides that are marked by `_`.
    fn punctuation(&mut self, pattern: &str) -> String {
        let piece = |c: char| match c {
            '_' => format!("/{}/?", json::WHITESPACE),
            c => text(&c.to_string()),
        };
        self.terminal(pattern.chars().map(piece).collect::<Vec<_>>().join(" "))
    }

    fn define_any(&mut self) {
        let any = Schema::new(&Json::Null);
        let types = ["string", "number", "boolean", "null", "array", "object"];
        let each = either(types.map(|name| self.typed(name, any, 0)));
        self.source += &format!("any: {each}\n");
    }

    fn value(&mut self, schema: Schema, depth: usize) -> String {
        if depth > DEEPEST || self.names.len() > MOST_RULES {
            return "any".into();
        }
        let each = either(schema.choices().into_iter().map(|choice| self.choice(choice, depth)));
        self.rule(each)
    }

    fn choice(&mut self, choice: Choice, depth: usize) -> String {
        match choice {
            Choice::Typed(name, schema) => self.typed(name, schema, depth),
            Choice::Constant(Json::String(string)) => self.constant_string(string),
            Choice::Constant(Json::Null) => self.word("null", "None"),
            Choice::Constant(Json::Bool(true)) => self.word("true", "True"),
            Choice::Constant(Json::Bool(false)) => self.word("false", "False"),
            Choice::Constant(Json::Number(number)) => text(&number.to_string()),
            Choice::Constant(_) | Choice::Any => "any".into(),
        }
    }

    fn word(&self, json: &str, python: &str) -> String {
        either([json].into_iter().chain(self.quote.and(Some(python))).map(text))
    }

    fn typed(&mut self, name: &str, schema: Schema, depth: usize) -> String {
        match (name, self.quote) {
            ("string", Some(quote)) if quote.len() > 1 => self.up_to(quote, quote),
            ("string", Some(_)) => {
                self.terminal(r#"/"([^"\\]|\\(?s:.))*"/ | /'([^'\\]|\\(?s:.))*'/"#.into())
            }
            ("string" | "number" | "integer", _) => {
                self.rule(format!("%json {}", enforceable(name, schema.json())))
            }
            ("boolean", _) => either([self.word("true", "True"), self.word("false", "False")]),
            ("null", _) => self.word("null", "None"),
            ("array", _) => self.array(schema, depth),
            ("object", _) => self.object(schema, depth),
            _ => "any".into(),
        }
    }

    fn constant_string(&self, string: &str) -> String {
        let json = Json::from(string).to_string();
        match self.quote {
            Some(quote) if quote.len() > 1 => text(&format!("{quote}{string}{quote}")),
            Some(_) => either([text(&format!("'{string}'")), text(&json)]),
            None => text(&json),
        }
    }

    /// A value inside a container, which may be any if the schema says nothing.
    fn inner(&mut self, schema: Schema, depth: usize) -> String {
        if schema.json().is_object() { self.value(schema, depth + 1) } else { "any".into() }
    }

    fn array(&mut self, schema: Schema, depth: usize) -> String {
        let is_tuple = schema.json().get("prefixItems").is_some();
        let item = if is_tuple { "any".into() } else { self.inner(schema.inner("items"), depth) };
        let [open, comma, close] = ["[_", "_,_", "_]"].map(|pattern| self.punctuation(pattern));
        let count = |keyword: &str| {
            schema.json()[keyword].as_u64().filter(|count| (1..=MOST_COUNTED_ITEMS).contains(count))
        };
        let least = count("minItems").unwrap_or(0);
        let more = match count("maxItems").filter(|&most| most >= least) {
            Some(1) => String::new(),
            Some(most) => format!("({comma} {item}){{{},{}}}", least.max(1) - 1, most - 1),
            None => format!("({comma} {item}){{{},}}", least.max(1) - 1),
        };
        let optional = if least == 0 { "?" } else { "" };
        self.rule(format!("{open} ({item} {more}){optional} {close}"))
    }

    fn object(&mut self, schema: Schema, depth: usize) -> String {
        let [open, colon, comma, close] =
            ["{_", ":_", "_,_", "_}"].map(|pattern| self.punctuation(pattern));
        let has_bare_keys = self.quote.is_some_and(|quote| quote.len() > 1);
        let (members, may_be_empty) = self.members(schema, &comma, |lark, key, schema| {
            let key = match key {
                Some(key) if has_bare_keys => text(key),
                Some(key) => lark.constant_string(key),
                None if has_bare_keys => KEY.into(),
                None => lark.typed("string", Schema::new(&Json::Null), depth),
            };
            format!("{key} {colon} {}", lark.inner(schema, depth))
        });
        let optional = if may_be_empty { "?" } else { "" };
        let members = members.map_or(String::new(), |members| format!("({members}){optional}"));
        self.rule(format!("{open} {members} {close}"))
    }

    fn pairs(&mut self, pairs: &PairSyntax, schema: Schema) -> (Option<String>, bool) {
        let separator = self.gap(&pairs.separator);
        self.members(schema, &separator, |lark, key, schema| {
            let each = schema.choices().into_iter().map(|choice| lark.pair_value(pairs, choice));
            format!("{} {}", key.map_or(KEY.into(), text), either(each))
        })
    }

    /// All that follows a key.
    fn pair_value(&mut self, pairs: &PairSyntax, choice: Choice) -> String {
        let [to_string, to_other] = [&pairs.to_string, &pairs.to_other].map(|gap| self.gap(gap));
        let end = match &pairs.values {
            ValueSyntax::Raw { end, .. } => end,
            // Nothing is escaped, so a quote ends the string only before a comma or a bracket.
            ValueSyntax::Quoted { quote, escapes: false }
                if quote.len() == 1 && matches!(choice, Choice::Typed("string", _)) =>
            {
                let other = if quote == "'" { '"' } else { '\'' };
                let own = format!("/{quote}([^{quote}]|{quote}+[^,){quote}])*{quote}+/");
                let string =
                    self.terminal(format!(r"{own} | /{other}([^{other}\\]|\\(?s:.))*{other}/"));
                return format!("{to_string} {string}");
            }
            ValueSyntax::Quoted { .. } => return format!("{to_other} {}", self.choice(choice, 1)),
        };
        let (closed, free) = (self.terminal(spaced(end)), self.up_to("", end.trim_start()));
        match choice {
            Choice::Typed("string", _) => format!("{to_string} {free}"),
            Choice::Any => format!("{} {free}", either([to_string, to_other])),
            Choice::Constant(Json::String(string)) => {
                format!("{to_string} {} {closed}", text(string))
            }
            _ => {
                // Some templates print these as Python does.
                let python = match choice {
                    Choice::Typed("boolean", _) => vec![text("True"), text("False")],
                    Choice::Typed("null", _) => vec![text("None")],
                    _ => Vec::new(),
                };
                let value = either(python.into_iter().chain([self.choice(choice, 1)]));
                format!("{to_other} {value} {closed}")
            }
        }
    }

    /// One or more members of an object, if it may have any, and whether it may have none. `member`
    /// is given no key for one that may have any.
    fn members(
        &mut self,
        schema: Schema,
        separator: &str,
        member: impl Fn(&mut Self, Option<&str>, Schema) -> String,
    ) -> (Option<String>, bool) {
        let json = schema.json();
        let required = json["required"].as_array().into_iter().flatten().filter_map(Json::as_str);
        let mut keys: Vec<_> = required.collect();
        keys.sort_unstable();
        keys.dedup();
        let required = keys.len();
        let listed = json["properties"].as_object().into_iter().flat_map(Map::keys);
        let optional = listed.map(String::as_str).filter(|key| keys.binary_search(key).is_err());
        keys.extend(optional.collect::<Vec<_>>());

        let others = schema.inner("additionalProperties");
        let is_open = match others.json() {
            Json::Null => json.get("properties").is_none(),
            others => *others != false,
        };
        let mut each: Vec<_> =
            keys.iter().map(|key| member(self, Some(key), schema.property(key))).collect();
        if each.is_empty() && is_open {
            each.push(member(self, None, others));
        }
        let members = match keys.len() {
            _ if each.is_empty() => None,
            1..=MOST_KEYS => Some(self.each_once(&each, required, separator)),
            _ => {
                let one = self.rule(either(each));
                Some(format!("{one} ({separator} {one})*"))
            }
        };
        (members, required == 0)
    }

    /// The members in any order, and at least the first `required`.
    fn each_once(&mut self, members: &[String], required: usize, separator: &str) -> String {
        let has_required = match required {
            0 => String::new(),
            _ => format!("%if is_ones([0:{required}])"),
        };
        let name = self.define("m", |name| {
            let each = members.iter().enumerate().map(|(bit, member)| {
                format!("{member} {name}_more::set_bit({bit}) %if bit_clear({bit})")
            });
            let each = each.collect::<Vec<_>>().join(" | ");
            let more = format!("{separator} {name}::_ %if not(is_ones([0:{}]))", members.len());
            format!("{name}::_ : {each}\n{name}_more::_ : \"\" {has_required} | {more}")
        });
        format!("{name}::0x0")
    }
}

/// The schema of a string or a number, without the bounds that llguidance cannot enforce.
fn enforceable(name: &str, schema: &Json) -> Json {
    let mut bounded = json!({"type": name});
    for keyword in BOUNDS {
        let Some(bound) = schema.get(keyword) else { continue };
        let mut tighter = bounded.clone();
        tighter[keyword] = bound.clone();
        if json::check_schema(&tighter.to_string()).is_ok() {
            bounded = tighter;
        }
    }
    let mut read = schema::read(&bounded.to_string()).unwrap_or(bounded);
    // Without the second, a model that began `\u00e9` would be led to a control character.
    read["x-guidance"] =
        json!({"whitespace_flexible": false, "json_allow_general_unicode_escapes": true});
    read
}

fn gap_body(gap: &Gap) -> String {
    either(gap.alternatives().map(|pieces| {
        let pieces: Vec<_> = pieces.collect();
        let is_word = |piece: Option<&GapPiece>, end: fn(&str) -> Option<char>| match piece {
            Some(GapPiece::Text(text)) => end(text).is_some_and(char::is_alphanumeric),
            _ => true,
        };
        let each = pieces.iter().enumerate().map(|(at, piece)| match *piece {
            GapPiece::Text(fixed) => text(fixed),
            // Only a space that parts two words must be there.
            GapPiece::Space(space)
                if is_word(pieces[..at].last(), |text| text.chars().last())
                    && at + 1 < pieces.len()
                    && is_word(pieces.get(at + 1), |text| text.chars().next()) =>
            {
                text(space)
            }
            GapPiece::Space(space) => format!("{}?", text(space)),
            GapPiece::Number => "/[0-9]{1,6}/".into(),
            GapPiece::Id => "/[A-Za-z0-9_-]{1,40}/".into(),
            GapPiece::Name => "/[A-Za-z0-9_.-]{1,128}/".into(),
        });
        let body = each.collect::<Vec<_>>().join(" ");
        if body.is_empty() { text("") } else { body }
    }))
}

/// `end`, whose leading white space may be left out.
fn spaced(end: &str) -> String {
    let (space, tag) = end.split_at(end.len() - end.trim_start().len());
    if space.is_empty() { text(tag) } else { format!("{}? {}", text(space), text(tag)) }
}

fn either(choices: impl IntoIterator<Item = String>) -> String {
    format!("({})", choices.into_iter().collect::<Vec<_>>().join(" | "))
}

fn text(text: &str) -> String {
    Json::from(text).to_string().replace('\u{7f}', "\\u007f")
}
