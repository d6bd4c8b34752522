//! Finding, downloading and importing models.

mod checkpoint;
mod download;
mod fit;
mod fixtures;
mod hub;
mod import;
mod library;
mod llama;
mod machine;
mod ollama;
mod projector;
mod real;
mod refusals;
mod search;
