//! What of a branch the model sees in its own place.

use std::ops::Range;

#[derive(Clone, Debug, Default)]
pub struct Sight {
    /// The depth of the first message after the gap.
    pub live: usize,
    /// The depths of the messages that are seen although they may come before it, in order.
    pub head: Vec<usize>,
    /// Messages that are seen only in part, each with the bytes that are.
    pub partial: Vec<(usize, Vec<Range<usize>>)>,
}

impl Sight {
    pub fn hides_nothing(&self) -> bool {
        self.partial.is_empty() && self.head.partition_point(|&d| d < self.live) == self.live
    }

    /// Whether any of these bytes of the message at `depth` is out of sight.
    pub fn hides(&self, depth: usize, range: &Range<usize>) -> bool {
        match self.partial.iter().find(|(partial, _)| *partial == depth) {
            Some((_, seen)) => {
                !seen.iter().any(|it| it.start <= range.start && range.end <= it.end)
            }
            None => depth < self.live && self.head.binary_search(&depth).is_err(),
        }
    }
}
