//! Tells what a file is: by its first bytes where the format has a signature, else by its name.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::convert::Format;
use crate::picture;

const HEAD_BYTES: usize = 4096;
const BINARY_EXTENSIONS: [&str; 7] = ["png", "jpg", "jpeg", "webp", "gif", "pdf", "docx"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Image,
    Document(Format),
    /// Of no format that can be attached.
    Binary,
}

impl Kind {
    /// `path` must be a regular file.
    pub fn of_file(path: &Path) -> io::Result<Self> {
        let mut head = Vec::new();
        File::open(path)?.take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        Ok(Self::of(&head, &extension(path)))
    }

    /// `extension` is in lower case.
    pub fn of(bytes: &[u8], extension: &str) -> Self {
        let head = &bytes[..bytes.len().min(HEAD_BYTES)];
        let is_binary = head.contains(&0) && encoding_rs::Encoding::for_bom(head).is_none();
        match extension {
            _ if is_binary && picture::media_type(head).is_some() => Self::Image,
            _ if head.starts_with(b"%PDF-") => Self::Document(Format::Pdf),
            "pdf" => Self::Document(Format::Pdf),
            "docx" if is_binary => Self::Document(Format::Docx),
            _ if is_binary => Self::Binary,
            "html" | "htm" | "xhtml" => Self::Document(Format::Html),
            "ipynb" => Self::Document(Format::Notebook),
            _ => Self::Text,
        }
    }
}

pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// The name is that of an image, a PDF or a docx file.
pub fn has_binary_extension(name: &str) -> bool {
    BINARY_EXTENSIONS.contains(&extension(Path::new(name)).as_str())
}
