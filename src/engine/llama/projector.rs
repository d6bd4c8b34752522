//! llama.cpp's mtmd: cuts an image into pieces, and encodes each as embeddings for the model.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context as _, Result, anyhow, ensure};
use llama_cpp_2::gguf::GgufContext;
use llama_cpp_sys_2 as sys;
use serde::{Deserialize, Serialize};

use super::backend;
use super::model::Model;
use super::setup::ContextSetup;
use super::weights::c_path;
use crate::engine::kernels;
use crate::sampling::TokenId;

/// What the model reads for an image, in order.
pub enum Chunk {
    Markers(Vec<TokenId>),
    Piece(Piece),
}

/// A part of an image that is encoded by itself, such as a tile.
pub struct Piece {
    chunk: NonNull<sys::mtmd_input_chunk>,
    is_causal: bool,
    uses_mrope: bool,
}

impl Piece {
    pub fn cells(&self) -> usize {
        // SAFETY: a getter on a live chunk.
        unsafe { sys::mtmd_input_chunk_get_n_tokens(self.chunk.as_ptr()) }
    }

    pub fn positions(&self) -> usize {
        // SAFETY: a getter on a live chunk.
        unsafe { sys::mtmd_input_chunk_get_n_pos(self.chunk.as_ptr()) as usize }
    }

    /// If not, each cell attends to all the others, so they must share one batch.
    pub fn is_causal(&self) -> bool {
        self.is_causal
    }

    /// The positions of these cells as a batch wants them, if the piece starts at `start`.
    pub(super) fn batch_positions(&self, start: usize, cells: std::ops::Range<usize>) -> Vec<i32> {
        if !self.uses_mrope {
            return cells.map(|cell| (start + cell) as i32).collect();
        }
        // SAFETY: getters on a live chunk, which is an image.
        let position = |cell| unsafe {
            let image = sys::mtmd_input_chunk_get_tokens_image(self.chunk.as_ptr());
            let at = sys::mtmd_image_tokens_get_decoder_pos(image, start as i32, cell);
            [at.t, at.y, at.x, at.z]
        };
        let positions: Vec<_> = cells.map(position).collect();
        (0..4).flat_map(|axis| positions.iter().map(move |at| at[axis] as i32)).collect()
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        // SAFETY: it is live, and is not used again.
        unsafe { sys::mtmd_input_chunk_free(self.chunk.as_ptr()) }
    }
}

/// Called between the heavy steps of encoding, with whether that step was a layer's attention.
/// It returns false to give up.
pub type Pause = Box<dyn FnMut(bool) -> bool + Send>;

/// What mtmd's graph callback works with.
struct Watcher {
    /// nkeep's kernels, as llama.cpp would call them.
    kernels: Option<(Arc<kernels::Hook>, sys::ggml_backend_sched_eval_callback, *mut c_void)>,
    pause: Mutex<Pause>,
}

/// The part of a context's setup that a projector follows. A trial runs on the plain CPU.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ProjectorSetup {
    threads: usize,
    #[serde(skip)]
    kernels: kernels::Scope,
    #[serde(skip)]
    uses_gpu: bool,
    min_tokens: Option<usize>,
    max_tokens: Option<usize>,
}

impl From<&ContextSetup> for ProjectorSetup {
    fn from(setup: &ContextSetup) -> Self {
        Self {
            threads: setup.threads_batch,
            kernels: setup.kernels,
            uses_gpu: setup.uses_gpu,
            min_tokens: setup.image_tokens.min,
            max_tokens: setup.image_tokens.max,
        }
    }
}

pub struct Projector {
    mtmd: NonNull<sys::mtmd_context>,
    /// The numbers in one cell's embedding.
    width: usize,
    /// mtmd points at it, so it is dropped after the context.
    watcher: Box<Watcher>,
    encoding: Mutex<()>,
}

// SAFETY: mtmd may cut images on any thread, and `encoding` lets one thread at a time encode.
unsafe impl Send for Projector {}
// SAFETY: as for `Send`.
unsafe impl Sync for Projector {}

impl Projector {
    /// The layers of the file's image encoder, from its header alone.
    pub fn layers(path: &Path) -> Result<usize> {
        let header = GgufContext::from_file(path).context("it is not a GGUF file")?;
        let key = header.find_key("clip.vision.block_count");
        ensure!(
            key >= 0 && header.kv_type(key) == sys::GGUF_TYPE_UINT32,
            "it holds no encoder of images"
        );
        Ok((header.val_u32(key) as usize).max(1))
    }

    /// llama.cpp loads weights of any type, and fails on integers only when it comes to their layer.
    pub fn check_weight_types(path: &Path) -> Result<()> {
        let (path, params) =
            (c_path(path)?, sys::gguf_init_params { no_alloc: true, ctx: std::ptr::null_mut() });
        let is_usable = |kind| {
            matches!(kind, sys::GGML_TYPE_F32 | sys::GGML_TYPE_F16 | sys::GGML_TYPE_BF16)
                // SAFETY: the header's parser accepts only known types.
                || unsafe { sys::ggml_is_quantized(kind) }
        };
        // SAFETY: the header is read within its count of tensors, and then freed.
        let unusable = unsafe {
            let header = sys::gguf_init_from_file(path.as_ptr(), params);
            ensure!(!header.is_null(), "it is not a GGUF file");
            let name = (0..sys::gguf_get_n_tensors(header))
                .filter(|&tensor| !is_usable(sys::gguf_get_tensor_type(header, tensor)))
                .map(|tensor| backend::string(sys::gguf_get_tensor_name(header, tensor)))
                .find(|name| name.ends_with(".weight") || name.ends_with(".bias"));
            sys::gguf_free(header);
            name
        };
        unusable.map_or(Ok(()), |name| Err(anyhow!("it is damaged: {name:?} has the wrong type")))
    }

    /// # Safety
    /// The model must outlive the result.
    pub unsafe fn load(path: &Path, model: &Model, setup: ProjectorSetup) -> Result<Self> {
        // SAFETY: it only fills in a struct.
        let (mut params, mut hooked) =
            unsafe { (sys::mtmd_context_params_default(), sys::llama_context_default_params()) };
        let hook = kernels::install(&mut hooked, setup.kernels);
        let watcher = Box::new(Watcher {
            kernels: hook.map(|hook| (hook, hooked.cb_eval, hooked.cb_eval_user_data)),
            pause: Mutex::new(Box::new(|_| true)),
        });
        params.print_timings = false;
        params.warmup = false;
        params.n_threads = setup.threads as i32;
        params.image_min_tokens = setup.min_tokens.map_or(-1, |tokens| tokens as i32);
        params.image_max_tokens = setup.max_tokens.map_or(-1, |tokens| tokens as i32);
        params.cb_eval = Some(watch);
        params.cb_eval_user_data = std::ptr::from_ref(&*watcher).cast_mut().cast();
        let c_path = c_path(path)?;
        let init = |use_gpu| {
            let params = sys::mtmd_context_params { use_gpu, ..params };
            // SAFETY: the model and the watcher outlive the context, and the path is a C string.
            NonNull::new(unsafe { sys::mtmd_init_from_file(c_path.as_ptr(), model.raw(), params) })
        };
        // The model's layers may have filled the GPU.
        let anywhere = || setup.uses_gpu.then(|| init(true)).flatten().or_else(|| init(false));
        let mtmd = backend::with_reason(|| anywhere().ok_or("llama.cpp gave no reason"));
        let mtmd = mtmd.map_err(|reason| anyhow!("{}", reason.trim_start_matches("error: ")))?;
        Ok(Self { mtmd, width: model.input_width(), watcher, encoding: Mutex::new(()) })
    }

    /// The chunks of an image of this size. Without its RGB `pixels` that is quick, and they
    /// cannot be encoded.
    pub fn cut(&self, (width, height): (u32, u32), pixels: Option<&[u8]>) -> Result<Vec<Chunk>> {
        assert!(pixels.is_none_or(|rgb| rgb.len() == 3 * width as usize * height as usize));
        let mtmd = self.mtmd.as_ptr();
        // SAFETY: mtmd copies the pixels, whose length was checked. What it allocates here is read
        // within its bounds, copied, and then freed.
        unsafe {
            let pixels = pixels.map_or(std::ptr::null(), <[u8]>::as_ptr);
            let bitmap = sys::mtmd_bitmap_init(width, height, pixels);
            let part = sys::mtmd_input_part { text: std::ptr::null(), bitmap };
            let (parts, list) = ([&raw const part], sys::mtmd_input_chunks_init());
            let chunks = backend::with_reason(|| {
                match sys::mtmd_tokenize_from_parts(mtmd, list, parts.as_ptr(), 1, false) {
                    0 => (0..sys::mtmd_input_chunks_size(list))
                        .map(|index| self.copy(sys::mtmd_input_chunks_get(list, index)))
                        .collect::<Option<Vec<_>>>()
                        .ok_or("there is no memory for it"),
                    _ => Err("the projector cannot take an image of this shape"),
                }
            });
            sys::mtmd_input_chunks_free(list);
            sys::mtmd_bitmap_free(bitmap);
            chunks.map_err(|reason| anyhow!("{}", reason.trim_start_matches("error: ")))
        }
    }

    /// # Safety
    /// The chunk must be live.
    unsafe fn copy(&self, chunk: *const sys::mtmd_input_chunk) -> Option<Chunk> {
        // SAFETY: the caller's promise, and a text chunk has as many tokens as it says.
        unsafe {
            if sys::mtmd_input_chunk_get_type(chunk) == sys::MTMD_INPUT_CHUNK_TYPE_TEXT {
                let mut count = 0;
                let tokens = sys::mtmd_input_chunk_get_tokens_text(chunk, &raw mut count);
                // A marker that the model's vocabulary lacks is -1.
                let known = (0..count).filter_map(|at| TokenId::try_from(*tokens.add(at)).ok());
                return Some(Chunk::Markers(known.collect()));
            }
            Some(Chunk::Piece(Piece {
                chunk: NonNull::new(sys::mtmd_input_chunk_copy(chunk))?,
                is_causal: !sys::mtmd_decode_use_non_causal(self.mtmd.as_ptr(), chunk),
                uses_mrope: sys::mtmd_decode_use_mrope(self.mtmd.as_ptr()),
            }))
        }
    }

    /// An embedding for each cell. They are worthless if `pause` gave up.
    pub fn encode(&self, piece: &Piece, pause: Pause) -> Result<Vec<f32>> {
        let _alone = self.encoding.lock();
        *self.watcher.pause.lock().unwrap_or_else(PoisonError::into_inner) = pause;
        let mtmd = self.mtmd.as_ptr();
        // SAFETY: both are live, and no other thread encodes. The output has a row for each cell.
        backend::with_reason(|| unsafe {
            match sys::mtmd_encode_chunk(mtmd, piece.chunk.as_ptr()) {
                0 => {
                    let rows = sys::mtmd_get_output_embd(mtmd);
                    Ok(std::slice::from_raw_parts(rows, piece.cells() * self.width).to_vec())
                }
                status => Err(format!("llama.cpp returned {status}")),
            }
        })
        .map_err(|reason| anyhow!("{reason}; free some memory, or scale the image down"))
    }
}

impl Drop for Projector {
    fn drop(&mut self) {
        // SAFETY: it is live, and is not used again.
        unsafe { sys::mtmd_free(self.mtmd.as_ptr()) }
    }
}

/// ggml first `asks` of each node whether to pause after it, and then whether to go on.
unsafe extern "C" fn watch(node: *mut sys::ggml_tensor, asks: bool, watcher: *mut c_void) -> bool {
    // SAFETY: the projector keeps its watcher alive, and the node is part of a live graph.
    unsafe {
        let watcher = &*watcher.cast::<Watcher>();
        let is_attention =
            matches!((*node).op, sys::GGML_OP_FLASH_ATTN_EXT | sys::GGML_OP_SOFT_MAX);
        if !asks {
            return watcher.pause.lock().is_ok_and(|mut pause| pause(is_attention));
        }
        let is_product = (*node).op == sys::GGML_OP_MUL_MAT;
        if let Some((_, Some(visit), hook)) = watcher.kernels
            && is_product
            && sys::ggml_is_quantized((*(*node).src[0]).type_)
        {
            visit(node, true, hook);
        }
        // A GPU is through a whole layer soon enough, and each pause there costs a wait for it.
        let buffer = (*node).buffer;
        is_attention
            || (is_product && !buffer.is_null() && sys::ggml_backend_buffer_is_host(buffer))
    }
}
