//! Reads a JSON schema: refuses what llguidance would not enforce, and fills in what people leave
//! unsaid, as llama.cpp does.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use crate::names;

type Schema = Map<String, Value>;

const MOST_BYTES: usize = 1 << 20;
/// Time grows with the square of an object's optional properties.
const MOST_PROPERTIES: usize = 500;
/// An integer with no bounds stays within this, so that its digits end.
const LARGEST_INTEGER: i64 = 10_000_000_000_000_000;
/// llguidance counts in 64 bits, and overflows its stack at the very end of them.
const LARGEST_BOUND: i64 = 9_000_000_000_000_000_000;
/// It reads a constant as a float, which rounds a larger one.
const LARGEST_CONSTANT: i64 = 1 << 53;

/// The keywords that are enforced and apply to one type, which they imply.
const TYPED: [(&str, &[&str]); 4] = [
    (
        "object",
        &[
            "properties",
            "required",
            "additionalProperties",
            "patternProperties",
            "minProperties",
            "maxProperties",
        ],
    ),
    ("array", &["items", "prefixItems", "additionalItems", "minItems", "maxItems"]),
    ("string", &["pattern", "format", "minLength", "maxLength"]),
    ("number", &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]),
];
/// These give the value's own schema, or a part of it.
const APPLICATORS: [&str; 6] = ["$ref", "allOf", "anyOf", "oneOf", "const", "enum"];
const STRUCTURE: [&str; 4] = ["$defs", "definitions", "$id", "$anchor"];
/// These only describe a value, as does any keyword that starts with `x-`.
const ANNOTATIONS: [&str; 14] = [
    "$schema",
    "$comment",
    "id",
    "title",
    "description",
    "markdownDescription",
    "default",
    "example",
    "examples",
    "deprecated",
    "readOnly",
    "writeOnly",
    "discriminator",
    "nullable",
];
const FORMATS: [&str; 10] =
    ["date-time", "date", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uri", "uuid"];

pub fn read(source: &str) -> Result<Value, String> {
    if source.len() > MOST_BYTES {
        return Err(format!("the JSON schema is over {MOST_BYTES} bytes; simplify it"));
    }
    let mut root: Value = serde_json::from_str(source.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("the JSON schema is not valid JSON: {error}"))?;
    if !root.is_object() {
        return Err(r#"a JSON schema is an object, such as {"type": "array"}"#.into());
    }
    let mut is_composed = false;
    visit(&mut root, "", &mut |schema, path| {
        schema.retain(|keyword, value| !is_annotation(keyword, value));
        expand_uuid_version(schema);
        narrow_huge_bounds(schema);
        is_composed |= composes(schema);
        refusal(schema).map_or(Ok(()), |(what, advice)| {
            let place = if path.is_empty() { String::new() } else { format!(" at {path}") };
            Err(format!("the JSON schema's {what}{place} cannot be enforced; {advice}"))
        })
    })?;
    visit(&mut root, "", &mut |schema, path| {
        infer_type(schema, path.is_empty());
        // A limit that is added to one part of a composed schema could contradict another.
        if !is_composed {
            close_object(schema);
            bound_integer(schema);
        }
        Ok(())
    })?;
    let whole = root.clone();
    visit(&mut root, "", &mut |schema, _| {
        let choices = schema.get("oneOf").and_then(Value::as_array);
        if choices.is_some_and(|choices| are_tagged(choices, &whole))
            && !schema.contains_key("anyOf")
        {
            let choices = schema.shift_remove("oneOf");
            schema.extend(choices.map(|choices| ("anyOf".into(), choices)));
        }
        Ok(())
    })?;
    Ok(root)
}

/// Whether one required property has other values in each choice, so that `oneOf` means `anyOf`.
/// llguidance sees that itself, but not through a `$ref`.
fn are_tagged(choices: &[Value], root: &Value) -> bool {
    let target = |choice: &Value| root.pointer(choice["$ref"].as_str()?.strip_prefix('#')?);
    let choices: Vec<_> = choices.iter().map(|choice| target(choice).unwrap_or(choice)).collect();
    let required = choices.first().and_then(|first| first["required"].as_array());
    required.into_iter().flatten().filter_map(Value::as_str).any(|name| {
        let mut seen = HashSet::new();
        choices.iter().all(|choice| {
            let tag = &choice["properties"][name];
            let values = tag.get("const").map(std::slice::from_ref);
            let values = values.or(tag["enum"].as_array().map(Vec::as_slice));
            choice["type"] == "object"
                && choice["required"].as_array().is_some_and(|all| all.contains(&name.into()))
                && values.is_some_and(|values| values.iter().all(|value| seen.insert(value)))
        })
    })
}

/// Calls `act` on `value` and every schema in it, with its JSON pointer.
fn visit(
    value: &mut Value,
    path: &str,
    act: &mut dyn FnMut(&mut Schema, &str) -> Result<(), String>,
) -> Result<(), String> {
    let schema = match value {
        Value::Object(schema) => schema,
        Value::Array(schemas) => {
            let mut schemas = schemas.iter_mut().enumerate();
            return schemas.try_for_each(|(at, item)| visit(item, &format!("{path}/{at}"), act));
        }
        _ => return Ok(()),
    };
    act(schema, path)?;
    for (keyword, inner) in schema {
        match keyword.as_str() {
            "properties" | "patternProperties" | "$defs" | "definitions" => {
                for (name, inner) in inner.as_object_mut().into_iter().flatten() {
                    visit(inner, &format!("{path}/{keyword}/{name}"), act)?;
                }
            }
            "items"
            | "prefixItems"
            | "additionalItems"
            | "additionalProperties"
            | "allOf"
            | "anyOf"
            | "oneOf" => visit(inner, &format!("{path}/{keyword}"), act)?,
            _ => {}
        }
    }
    Ok(())
}

fn is_annotation(keyword: &str, value: &Value) -> bool {
    match keyword {
        "uniqueItems" => value == false,
        "propertyNames" => *value == json!({"type": "string"}),
        // llguidance's own options, which can turn its checks off.
        "x-guidance" => false,
        _ => keyword.starts_with("x-") || ANNOTATIONS.contains(&keyword),
    }
}

fn enforced_keywords() -> impl Iterator<Item = &'static str> + Clone {
    let typed = TYPED.iter().flat_map(|(_, keywords)| keywords.iter().copied());
    typed.chain(APPLICATORS).chain(STRUCTURE).chain(["type"])
}

/// What in `schema` cannot be enforced, and what to do about it.
fn refusal(schema: &Schema) -> Option<(String, String)> {
    if let Some(keyword) = schema.keys().find(|key| enforced_keywords().all(|known| known != *key))
    {
        let advice =
            names::nearest_above(0.85, keyword, enforced_keywords().map(|name| (name, name)))
                .map_or("remove it".into(), |meant| {
                    format!("remove it, or did you mean `{meant}`?")
                });
        return Some((format!("keyword `{}`", keyword.escape_debug()), advice));
    }
    if let Some(format) = schema.get("format").and_then(Value::as_str)
        && !FORMATS.contains(&format)
    {
        let advice = format!("remove it, or use `pattern` or one of {}", FORMATS.join(", "));
        return Some((format!("format `{}`", format.escape_debug()), advice));
    }
    if let Some((keyword, _)) = schema.iter().find(|(keyword, value)| match keyword.as_str() {
        "const" | "enum" => exceeds(value, LARGEST_CONSTANT),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => {
            exceeds(value, LARGEST_BOUND)
        }
        _ => false,
    }) {
        return Some((
            format!("huge number in `{keyword}`"),
            "make it smaller, or a string".into(),
        ));
    }
    let lists_items = schema.get("items").is_some_and(Value::is_array);
    if schema.contains_key(if lists_items { "prefixItems" } else { "additionalItems" }) {
        let advice = "use `prefixItems` for the first items, and one `items` for the rest";
        return Some(("mix of `items`, `prefixItems` and `additionalItems`".into(), advice.into()));
    }
    let properties = schema.get("properties").and_then(Value::as_object).map_or(0, Map::len);
    (properties > MOST_PROPERTIES).then(|| {
        (format!("object of over {MOST_PROPERTIES} properties"), "nest some of them".into())
    })
}

fn exceeds(value: &Value, largest: i64) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| exceeds(item, largest)),
        Value::Object(fields) => fields.values().any(|field| exceeds(field, largest)),
        _ => value.as_f64().is_some_and(|number| number.abs() > largest as f64),
    }
}

/// `uuid4` is `uuid` with a 4 for its version.
fn expand_uuid_version(schema: &mut Schema) {
    let version = schema.get("format").and_then(|format| format.as_str()?.strip_prefix("uuid"));
    if let Some(version @ ("1" | "2" | "3" | "4" | "5")) = version
        && !schema.contains_key("pattern")
    {
        let pattern = format!("^.{{14}}{version}.{{4}}[89ab]");
        schema.extend([("pattern".into(), pattern.into()), ("format".into(), "uuid".into())]);
    }
}

/// Generated schemas give the whole range of a 64-bit type.
fn narrow_huge_bounds(schema: &mut Schema) {
    for (keyword, bound) in schema {
        let sign = match keyword.as_str() {
            "minimum" | "exclusiveMinimum" => -1,
            "maximum" | "exclusiveMaximum" => 1,
            _ => continue,
        };
        if bound.as_f64().is_some_and(|bound| bound * sign as f64 > LARGEST_BOUND as f64) {
            *bound = (sign * LARGEST_BOUND).into();
        }
    }
}

fn implied_types(schema: &Schema) -> impl Iterator<Item = &'static str> {
    let applies = |keywords: &[&str]| keywords.iter().any(|&keyword| schema.contains_key(keyword));
    TYPED.iter().filter(move |(_, keywords)| applies(keywords)).map(|&(kind, _)| kind)
}

fn applicators(schema: &Schema) -> usize {
    APPLICATORS.iter().filter(|&&keyword| schema.contains_key(keyword)).count()
}

/// Whether a value must fit several schemas at once.
fn composes(schema: &Schema) -> bool {
    let parts = applicators(schema) + usize::from(implied_types(schema).next().is_some());
    parts > 1 || schema.get("allOf").and_then(Value::as_array).is_some_and(|all| all.len() > 1)
}

/// Strictly, `{"properties": …}` also allows any string. A whole schema that says nothing means
/// any object.
fn infer_type(schema: &mut Schema, is_root: bool) {
    let implied: Vec<_> = implied_types(schema).collect();
    let kind = match implied[..] {
        [kind] => kind,
        [] if is_root && applicators(schema) == 0 => "object",
        _ => return,
    };
    schema.entry("type").or_insert(kind.into());
}

/// An object that lists its properties gets no others, unless it asks for them.
fn close_object(schema: &mut Schema) {
    let Some(listed) = schema.get("properties").and_then(Value::as_object) else { return };
    let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
    let needs_others = required.filter_map(Value::as_str).any(|name| !listed.contains_key(name))
        || schema.get("minProperties").and_then(Value::as_u64) > Some(listed.len() as u64);
    if !listed.is_empty() && !needs_others {
        schema.entry("additionalProperties").or_insert(false.into());
    }
}

fn bound_integer(schema: &mut Schema) {
    let is_huge = |bound: &Value| bound.as_f64().is_some_and(|n| n.abs() >= LARGEST_INTEGER as f64);
    if schema.get("type").is_some_and(|kind| kind == "integer")
        && applicators(schema) == 0
        && !schema.values().any(is_huge)
    {
        schema.entry("minimum").or_insert((-LARGEST_INTEGER).into());
        schema.entry("maximum").or_insert(LARGEST_INTEGER.into());
    }
}
