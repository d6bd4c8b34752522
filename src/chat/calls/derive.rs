//! Works out a call format from how made-up calls are written.

use serde_json::{Value as Json, json};

use super::format::{ArgumentSyntax, CallFormat, PairSyntax, Trigger, ValueSyntax};
use super::gap::{Gap, ID, NAME, NUMBER};
use super::{Call, ToolSpec, literal, read_calls};
use crate::chat::{SpanKind, common_prefix};

const NAMES: [&str; 2] = ["probe_tool_a", "probe_tool_b"];
const IDS: [&str; 2] = ["probe0001", "probe0002"];
/// In alphabetical order, since some templates sort them.
const KEYS: [&str; 3] = ["probe_key_a", "probe_key_b", "probe_key_c"];
const TEXT: &str = "Probe value";
const NUMBERS: [u32; 2] = [70707, 80808];

/// The markup of these calls, or `None` if it cannot be had.
type Write<'a> = &'a dyn Fn(&[Call]) -> Option<String>;

/// Two tools, which the sample calls fit.
pub(in crate::chat) fn sample_tools() -> [ToolSpec; 2] {
    let property = |kind| json!({"type": kind, "description": "A value"});
    let properties = json!({
        KEYS[0]: property("string"),
        KEYS[1]: property("integer"),
        KEYS[2]: property("integer"),
    });
    NAMES.map(|name| ToolSpec {
        name: name.into(),
        description: "A tool".into(),
        parameters: json!({"type": "object", "properties": properties, "required": []}),
    })
}

pub(in crate::chat) fn sample_calls() -> [Call; 2] {
    let arguments = json!({KEYS[0]: TEXT, KEYS[1]: NUMBERS[0], KEYS[2]: NUMBERS[1]});
    [0, 1].map(|index| call(index, &arguments))
}

fn call(index: usize, arguments: &Json) -> Call {
    let arguments = arguments.as_object().cloned().unwrap_or_default();
    Call { id: IDS[index].into(), name: NAMES[index].into(), arguments }
}

/// `None` unless what `write` writes can be read back.
pub(in crate::chat) fn derive_format(write: Write) -> Option<CallFormat> {
    let [first, second] = sample_calls();
    let markup = write(std::slice::from_ref(&first))?;
    let (open, rest) = markup.split_once(NAMES[0])?;
    // What stands between the end of `call`'s arguments, which is `end`, and the next name.
    let next = |call: &Call, end: &str| {
        let alone = write(std::slice::from_ref(call))?;
        let both = write(&[call.clone(), second.clone()])?;
        Some(both.strip_prefix(alone.strip_suffix(end)?)?.split_once(NAMES[1])?.0.to_owned())
    };

    let (to_key, _) = rest.split_once(KEYS[0])?;
    let object = to_key.rfind('{').and_then(|at| Some((at, literal::json_object(&rest[at..])?)));
    let (to_arguments, arguments, end) = match object {
        Some((at, (object, length))) if object == first.arguments => {
            (&rest[..at], ArgumentSyntax::Json, &rest[at + length..])
        }
        _ => {
            let (mut pairs, end) = derive_pairs(write, rest)?;
            let bare = call(0, &json!({}));
            let bare_markup = write(std::slice::from_ref(&bare))?;
            let (_, bare_end) = bare_markup.split_once(NAMES[0])?;
            pairs.bare_next = Gap::new(next(&bare, bare_end).as_deref().map(pattern));
            pairs.bare_end = gap(bare_end);
            (to_key, ArgumentSyntax::Pairs(Box::new(pairs)), end)
        }
    };
    // DeepSeek R1's template closes the list of calls only if there are two.
    let both = write(&[first.clone(), second.clone()]).unwrap_or_default();
    let longer_end = both.rfind(end).map(|at| &both[at..]);
    let longer_end = longer_end.filter(|it| it.len() > end.len() && !it.contains(NAMES[1]));
    let ends = [Some(end), longer_end];
    let mut format = CallFormat {
        trigger: Trigger::Marker(marker(&pattern(open)).into()),
        open: gap(open),
        to_arguments: gap(to_arguments),
        arguments,
        next: after_arguments(next(&first, end).as_deref()),
        end: after_arguments(ends.into_iter().flatten()),
    };
    if format.marker().is_none() {
        allow_variants(&mut format);
    }
    reads_back(&format, write).then_some(format)
}

/// `rest` follows the first sample's name. Also returns what follows its last value.
fn derive_pairs<'a>(write: Write, mut rest: &'a str) -> Option<(PairSyntax, &'a str)> {
    let [first, last] = NUMBERS.map(|number| number.to_string());
    let mut gaps = [""; 6];
    for (gap, landmark) in gaps.iter_mut().zip([KEYS[0], TEXT, KEYS[1], &first, KEYS[2], &last]) {
        (*gap, rest) = rest.split_once(landmark)?;
    }
    let [_, mut to_string, after_string, to_other, mut separator, _] = gaps;
    let values = match after_string.strip_suffix(separator)? {
        "" => {
            let shared = common_prefix(separator.as_bytes(), rest.as_bytes());
            let end =
                &separator[..=separator[..separator.floor_char_boundary(shared)].rfind('>')?];
            (separator, rest) = (&separator[end.len()..], &rest[end.len()..]);
            let cdata = write(&[call(0, &json!({KEYS[0]: "a<b"}))])?.contains("[CDATA[a<b");
            ValueSyntax::Raw { end: end.into(), cdata }
        }
        quote => {
            to_string = to_string.strip_suffix(quote)?;
            let escapes = write(&[call(0, &json!({KEYS[0]: "a\\b"}))])?.contains("a\\\\b");
            ValueSyntax::Quoted { quote: quote.into(), escapes }
        }
    };
    let pairs = PairSyntax {
        to_string: gap(to_string),
        to_other: gap(to_other),
        values,
        separator: gap(separator),
        bare_next: Gap::default(),
        bare_end: Gap::default(),
    };
    Some((pairs, rest))
}

fn gap(sample: &str) -> Gap {
    Gap::new([pattern(sample)])
}

/// How an id follows a call's arguments in JSON.
pub(in crate::chat) fn id_field(id: &str) -> String {
    format!(r#", "id": "{id}""#)
}

/// Lets each call have an id after its arguments, if it has none there yet.
pub(in crate::chat) fn allow_ids(format: &mut CallFormat) {
    for gap in [&mut format.next, &mut format.end] {
        if !gap.own().contains(ID) {
            let with_id = gap.patterns().map(|own| id_field(&ID.to_string()) + own);
            *gap = Gap::new(gap.patterns().map(String::from).chain(with_id));
        }
    }
}

/// Mistral Nemo's template renders an id after the arguments, which its model seldom writes.
fn after_arguments<'a>(samples: impl IntoIterator<Item = &'a str>) -> Gap {
    let id = id_field(&ID.to_string());
    Gap::new(samples.into_iter().map(pattern).flat_map(|own| {
        let without = own.contains(&id).then(|| own.replace(&id, ""));
        [own].into_iter().chain(without)
    }))
}

/// `sample` with a slot for each id, name and number.
fn pattern(sample: &str) -> String {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let words = sample.split_inclusive(|c| !is_word(c)).map(|piece| {
        let (word, after) = piece.split_at(piece.trim_end_matches(|c| !is_word(c)).len());
        match word {
            _ if IDS.contains(&word) => format!("{ID}{after}"),
            _ if NAMES.contains(&word) => format!("{NAME}{after}"),
            _ if word.parse::<u8>().is_ok() => format!("{NUMBER}{after}"),
            _ => piece.into(),
        }
    });
    words.collect()
}

/// The `<tag>` or `[TAG]` that `open` starts with, or as much of it as is fixed. It may be empty.
fn marker(open: &str) -> &str {
    let fixed = open.split([ID, NAME, NUMBER]).next().unwrap_or_default();
    let close = match fixed.as_bytes() {
        [b'<', _, _, ..] => '>',
        [b'[', b'A'..=b'Z', ..] => ']',
        _ => return "",
    };
    fixed.split_inclusive(close).next().unwrap_or_default()
}

/// Gives a format with no marker its trigger, and the other ways in which its models write it.
fn allow_variants(format: &mut CallFormat) {
    let (open, middle) = (format.open.own().to_owned(), format.to_arguments.own().to_owned());
    let mut opens = vec![open.clone()];
    // A message with a header, which after reasoning names its speaker again.
    let has_header = open.starts_with("to=");
    let is_harmony = has_header && middle.contains("<|channel|>");
    if is_harmony {
        // gpt-oss mostly names the tool after the channel, though its template does not.
        let channels = ["<|channel|>commentary", "<|channel|>analysis"];
        opens.extend(channels.map(|channel| format!("{channel} {open}")));
        let ends = [" <|constrain|>json", " json", ""];
        let middles = ["", channels[0], channels[1]]
            .into_iter()
            .flat_map(|channel| ends.map(|end| format!("{channel}{end}<|message|>")));
        format.to_arguments = Gap::new([middle.clone()].into_iter().chain(middles));
    }
    if has_header {
        let space = |open: &str| if open.starts_with('<') { "" } else { " " };
        let again = opens.iter().map(|open| format!("<|start|>assistant{}{open}", space(open)));
        opens.extend(again.collect::<Vec<_>>());
    } else if let Some(fields) = open.strip_prefix('{') {
        // Llama 3 writes these too.
        opens.push(format!(r#"{{"type": "function", {fields}"#));
        opens.extend(opens.clone().iter().map(|open| format!("<|python_tag|>{open}")));
    }
    let mut middle = &middle[..];
    if let ArgumentSyntax::Pairs(pairs) = &format.arguments {
        // A call with no arguments must lead too.
        let shared = common_prefix(middle.as_bytes(), pairs.bare_end.own().as_bytes());
        middle = middle[..middle.floor_char_boundary(shared)].trim_end_matches('<');
    }
    let lead =
        |open: &String| if is_harmony { open.clone() } else { format!("{open}{NAME}{middle}") };
    format.trigger = Trigger::Lead(Gap::new(opens.iter().map(lead)));
    format.open = Gap::new(opens);
}

fn reads_back(format: &CallFormat, write: Write) -> bool {
    let arguments = json!({KEYS[0]: "12", KEYS[1]: -3, "probe_list": [{"a": true}, "b c"]});
    let markup = write(&[call(0, &arguments)]).unwrap_or_default();
    let spans = read_calls(format, &sample_tools(), &markup, 0);
    spans.first().is_some_and(|span| match &span.kind {
        SpanKind::ToolCall(call) => serde_json::from_str(&call.arguments).ok() == Some(arguments),
        _ => false,
    })
}
