//! Attention and quantised matrix products for x86-64, run as custom operations in llama.cpp's graph.
//!
//! Every sum has a fixed order, so a result has the same bits at any thread count and batch size.
//! `docs/kernels.md` describes the design.

cfg_select! {
    target_arch = "x86_64" => {
        mod attention;
        mod hook;
        mod products;
        mod simd;
        mod team;
        mod tensor;
        #[cfg(test)]
        mod testing;

        pub use hook::{Hook, describe, install, suits_attention};
    }
    _ => {
        mod unavailable;

        pub use unavailable::{Hook, describe, install, suits_attention};
    }
}

/// The operations that a hook takes from llama.cpp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    pub products: bool,
    pub attention: bool,
}

/// How many nodes of each kind a hook has computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Runs {
    pub products: u64,
    pub attention: u64,
}
