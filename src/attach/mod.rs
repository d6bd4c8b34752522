//! Turns what the user named into the parts of a message: files, images, folders and web pages.

mod attached;
mod convert;
mod excerpt;
mod fetch;
mod file;
mod folder;
mod kind;
mod redirects;
mod source;

use std::path::PathBuf;

use anyhow::Result;

pub use attached::{ATTACHED_LIMIT, Attached};
pub use convert::convert_if_asked;
pub use excerpt::Excerpt;
pub use file::{check_regular, image, present_text};
pub use folder::walk;
pub use kind::has_binary_extension;
pub use source::{Source, glob_base, is_url, with_slashes};

use crate::models::Cancel;
use convert::Converter;
use file::FileReader;

/// Reads sources. It blocks, and must not be called within a tokio runtime.
#[derive(Clone)]
pub struct Reader {
    sees: bool,
    program: Option<PathBuf>,
    cancel: Cancel,
}

impl Reader {
    /// If the model `sees`, the scanned pages of a PDF become images.
    pub fn new(sees: bool) -> Self {
        Self { sees, program: None, cancel: Cancel::new() }
    }

    pub fn cancelled_by(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// The nkeep that converts documents, where this process is another program.
    pub fn converting_with(self, program: impl Into<PathBuf>) -> Self {
        Self { program: Some(program.into()), ..self }
    }

    pub fn read(&self, source: &Source) -> Result<Attached> {
        let converter = Converter::new(self.program.as_deref(), &self.cancel);
        let files = FileReader::new(converter, self.sees);
        let attached = match source {
            Source::File { name, path, excerpt } => files.read(name, path, *excerpt),
            Source::Folder { name, root, glob } => {
                folder::read(name, root, glob.as_deref(), files, &self.cancel)
            }
            Source::Url(url) => fetch::read(url, files, &self.cancel),
        }?;
        let (parts, bytes) = (attached.content.spans().len(), attached.content.len());
        tracing::debug!(parts, bytes, "attached");
        Ok(attached)
    }
}
