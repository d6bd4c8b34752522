//! The Hugging Face hub and its standard cache.

mod api;
mod cache;
mod client;
mod download;
mod spec;

pub use api::{RemoteFile, Revision, search};
pub use cache::{HubCache, RepoCache};
pub use client::{Client, Subject};
pub use download::download;
pub use spec::{HubSpec, Repo};
