//! A request's sampling fields, in llama.cpp's spelling, as one more layer of settings.

use serde_json::Value;

use super::error::{ApiError, Result};
use super::fields::{Fields, read};
use crate::engine::llama_name;
use crate::sampling::{Key, Order, Overrides, Param};

/// Each is looked for at every token.
const MOST_STRINGS: usize = 256;
const MOST_STRING_BYTES: usize = 1024;

/// Spells each item of a field as the command line would.
type ReadList = fn(&str, Value) -> Result<Vec<String>>;

pub fn overrides(fields: &mut Fields) -> Result<Overrides> {
    let mut layer = Overrides::default();
    let spellings = Param::ALL.map(|param| (llama_name(param), param));
    let vllms = ("repetition_penalty", Param::RepeatPenalty);
    for (name, param) in [vllms].into_iter().chain(spellings) {
        if let Some(value) = fields.take(name)? {
            layer.set_value(param, value).map_err(|why| ApiError::invalid(name, why))?;
        }
    }
    let lists: [(_, _, ReadList); 4] = [
        ("stop", Key::Stop, strings),
        ("dry_sequence_breakers", Key::DryBreaker, strings),
        ("logit_bias", Key::LogitBias, biases),
        ("samplers", Key::Samplers, samplers),
    ];
    for (name, key, items) in lists {
        let Some(value) = fields.take_json(name) else { continue };
        // The empty text clears the list, so that the request's replaces the server's.
        for item in [String::new()].into_iter().chain(items(name, value)?) {
            layer.set_key(key, &item).map_err(|why| ApiError::invalid(name, why))?;
        }
    }
    if let Some(seed) = fields.take::<i128>("seed")? {
        // OpenAI takes any integer, and llama.cpp takes -1 for a random one.
        layer.set_seed((seed != -1).then_some(seed as u64));
    }
    Ok(layer)
}

/// One string, or a list of them.
fn strings(name: &str, value: Value) -> Result<Vec<String>> {
    let list = if value.is_string() { Value::Array(vec![value]) } else { value };
    let mut strings: Vec<String> = read(name, list)?;
    strings.retain(|text| !text.is_empty());
    if strings.len() > MOST_STRINGS || strings.iter().any(|text| text.len() > MOST_STRING_BYTES) {
        let why = format!("give at most {MOST_STRINGS} strings of {MOST_STRING_BYTES} bytes");
        return Err(ApiError::invalid(name, why));
    }
    Ok(strings)
}

/// A list of names, or one string with a letter for each.
fn samplers(name: &str, value: Value) -> Result<Vec<String>> {
    let lettered = value.as_str().and_then(|letters| Order::from_letters(letters).ok());
    Ok(vec![match lettered {
        Some(order) => order.to_string(),
        None => strings(name, value)?.join(";"),
    }])
}

/// OpenAI's `{"id": bias}` or llama.cpp's `[[id, bias]]`, in which `false` bans the token.
fn biases(name: &str, value: Value) -> Result<Vec<String>> {
    let pairs: Vec<(Value, Value)> = match value {
        Value::Object(map) => map.into_iter().map(|(id, bias)| (id.into(), bias)).collect(),
        list => read(name, list)?,
    };
    let spell = |(id, bias): (Value, Value)| {
        let id = id.as_u64().or_else(|| id.as_str()?.parse().ok())?;
        let bias = if bias == false { f64::NEG_INFINITY } else { bias.as_f64()? };
        Some(format!("{id}{bias:+}"))
    };
    let spelled: Option<_> = pairs.into_iter().map(spell).collect();
    spelled.ok_or_else(|| ApiError::invalid(name, "give each token by its id, with a number"))
}
