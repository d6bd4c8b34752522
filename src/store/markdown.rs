//! A session as Markdown to read.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use super::Session;
use super::session::one_line;
use crate::chat::{Content, Message, Part, Role};

/// The current branch, with reasoning as a quotation.
pub fn to_markdown(session: &Session) -> String {
    let mut page = format!("# {}\n", session.label());
    let mut section = |speaker: &str, reasoning: Option<&str>, text: &str| {
        page.extend(["\n## ".into(), one_line(speaker).collect::<String>(), "\n".into()]);
        if let Some(reasoning) = reasoning.filter(|reasoning| !reasoning.is_empty()) {
            page.push('\n');
            page.extend(reasoning.lines().flat_map(|line| ["> ", line, "\n"]));
        }
        if !text.trim().is_empty() {
            page.extend(["\n", text.trim_end(), "\n"]);
            page.extend(missing_fence(text).into_iter().flat_map(|fence| [fence, "\n"]));
        }
    };
    if let Some(system) = session.settings.system.as_ref().filter(|system| !system.is_empty()) {
        section("System", None, system);
    }
    if !session.note.is_empty() {
        section("Note", None, &session.note);
    }
    for message in session.tree.branch() {
        let speaker = match (message.role, &message.reply) {
            (Role::System, _) => "System",
            (Role::User, _) => "You",
            (Role::Assistant, Some(reply)) if !reply.model.is_empty() => &reply.model,
            (Role::Assistant, _) => "Assistant",
            (Role::Tool, _) => "Tool",
        };
        section(speaker, message.all_reasoning().as_deref(), body(message).text());
    }
    page
}

fn body(message: &Message) -> Content {
    Content::paragraphs(message.parts().map(|part| match part {
        Part::Text(text) => text.to_owned(),
        Part::Reasoning(_) => String::new(),
        Part::File(file) => file.block.to_owned(),
        Part::Image(image) => format!("[Image: {}]", image.name),
        Part::ToolCall(call) => labelled("Tool call", &call.name, &call.arguments),
        Part::ToolResult(result, text) => {
            labelled(if result.is_error { "Tool error" } else { "Tool result" }, &result.name, text)
        }
    }))
}

/// The text is in a fence that nothing in it can close.
fn labelled(kind: &str, tool: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (tool, fence) = (String::from_iter(one_line(tool)), "`".repeat(longest.max(2) + 1));
    format!("[{kind}: {tool}]\n\n{fence}\n{}\n{fence}", text.trim_end())
}

/// The fence of a code block that `text` leaves open, and that would swallow the rest of the page.
fn missing_fence(text: &str) -> Option<&str> {
    let followed = format!("{text}\n\nnext");
    let mut events = Parser::new(&followed).into_offset_iter();
    let (_, block) = events.find(|(event, range)| {
        matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))))
            && range.end == followed.len()
    })?;
    let opening = text.get(block.start..)?.trim_start();
    let marker = opening.chars().next()?;
    opening.split(|c| c != marker).next()
}
