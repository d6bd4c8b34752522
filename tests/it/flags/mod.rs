//! llama-cli's command lines.
