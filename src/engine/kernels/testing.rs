//! Builds and computes small ggml graphs, with or without the hook.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

use std::ptr::null_mut;
use std::sync::Arc;

use llama_cpp_sys_2 as sys;

use super::simd::InstructionSet;
use super::tensor::Tensor;
use super::{Hook, Scope};

/// One for each instruction set of this processor.
pub fn hooks() -> Vec<Arc<Hook>> {
    let scope = Scope { products: true, attention: true };
    let hooks: Vec<_> =
        InstructionSet::available().filter_map(|set| Hook::new(set, scope)).collect();
    assert!(!hooks.is_empty(), "llama.cpp is built for AVX2 too");
    hooks
}

/// Rows of whole blocks, in ggml's encoding.
pub fn encode(kind: sys::ggml_type, numbers: &[f32]) -> Vec<u8> {
    let len = numbers.len() as i64;
    unsafe {
        let mut bytes = vec![0_u8; sys::ggml_row_size(kind, len)];
        sys::ggml_quantize_chunk(
            kind,
            numbers.as_ptr(),
            bytes.as_mut_ptr().cast(),
            0,
            1,
            len,
            std::ptr::null(),
        );
        bytes
    }
}

/// What ggml takes those bytes to mean.
pub fn decode(kind: sys::ggml_type, bytes: &[u8]) -> Vec<f32> {
    if kind == sys::GGML_TYPE_F32 {
        return bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect();
    }
    unsafe {
        let traits = &*sys::ggml_get_type_traits(kind);
        let len = bytes.len() / traits.type_size * traits.blck_size as usize;
        let mut numbers = vec![0.0; len];
        traits.to_float.unwrap()(bytes.as_ptr().cast(), numbers.as_mut_ptr(), len as i64);
        numbers
    }
}

pub fn bits(numbers: &[f32]) -> &[u32] {
    bytemuck::cast_slice(numbers)
}

pub struct Graph(pub *mut sys::ggml_context);

impl Graph {
    pub fn new() -> Self {
        crate::engine::init();
        let setup =
            sys::ggml_init_params { mem_size: 64 << 20, mem_buffer: null_mut(), no_alloc: false };
        Self(unsafe { sys::ggml_init(setup) })
    }

    pub fn tensor<T: bytemuck::Pod>(
        &self,
        kind: sys::ggml_type,
        shape: [usize; 3],
        data: &[T],
    ) -> *mut Tensor {
        let ([a, b, c], bytes) =
            (shape.map(|count| count as i64), bytemuck::cast_slice::<_, u8>(data));
        unsafe {
            let tensor = sys::ggml_new_tensor_3d(self.0, kind, a, b, c);
            assert_eq!(sys::ggml_nbytes(tensor), bytes.len());
            (*tensor).data.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len());
            tensor
        }
    }

    pub fn is_taken(&self, node: *mut Tensor, hook: &Hook) -> bool {
        unsafe {
            hook.take_over(&mut *node);
            (*node).op == sys::GGML_OP_CUSTOM
        }
    }

    /// With a hook, the hook must take the node.
    pub fn compute(&self, node: *mut Tensor, hook: Option<&Hook>, threads: usize) -> Vec<f32> {
        unsafe {
            let graph = sys::ggml_new_graph(self.0);
            sys::ggml_build_forward_expand(graph, node);
            assert!(hook.is_none_or(|hook| self.is_taken(node, hook)));
            sys::ggml_graph_compute_with_ctx(self.0, graph, threads as i32);
            std::slice::from_raw_parts((*node).data.cast(), sys::ggml_nelements(node) as usize)
                .to_vec()
        }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        unsafe { sys::ggml_free(self.0) }
    }
}
