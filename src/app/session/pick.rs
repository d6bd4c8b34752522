//! Replacing one token of a reply.

use anyhow::{Context, Result, ensure};

use crate::chat::Message;
use crate::engine::ModelInfo;
use crate::sampling::TokenId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pick {
    Token(TokenId),
    Text(String),
}

impl Pick {
    /// The text of a reply that has this for its token `index`, and a token to force after it.
    pub(super) fn splice(
        &self,
        message: &Message,
        index: usize,
        model: Option<&ModelInfo>,
    ) -> Result<(String, Option<TokenId>)> {
        let record = message.tokens().get(index).context("that token is not in the reply")?;
        let start = message.text.get(..record.range().start).context("that token is damaged")?;
        let token = match self {
            Self::Text(typed) => return Ok((format!("{start}{typed}"), None)),
            &Self::Token(token) => token,
        };
        // Some engines know their tokens only by their text.
        if let Some(text) = message.reply.as_ref().and_then(|reply| reply.token_text(token, None)) {
            return Ok((format!("{start}{text}"), None));
        }
        let model = model.context("wait for the model to load")?;
        ensure!(
            message.reply.as_ref().map(|reply| reply.tokenizer) == Some(model.vocabulary.id()),
            "another model wrote this reply, so its tokens differ; type the text instead"
        );
        Ok((start.to_owned(), Some(token)))
    }
}
