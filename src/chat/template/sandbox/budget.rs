//! What one rendering may spend, and the checks that hold it to that.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, Value};

/// What an item of a list or map counts towards the size of a value.
pub const ITEM_WEIGHT: usize = 8;
/// What it takes in memory.
pub const ITEM_BYTES: usize = 32;
/// Printing, comparing and dropping a value recurse.
pub const DEEPEST: usize = 32;

/// A string this long is followed until it is dropped.
const LONG_STRING: usize = 1024;

/// The size of a conversation, which sets the limits.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub messages: usize,
    pub bytes: usize,
}

impl Size {
    /// The limit on the output, and on any value with all that it holds.
    pub(super) fn largest_value(self) -> usize {
        (1 << 20) + 1024 * self.messages + 8 * self.bytes
    }

    /// The limit on all values together.
    fn memory(self) -> usize {
        (256 << 20) + 16 * self.bytes
    }

    /// A step, or 64 bytes, costs one. For each message, some templates look back over the others,
    /// and some copy their output so far.
    fn fuel(self) -> u64 {
        let (messages, bytes) = (self.messages as u64, self.bytes as u64);
        let quadratic = messages * (16 * messages + bytes / 4);
        1_000_000 + 2000 * messages + 2 * bytes + quadratic.min(500_000_000)
    }

    /// Only for operations that fuel underrates, so no honest template comes near it.
    fn time(self) -> Duration {
        Duration::from_secs(2) + Duration::from_nanos(100 * self.fuel())
    }
}

/// Each is a filter that passes on the value at the top of the stack.
#[derive(Clone, Copy)]
pub enum Check {
    /// A new value, with all that it holds.
    Whole,
    /// A new value that holds no more than a checked one did.
    Surface,
    /// A value about to be stored in a namespace.
    Member,
    /// The namespace that is to store it.
    Namespace,
    /// An operand of `*`.
    Factor,
    Printed,
    /// The length of raw text about to be printed.
    RawLength,
    Time,
}

impl Check {
    const ALL: [Self; 8] = {
        use Check::*;
        [Whole, Surface, Member, Namespace, Factor, Printed, RawLength, Time]
    };

    /// No template can spell these.
    pub fn name(self) -> &'static str {
        ["#0", "#1", "#2", "#3", "#4", "#5", "#6", "#7"][self as usize]
    }
}

pub struct Budget {
    size: Size,
    memory: Mutex<MemoryUse>,
    deadline: Instant,
}

impl Budget {
    /// Readies `environment` for one rendering.
    pub fn install(environment: &mut Environment, size: Size) {
        let deadline = Instant::now() + size.time();
        let budget = Arc::new(Self { size, memory: Mutex::default(), deadline });
        environment.set_fuel(Some(size.fuel()));
        for check in Check::ALL {
            let budget = budget.clone();
            environment.add_filter(check.name(), move |value: &Value| budget.check(check, value));
        }
    }

    fn check(&self, check: Check, value: &Value) -> Result<Value, Error> {
        let limit = self.size.largest_value();
        let mut value = value.clone();
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        let allocated = match check {
            Check::Whole | Check::Surface => {
                // A lazy list hides how deep and how long it is.
                if value.kind() == ValueKind::Iterable {
                    value = value.try_iter()?.take(limit / ITEM_WEIGHT + 1).collect();
                }
                if matches!(check, Check::Whole) {
                    weigh(&value, 0, limit)?;
                }
                match value.as_str() {
                    Some(text) if text.len() >= LONG_STRING => {
                        memory.follow(value.to_str().unwrap_or_default());
                        0
                    }
                    Some(text) => text.len(),
                    None => ITEM_BYTES * value.len().unwrap_or(0),
                }
            }
            Check::Member if is_mutable(&value) => return Err(too_deep()),
            Check::Member => return Ok(value),
            Check::Namespace => weigh(&value, 0, limit).map(|_| 0)?,
            // minijinja repeats a tuple at once, but a list lazily.
            Check::Factor if value.is_tuple() => return Ok(value.try_iter()?.collect()),
            Check::Factor => return Ok(value),
            Check::Printed => weigh(&value, 0, limit)?,
            Check::RawLength => value.as_usize().unwrap_or(0),
            Check::Time => 0,
        };
        memory.other_bytes += allocated;
        if memory.string_bytes + memory.other_bytes > self.size.memory() {
            return Err(too_large());
        }
        if Instant::now() > self.deadline { Err(too_slow()) } else { Ok(value) }
    }
}

/// An upper bound on the bytes that a rendering holds.
#[derive(Default)]
struct MemoryUse {
    /// By address. A template that appends to its output makes many, and keeps only the last.
    long_strings: HashMap<usize, Arc<str>>,
    string_bytes: usize,
    /// `string_bytes` when the dropped strings were last taken out.
    swept_bytes: usize,
    /// All else that was made, dropped or not.
    other_bytes: usize,
}

impl MemoryUse {
    fn follow(&mut self, string: Arc<str>) {
        let length = string.len();
        if self.long_strings.insert(string.as_ptr().addr(), string).is_none() {
            self.string_bytes += length;
        }
        if self.string_bytes > self.swept_bytes + self.swept_bytes / 2 {
            self.long_strings.retain(|_, string| Arc::strong_count(string) > 1);
            self.string_bytes = self.long_strings.values().map(|string| string.len()).sum();
            self.swept_bytes = self.string_bytes;
        }
    }
}

/// These change after they are checked, and could come to hold themselves.
fn is_mutable(value: &Value) -> bool {
    let name = value.as_object().map_or("", |object| object.type_name());
    name.ends_with("::Namespace") || name.ends_with("::Loop")
}

fn too_deep() -> Error {
    let reason = "values are nested too deep, or one holds a namespace or a loop";
    Error::new(ErrorKind::InvalidOperation, reason)
}

/// The size of `value`, found at `depth`, with all that it holds. It fails past `limit`.
pub fn weigh(value: &Value, depth: usize, limit: usize) -> Result<usize, Error> {
    let mut weight = value.as_bytes().map_or(0, <[u8]>::len);
    if let Some(object) = value.as_object() {
        if depth > DEEPEST || depth > 0 && is_mutable(value) {
            return Err(too_deep());
        }
        for (key, item) in object.try_iter_pairs().into_iter().flatten() {
            for part in [key, item] {
                weight += weigh(&part, depth + 1, limit - weight)?;
            }
            weight += ITEM_WEIGHT;
            if weight > limit {
                break;
            }
        }
    }
    if weight > limit { Err(too_large()) } else { Ok(weight) }
}

pub fn too_large() -> Error {
    ErrorKind::WriteFailure.into()
}

fn too_slow() -> Error {
    ErrorKind::OutOfFuel.into()
}
