//! Keeps text that looks like a control token from becoming one.
//!
//! A server tokenizes the rendered prompt as a whole, and cannot be told which parts were typed.

use serde_json::Value;

/// Invisible, and enough to keep a tokenizer from matching the marker.
pub const WORD_JOINER: char = '\u{2060}';
const LONGEST_MARKER: usize = 48;
/// For servers that do not show their template.
const WELL_KNOWN: &str =
    "<|im_start|><|im_end|><start_of_turn><end_of_turn><|turn><turn|>[INST][/INST]";
/// Defused like those, but too rare in a template to count as one token in an estimate.
const OTHER_CONTROL_TOKENS: &str = "\
    <s> </s> <bos> <eos> <sop> <seed:bos> <seed:eos> <start_of_image> <end_of_image> \
    <tool_call> </tool_call> <tool_response> </tool_response> [SYSTEM_PROMPT] [/SYSTEM_PROMPT] \
    [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_CALLS] [TOOL_RESULTS] [/TOOL_RESULTS]";

const ENDS_OF_TURN: [&str; 6] =
    ["<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<turn|>", "<|end_of_text|>", "<|endoftext|>"];

/// The length of `piece` without the end of turn that it ends with, if it does.
pub fn before_end_of_turn(piece: &str) -> Option<usize> {
    ENDS_OF_TURN.iter().find_map(|end| Some(piece.trim_end().strip_suffix(end)?.trim_end().len()))
}

/// A model may copy defused text into a call, and the tool must get it as it was.
pub fn restore(arguments: &str) -> String {
    let defused = ["<\u{2060}", "<\\u2060", "[\u{2060}", "[\\u2060"];
    defused.iter().fold(arguments.into(), |text, defused| text.replace(defused, &defused[..1]))
}

/// The same for the next `piece` of an answer, which has `written` so far.
pub fn restore_after(written: &str, piece: &str) -> String {
    let rest = piece.strip_prefix(WORD_JOINER).filter(|_| written.ends_with(['<', '[']));
    restore(rest.unwrap_or(piece))
}

pub struct Markers(Vec<String>);

impl Markers {
    /// Those that these texts mention: a template, and its first and last tokens.
    pub fn new(sources: &[&str]) -> Self {
        let sources = sources.iter().chain([&WELL_KNOWN]);
        let mut found: Vec<_> =
            sources.flat_map(|text| tags(text)).map(|(_, t)| t.to_owned()).collect();
        found.sort();
        found.dedup();
        Self(found)
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// Every string in `json`, the keys too.
    pub fn defuse_json(&self, json: Value) -> Value {
        match json {
            Value::String(text) => self.defuse(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.defuse_json(item)).collect(),
            Value::Object(fields) => {
                let defuse =
                    |(key, value): (String, _)| (self.defuse(&key), self.defuse_json(value));
                fields.into_iter().map(defuse).collect()
            }
            other => other,
        }
    }

    pub fn defuse(&self, text: &str) -> String {
        let (mut safe, mut copied) = (String::new(), 0);
        for (at, tag) in tags(text) {
            let is_barred =
                tag[1..].starts_with(['|', '｜']) || tag[..tag.len() - 1].ends_with(['|', '｜']);
            if is_barred || self.iter().chain(OTHER_CONTROL_TOKENS.split(' ')).any(|it| it == tag) {
                safe.push_str(&text[copied..=at]);
                safe.push(WORD_JOINER);
                copied = at + 1;
            }
        }
        safe + &text[copied..]
    }
}

/// Everything shaped like `<word>` or `[WORD]`, with its offset.
fn tags(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.match_indices(['<', '[']).filter_map(|(at, opener)| {
        let rest = &text[at + 1..text.floor_char_boundary(at + LONGEST_MARKER)];
        let (inside, _) = rest.split_once(if opener == "<" { '>' } else { ']' })?;
        let belongs = |c: char| match opener {
            "<" => c.is_alphanumeric() || "|｜▁_/:-".contains(c),
            _ => c.is_ascii_uppercase() || "_/".contains(c),
        };
        let is_tag = inside.chars().all(belongs) && inside.contains(char::is_alphabetic);
        is_tag.then(|| (at, &text[at..at + inside.len() + 2]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_markers_change() {
        let markers = Markers::new(&["{{ m[0] + '<eot>' }}", "</s>"]);
        let defused = markers.defuse("<<|x|> <｜end▁of｜> <eot></s>[INST] <b> a[0] [OK] <|> é<");
        assert_eq!(
            defused.replace(WORD_JOINER, "^"),
            "<<^|x|> <^｜end▁of｜> <^eot><^/s>[^INST] <b> a[0] [OK] <|> é<"
        );
        let unlisted = markers.defuse("<bos><|channel>a<channel|>[TOOL_CALLS]");
        assert_eq!(unlisted.matches(WORD_JOINER).count(), 4);
        assert_eq!(restore(&markers.defuse("a <eot> [INST]")), "a <eot> [INST]");
    }
}
