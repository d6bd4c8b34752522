//! Refuses a filter or method beforehand if it would multiply small operands into a huge result.

use std::sync::LazyLock;

use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Environment, Error, State, Value};

use super::budget::{DEEPEST, ITEM_BYTES, ITEM_WEIGHT, too_large, weigh};

/// The most bytes that one operation may add to its operands.
const MOST_GROWTH: usize = 64 << 20;
const FILTERS: [&str; 11] = [
    "batch", "format", "indent", "join", "lines", "list", "replace", "slice", "sort", "split",
    "trim",
];

static BUILT_IN: LazyLock<Environment> = LazyLock::new(Environment::new);

pub fn guard(environment: &mut Environment) {
    for name in FILTERS {
        environment.add_filter(name, move |args: Rest<ValueOrKwargs>| {
            let args = args.into_values();
            if let [value, rest @ ..] = &args[..] {
                ensure_room(growth(name, value, rest)?)?;
            }
            BUILT_IN.empty_state().apply_filter(name, &args)
        });
    }
    environment.set_unknown_method_callback(|state: &mut State, value, name, args| {
        ensure_room(match (name, args) {
            // The method has its operands the other way round.
            ("join", [items]) => growth(name, items, std::slice::from_ref(value))?,
            _ => growth(name, value, args)?,
        })?;
        minijinja_contrib::pycompat::unknown_method_callback(state, value, name, args)
    });
}

pub fn ensure_room(growth: usize) -> Result<(), Error> {
    if growth > MOST_GROWTH { Err(too_large()) } else { Ok(()) }
}

/// For `value` as JSON, with `width` spaces for each level.
pub fn ensure_room_to_indent(value: &Value, width: usize) -> Result<(), Error> {
    let lines = 2 * weigh(value, 0, usize::MAX)? / ITEM_WEIGHT + 1;
    ensure_room(lines.saturating_mul(width).saturating_mul(DEEPEST))
}

/// At least the bytes that the operation would add; for `trim`, the comparisons it would make.
fn growth(name: &str, value: &Value, args: &[Value]) -> Result<usize, Error> {
    // Which argument is which does not matter to an upper bound.
    let (mut heaviest, mut largest_number) = (0, 0);
    for arg in args {
        heaviest = heaviest.max(weigh(arg, 0, usize::MAX)?);
        let named = Kwargs::try_from(arg.clone()).ok();
        let named =
            named.iter().flat_map(|named| named.args().filter_map(|key| named.peek(key).ok()));
        let numbers = named.chain([arg.clone()]).filter_map(|arg: Value| arg.as_usize());
        largest_number = numbers.fold(largest_number, usize::max);
    }
    let text = || value.to_string();
    let items = || value.len().unwrap_or(0);
    let matches = |pattern: Option<&str>| match (value.as_str(), pattern) {
        (Some(text), Some(pattern)) => Ok(text.matches(pattern).count()),
        _ => weigh(value, 0, usize::MAX),
    };
    let first = args.first().and_then(Value::as_str);
    let (times, each) = match name {
        "replace" => (matches(first)?, heaviest),
        "join" => (items(), heaviest),
        "indent" => (text().lines().count() + 1, largest_number.max(heaviest)),
        "batch" | "slice" => (largest_number, 4 * ITEM_BYTES),
        "format" => {
            let text = text();
            let widths =
                text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
            let widest =
                widths.map(|digits| digits.parse().unwrap_or(usize::MAX)).max().unwrap_or(0);
            (text.matches(['%', '{']).count(), widest.max(heaviest))
        }
        "split" if first.is_none() => (text().split_whitespace().count(), ITEM_BYTES),
        "split" => (matches(first)?, ITEM_BYTES),
        "lines" | "splitlines" => (matches(Some("\n"))?, ITEM_BYTES),
        "list" | "sort" => (items(), ITEM_BYTES),
        "trim" | "strip" | "lstrip" | "rstrip" if heaviest > 64 => (matches(None)?, heaviest),
        _ => (0, 0),
    };
    Ok(times.saturating_mul(each))
}
