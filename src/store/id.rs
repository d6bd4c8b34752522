//! What names a session for good.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const ID_DIGITS: usize = 12;

/// Random. It displays as 12 hex digits, fit for a file name and for the user to type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SessionId(pub(super) i64);

impl SessionId {
    pub fn random() -> Self {
        Self(rand::random_range(0..1 << (4 * ID_DIGITS)))
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:0ID_DIGITS$x}", self.0)
    }
}

impl FromStr for SessionId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let well_formed = text.len() == ID_DIGITS && text.bytes().all(|b| b.is_ascii_hexdigit());
        let id = i64::from_str_radix(text, 16).ok().filter(|_| well_formed);
        id.map(Self).ok_or("a session id is 12 hex digits")
    }
}

impl Serialize for SessionId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for SessionId {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
