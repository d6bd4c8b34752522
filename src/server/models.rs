//! What clients are told about the loaded model, and the names that they may call it by.

use std::path::Path;

use axum::http::StatusCode;
use serde_json::{Map, Value, json};

use super::error::{ApiError, Result};
use super::options::Options;
use crate::app::GuestModel;
use crate::engine::llama_name;
use crate::sampling::Param;

/// Stands for whichever model is loaded.
const ANY_MODEL: &str = "default";

/// The name that is listed. It never shows where the file is.
pub fn id(spec: &str, options: &Options) -> String {
    let path = Some(Path::new(spec)).filter(|path| path.is_absolute());
    let name = path.and_then(Path::file_name).and_then(|name| name.to_str());
    let name = name.map_or(spec, |name| name.trim_end_matches(".gguf"));
    options.aliases.first().map_or(name, String::as_str).to_owned()
}

/// The name is only compared: a request never chooses, loads or downloads a model.
pub fn check_name(name: &str, model: &GuestModel, options: &Options) -> Result<()> {
    let id = id(&model.spec, options);
    let own = ["", ANY_MODEL, &id, &model.spec, &model.info.name];
    let mut names = own.into_iter().chain(options.aliases.iter().map(String::as_str));
    let plain = |name: &str| name.trim_end_matches(".gguf").to_lowercase();
    let wanted = plain(name);
    if names.any(|known| plain(known) == wanted) {
        return Ok(());
    }
    let message = format!(
        "only {id:?} is served; ask for that or for {ANY_MODEL:?}, or give it more names with \
         --alias"
    );
    Err(ApiError::new(StatusCode::NOT_FOUND, "model_not_found", message))
}

pub fn entry(model: &GuestModel, options: &Options) -> Value {
    json!({
        "id": id(&model.spec, options),
        "object": "model",
        "created": 0,
        "owned_by": "nkeep",
        "context_length": model.info.window,
    })
}

/// The part of llama-server's `/props` that tells a client what the model can do.
pub fn properties(GuestModel { info, sampling, .. }: &GuestModel) -> Value {
    let params = Param::ALL.map(|param| (llama_name(param).to_owned(), json!(sampling.get(param))));
    json!({
        "default_generation_settings": {"n_ctx": info.window, "params": Map::from_iter(params)},
        "modalities": {"vision": info.sees},
        "chat_template_caps": {"supports_tool_calls": info.calls_tools},
    })
}
