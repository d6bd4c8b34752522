//! Finds the whole calls in a reply that has ended.

use serde_json::{Map, Value as Json};

use super::format::{ArgumentSyntax, CallFormat, PairSyntax, ValueSyntax};
use super::gap::{self, Gap};
use super::{Schema, ToolSpec, is_short_id, literal, new_call_id};
use crate::chat::{Span, SpanKind, ToolCall};

const LONGEST_KEY: usize = 256;
/// Each that fails may have been read to the end of the reply.
const MOST_FALSE_STARTS: usize = 16;

/// The calls in `text`, the first of which starts at byte `start`.
pub fn read_calls(format: &CallFormat, tools: &[ToolSpec], text: &str, start: usize) -> Vec<Span> {
    let (mut spans, mut next, mut false_starts) = (Vec::new(), Some(start), 0);
    while let Some(start) = next.filter(|_| false_starts < MOST_FALSE_STARTS) {
        let mut reader = Reader { format, tools, text, at: start, ids: Vec::new() };
        let from = match reader.calls() {
            Some(calls) => {
                spans.extend(calls);
                reader.at
            }
            None => {
                false_starts += 1;
                text.ceil_char_boundary(start + 1)
            }
        };
        next = format.marker().and_then(|marker| Some(from + text[from..].find(marker)?));
    }
    spans
}

/// What follows a name or a value.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Key,
    Call,
    End,
}

struct Reader<'a> {
    format: &'a CallFormat,
    tools: &'a [ToolSpec],
    text: &'a str,
    at: usize,
    /// Those that the model wrote.
    ids: Vec<&'a str>,
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn go_to(&mut self, rest: &str) {
        self.at = self.text.len() - rest.len();
    }

    fn skip_space(&mut self) {
        self.go_to(self.rest().trim_start());
    }

    fn pass(&mut self, gap: &Gap) -> Option<()> {
        let found = gap.find(self.rest()).ok()?;
        self.at += found.length;
        self.ids.extend(found.id);
        Some(())
    }

    fn step(&mut self, gaps: &[(Step, &Gap)]) -> Option<Step> {
        let &(step, gap) = longest(gaps, self.rest())?;
        self.pass(gap).map(|()| step)
    }

    /// One call, and all that `next` joins to it.
    fn calls(&mut self) -> Option<Vec<Span>> {
        let format = self.format;
        let (mut calls, mut start) = (Vec::new(), self.at);
        self.pass(&format.open)?;
        loop {
            let (name, schema) = self.name()?;
            let (arguments, end, step) = match &format.arguments {
                ArgumentSyntax::Json => self.json()?,
                ArgumentSyntax::Pairs(pairs) => self.pairs(pairs, schema)?,
            };
            if step == Step::End {
                self.skip_space();
                calls.push((start..self.at, name, arguments));
                break;
            }
            calls.push((start..end, name, arguments));
            start = end;
        }
        let spans = calls.into_iter().enumerate().map(|(index, (range, name, arguments))| {
            let is_new = |id: &&&str| is_short_id(id) && !self.ids[..index].contains(id);
            let id = match self.ids.get(index).filter(is_new) {
                Some(&id) => id.into(),
                None => new_call_id(),
            };
            Span { range, kind: SpanKind::ToolCall(ToolCall { id, name: name.into(), arguments }) }
        });
        Some(spans.collect())
    }

    fn name(&mut self) -> Option<(&'a str, Schema<'a>)> {
        self.skip_space();
        let (rest, word) = (self.rest(), gap::word(self.rest()));
        // An offered name may hold any character.
        let fits = |tool: &&ToolSpec| tool.name.len() >= word.len() && rest.starts_with(&tool.name);
        let tool = self.tools.iter().filter(fits).max_by_key(|tool| tool.name.len());
        let name = tool.map_or(word, |tool| &tool.name);
        let schema = Schema::new(tool.map_or(&Json::Null, |tool| &tool.parameters));
        self.at += name.len();
        (!name.is_empty()).then(|| (name, schema.object().unwrap_or(schema)))
    }

    /// The arguments, where they end, and what follows them.
    fn json(&mut self) -> Option<(String, usize, Step)> {
        let format = self.format;
        self.pass(&format.to_arguments)?;
        self.skip_space();
        let (_, length) = literal::json_object(self.rest())?;
        let arguments = self.rest()[..length].into();
        self.at += length;
        Some((
            arguments,
            self.at,
            self.step(&[(Step::Call, &format.next), (Step::End, &format.end)])?,
        ))
    }

    fn pairs(&mut self, pairs: &PairSyntax, schema: Schema) -> Option<(String, usize, Step)> {
        let format = self.format;
        let after_name = [
            (Step::Key, &format.to_arguments),
            (Step::Call, &pairs.bare_next),
            (Step::End, &pairs.bare_end),
        ];
        let after_value =
            [(Step::Key, &pairs.separator), (Step::Call, &format.next), (Step::End, &format.end)];
        let (mut arguments, mut end) = (Map::new(), self.at);
        let mut step = self.step(&after_name)?;
        while step == Step::Key {
            let (key, says_string) = self.key(pairs)?;
            let value = match &pairs.values {
                ValueSyntax::Raw { end, cdata } => {
                    let text = self.raw(pairs, end, &after_value)?;
                    let section = text.strip_prefix("<![CDATA[").filter(|_| *cdata);
                    let text = section.and_then(|it| it.strip_suffix("]]>")).unwrap_or(text);
                    let value = literal::read(text, "").filter(|(_, rest)| rest.trim().is_empty());
                    let is_meant = |value: &Json| match says_string {
                        Some(is_string) => !is_string,
                        None => schema.property(key).prefers(value),
                    };
                    value.map(|(value, _)| value).filter(is_meant).unwrap_or_else(|| text.into())
                }
                ValueSyntax::Quoted { quote, escapes } => {
                    self.quoted(quote, *escapes, &after_value)?
                }
            };
            arguments.insert(key.into(), value);
            end = self.at;
            step = self.step(&after_value)?;
        }
        Some((Json::Object(arguments).to_string(), end, step))
    }

    /// A key, and whether its value is a string, if the format says.
    fn key(&mut self, pairs: &PairSyntax) -> Option<(&'a str, Option<bool>)> {
        self.skip_space();
        let rest = self.rest();
        for (length, _) in rest.char_indices().take(LONGEST_KEY).skip(1) {
            let [string, other] =
                [&pairs.to_string, &pairs.to_other].map(|gap| gap.find(&rest[length..]).ok());
            if let Some(found) = string.or(other) {
                self.at += length + found.length;
                let says_string = (string.is_none() || other.is_none()).then_some(string.is_some());
                return Some((&rest[..length], says_string));
            }
        }
        None
    }

    /// The text up to `end`, without the line ends that the template puts around a value.
    fn raw(&mut self, pairs: &PairSyntax, end: &str, after: &[(Step, &Gap)]) -> Option<&'a str> {
        let (lead, tag) = (pairs.to_string.own(), end.trim_start());
        let text = self.up_to(tag, after)?;
        let text = text.strip_prefix(&lead[lead.trim_end().len()..]).unwrap_or(text);
        Some(text.strip_suffix(&end[..end.len() - tag.len()]).unwrap_or(text))
    }

    fn quoted(&mut self, quote: &str, escapes: bool, after: &[(Step, &Gap)]) -> Option<Json> {
        self.skip_space();
        if let Some(inside) = self.rest().strip_prefix(quote).filter(|_| !escapes) {
            self.go_to(inside);
            return self.up_to(quote, after).map(Json::from);
        }
        let (value, rest) = literal::read(self.rest(), quote)?;
        self.go_to(rest);
        Some(value)
    }

    /// Nothing is escaped, so an `end` counts only where the call goes on after it.
    fn up_to(&mut self, end: &str, after: &[(Step, &Gap)]) -> Option<&'a str> {
        let rest = self.rest();
        let goes_on = |at: &usize| {
            let following = &rest[at + end.len()..];
            longest(after, following).is_some_and(|&(step, gap)| {
                // A comma alone is common in text, so a key must follow it.
                step != Step::Key || gap.own().trim().len() > 1 || starts_with_key(following)
            })
        };
        let length = rest.match_indices(end).map(|(at, _)| at).find(goes_on)?;
        self.at += length + end.len();
        Some(&rest[..length])
    }
}

/// Whether `text` is a separator of one character and then `key=` or `key:`.
fn starts_with_key(text: &str) -> bool {
    let mut chars = text.trim_start().chars();
    chars.next();
    let key = chars.as_str().trim_start();
    key.chars().find(|c| c.is_whitespace() || "=:".contains(*c)).is_some_and(|c| !c.is_whitespace())
}

fn longest<'g, 'a>(gaps: &'g [(Step, &'a Gap)], text: &str) -> Option<&'g (Step, &'a Gap)> {
    let found = gaps.iter().filter_map(|entry| Some((entry.1.find(text).ok()?.length, entry)));
    found.max_by_key(|(length, _)| *length).map(|(_, entry)| entry)
}
