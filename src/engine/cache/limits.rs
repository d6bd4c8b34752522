//! How large the KV cache is at first, and how far it may grow.

use crate::engine::llama::backend;
use crate::engine::llama::model::{MemoryKind, Model};
use crate::engine::llama::placement::GPU_MARGIN;
use crate::engine::llama::setup::{Capacity, ContextSetup, MOST_SEQUENCES};
use crate::engine::llama::system::host_memory;
use crate::engine::options::{CacheType, SwapMode};

/// llama.cpp rounds the number of cells up to a multiple of this.
const CELL_PADDING: usize = 256;

/// The most cells of its own that a standby sequence gets.
pub fn standby_share(window: usize) -> usize {
    window * 11 / 20
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// One window, and nothing beside it.
    pub least: Capacity,
    /// Enough for one reply and its standby, if memory allows.
    pub first: Capacity,
    pub most: Capacity,
}

impl Limits {
    pub fn new(model: &Model, setup: &ContextSetup) -> Self {
        let window = setup.window.next_multiple_of(CELL_PADDING);
        let budget = setup.cache_budget.unwrap_or_else(|| spare_memory(model, setup));
        let affordable = usize::try_from(budget / cell_bytes(model, setup)).unwrap_or(usize::MAX);
        // A cache that outgrew this would switch a LongRoPE model to its other rotation.
        let unstretched = long_rope_threshold(model).filter(|&threshold| window <= threshold);
        let most = affordable.min(unstretched.unwrap_or(usize::MAX)).min(MOST_SEQUENCES * window);
        let most = (most / CELL_PADDING * CELL_PADDING).max(window);

        let standby = match setup.swap {
            SwapMode::Reevaluate => standby_share(setup.window),
            SwapMode::Shift => 0,
        };
        // Each sequence has a sliding window or a recurrent state of its own.
        let is_free = model.memory_kind() == MemoryKind::Plain;
        let sequences = |wanted| if is_free { MOST_SEQUENCES } else { wanted };
        Self {
            least: Capacity { cells: window, sequences: sequences(1) },
            first: Capacity { cells: (setup.window + standby).min(most), sequences: sequences(2) },
            most: Capacity { cells: most, sequences: MOST_SEQUENCES },
        }
    }
}

/// llama.cpp rotates a LongRoPE model's positions by other factors in a cache with more cells than
/// this, whatever the position.
fn long_rope_threshold(model: &Model) -> Option<usize> {
    let is_long_rope = model.shape("rope.scaling.type").is_some_and(|kind| kind == "longrope")
        || ["phi3", "phimoe", "minicpm3"].contains(&model.architecture().as_str());
    let original = || model.shape("rope.scaling.original_context_length");
    is_long_rope.then(original)?.or_else(|| model.shape("context_length"))?.parse().ok()
}

/// Whether a window of this size makes a LongRoPE model use its long factors.
pub fn is_stretched(model: &Model, window: usize) -> bool {
    long_rope_threshold(model).is_some_and(|most| window.next_multiple_of(CELL_PADDING) > most)
}

/// An upper bound: it counts layers with a sliding window or a recurrent state in full.
fn cell_bytes(model: &Model, setup: &ContextSetup) -> u64 {
    let [key, value] = model.head_widths();
    let head = row_bytes(setup.cache_types.0, key) + row_bytes(setup.cache_types.1, value);
    (head as u64 * u64::from(model.llama.n_head_kv().max(1) * model.llama.n_layer())).max(1)
}

fn row_bytes(kind: CacheType, numbers: usize) -> usize {
    match kind {
        CacheType::F32 => 4 * numbers,
        _ if kind.is_quantized() => numbers * 9 / 8,
        _ => 2 * numbers,
    }
}

/// What is left beside the weights.
fn spare_memory(model: &Model, setup: &ContextSetup) -> u64 {
    if setup.uses_gpu {
        let free = backend::gpus()
            .into_iter()
            .map(|gpu| (gpu.memory_free as u64).saturating_sub(GPU_MARGIN));
        // The rest is for the compute buffers.
        return free.sum::<u64>() / 4 * 3;
    }
    host_memory().map_or(u64::MAX, |ram| (ram / 4 * 3).saturating_sub(model.llama.size()))
}
