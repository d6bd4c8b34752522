//! ChatGPT's `conversations.json`: for each conversation, a `mapping` of nodes by id.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;

use super::chat::{Chat, Node, add_paragraph, role};
use super::json::{first_of, label, list, seconds, spelt, text};
use super::limits::MAX_IMPORT_BYTES;
use super::notes::{Loss, Notes};
use crate::chat::{Image, Role};

pub(super) fn read(record: &Value, images: &mut Images, notes: &mut Notes) -> Result<Chat, String> {
    let mut chat = Chat {
        title: label(&record["title"]).into(),
        created: seconds(&record["create_time"]),
        updated: seconds(&record["update_time"]),
        current: spelt(&record["current_node"]),
        ..Chat::default()
    };
    let mapping = record["mapping"].as_object().ok_or(r#"it has no "mapping""#)?;
    for (key, entry) in mapping {
        let (message, parent) = (&entry["message"], spelt(&entry["parent"]));
        let role = if message.is_null() { Role::System } else { role(&message["author"]["role"])? };
        let mut node =
            Node::new(key.clone(), parent.clone(), role, seconds(&message["create_time"]));
        let (content, metadata) = (&message["content"], &message["metadata"]);
        node.model = label(&metadata["model_slug"]).into();
        for file in list(&metadata["attachments"])? {
            // An image is also one of the content's parts.
            if !label(first_of([&file["mime_type"], &file["mimeType"]])).starts_with("image/") {
                node.missing(label(&file["name"]), notes);
            }
        }
        let mut said = String::new();
        match label(&content["content_type"]) {
            "user_editable_context" => add_instructions(&mut chat.system, message)?,
            "model_editable_context" if content["model_set_context"] == "" => {}
            "reasoning_recap" => node.reasoned_for(metadata["finished_duration_sec"].as_f64()),
            "thoughts" => {
                for thought in list(&content["thoughts"])? {
                    node.reasoning(text(&thought["summary"])?);
                    node.reasoning(text(&thought["content"])?);
                }
            }
            _ => said = with_links(&words(content, &mut node, images, notes)?, metadata),
        }
        match (role, label(&message["recipient"])) {
            _ if said.is_empty() => {}
            (Role::Tool, _) => node.result(&parent, label(&message["author"]["name"]), &said),
            (Role::Assistant, tool) if !matches!(tool, "" | "all") => node.call(key, tool, &said),
            _ => node.text(&said),
        }
        chat.nodes.push(node);
    }
    chat.sort_by_time();
    Ok(chat)
}

/// The user's custom instructions, without ChatGPT's preamble if the file has them so.
fn add_instructions(system: &mut String, message: &Value) -> Result<(), String> {
    let (typed, content) = (&message["metadata"]["user_context_message_data"], &message["content"]);
    for (plain, wrapped) in
        [("about_user_message", "user_profile"), ("about_model_message", "user_instructions")]
    {
        let instructions = text(first_of([&typed[plain], &content[wrapped]]))?.trim();
        // Each branch from the start repeats them.
        if !system.contains(instructions) {
            add_paragraph(system, instructions);
        }
    }
    Ok(())
}

/// The content's text. Its images go into `node`.
fn words(
    content: &Value,
    node: &mut Node,
    images: &mut Images,
    notes: &mut Notes,
) -> Result<String, String> {
    let mut words = String::new();
    let fields = ["title", "url", "text", "result", "model_set_context"].map(|key| &content[key]);
    for field in fields {
        add_paragraph(&mut words, &spelt(field));
    }
    for part in list(&content["parts"])? {
        match (part.as_str().or(part["text"].as_str()), label(&part["content_type"])) {
            (Some(text), _) => add_paragraph(&mut words, text),
            (None, "image_asset_pointer") => {
                let id = label(&part["asset_pointer"]).rsplit('/').next().unwrap_or_default();
                match images.take(id) {
                    Some(image) => node.image(image),
                    None => node.missing(id, notes),
                }
            }
            (None, kind) if kind.ends_with("asset_pointer") => notes.add(Loss::Media, "recordings"),
            (None, kind) => notes.add(Loss::Unknown, kind),
        }
    }
    if !content.is_null() && content["parts"].is_null() && fields.iter().all(|f| f.is_null()) {
        notes.add(Loss::Unknown, label(&content["content_type"]));
    }
    Ok(words)
}

/// Puts Markdown in place of the private-use markers by which a reply cites its sources.
fn with_links(text: &str, metadata: &Value) -> String {
    let references = metadata["content_references"].as_array().into_iter().flatten();
    let links = references.filter_map(|reference| {
        let marker = Some(label(&reference["matched_text"])).filter(|m| !m.trim().is_empty())?;
        let items = reference["items"].as_array().into_iter().flatten().chain([reference]);
        let urls: Vec<_> =
            items.map(|item| label(&item["url"])).filter(|url| !url.is_empty()).collect();
        match label(first_of([&reference["alt"], &reference["prompt_text"]])) {
            "" if !urls.is_empty() => Some((marker, format!("({})", urls.join(", ")))),
            "" if reference["type"] != "hidden" => None,
            markdown => Some((marker, markdown.into())),
        }
    });
    let (markers, links): (Vec<_>, Vec<String>) = links.unzip();
    if markers.is_empty() {
        return text.into();
    }
    let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(markers);
    finder.map_or_else(|_| text.into(), |finder| finder.replace_all(text, &links))
}

/// The images that were unpacked with the file. Each one's name starts with its id.
pub(super) struct Images<'a> {
    folder: Option<&'a Path>,
    by_name: OnceCell<BTreeMap<String, PathBuf>>,
    bytes_left: u64,
}

impl<'a> Images<'a> {
    pub fn beside(file: Option<&'a Path>) -> Self {
        Self {
            folder: file.and_then(Path::parent),
            by_name: OnceCell::new(),
            bytes_left: MAX_IMPORT_BYTES,
        }
    }

    fn list(folder: Option<&Path>) -> BTreeMap<String, PathBuf> {
        let entries =
            |folder: &Path| fs::read_dir(folder.join(".")).into_iter().flatten().flatten();
        // Generated images are one folder down.
        let all =
            folder.into_iter().flat_map(entries).flat_map(|top| entries(&top.path()).chain([top]));
        let files = all.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        files.filter_map(|file| Some((file.file_name().into_string().ok()?, file.path()))).collect()
    }

    /// An id is only compared with the names that are there, so it cannot lead to another folder.
    fn take(&mut self, id: &str) -> Option<Image> {
        let by_name = self.by_name.get_or_init(|| Self::list(self.folder));
        let (name, path) = by_name.range(id.to_owned()..).next()?;
        let is_its_own = id.starts_with("file") && name.strip_prefix(id)?.starts_with(['-', '.']);
        let kind = match path.extension().filter(|_| is_its_own)?.to_str()?.to_lowercase().as_str()
        {
            "png" => "image/png",
            "jpg" | "jpeg" => "image/jpeg",
            "webp" => "image/webp",
            "gif" => "image/gif",
            _ => return None,
        };
        self.bytes_left = self.bytes_left.checked_sub(path.metadata().ok()?.len())?;
        Some(Image::new(name, kind, fs::read(path).ok()?))
    }
}
