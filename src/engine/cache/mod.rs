//! The KV cache: its sequences, who may use its cells, and its snapshots.

mod embeddings;
mod fingerprint;
mod kv_cache;
mod ledger;
mod limits;
mod sequence;
mod slot;
mod slots;
mod snapshot;
mod snapshot_files;
mod snapshots;

pub use embeddings::Embeddings;
pub use fingerprint::of_weights as fingerprint_weights;
pub use kv_cache::KvCache;
pub use limits::standby_share;
pub use sequence::{Goal, Sequence, Step};
pub use slot::Owner;
pub use snapshot_files::{remove as remove_snapshot, stored_keys};
pub use snapshots::Snapshots;
