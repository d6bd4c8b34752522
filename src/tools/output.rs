//! What a tool returned, as text and images that a model can be given.

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::chat::Image;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    pub text: String,
    pub images: Vec<Image>,
    pub is_error: bool,
}

impl Output {
    pub fn error(text: impl Into<String>) -> Self {
        Self { text: text.into(), images: Vec::new(), is_error: true }
    }

    pub fn push_line(&mut self, line: &str) {
        self.text.extend([if self.text.is_empty() { "" } else { "\n" }, line]);
    }

    /// Whatever is neither an image nor text is named, so that the model knows of it.
    fn push_bytes(&mut self, name: &str, media_type: &str, base64: &str) {
        let bytes = BASE64_STANDARD.decode(base64.trim()).unwrap_or_default();
        if media_type.starts_with("image/") {
            match Image::checked(name, bytes) {
                Ok(image) => self.images.push(image),
                Err(error) => self.push_line(&format!("[Left out: {name}: {error}]")),
            }
        } else if let (true, Ok(text)) = (media_type.starts_with("text/"), str::from_utf8(&bytes)) {
            self.push_line(&format!("[{name}]\n{text}"));
        } else {
            self.push_line(&format!("[Left out: {name}, {} bytes of {media_type}]", bytes.len()));
        }
    }

    fn push(&mut self, block: ContentBlock) {
        match block {
            ContentBlock::Text(text) => self.push_line(&text.text),
            ContentBlock::Image(image) => self.push_bytes("image", &image.mime_type, &image.data),
            ContentBlock::Audio(audio) => self.push_bytes("audio", &audio.mime_type, &audio.data),
            ContentBlock::ResourceLink(link) => {
                self.push_line(&format!("[{}]({})", link.name, link.uri));
            }
            ContentBlock::Resource(embedded) => match embedded.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => {
                    self.push_line(&format!("[{uri}]\n{text}"));
                }
                ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
                    self.push_bytes(&uri, mime_type.as_deref().unwrap_or("unknown type"), &blob);
                }
                _ => self.push_line("[Left out: a resource of an unknown kind]"),
            },
            _ => self.push_line("[Left out: content of an unknown kind]"),
        }
    }
}

impl From<CallToolResult> for Output {
    fn from(result: CallToolResult) -> Self {
        let mut output = Self { is_error: result.is_error == Some(true), ..Self::default() };
        // The protocol has servers repeat structured content as text, but not all do.
        let structured = result.structured_content.filter(|_| result.content.is_empty());
        structured.into_iter().for_each(|value| output.push_line(&value.to_string()));
        result.content.into_iter().for_each(|block| output.push(block));
        output
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_result_still_says_something_of_each_part() {
        let whole = serde_json::json!({"isError": false, "structuredContent": {"a": 1}, "content": [
            {"type": "text", "text": "Noon"},
            {"type": "image", "mimeType": "image/gif", "data": "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"},
            {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
            {"type": "resource_link", "name": "a", "uri": "file:///a"},
            {"type": "resource", "resource": {"uri": "file:///b", "text": "b"}},
            {"type": "resource", "resource": {"uri": "file:///c", "mimeType": "text/plain", "blob": "Yw=="}},
        ]});
        let (mut rng, mut read) = (crate::fuzz::rng(), 0);
        for _ in crate::fuzz::rounds(1000) {
            let damaged = crate::fuzz::damaged_json(&mut rng, &whole);
            let Ok(result) = serde_json::from_value::<CallToolResult>(damaged) else { continue };
            let parts = result.content.iter().filter(|part| part.as_text().is_none()).count();
            let Output { text, images, .. } = result.into();
            assert!(
                images.len() + text.lines().filter(|line| line.starts_with('[')).count() >= parts
            );
            read += 1;
        }
        assert!(read > 100);
    }
}
