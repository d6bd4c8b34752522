//! One `MUL_MAT` or `MUL_MAT_ID` node.
#![allow(unsafe_code)]

use llama_cpp_sys_2 as sys;

use crate::engine::kernels::tensor::{Rows, Tensor, sources};

/// Each row of `inputs` and `outputs` is a column of the product.
pub struct Job {
    pub weights: Rows,
    pub inputs: Rows,
    /// For each token, the experts that it uses.
    pub experts: Option<Rows>,
    pub outputs: Rows,
}

impl Job {
    /// `None` unless stored weights with packed rows meet columns of floats.
    ///
    /// # Safety
    /// The node must be part of a live graph.
    pub unsafe fn of(node: &Tensor) -> Option<Self> {
        // SAFETY: the caller's promise.
        let ([weights, inputs, experts], is_packed) =
            unsafe { (sources(node)?, sys::ggml_is_contiguous(node)) };
        // A view may be of the KV cache, whose length would change the order of the sums.
        let weights = Rows::of(weights.filter(|weights| weights.op == sys::GGML_OP_NONE)?)?;
        (is_packed && weights.row_stride == weights.row_bytes).then_some(Self {
            weights,
            inputs: Rows::of(inputs?)?.holding(sys::GGML_TYPE_F32)?,
            experts: match experts {
                Some(experts) => Some(Rows::of(experts)?.holding(sys::GGML_TYPE_I32)?),
                None => None,
            },
            outputs: Rows::of(node)?.holding(sys::GGML_TYPE_F32)?,
        })
    }

    pub fn input_count(&self) -> usize {
        self.inputs.rows * self.inputs.matrices
    }

    #[inline]
    pub fn input(&self, index: usize) -> *const f32 {
        self.inputs.start(index % self.inputs.rows, index / self.inputs.rows)
    }

    #[inline]
    pub fn output(&self, index: usize) -> *mut f32 {
        self.outputs.start::<f32>(0, 0).wrapping_add(index * self.outputs.width)
    }
}
