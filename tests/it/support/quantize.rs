//! llama.cpp's quantiser. This file stands alone, so that the perplexity example can include it by path.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use llama_cpp_sys_2 as sys;

/// Writes a copy of a model with all matrices in the main type of a file type such as `Q4_K_M`.
pub fn quantize(from: &Path, to: &Path, file_type: &str) -> Result<()> {
    nkeep::engine::init();
    let number = nkeep::engine::file_type(file_type)
        .with_context(|| format!("{file_type} is not a file type"))?;
    let c_path = |path: &Path| CString::new(path.as_os_str().as_encoded_bytes());
    // SAFETY: the paths and the parameters outlive the call.
    let status = unsafe {
        let mut params = sys::llama_model_quantize_default_params();
        (params.pure_, params.ftype) = (true, number as _);
        sys::llama_model_quantize(c_path(from)?.as_ptr(), c_path(to)?.as_ptr(), &params)
    };
    ensure!(status == 0, "cannot quantise {}", from.display());
    Ok(())
}
