//! The text that a window must spell, worked out from the messages and their `Usage` alone.

use nkeep::chat::{Conversation, Message, Role, TokenKind, Usage, Vocabulary};
use nkeep::sampling::TokenId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Template {
    /// The fixtures' own, which prints each message as it is.
    Verbatim,
    /// Opens a reasoning block, and leaves earlier reasoning out.
    Reasoning,
}

impl Template {
    pub const ALL: [Self; 2] = [Self::Verbatim, Self::Reasoning];

    pub fn source(self) -> Option<String> {
        let source = "{% for m in messages %}<|im_start|>{{ m.role }}\n\
            {{ m.content | trim }}<|im_end|>\n{% endfor %}\
            {% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}";
        (self == Self::Reasoning).then(|| source.into())
    }

    /// SentencePiece puts a space after each marker.
    fn message(self, role: Role, content: &str) -> String {
        let content = if self == Self::Reasoning { content.trim() } else { content };
        format!("⟦<|im_start|>⟧ {}\n{content}⟦<|im_end|>⟧ \n", role.as_str())
    }

    fn generation_prompt(self, reply: &Message) -> String {
        let opener = match self {
            _ if reply.reply.as_ref().is_some_and(|reply| reply.opened_reasoning) => "<think>\n",
            Self::Verbatim => "",
            Self::Reasoning => "<think>\n\n</think>\n\n",
        };
        format!("⟦<|im_start|>⟧ assistant\n{opener}")
    }
}

/// Control tokens are in brackets, so that they differ from the same characters typed.
fn spell(vocabulary: &Vocabulary, tokens: &[TokenId]) -> String {
    let is_text = |&token: &TokenId| vocabulary.kind(token) == TokenKind::Text;
    let stretches = tokens.chunk_by(|a, b| is_text(a) && is_text(b));
    let bracketed = |stretch: &[TokenId]| match vocabulary.spell(stretch) {
        text if is_text(&stretch[0]) => text,
        marker => format!("⟦{marker}⟧"),
    };
    stretches.map(bracketed).collect()
}

/// `conversation` ends with the reply as it stood when `window` was drawn from.
pub fn assert_spells(
    vocabulary: &Vocabulary,
    window: &[TokenId],
    template: Template,
    conversation: &Conversation,
    usage: &Usage,
) {
    let reply = conversation.open_reply().expect("a reply is open");
    let inside_character = reply.tokens().last().is_some_and(|record| !record.token.whole);
    let ending = if inside_character { "\u{FFFD}" } else { "" };
    let is_cut = !usage.hidden.is_empty() || usage.clipped.is_some();
    let (tokens, text) = match (conversation.raw, is_cut) {
        (false, _) => (window, chat(template, conversation, usage)),
        (true, false) => (window, format!("⟦<s>⟧ {}", raw(conversation, usage))),
        (true, true) => {
            let (head, live) = window.split_at(usage.kept);
            let whole = format!("⟦<s>⟧ {}", raw(conversation, &Usage::default()));
            let head = spell(vocabulary, head);
            assert!(whole.starts_with(head.trim_end_matches('\u{FFFD}')), "{head:?} {whole:?}");
            (live, raw(conversation, usage))
        }
    };
    assert_eq!(spell(vocabulary, tokens), text + ending, "{usage:?}");
}

/// Each message that is not hidden, with its depth and the bytes lost from its start.
fn visible<'a>(
    conversation: &'a Conversation,
    usage: &'a Usage,
) -> impl Iterator<Item = (usize, &'a Message, usize)> {
    let skip = |depth| usage.clipped.filter(|&(at, _)| at == depth).map_or(0, |(_, bytes)| bytes);
    let messages = conversation.messages.iter().enumerate();
    messages
        .filter(|(depth, _)| !usage.hidden.contains(depth))
        .map(move |(depth, message)| (depth, &**message, skip(depth)))
}

fn raw(conversation: &Conversation, usage: &Usage) -> String {
    visible(conversation, usage).map(|(_, message, skip)| &message.text[skip..]).collect()
}

fn chat(template: Template, conversation: &Conversation, usage: &Usage) -> String {
    let mut text = String::from("⟦<s>⟧");
    text.extend(conversation.system.iter().map(|system| template.message(Role::System, system)));
    for (depth, message, skip) in visible(conversation, usage) {
        if message.role == Role::Assistant && usage.hidden.contains(&(depth - 1)) {
            text += &template.message(Role::User, "…");
        }
        if depth == conversation.messages.len() - 1 {
            text += &template.generation_prompt(message);
            text += &open_reply(message, skip);
        } else {
            let answer = message.text.len() - message.split_reasoning().answer.len();
            text += &template.message(message.role, &message.text[answer.max(skip)..]);
        }
    }
    text
}

/// Only reasoning and answer are ever skipped, not the markers around them.
fn open_reply(reply: &Message, skip: usize) -> String {
    let parts = reply.split_reasoning();
    let within = |part: &str, at: usize| {
        let start = part.as_ptr().addr().wrapping_sub(reply.text.as_ptr().addr());
        at.checked_sub(start).is_some_and(|offset| offset < part.len())
    };
    let is_content = |at| parts.reasoning.into_iter().chain([parts.answer]).any(|p| within(p, at));
    let characters = reply.text.char_indices();
    characters.filter(|&(at, _)| at >= skip || !is_content(at)).map(|(_, c)| c).collect()
}
