//! Finds the nodes of llama.cpp's graph that the kernels can compute, and makes them custom operations.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use llama_cpp_sys_2 as sys;

use super::attention::{self, Attention};
use super::products::{self, Products};
use super::simd::InstructionSet;
use super::team::Team;
use super::tensor::Tensor;
use super::{Runs, Scope};
use crate::engine::CacheType;

type Parameters = [i32; 16];
/// Where attention keeps its own parameters once the custom operation has the first slots.
const MOVED_TO: usize = 13;
const ALL_THREADS: c_int = -1;

/// The instruction set that the kernels use on this processor, if they run on it.
pub fn describe() -> Option<&'static str> {
    InstructionSet::best().map(InstructionSet::name)
}

/// Whether the hook takes the flash attention of a model with these key and value widths.
pub fn suits_attention(head_widths: [usize; 2], (keys, values): (CacheType, CacheType)) -> bool {
    InstructionSet::best().is_some()
        && head_widths.iter().all(|width| width.is_multiple_of(attention::WIDTH_STEP))
        && [keys, values].iter().all(|kind| matches!(kind, CacheType::F16 | CacheType::Q8_0))
}

/// The hook must outlive the context that is made with `params`, and serves only that one.
pub fn install(params: &mut sys::llama_context_params, scope: Scope) -> Option<Arc<Hook>> {
    if scope == Scope::default() || has_accelerator() {
        return None;
    }
    let hook = Hook::new(InstructionSet::best()?, scope)?;
    params.cb_eval = Some(visit);
    params.cb_eval_user_data = Arc::as_ptr(&hook).cast_mut().cast();
    Some(hook)
}

/// BLAS and its kind compute in host memory, so their nodes cannot be told from the CPU's.
fn has_accelerator() -> bool {
    // SAFETY: this only reads ggml's list of devices.
    unsafe { !sys::ggml_backend_dev_by_type(sys::GGML_BACKEND_DEVICE_TYPE_ACCEL).is_null() }
}

pub struct Hook {
    scope: Scope,
    instruction_set: InstructionSet,
    /// Whether a product or an attention has been left to ggml.
    has_left_some: AtomicBool,
    team: Team,
    products: Operation<Products>,
    attention: Operation<Attention>,
}

struct Operation<T> {
    kernel: T,
    /// Those of a custom operation that calls the kernel.
    parameters: Parameters,
    runs: AtomicU64,
}

impl<T: Default> Operation<T> {
    fn new(run: sys::ggml_custom_op_t, hook: *const Hook) -> Self {
        // SAFETY: the context has room for one tensor without data, which is read before it is freed.
        let parameters = unsafe {
            let mem_size = sys::ggml_tensor_overhead();
            let setup = sys::ggml_init_params { mem_size, mem_buffer: null_mut(), no_alloc: true };
            let context = sys::ggml_init(setup);
            let (kind, hook) = (sys::GGML_TYPE_F32, hook.cast_mut().cast());
            // The layout of these parameters is private to ggml, so it makes them.
            let node = sys::ggml_custom_4d(
                context,
                kind,
                1,
                1,
                1,
                1,
                null_mut(),
                0,
                run,
                ALL_THREADS,
                hook,
            );
            let parameters = (*node).op_params;
            sys::ggml_free(context);
            parameters
        };
        Self { kernel: T::default(), parameters, runs: AtomicU64::new(0) }
    }

    fn count_run(&self, thread: c_int, name: &str) {
        if thread == 0 && self.runs.fetch_add(1, Ordering::Relaxed) == 0 {
            tracing::debug!("nkeep's kernels compute the {name}");
        }
    }
}

impl Hook {
    pub(super) fn new(instruction_set: InstructionSet, scope: Scope) -> Option<Arc<Self>> {
        let hook = Arc::new_cyclic(|hook| Self {
            scope,
            instruction_set,
            has_left_some: AtomicBool::new(false),
            team: Team::default(),
            products: Operation::new(Some(run_product), hook.as_ptr()),
            attention: Operation::new(Some(run_attention), hook.as_ptr()),
        });
        (hook.attention.parameters[MOVED_TO..] == [0; 3]).then_some(hook)
    }

    pub fn runs(&self) -> Runs {
        let [products, attention] =
            [&self.products.runs, &self.attention.runs].map(|runs| runs.load(Ordering::Relaxed));
        Runs { products, attention }
    }

    /// Whether every product and attention so far was taken, so that the logits do not depend on
    /// threads or batches.
    pub fn covers_graph(&self) -> bool {
        !self.has_left_some.load(Ordering::Relaxed)
    }

    /// # Safety
    /// `node` and its sources must be allocated in host memory, and the hook must not be computing.
    pub(super) unsafe fn take_over(&self, node: &mut Tensor) {
        // SAFETY: the caller's promise.
        let parameters = unsafe {
            self.attention.kernel.forget_masks();
            match node.op {
                sys::GGML_OP_MUL_MAT | sys::GGML_OP_MUL_MAT_ID => self.take_product(node),
                sys::GGML_OP_FLASH_ATTN_EXT => self.take_attention(node),
                _ => None,
            }
        };
        if let Some(parameters) = parameters {
            (node.op, node.op_params) = (sys::GGML_OP_CUSTOM, parameters);
        }
    }

    fn note_left(&self, node: &Tensor) {
        // A quantised cache's rotation looks like a product, but ggml does each row on its own.
        let is_rotation = node.op_params[1] == sys::GGML_HINT_SRC0_IS_HADAMARD as i32;
        // The last layer is empty in a batch that asks for no logits.
        let is_empty = node.ne.contains(&0);
        if !is_rotation && !is_empty && !self.has_left_some.swap(true, Ordering::Relaxed) {
            let name = CStr::from_bytes_until_nul(bytemuck::cast_slice(&node.name));
            tracing::debug!(node = ?name.unwrap_or_default(), "llama.cpp keeps part of the graph");
        }
    }

    unsafe fn take_product(&self, node: &Tensor) -> Option<Parameters> {
        // The first asks for a precision of the sums, and 32 bits are the most that it can ask for.
        if !self.scope.products || node.op_params[1..] != [0; 15] {
            return None;
        }
        // SAFETY: as for `take_over`.
        unsafe { self.products.kernel.accept(&products::Job::of(node)?) }
            .then_some(self.products.parameters)
    }

    unsafe fn take_attention(&self, node: &Tensor) -> Option<Parameters> {
        // The fourth is a precision too, and the fifth a hint of how sparse the mask is.
        if !self.scope.attention || node.op_params[5..] != [0; 11] {
            return None;
        }
        let mut parameters = self.attention.parameters;
        parameters[MOVED_TO..].copy_from_slice(&node.op_params[..3]);
        // SAFETY: as for `take_over`.
        unsafe { attention_job(node, &parameters) }.map(|_| parameters)
    }
}

unsafe fn attention_job(node: &Tensor, parameters: &Parameters) -> Option<attention::Job> {
    let floats = [0, 1, 2].map(|at| f32::from_bits(parameters[MOVED_TO + at] as u32));
    // SAFETY: the node is part of a live graph.
    unsafe { attention::Job::of(node, floats) }
}

/// ggml's scheduler shows each node before it computes any. False asks for no pause after it.
unsafe extern "C" fn visit(node: *mut Tensor, _: bool, hook: *mut c_void) -> bool {
    // SAFETY: the hook outlives the context, whose graph is allocated by now. Only the CPU back
    // end keeps results in host memory, and repacked weights do not count as being there.
    unsafe {
        let is_on_host = |tensor: &Tensor| {
            !tensor.buffer.is_null() && sys::ggml_backend_buffer_is_host(tensor.buffer)
        };
        let (node, hook) = (&mut *node, &*hook.cast::<Hook>());
        if is_on_host(node) && node.src.iter().filter_map(|source| source.as_ref()).all(is_on_host)
        {
            hook.take_over(node);
        }
        if matches!(
            node.op,
            sys::GGML_OP_MUL_MAT | sys::GGML_OP_MUL_MAT_ID | sys::GGML_OP_FLASH_ATTN_EXT
        ) {
            hook.note_left(node);
        }
    }
    false
}

const SAME_SHAPES: &str = "a graph that is reused keeps its shapes";

unsafe extern "C" fn run_product(
    node: *mut Tensor,
    index: c_int,
    threads: c_int,
    hook: *mut c_void,
) {
    // SAFETY: `take_over` accepted this node. ggml calls this on all of its threads, and waits for them.
    unsafe {
        let hook = &*hook.cast::<Hook>();
        let job = products::Job::of(&*node).expect(SAME_SHAPES);
        let thread = hook.team.join(index as usize, threads as usize);
        hook.products.kernel.run(hook.instruction_set, &job, thread);
        hook.products.count_run(index, "products");
    }
}

unsafe extern "C" fn run_attention(
    node: *mut Tensor,
    index: c_int,
    threads: c_int,
    hook: *mut c_void,
) {
    // SAFETY: as for `run_product`.
    unsafe {
        let hook = &*hook.cast::<Hook>();
        let job = attention_job(&*node, &(*node).op_params).expect(SAME_SHAPES);
        let thread = hook.team.join(index as usize, threads as usize);
        hook.attention.kernel.run(hook.instruction_set, &job, thread);
        hook.attention.count_run(index, "attention");
    }
}
