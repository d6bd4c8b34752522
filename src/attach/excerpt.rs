//! The part of a file that a name such as `main.rs:10-40` picks.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// Lines, or a PDF's pages, counted from 1 and including both ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Excerpt {
    first: usize,
    last: usize,
}

impl Excerpt {
    pub(super) const ALL: Self = Self { first: 1, last: usize::MAX };

    /// The path before `:10-40`, `:10-` or `:10`, and what that picks.
    pub fn split(name: &str) -> Option<(&str, Self)> {
        let (path, numbers) = name.rsplit_once(':')?;
        let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
        let last = if last.is_empty() { usize::MAX } else { last.parse().ok()? };
        Some((path, Self { first: first.parse().ok()?, last }))
    }

    /// Those of `count` lines or pages that it picks. It may end past the last one.
    pub(super) fn within(self, count: usize, unit: &str) -> Result<RangeInclusive<usize>, String> {
        let Self { first, last } = self;
        if first == 0 || last < first {
            Err(format!("is no range of {unit}s; count from 1, as in :10-40"))
        } else if first > count {
            Err(format!("starts past the last {unit}, which is {count}"))
        } else {
            Ok(first..=last.min(count))
        }
    }
}
