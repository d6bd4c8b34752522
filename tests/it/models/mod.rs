//! Finding, downloading and importing models.

mod fixtures;
mod llama;
mod real;
