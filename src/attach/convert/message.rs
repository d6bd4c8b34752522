//! What nkeep and its child process say to each other, as JSON.

use serde::{Deserialize, Serialize};

use crate::attach::excerpt::Excerpt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Pdf,
    Docx,
    Html,
    Notebook,
}

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub format: Format,
    pub pages: Excerpt,
    pub renders_scans: bool,
    /// Where a web page was fetched from.
    pub address: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// A document without pages is one.
    Page(Page),
    Done,
    /// The rest of a sentence that starts with the file's name.
    Refused(String),
}

#[derive(Serialize, Deserialize)]
pub struct Page {
    pub number: usize,
    pub kind: PageKind,
    pub text: String,
    /// Beside its text. The model does not see them.
    pub has_pictures: bool,
    /// A scan that was rendered.
    pub jpeg: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PageKind {
    Text,
    /// It shows something, but has little or no text that can be read.
    Scan,
    Blank,
    Damaged,
}
