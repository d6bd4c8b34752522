//! Reads a value as models write them: in JSON, in Python, or with Gemma's quotes and bare keys.

use serde_json::{Map, Value as Json};

const DEEPEST: usize = 64;

/// The JSON object that `text` starts with, and its length.
pub fn json_object(text: &str) -> Option<(Map<String, Json>, usize)> {
    let mut objects = serde_json::Deserializer::from_str(text).into_iter();
    Some((objects.next()?.ok()?, objects.byte_offset()))
}

/// Whether `quote` is a token of its own, between two of which nothing is escaped.
pub fn is_token(quote: &str) -> bool {
    quote.len() > 1
}

/// The value that `text` starts with, and the text after it. `quote` is the format's own.
pub fn read<'a>(text: &'a str, quote: &str) -> Option<(Json, &'a str)> {
    let mut literal = Literal { rest: text, quote };
    Some((literal.value(0)?, literal.rest))
}

struct Literal<'a, 'q> {
    rest: &'a str,
    quote: &'q str,
}

impl<'a> Literal<'a, '_> {
    fn eat(&mut self, start: &str) -> bool {
        let rest = self.rest.trim_start().strip_prefix(start);
        rest.map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, ends: impl Fn(char) -> bool) -> &'a str {
        let text = self.rest.trim_start();
        let (taken, rest) = text.split_at(text.find(ends).unwrap_or(text.len()));
        self.rest = rest;
        taken
    }

    fn value(&mut self, depth: usize) -> Option<Json> {
        if depth > DEEPEST {
            return None;
        }
        if self.eat("[") {
            return self.list("]", |literal| literal.value(depth + 1)).map(Json::Array);
        }
        if self.eat("{") {
            let members = self.list("}", |literal| {
                let key = literal.string();
                let key = key.unwrap_or_else(|| literal.until(|c| c == ':').trim_end().into());
                literal.eat(":").then_some(())?;
                Some((key, literal.value(depth + 1)?))
            });
            return members.map(|members| Json::Object(members.into_iter().collect()));
        }
        if let Some(text) = self.string() {
            return Some(text.into());
        }
        match self.until(|c| !c.is_ascii_alphanumeric() && !"+-.".contains(c)) {
            "True" => Some(true.into()),
            "False" => Some(false.into()),
            "None" => Some(Json::Null),
            word => serde_json::from_str(word).ok(),
        }
    }

    fn list<T>(&mut self, close: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return None;
            }
            items.push(item(self)?);
        }
        Some(items)
    }

    fn string(&mut self) -> Option<String> {
        let rest = self.rest.trim_start();
        if is_token(self.quote)
            && let Some(inside) = rest.strip_prefix(self.quote)
        {
            let (text, rest) = inside.split_once(self.quote)?;
            self.rest = rest;
            return Some(text.into());
        }
        let mut chars = rest.chars();
        let quote = chars.next().filter(|c| matches!(c, '"' | '\''))?;
        // In UTF-16, since JSON escapes some characters in two halves.
        let mut units: Vec<u16> = Vec::new();
        loop {
            let mut c = chars.next()?;
            if c == quote {
                self.rest = chars.as_str();
                return Some(String::from_utf16_lossy(&units));
            }
            if c == '\\' {
                c = match chars.next()? {
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    'b' => '\u{8}',
                    'f' => '\u{c}',
                    plain @ ('\\' | '/' | '"' | '\'') => plain,
                    other => match code_unit(other, chars.as_str()) {
                        Some((unit, rest)) => {
                            units.push(unit);
                            chars = rest.chars();
                            continue;
                        }
                        // Python keeps the backslash of an escape that it does not know.
                        None => {
                            units.push(b'\\'.into());
                            other
                        }
                    },
                };
            }
            units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
        }
    }
}

/// What `\u` or `\x` and the digits at the start of `text` stand for, and the text after them.
fn code_unit(letter: char, text: &str) -> Option<(u16, &str)> {
    let (digits, rest) = text.split_at_checked(match letter {
        'u' => 4,
        'x' => 2,
        _ => return None,
    })?;
    Some((u16::from_str_radix(digits, 16).ok()?, rest))
}
