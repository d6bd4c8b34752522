//! LoRA adapters, loaded for one model.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::path::Path;
use std::ptr::NonNull;

use anyhow::{Context as _, Result, anyhow, ensure};
use llama_cpp_sys_2 as sys;

use super::backend;
use super::model::{Model, is_gguf};
use super::weights::c_path;

pub struct Lora<'m> {
    llama: NonNull<sys::llama_adapter_lora>,
    model: PhantomData<&'m Model>,
}

impl<'m> Lora<'m> {
    pub fn load(path: &Path, model: &'m Model) -> Result<Self> {
        let shown = path.display();
        ensure!(
            is_gguf(path).with_context(|| format!("cannot read the adapter {shown}"))?,
            "the adapter {shown} is not a GGUF file; convert it with llama.cpp's \
             convert_lora_to_gguf.py"
        );
        let c_path = c_path(path)?;
        // SAFETY: the model is live, and the path is a C string.
        let init =
            || unsafe { sys::llama_adapter_lora_init(model.raw().cast_mut(), c_path.as_ptr()) };
        let llama = backend::with_reason(|| NonNull::new(init()).ok_or("llama.cpp gave no reason"));
        let llama = llama.map_err(|reason| {
            let reason = reason.trim_start_matches("failed to apply lora adapter: ");
            let reason = reason.split(" (hint").next().unwrap_or_default();
            let name = &model.name;
            anyhow!("cannot load the adapter {shown}: {reason}; give --lora an adapter for {name}")
        })?;
        let adapter = Self { llama, model: PhantomData };
        // SAFETY: a getter on a live adapter.
        let invocation = unsafe { sys::llama_adapter_get_alora_n_invocation_tokens(adapter.raw()) };
        ensure!(
            invocation == 0,
            "{shown} is an activated LoRA, which applies only after certain tokens; give --lora a \
             plain one"
        );
        Ok(adapter)
    }

    pub(super) fn raw(&self) -> *mut sys::llama_adapter_lora {
        self.llama.as_ptr()
    }
}

impl Drop for Lora<'_> {
    fn drop(&mut self) {
        // SAFETY: it is live, and the contexts that used it borrowed it.
        unsafe { sys::llama_adapter_lora_free(self.raw()) }
    }
}
