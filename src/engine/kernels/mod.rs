//! Flash attention for x86-64 processors, as a custom ggml operation.
//!
//! llama.cpp's own takes one query head and one cached token at a time unless the batch is large,
//! which deep in a window costs more than the rest of the model. Here the heads and queries that
//! share a part of the cache are multiplied with it together.

#[cfg(target_arch = "x86_64")]
mod block;
#[cfg(target_arch = "x86_64")]
mod hook;
#[cfg(target_arch = "x86_64")]
mod job;
#[cfg(target_arch = "x86_64")]
mod team;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;

#[cfg(target_arch = "x86_64")]
pub use hook::Hook;

/// Other processors keep llama.cpp's attention.
#[cfg(not(target_arch = "x86_64"))]
pub enum Hook {}

#[cfg(not(target_arch = "x86_64"))]
impl Hook {
    pub fn suits(_: bool, _: [usize; 2]) -> bool {
        false
    }

    pub fn install(_: &mut llama_cpp_sys_2::llama_context_params) -> Option<std::sync::Arc<Self>> {
        None
    }
}
