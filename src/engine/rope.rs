//! RoPE scaling, which stretches a model's positions over a longer window.

use std::hash::{Hash, Hasher};

use llama_cpp_2::context::params::{LlamaContextParams, RopeScalingType};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RopeScaling {
    None,
    Linear,
    Yarn,
}

/// `None` keeps the model's own value. Every field changes the keys in the KV cache.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rope {
    pub scaling: Option<RopeScaling>,
    pub freq_base: Option<f32>,
    /// One over the factor by which the window grows.
    pub freq_scale: Option<f32>,
    pub yarn_orig_ctx: Option<u32>,
    pub yarn_ext_factor: Option<f32>,
    pub yarn_attn_factor: Option<f32>,
    pub yarn_beta_fast: Option<f32>,
    pub yarn_beta_slow: Option<f32>,
}

impl Rope {
    /// llama.cpp's defaults for a context, with these values.
    pub(super) fn params(&self) -> LlamaContextParams {
        // llama.cpp takes 0 for "the model's own" in the first three, and -1 in the others.
        LlamaContextParams::default()
            .with_rope_freq_base(self.freq_base.unwrap_or(0.0))
            .with_rope_freq_scale(self.freq_scale.unwrap_or(0.0))
            .with_yarn_orig_ctx(self.yarn_orig_ctx.unwrap_or(0))
            .with_yarn_ext_factor(self.yarn_ext_factor.unwrap_or(-1.0))
            .with_yarn_attn_factor(self.yarn_attn_factor.unwrap_or(-1.0))
            .with_yarn_beta_fast(self.yarn_beta_fast.unwrap_or(-1.0))
            .with_yarn_beta_slow(self.yarn_beta_slow.unwrap_or(-1.0))
            .with_rope_scaling_type(match self.scaling {
                None => RopeScalingType::Unspecified,
                Some(RopeScaling::None) => RopeScalingType::None,
                Some(RopeScaling::Linear) => RopeScalingType::Linear,
                Some(RopeScaling::Yarn) => RopeScalingType::Yarn,
            })
    }

    /// The tokens that a model which was trained on `trained` can attend to with this scaling.
    pub(super) fn reach(&self, trained: usize) -> usize {
        let scale = self.freq_scale.filter(|_| self.scaling != Some(RopeScaling::None));
        let original = self.yarn_orig_ctx.map_or(trained, |tokens| tokens as usize);
        scale.map_or(trained, |scale| trained.max((original as f32 / scale).round() as usize))
    }
}

impl Hash for Rope {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let numbers = [
            self.freq_base,
            self.freq_scale,
            self.yarn_ext_factor,
            self.yarn_attn_factor,
            self.yarn_beta_fast,
            self.yarn_beta_slow,
        ];
        (self.scaling, self.yarn_orig_ctx, numbers.map(|number| number.map(f32::to_bits)))
            .hash(state);
    }
}
