//! Speculative decoding: likely next tokens join the batch, and are kept if the sampler draws them.

mod costs;
mod draft_model;
mod drafter;
mod ngram;
mod speculator;

pub use costs::BatchCosts;
pub use draft_model::{DraftModel, DraftWeights};
pub use drafter::Offer;
pub use speculator::Speculator;
