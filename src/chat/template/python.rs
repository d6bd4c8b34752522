//! Writes values as Python does, which is what models were trained on.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, Output, State, Value};
use serde_json::Value as Json;

use super::{marked, sandbox};

pub fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::from(()),
        Json::Bool(flag) => Value::from(*flag),
        Json::Number(number) => number.as_i64().map_or(Value::from(number.as_f64()), Value::from),
        Json::String(text) => Value::from(text.as_str()),
        Json::Array(items) => items.iter().map(from_json).collect(),
        Json::Object(fields) => {
            Value::from_pairs(fields.iter().map(|(name, field)| (name.as_str(), from_json(field))))
        }
    }
}

/// The options of `json.dumps`.
#[derive(Default)]
struct JsonStyle {
    indent: Option<String>,
    /// Between items, and after a key.
    separators: Option<[String; 2]>,
    sort_keys: bool,
    ensure_ascii: bool,
}

/// `json.dumps`, as the transformers library offers it.
pub fn tojson(value: &Value, options: Kwargs) -> Result<String, Error> {
    let option = |name| Ok::<_, Error>(options.get::<Option<Value>>(name)?.unwrap_or_default());
    let indent = option("indent")?;
    let width = indent.as_usize().or(indent.len());
    let separators: Option<Vec<String>> = options.get("separators")?;
    let extra = separators.iter().flatten().map(String::len).sum::<usize>();
    sandbox::ensure_room_to_indent(value, width.unwrap_or(0).saturating_add(extra / 4))?;
    let style = JsonStyle {
        indent: indent.as_str().map(String::from).or(width.map(|width| " ".repeat(width))),
        separators: separators.and_then(|pair| pair.try_into().ok()),
        sort_keys: option("sort_keys")?.is_true(),
        ensure_ascii: option("ensure_ascii")?.is_true(),
    };
    Ok(style.dumps(value))
}

pub fn dumps(json: &Json) -> String {
    JsonStyle::default().dumps(&from_json(json))
}

/// For `{{ value }}`.
pub fn print(out: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    let number = float(value).map(Value::from);
    minijinja::escape_formatter(out, state, number.as_ref().unwrap_or(value))
}

/// For `value | string`.
pub fn string(value: &Value) -> String {
    float(value).unwrap_or_else(|| value.to_string())
}

/// `None` for any other value. Python writes 0.00005 as `5e-05`.
fn float(value: &Value) -> Option<String> {
    let is_float = value.is_number() && !value.is_integer();
    let text = format!("{:?}", f64::try_from(is_float.then(|| value.clone())?).ok()?);
    let Some((digits, exponent)) = text.split_once('e') else { return Some(text) };
    Some(format!("{digits}e{:+03}", exponent.parse::<i32>().ok()?))
}

impl JsonStyle {
    fn dumps(&self, value: &Value) -> String {
        let mut out = String::new();
        self.write(value, 0, &mut out);
        out
    }

    fn write(&self, value: &Value, depth: usize, out: &mut String) {
        let (is_map, [open, close]) = match value.kind() {
            ValueKind::Map => (true, ['{', '}']),
            ValueKind::Seq | ValueKind::Iterable => (false, ['[', ']']),
            ValueKind::Undefined | ValueKind::None => return out.push_str("null"),
            ValueKind::Bool => return out.push_str(&value.is_true().to_string()),
            ValueKind::Number => return out.push_str(&string(value)),
            _ => return self.write_string(&value.to_string(), out),
        };
        let [comma, colon] = match (&self.separators, &self.indent) {
            (Some([comma, colon]), _) => [comma.as_str(), colon],
            (None, Some(_)) => [",", ": "],
            (None, None) => [", ", ": "],
        };
        let line = |depth| self.indent.as_ref().map(|indent| format!("\n{}", indent.repeat(depth)));
        let mut items = Vec::from_iter(value.try_iter().into_iter().flatten());
        if is_map && self.sort_keys {
            items.sort();
        }
        out.push(open);
        for (index, item) in items.iter().enumerate() {
            out.extend((index > 0).then_some(comma));
            out.extend(line(depth + 1));
            if is_map {
                self.write_string(&item.to_string(), out);
                out.push_str(colon);
                self.write(&value.get_item(item).unwrap_or_default(), depth + 1, out);
            } else {
                self.write(item, depth + 1, out);
            }
        }
        out.extend(line(depth).filter(|_| !items.is_empty()));
        out.push(close);
    }

    /// The marks stay, since they come out after rendering.
    fn write_string(&self, text: &str, out: &mut String) {
        for c in Json::from(text).to_string().chars() {
            if !self.ensure_ascii || c.is_ascii() || marked::is_mark(c) {
                out.push(c);
            } else {
                out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            }
        }
    }
}
