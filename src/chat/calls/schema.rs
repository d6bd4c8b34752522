//! What a tool's schema allows for one value. Any schema will do: what is not understood allows
//! anything.

use serde_json::Value as Json;

/// References and unions can multiply, or lead in a circle.
const MOST_STEPS: usize = 256;

/// A part of a tool's schema.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    own: &'a Json,
    root: &'a Json,
}

/// One of the kinds of value that a schema allows.
#[derive(Clone, Copy)]
pub enum Choice<'a> {
    Any,
    Constant(&'a Json),
    /// A JSON type's name, and the schema that says more about it.
    Typed(&'a str, Schema<'a>),
}

impl<'a> Schema<'a> {
    pub fn new(root: &'a Json) -> Self {
        Self { own: root, root }
    }

    pub fn json(self) -> &'a Json {
        self.own
    }

    /// The schema under `keyword`, such as `items`.
    pub fn inner(self, keyword: &str) -> Self {
        Self { own: &self.own[keyword], ..self }
    }

    pub fn property(self, name: &str) -> Self {
        self.inner("properties").inner(name)
    }

    /// The schema of a tool's arguments, which may stand behind a reference.
    pub fn object(self) -> Option<Self> {
        match self.choices()[..] {
            [Choice::Typed("object", object)] => Some(object),
            _ => None,
        }
    }

    /// Never empty.
    pub fn choices(self) -> Vec<Choice<'a>> {
        let (mut choices, mut open) = (Vec::new(), vec![self.own]);
        for _ in 0..MOST_STEPS {
            let Some(own) = open.pop() else { break };
            let list = |keyword: &str| own[keyword].as_array().filter(|list| !list.is_empty());
            let schema = Self { own, ..self };
            if let Some(value) = own.get("const") {
                choices.push(Choice::Constant(value));
            } else if let Some(values) = list("enum") {
                choices.extend(values.iter().map(Choice::Constant));
            } else if own["properties"].is_object() && !own["type"].is_array() {
                choices.push(Choice::Typed("object", schema));
            } else if let Some(target) = self.target(own) {
                open.push(target);
            } else if let Some(union) = list("anyOf").or(list("oneOf"))
                && own.get("type").is_none()
            {
                open.extend(union.iter().rev());
            } else if let Some([only]) = list("allOf").map(Vec::as_slice) {
                open.push(only);
            } else {
                let types = list("type").map_or(std::slice::from_ref(&own["type"]), Vec::as_slice);
                choices.extend(types.iter().map(|name| match name.as_str() {
                    Some(name) => Choice::Typed(name, schema),
                    None => Choice::Any,
                }));
            }
            if own["nullable"] == true {
                choices.push(Choice::Constant(&Json::Null));
            }
        }
        if open.is_empty() && !choices.is_empty() { choices } else { vec![Choice::Any] }
    }

    fn target(self, schema: &Json) -> Option<&'a Json> {
        self.root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
    }

    /// Whether text that reads as `value` means that value, and not the text itself.
    pub(super) fn prefers(self, value: &Json) -> bool {
        let choices = self.choices();
        let takes = |value: &Json| choices.iter().any(|choice| choice.has_type_of(value));
        !value.is_string() && (takes(value) || !takes(&"".into()))
    }
}

impl Choice<'_> {
    fn has_type_of(self, value: &Json) -> bool {
        match self {
            Self::Any => true,
            Self::Constant(constant) => type_name(constant) == type_name(value),
            Self::Typed("integer", _) => value.is_number(),
            Self::Typed(name, _) => name == type_name(value),
        }
    }
}

fn type_name(value: &Json) -> &'static str {
    match value {
        Json::Null => "null",
        Json::Bool(_) => "boolean",
        Json::Number(_) => "number",
        Json::String(_) => "string",
        Json::Array(_) => "array",
        Json::Object(_) => "object",
    }
}
