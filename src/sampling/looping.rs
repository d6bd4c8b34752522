//! Noticing a reply that repeats itself, and settings that break it out.

use super::{Overrides, Param, Settings, TokenId};

const LONGEST_LOOP: usize = 256;
const COPIES: usize = 3;
/// Shorter runs are common in sound text, such as a table's rule or a row of zeros.
const SHORTEST_RUN: usize = 48;

/// How many of a reply's last tokens [`is_looping`] reads.
pub const LOOP_SPAN: usize = LONGEST_LOOP * COPIES;

/// Whether the tokens end with the same passage three times or more in a row.
pub fn is_looping(tokens: &[TokenId]) -> bool {
    (1..=LONGEST_LOOP).any(|period| {
        let start = tokens.len().checked_sub((period * COPIES).max(SHORTEST_RUN));
        start.is_some_and(|start| tokens[start + period..] == tokens[start..tokens.len() - period])
    })
}

/// Turns on DRY, and a repeat penalty for the short lines that DRY lets pass. If they are on
/// already, it makes them stronger.
pub fn loop_remedy(current: &Settings) -> Overrides {
    let raised =
        |param: Param, least: f64, steps| (param, param.step(current.get(param), steps).max(least));
    let values = [
        raised(Param::DryMultiplier, 0.8, 8),
        raised(Param::DryLastN, 1024.0, 0),
        raised(Param::RepeatPenalty, 1.1, 5),
        raised(Param::RepeatLastN, 64.0, 0),
        // It would bypass both.
        (Param::Mirostat, 0.0),
    ];
    let changed = values.into_iter().filter(|&(param, value)| value != current.get(param));
    Overrides { values: changed.collect(), ..Overrides::default() }
}

/// DRY alone, since over thousands of tokens the repeat penalty drives a small model out of prose.
/// It has no breakers, or a loop of short lines or of dialogue would pass.
pub fn loop_prevention() -> Overrides {
    let mut remedy = loop_remedy(&Settings::default());
    remedy.values.retain(|&param, _| param != Param::RepeatPenalty);
    Overrides { dry_breakers: Some(Vec::new()), ..remedy }
}
