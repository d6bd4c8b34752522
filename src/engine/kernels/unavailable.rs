//! Other architectures keep llama.cpp's kernels.

use std::sync::Arc;

use llama_cpp_sys_2 as sys;

use super::{Runs, Scope};
use crate::engine::CacheType;

pub enum Hook {}

impl Hook {
    pub fn runs(&self) -> Runs {
        match *self {}
    }

    pub fn covers_graph(&self) -> bool {
        match *self {}
    }
}

pub fn describe() -> Option<&'static str> {
    None
}

pub fn install(_: &mut sys::llama_context_params, _: Scope) -> Option<Arc<Hook>> {
    None
}

pub fn suits_attention(_: [usize; 2], _: (CacheType, CacheType)) -> bool {
    false
}
