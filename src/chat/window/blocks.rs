//! The messages of a chat's window, with what the window adds to them.

use crate::chat::recall::GAP;
use crate::chat::{Content, Conversation, Part, PromptPart, Role};

/// Stands in for a question that has left the window, since templates need roles to alternate.
const LOST_QUESTION: &str = "…";

#[derive(Clone, Debug)]
pub struct Block {
    /// `None` for a question that is not in the conversation.
    pub depth: Option<usize>,
    pub role: Role,
    /// The bytes lost from the start of a reply.
    pub skip: usize,
    /// What stands for the message, if that is not its own text.
    pub instead: Option<Content>,
    /// Messages are left out before it.
    pub follows_gap: bool,
    /// Paragraphs that the window adds.
    pub before: Vec<String>,
    pub after: Vec<String>,
}

impl Block {
    pub fn message(conversation: &Conversation, depth: usize, follows_gap: bool) -> Self {
        let role = conversation.messages[depth].role;
        Self { depth: Some(depth), role, instead: None, ..Self::question("", follows_gap) }
    }

    pub fn question(text: &str, follows_gap: bool) -> Self {
        Self {
            depth: None,
            role: Role::User,
            skip: 0,
            instead: Some(text.into()),
            follows_gap,
            before: Vec::new(),
            after: Vec::new(),
        }
    }

    pub fn lost_question() -> Self {
        Self::question(LOST_QUESTION, true)
    }

    fn content(&self, conversation: &Conversation) -> Content {
        let own = || Some(conversation.messages[self.depth?].answer_from(self.skip));
        let own = self.instead.clone().or_else(own).unwrap_or_default();
        if self.role != Role::Tool {
            let [before, after] = [&self.before, &self.after].map(Content::paragraphs);
            return Content::paragraphs([before, own, after]);
        }
        // Only what lies inside a result reaches the model as one.
        let mut parts: Vec<_> = own.parts().collect();
        let added = self.after.iter().map(|text| format!("\n\n{text}")).collect::<String>();
        let longer;
        let last = parts.iter_mut().rev().find_map(|part| match part {
            Part::ToolResult(_, text) => Some(text),
            _ => None,
        });
        match last {
            Some(text) => {
                longer = format!("{text}{added}");
                *text = &longer;
            }
            None => parts.push(Part::Text(&added)),
        }
        parts.into_iter().collect()
    }

    fn is_unchanged(&self) -> bool {
        self.instead.is_none() && self.before.is_empty() && self.after.is_empty()
    }
}

/// Questions that only a gap parts become one message.
fn runs(blocks: &[Block]) -> impl Iterator<Item = &[Block]> {
    blocks.chunk_by(|a, b| b.follows_gap && a.role == Role::User && b.role == Role::User)
}

fn content_of(run: &[Block], conversation: &Conversation) -> Content {
    let contents = run.iter().flat_map(|block| [GAP.into(), block.content(conversation)]);
    Content::paragraphs(contents.skip(1))
}

/// What the template is given.
pub fn prompt_parts(blocks: &[Block], conversation: &Conversation) -> Vec<PromptPart<'static>> {
    let part = |run: &[Block]| match run {
        [block @ Block { depth: Some(depth), skip, .. }] if block.is_unchanged() => {
            PromptPart::Message { depth: *depth, skip: *skip }
        }
        _ => PromptPart::Written { role: run[0].role, content: content_of(run, conversation) },
    };
    runs(blocks).map(part).collect()
}

/// The same for a server, which has a template of its own.
pub fn contents(blocks: &[Block], conversation: &Conversation) -> Vec<(Role, Content)> {
    runs(blocks).map(|run| (run[0].role, content_of(run, conversation))).collect()
}
