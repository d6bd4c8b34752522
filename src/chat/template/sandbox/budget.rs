//! What one rendering may spend, and the checks that hold it to that.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, Value};

use super::{too_large, too_slow};

/// What an item of a list or map counts towards the size of a value.
pub const ITEM_WEIGHT: usize = 8;
/// What it takes in memory.
pub const ITEM_BYTES: usize = 32;
/// Printing, comparing and dropping a value recurse.
pub const DEEPEST: usize = 32;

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

    /// The limit on all values together, dropped ones too.
    fn allocated(self) -> usize {
        (256 << 20) + 16 * self.bytes
    }

    /// A step, or 64 bytes, costs one. Some templates look back over the messages for each message.
    fn fuel(self) -> u64 {
        let (messages, bytes) = (self.messages as u64, self.bytes as u64);
        1_000_000 + 2000 * messages + (16 * messages * messages).min(100_000_000) + 2 * bytes
    }

    /// Only for operations that fuel underrates, so no honest template comes near it.
    fn time(self) -> Duration {
        Duration::from_millis(2000 + self.messages as u64 + self.bytes as u64 / 2000)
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
    /// An operand of `*`.
    Factor,
    Printed,
    /// The length of raw text about to be printed.
    RawLength,
    Time,
}

impl Check {
    const ALL: [Self; 7] = {
        use Check::*;
        [Whole, Surface, Member, Factor, Printed, RawLength, Time]
    };

    /// No template can spell these.
    pub fn name(self) -> &'static str {
        ["#0", "#1", "#2", "#3", "#4", "#5", "#6"][self as usize]
    }
}

pub struct Budget {
    size: Size,
    allocated: AtomicUsize,
    deadline: Instant,
}

impl Budget {
    /// Readies `environment` for one rendering.
    pub fn install(environment: &mut Environment, size: Size) {
        let deadline = Instant::now() + size.time();
        let budget = Arc::new(Self { size, allocated: AtomicUsize::new(0), deadline });
        environment.set_fuel(Some(size.fuel()));
        for check in Check::ALL {
            let budget = budget.clone();
            environment.add_filter(check.name(), move |value: &Value| budget.check(check, value));
        }
    }

    fn check(&self, check: Check, value: &Value) -> Result<Value, Error> {
        let limit = self.size.largest_value();
        let mut value = value.clone();
        let allocated = match check {
            Check::Whole | Check::Surface => {
                // A lazy list hides how deep and how long it is.
                if value.kind() == ValueKind::Iterable {
                    value = value.try_iter()?.take(limit / ITEM_WEIGHT + 1).collect();
                }
                if matches!(check, Check::Whole) {
                    weigh(&value, 0, limit)?;
                }
                value.as_str().map_or_else(|| ITEM_BYTES * value.len().unwrap_or(0), str::len)
            }
            Check::Member => return weigh(&value, 1, limit).map(|_| value),
            // minijinja repeats a tuple at once, but a list lazily.
            Check::Factor if value.is_tuple() => return Ok(value.try_iter()?.collect()),
            Check::Factor => return Ok(value),
            Check::Printed => weigh(&value, 0, limit)?,
            Check::RawLength => value.as_usize().unwrap_or(0),
            Check::Time => 0,
        };
        if self.allocated.fetch_add(allocated, Ordering::Relaxed) + allocated
            > self.size.allocated()
        {
            return Err(too_large());
        }
        if Instant::now() > self.deadline { Err(too_slow()) } else { Ok(value) }
    }
}

/// The size of `value`, found at `depth`, with all that it holds. It fails past `limit`.
pub fn weigh(value: &Value, depth: usize, limit: usize) -> Result<usize, Error> {
    let mut weight = value.as_bytes().map_or(0, <[u8]>::len);
    if let Some(object) = value.as_object() {
        // These change after they are checked, and could come to hold themselves.
        let is_mutable =
            ["::Namespace", "::Loop"].iter().any(|name| object.type_name().ends_with(name));
        if depth > DEEPEST || is_mutable && depth > 0 {
            let reason = "values are nested too deep, or one holds a namespace or a loop";
            return Err(Error::new(ErrorKind::InvalidOperation, reason));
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
