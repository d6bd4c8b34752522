//! Attention and quantised matrix products for x86-64, run as custom operations in llama.cpp's graph.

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

use std::sync::Arc;

use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_sys_2 as sys;

use super::CacheType;

/// The operations that a hook takes from llama.cpp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    pub products: bool,
    pub attention: bool,
}

pub fn install(params: &mut sys::llama_context_params, scope: Scope) -> Option<Arc<Hook>> {
    scope.attention.then(|| Hook::install(params)).flatten()
}

pub fn suits_attention(head_widths: [usize; 2], cache_types: (CacheType, CacheType)) -> bool {
    Hook::suits(true, head_widths) && cache_types == (CacheType::F16, CacheType::F16)
}

pub fn skip_repacking(_: &mut LlamaModelParams) {}

pub fn describe() -> Option<&'static str> {
    Hook::suits(true, [64; 2]).then_some("AVX2")
}
