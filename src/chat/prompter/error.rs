//! Why a conversation gives no prompt. Both the command line and the chat show these, so the advice
//! names a flag together with its command.

use crate::chat::template::TemplateError;

const TOO_LONG: &str = "the message does not fit";

#[derive(Debug, thiserror::Error)]
pub enum PromptError {
    #[error(
        "this model has no chat template; continue plain text with --raw or /raw, or choose one \
         with --chat-template, --chat-template-file or /template"
    )]
    NoTemplate,
    #[error(transparent)]
    Template(#[from] TemplateError),
    #[error("this model has too many control tokens to index: {0}")]
    Markers(#[from] aho_corasick::BuildError),
    #[error("{0}")]
    Image(String),
    #[error("there is no text to continue; write some first")]
    Empty,
    #[error(
        "the system prompt, pinned turns and kept text take {head}, over half of the {size}-token \
         window; shorten or unpin them, lower --keep or /keep (in a chat it keeps whole turns), \
         or raise --ctx-size or /ctx-size"
    )]
    HeadTooLong { head: String, size: usize },
    #[error(
        "the tools, system prompt and pinned turns take {head}, over two thirds of the \
         {size}-token window; raise --ctx-size or /ctx-size, or switch tools off with \
         --no-tools or /tools"
    )]
    ToolsTooLong { head: String, size: usize },
    #[error(
        "{TOO_LONG}: the prompt needs {needed}, of which {kept} tokens are kept, and \
         the window holds {size}; shorten the message, or raise --ctx-size or /ctx-size"
    )]
    MessageTooLong { needed: String, kept: usize, size: usize },
    /// For a conversation that may not be cut.
    #[error(
        "the prompt does not fit: it needs {needed}, and the window holds {size} tokens; shorten \
         it, or raise --ctx-size or /ctx-size"
    )]
    PromptTooLong { needed: String, size: usize },
}

impl PromptError {
    /// Whether a turn's reason for failing is [`Self::MessageTooLong`].
    pub fn says_too_long(reason: &str) -> bool {
        reason.contains(TOO_LONG)
    }
}
