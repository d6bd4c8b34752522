//! Reads other apps' JSON, in which nearly every key is optional.

use serde_json::Value;
use serde_json::value::RawValue;

use crate::surrogates::without_lone_surrogates;

pub(super) fn parse(record: &RawValue) -> serde_json::Result<Value> {
    serde_json::from_str(record.get())
        .or_else(|_| serde_json::from_str(&without_lone_surrogates(record.get())))
}

/// A label, such as a name or a type. Anything but a string counts as none.
pub(super) fn label(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// What someone wrote. It may be absent, but any other type is an error, so that none is lost.
pub(super) fn text(value: &Value) -> Result<&str, String> {
    match value {
        Value::Null => Ok(""),
        Value::String(text) => Ok(text),
        other => Err(format!("it has {other} where text should be")),
    }
}

/// It may be absent, but any other type is an error.
pub(super) fn list(value: &Value) -> Result<&[Value], String> {
    match value {
        Value::Null => Ok(&[]),
        Value::Array(items) => Ok(items),
        other => Err(format!("it has {other} where a list should be")),
    }
}

/// A string as it is, and anything else in JSON: for ids, and a tool's arguments or result.
pub(super) fn spelt(value: &Value) -> String {
    text(value).map_or_else(|_| value.to_string(), Into::into)
}

/// The first of the values that holds anything.
pub(super) fn first_of<const N: usize>(values: [&Value; N]) -> &Value {
    values.into_iter().find(|value| !is_empty(value)).unwrap_or(&Value::Null)
}

pub(super) fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

/// A number, which may be in quotes.
pub(super) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

pub(super) fn milliseconds(value: &Value) -> Option<i64> {
    number(value).filter(|&time| time > 0.0).map(|time| time as i64)
}

/// A time in seconds, as milliseconds. Apps that count in seconds have some in milliseconds too.
pub(super) fn seconds(value: &Value) -> Option<i64> {
    let time = number(value).filter(|&time| time > 0.0)?;
    Some(if time < 1e11 { time * 1000.0 } else { time } as i64)
}
