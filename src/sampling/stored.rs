//! Settings in TOML and JSON: a map from flag names to values. Users' files and databases hold
//! this form, so a name, once written, must always be read.

use std::fmt;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::overrides::format_bias;
use super::{Key, Overrides, SettingError, Settings};

#[derive(Serialize)]
#[serde(untagged)]
enum Value {
    Integer(i64),
    Float(f64),
    Text(String),
    List(Vec<String>),
}

/// Written out, because the derived reader formats an error for each variant that it tries, and
/// opening a session reads the settings of every reply.
struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number, a string or a list of strings")
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Integer(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(Value::unsigned(number))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Float(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(Value::List)
    }
}

impl Value {
    /// TOML's integers are signed.
    fn unsigned(number: u64) -> Self {
        i64::try_from(number).map_or_else(|_| Self::Text(number.to_string()), Self::Integer)
    }
}

impl Overrides {
    fn stored(&self, key: Key) -> Option<Value> {
        Some(match key {
            Key::Param(param) if param.spec().integer => Value::Integer(self.get(param)? as i64),
            Key::Param(param) => Value::Float(self.get(param)?),
            Key::Seed => self.seed?.map_or(Value::Integer(-1), Value::unsigned),
            Key::Stop => Value::List(self.stop.clone()?),
            // As text, because JSON has no infinity.
            Key::LogitBias => {
                Value::List(self.logit_bias.as_ref()?.iter().map(format_bias).collect())
            }
            Key::DryBreaker => Value::List(self.dry_breakers.clone()?),
            Key::Samplers => Value::Text(self.samplers?.to_string()),
        })
    }

    fn restore(&mut self, key: Key, value: Value) -> Result<(), SettingError> {
        match (key, value) {
            (Key::Param(param), Value::Integer(number)) => self.set_value(param, number as f64),
            (Key::Param(param), Value::Float(number)) => self.set_value(param, number),
            (_, Value::Integer(number)) => self.set_key(key, &number.to_string()),
            (_, Value::Float(number)) => self.set_key(key, &number.to_string()),
            (_, Value::Text(text)) => self.set_key(key, &text),
            (Key::Samplers, Value::List(names)) => self.set_key(key, &names.join(";")),
            (_, Value::List(items)) if key.is_list() => {
                self.set_key(key, "")?;
                let mut items = items.iter().filter(|item| !item.is_empty());
                items.try_for_each(|item| self.set_key(key, item))
            }
            (_, Value::List(_)) => {
                Err(SettingError(format!("{} takes one value, not a list", key.name())))
            }
        }
    }
}

impl Serialize for Overrides {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Key::all().filter_map(|key| Some((key.name(), self.stored(key)?))))
    }
}

impl Serialize for Settings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Every reply stores its settings, and the usual order is long.
        let samplers = Some(self.samplers).filter(|order| !order.is_default());
        Overrides { samplers, ..self.to_overrides() }.serialize(serializer)
    }
}

/// People write layers, so an unknown name is a mistake to report.
impl<'de> Deserialize<'de> for Overrides {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Layer { skip_unknown: false })
    }
}

/// nkeep writes these, so an unknown name comes from a later version.
impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::layered([&deserializer.deserialize_map(Layer { skip_unknown: true })?]))
    }
}

struct Layer {
    skip_unknown: bool,
}

impl<'de> Visitor<'de> for Layer {
    type Value = Overrides;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table of sampling settings")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Overrides, A::Error> {
        let mut layer = Overrides::default();
        while let Some(name) = map.next_key::<String>()? {
            match Key::from_name(&name) {
                Err(_) if self.skip_unknown => _ = map.next_value::<IgnoredAny>()?,
                key => map.next_value_seed(StoredKey { layer: &mut layer, key })?,
            }
        }
        Ok(layer)
    }
}

/// Fails while the value is being read, so that the parser reports that line.
struct StoredKey<'a> {
    layer: &'a mut Overrides,
    key: Result<Key, SettingError>,
}

impl<'de> DeserializeSeed<'de> for StoredKey<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        let key = self.key.map_err(de::Error::custom)?;
        if self.layer.stored(key).is_some() {
            return Err(de::Error::custom(format!("{} is set twice; remove one", key.name())));
        }
        self.layer.restore(key, deserializer.deserialize_any(AnyValue)?).map_err(de::Error::custom)
    }
}
