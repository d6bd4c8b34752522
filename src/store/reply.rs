//! The stored forms of a reply. They are spelt out here, apart from the types in memory, because
//! users' files hold them.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::chat::{
    Cut, Recalled, Reply, ReplyFormat, SettingsChange, StopReason, Token, TokenRecord,
};
use crate::sampling::{Odds, Settings, TokenId};

/// Start, end, six pairs of id and probability, and the `whole` flag.
pub(super) const PACKED_BYTES: usize = 4 * (2 + 2 * 6) + 1;

/// A reply in JSON. The database keeps the tokens elsewhere.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StoredReply<S = Settings> {
    model: String,
    tokenizer: u64,
    seed: u64,
    preset: Option<String>,
    settings: S,
    changes: Vec<SettingsChange>,
    cut: Option<Cut>,
    stop: Option<StopReason>,
    opened_reasoning: bool,
    #[serde(skip_serializing_if = "is_default")]
    format: ReplyFormat,
    reasoning_ms: Option<u64>,
    #[serde(skip_serializing_if = "String::is_empty")]
    late_reasoning: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    recalled: Vec<Recalled>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tokens: Vec<StoredToken>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pieces: Vec<String>,
}

/// Start, end, whole, id, probability, alternatives.
#[derive(Serialize, Deserialize)]
struct StoredToken(u32, u32, bool, TokenId, f32, [(TokenId, f32); 5]);

impl StoredReply {
    pub fn without_tokens(reply: &Reply) -> Self {
        Self {
            model: reply.model.clone(),
            tokenizer: reply.tokenizer,
            seed: reply.seed,
            preset: reply.preset.clone(),
            settings: reply.settings.clone(),
            changes: reply.changes.clone(),
            cut: reply.cut,
            stop: reply.stop,
            opened_reasoning: reply.opened_reasoning,
            format: reply.format.clone(),
            reasoning_ms: reply.reasoning_ms,
            late_reasoning: reply.late_reasoning.clone(),
            recalled: reply.recalled.clone(),
            tokens: Vec::new(),
            pieces: reply.pieces.clone(),
        }
    }

    pub fn with_tokens(reply: &Reply) -> Self {
        let tokens = reply.tokens.iter().map(|&TokenRecord { token, start, end }| {
            let pair = |odds: Odds| (odds.id, probability(odds.p));
            let (id, p) = pair(token.odds);
            StoredToken(start, end, token.whole, id, p, token.alternatives.map(pair))
        });
        Self { tokens: tokens.collect(), ..Self::without_tokens(reply) }
    }
}

impl From<StoredReply> for Reply {
    fn from(stored: StoredReply) -> Self {
        stored.into_reply(|settings| settings)
    }
}

/// Reads the replies of a session. Most have the settings of the one before, and parsing those is
/// much of the time that opening a long session takes.
#[derive(Default)]
pub(super) struct ReplyReader {
    json: String,
    settings: Settings,
}

impl ReplyReader {
    pub fn read(&mut self, json: &str) -> serde_json::Result<Reply> {
        let stored: StoredReply<Option<&RawValue>> = serde_json::from_str(json)?;
        let settings = stored.settings.map_or("{}", RawValue::get);
        if settings != self.json {
            (self.settings, self.json) = (serde_json::from_str(settings)?, settings.into());
        }
        Ok(stored.into_reply(|_| self.settings.clone()))
    }
}

impl<S> StoredReply<S> {
    fn into_reply(self, settings: impl FnOnce(S) -> Settings) -> Reply {
        let tokens = self.tokens.into_iter().map(|StoredToken(start, end, whole, id, p, rest)| {
            let odds = |(id, p)| Odds { id, p: probability(p) };
            let token = Token { odds: odds((id, p)), alternatives: rest.map(odds), whole };
            TokenRecord { token, start, end }
        });
        Reply {
            model: self.model,
            tokenizer: self.tokenizer,
            seed: self.seed,
            preset: self.preset,
            settings: settings(self.settings),
            changes: self.changes,
            tokens: tokens.collect(),
            pieces: self.pieces,
            cut: self.cut,
            stop: self.stop,
            opened_reasoning: self.opened_reasoning,
            format: self.format,
            reasoning_ms: self.reasoning_ms,
            late_reasoning: self.late_reasoning,
            recalled: self.recalled,
        }
    }
}

pub(super) fn pack(record: &TokenRecord) -> [u8; PACKED_BYTES] {
    let Token { odds, alternatives, whole } = record.token;
    let pairs = [odds].into_iter().chain(alternatives).flat_map(|odds| [odds.id, odds.p.to_bits()]);
    let mut packed = [u8::from(whole); PACKED_BYTES];
    let (words, _) = packed.as_chunks_mut();
    for (bytes, word) in words.iter_mut().zip([record.start, record.end].into_iter().chain(pairs)) {
        *bytes = word.to_le_bytes();
    }
    packed
}

pub(super) fn unpack(packed: &[u8; PACKED_BYTES]) -> TokenRecord {
    let (words, flag) = packed.as_chunks();
    let word = |index: usize| u32::from_le_bytes(words[index]);
    let odds = |pair: usize| Odds {
        id: word(2 + 2 * pair),
        p: probability(f32::from_bits(word(3 + 2 * pair))),
    };
    let alternatives = std::array::from_fn(|index| odds(index + 1));
    let token = Token { odds: odds(0), alternatives, whole: flag[0] != 0 };
    TokenRecord { token, start: word(0), end: word(1) }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Bars are drawn from these, and JSON has no NaN.
fn probability(p: f32) -> f32 {
    if p > 0.0 { p.min(1.0) } else { 0.0 }
}
