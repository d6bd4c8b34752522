//! Finding, downloading and importing models.

mod checkpoint;
mod download;
mod fixtures;
mod hub;
mod import;
mod library;
mod llama;
mod machine;
mod real;
mod refusals;
