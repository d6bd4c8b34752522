//! The size of a model's KV cache, from the shape in its header.

use super::gguf::Metadata;

/// For a 16-bit cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KvCacheSize {
    /// Over all layers. 0 for a recurrent model.
    bytes_per_token: u64,
    sliding_window: Option<u64>,
}

impl KvCacheSize {
    pub(super) fn of(header: &Metadata) -> Self {
        let usual_width =
            || header.shape("embedding_length")?.checked_div(header.shape("attention.head_count")?);
        let width = |key| header.shape(key).or_else(usual_width).unwrap_or(0);
        let widths = width("attention.key_length").saturating_add(width("attention.value_length"));
        let heads = header.shape_over_layers("attention.head_count_kv");
        let heads = heads.or_else(|| header.shape_over_layers("attention.head_count")).unwrap_or(0);
        // The other layers of a hybrid model are recurrent.
        let interval = header.shape("full_attention_interval").unwrap_or(1).max(1);
        Self {
            bytes_per_token: (heads / interval).saturating_mul(widths).saturating_mul(2),
            sliding_window: header.shape("attention.sliding_window").filter(|&span| span > 0),
        }
    }

    /// Headers seldom say which layers slide. At least half do, so this counts half.
    pub fn bytes(self, window: u64) -> u64 {
        let sliding = self.sliding_window.map_or(window, |span| span.min(window));
        self.bytes_per_token.saturating_mul(window.midpoint(sliding))
    }
}
