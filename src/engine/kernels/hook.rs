//! Finds the attention nodes in llama.cpp's graph, and hands those that it can to the team.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use llama_cpp_sys_2 as sys;
use sys::ggml_tensor as Tensor;

use super::block::{BLOCK, LANES};
use super::job::{Grid, Job};
use super::team::Team;

type Parameters = [i32; 16];
/// Where a node keeps its scale, ALiBi bias and cap once the custom operation has its first slots.
const MOVED_TO: usize = 13;
const ALL_THREADS: c_int = -1;

/// It must outlive the context that it is installed in.
pub struct Hook {
    /// The parameters of a custom operation that calls [`run`] with the team.
    custom: Parameters,
    _team: Arc<Team>,
}

impl Hook {
    /// Whether it beats llama.cpp's plain attention. A block is not worth rearranging for one query.
    pub fn suits(has_grouped_queries: bool, head_widths: [usize; 2]) -> bool {
        Self::is_available()
            && has_grouped_queries
            && head_widths.iter().all(|width| width.is_multiple_of(LANES))
    }

    fn is_available() -> bool {
        is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
    }

    /// Only for a context that runs wholly on the CPU: no other back end has custom operations.
    pub fn install(params: &mut sys::llama_context_params) -> Option<Arc<Self>> {
        let hook = Arc::new(Self::new(params.n_threads.max(params.n_threads_batch) as usize)?);
        params.cb_eval = Some(visit);
        params.cb_eval_user_data = Arc::as_ptr(&hook).cast_mut().cast();
        Some(hook)
    }

    pub(super) fn new(most_threads: usize) -> Option<Self> {
        let team = Self::is_available().then(|| Arc::new(Team::new(most_threads)))?;
        let data = Arc::as_ptr(&team).cast_mut().cast();
        // SAFETY: the context has room for one tensor without data, which is read before it is freed.
        let custom = unsafe {
            let mem_size = sys::ggml_tensor_overhead();
            let context = sys::ggml_init(sys::ggml_init_params {
                mem_size,
                mem_buffer: null_mut(),
                no_alloc: true,
            });
            let kind = sys::GGML_TYPE_F32;
            // The layout of these parameters is ggml's secret, so it makes them.
            let node = sys::ggml_custom_4d(
                context,
                kind,
                1,
                1,
                1,
                1,
                null_mut(),
                0,
                Some(run),
                ALL_THREADS,
                data,
            );
            let custom = (*node).op_params;
            sys::ggml_free(context);
            custom
        };
        (custom[MOVED_TO..] == [0; 3]).then_some(Self { custom, _team: team })
    }

    /// # Safety
    /// `node` and its sources must be allocated in host memory, and not being computed.
    pub(super) unsafe fn take_over(&self, node: &mut Tensor) {
        if node.op != sys::GGML_OP_FLASH_ATTN_EXT {
            return;
        }
        let mut parameters = self.custom;
        parameters[MOVED_TO..].copy_from_slice(&node.op_params[..3]);
        // SAFETY: the caller's promise.
        if unsafe { job(node, &parameters) }.is_some() {
            (node.op, node.op_params) = (sys::GGML_OP_CUSTOM, parameters);
        }
    }
}

/// The scheduler shows each node before it computes any. False asks for no pause after it.
unsafe extern "C" fn visit(node: *mut Tensor, _: bool, hook: *mut c_void) -> bool {
    // SAFETY: the hook outlives the context, whose graph is allocated by now, on the CPU.
    unsafe { (*hook.cast::<Hook>()).take_over(&mut *node) };
    false
}

unsafe extern "C" fn run(node: *mut Tensor, thread: c_int, threads: c_int, team: *mut c_void) {
    // SAFETY: `take_over` accepted this node, and a team is only made where the processor has its
    // instructions. ggml calls this on all of its threads, and waits for them.
    unsafe {
        let job = job(&*node, &(*node).op_params).expect("a graph that is reused keeps its shapes");
        (*team.cast::<Team>()).work(&job, thread as usize, threads as usize);
    }
}

/// `None` for what is left to llama.cpp: other types, odd sizes, several sequences, and ALiBi.
unsafe fn job<'a>(node: &'a Tensor, parameters: &Parameters) -> Option<Job<'a>> {
    let [scale, alibi, cap] = [0, 1, 2].map(|at| f32::from_bits(parameters[MOVED_TO + at] as u32));
    // SAFETY: the sources are null or live tensors, whose data is only read while this one runs.
    let job = unsafe {
        let source = |index: usize| node.src[index].as_ref();
        Job {
            queries: grid(source(0)?, sys::GGML_TYPE_F32)?,
            keys: grid(source(1)?, sys::GGML_TYPE_F16)?,
            values: grid(source(2)?, sys::GGML_TYPE_F16)?,
            mask: grid(source(3)?, sys::GGML_TYPE_F16)?,
            sinks: source(4)
                .map_or(Some(&[][..]), |sinks| Some(grid(sinks, sys::GGML_TYPE_F32)?.data))?,
            output: grid(node, sys::GGML_TYPE_F32)?.data,
            scale,
            cap,
        }
    };
    let is_plain = alibi == 0.0 && job.mask.heads == 1 && job.keys.heads == job.values.heads;
    (is_plain && job.keys.tokens.is_multiple_of(BLOCK)).then_some(job)
}

/// `T` must be made of the numbers that `kind` names.
unsafe fn grid<T>(tensor: &Tensor, kind: sys::ggml_type) -> Option<Grid<'_, T>> {
    let whole = |bytes: usize| bytes.is_multiple_of(size_of::<T>()).then(|| bytes / size_of::<T>());
    let [columns, tokens, heads, sequences] = tensor.ne.map(|count| count as usize);
    // SAFETY: the tensor's data spans `ggml_nbytes`, and is aligned for its numbers.
    unsafe {
        let is_packed = tensor.nb[0] == sys::ggml_type_size(kind);
        if tensor.type_ != kind || !is_packed || sequences != 1 {
            return None;
        }
        Some(Grid {
            data: std::slice::from_raw_parts(tensor.data.cast(), whole(sys::ggml_nbytes(tensor))?),
            width: whole(columns * tensor.nb[0])?,
            tokens,
            heads,
            token_stride: whole(tensor.nb[1])?,
            head_stride: whole(tensor.nb[2])?,
        })
    }
}
