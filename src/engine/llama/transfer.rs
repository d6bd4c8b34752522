//! Times the copy of one token's logits from a GPU, which llama.cpp does not report by itself.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use llama_cpp_sys_2 as sys;

use super::backend;

const COPIES: u32 = 200;

/// From the first GPU into pinned memory, as decoding does it. `None` without a GPU.
pub fn logits_copy_time(vocabulary: usize) -> Option<Duration> {
    let gpu = backend::gpus().into_iter().next()?;
    let bytes = vocabulary * size_of::<f32>();
    // SAFETY: the index is from llama.cpp's own list, each allocation is checked before use, the
    // copy stays within both buffers, and all of it is freed here, where null is allowed.
    unsafe {
        let device = sys::ggml_backend_dev_get(gpu.index);
        let pinned = sys::ggml_backend_dev_host_buffer_type(device);
        let host_type = if pinned.is_null() { sys::ggml_backend_cpu_buffer_type() } else { pinned };
        let context = sys::ggml_init(sys::ggml_init_params {
            mem_size: sys::ggml_tensor_overhead(),
            mem_buffer: std::ptr::null_mut(),
            no_alloc: true,
        });
        let logits = sys::ggml_new_tensor_1d(context, sys::GGML_TYPE_F32, vocabulary as i64);
        let on_gpu = sys::ggml_backend_alloc_ctx_tensors_from_buft(
            context,
            sys::ggml_backend_dev_buffer_type(device),
        );
        let on_host = sys::ggml_backend_buft_alloc_buffer(host_type, bytes);
        let time = (!on_gpu.is_null() && !on_host.is_null()).then(|| {
            let copy = || {
                sys::ggml_backend_tensor_get(
                    logits,
                    sys::ggml_backend_buffer_get_base(on_host),
                    0,
                    bytes,
                )
            };
            copy();
            let started = Instant::now();
            (0..COPIES).for_each(|_| copy());
            started.elapsed() / COPIES
        });
        sys::ggml_backend_buffer_free(on_host);
        sys::ggml_backend_buffer_free(on_gpu);
        sys::ggml_free(context);
        time
    }
}
