//! Working with the tree: other answers, edits, siblings, pins, and deleting with undo.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::App;
use super::turns::Request;
use crate::chat::{Message, MessageId, Role};
use crate::engine::Command;
use crate::sampling::TokenId;
use crate::store::SessionId;

/// What replaces a token of a reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pick {
    Token(TokenId),
    Text(String),
}

/// One message answered under several presets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub question: MessageId,
    pub presets: Vec<String>,
    /// One for each preset that has started. One stopped before its first word leaves the tree.
    pub replies: Vec<MessageId>,
}

impl App {
    /// Goes on with the last reply, or answers the last message if it has none.
    pub fn continue_reply(&mut self) -> Result<()> {
        ensure!(self.active_reply().is_none(), "a reply is already being written");
        let last = self.session.tree.branch().last().context("there is nothing to continue yet")?;
        let (id, role) = (last.id, last.role);
        self.make_way()?;
        match role {
            Role::Assistant => self.request(Request::continuing(id)),
            _ => self.answer_again(Some(id), None, false),
        }
        Ok(())
    }

    /// Writes a sibling of this reply, or a new reply to this message, with a new seed.
    pub fn regenerate(&mut self, id: MessageId) -> Result<()> {
        let message = self.message(id)?;
        self.make_way()?;
        let parent = if message.role == Role::Assistant { message.parent } else { Some(id) };
        self.answer_again(parent, None, true);
        Ok(())
    }

    /// Adds a sibling that reads `text`. A user's message is answered again; the model's is
    /// continued from the edit if `go_on`.
    pub fn edit(&mut self, id: MessageId, text: &str, go_on: bool) -> Result<()> {
        ensure!(!text.trim().is_empty(), "a message cannot be empty; delete it instead");
        let edited = self.message(id)?.edited(text);
        let is_reply = edited.role == Role::Assistant;
        if is_reply && !go_on {
            self.stop_everything();
        } else {
            self.make_way()?;
        }
        if !is_reply {
            self.answer_under(edited.parent, vec![edited], Some(text.to_owned()));
            return Ok(());
        }
        let reply = self.session.tree.add(edited);
        self.save_now();
        if go_on {
            self.request(Request::continuing(reply));
        } else {
            self.after_branch_change();
        }
        Ok(())
    }

    /// Starts a sibling that follows the reply up to its token `index`, and goes on from `pick`.
    pub fn branch_at_token(&mut self, id: MessageId, index: usize, pick: Pick) -> Result<()> {
        let message = self.message(id)?;
        let record = message.tokens().get(index).context("that token is not in the reply")?;
        let start = message.text.get(..record.range().start).context("that token is damaged")?;
        let (text, first_token) = match pick {
            Pick::Text(typed) => (format!("{start}{typed}"), None),
            // A server's tokens are known only by their text.
            Pick::Token(token)
                if let Some(text) =
                    message.reply.as_ref().and_then(|reply| reply.token_text(token, None)) =>
            {
                (format!("{start}{text}"), None)
            }
            Pick::Token(token) => {
                let info = self.model_info().context("wait for the model to load")?;
                let tokenizer = message.reply.as_ref().map(|reply| reply.tokenizer);
                ensure!(
                    tokenizer == Some(info.vocabulary.id()),
                    "another model wrote this reply, so its tokens differ; type the text instead"
                );
                (start.to_owned(), Some(token))
            }
        };
        self.make_way()?;
        let previous_leaf = self.session.tree.leaf();
        let reply = self.session.tree.add(message.edited(text));
        let added = Some(reply);
        self.request(Request { added, previous_leaf, first_token, ..Request::continuing(reply) });
        Ok(())
    }

    /// Moves to the sibling `step` places away and returns it; `None` past either end.
    pub fn step_sibling(&mut self, id: MessageId, step: isize) -> Option<MessageId> {
        let sibling = self.session.tree.sibling(id, step)?;
        self.select(sibling);
        Some(sibling)
    }

    /// Makes the branch run through this message. Leaving a reply that is being written stops it.
    pub fn select(&mut self, id: MessageId) {
        if self.session.tree.get(id).is_some() && self.session.tree.depth(id).is_none() {
            self.stop_everything();
            self.session.tree.select(id);
            self.after_branch_change();
        }
    }

    pub fn set_pinned(&mut self, id: MessageId, pinned: bool) {
        self.session.tree.set_pinned(id, pinned);
        self.save_now();
        self.prepare();
    }

    /// Deletes the message and everything after it, and says how many messages that was.
    pub fn delete_branch(&mut self, id: MessageId) -> Result<usize> {
        self.message(id)?;
        self.stop_everything();
        let removed = self.session.tree.remove(id);
        self.comparison = None;
        let count = removed.as_ref().map_or(1, |removed| removed.count());
        self.deleted.extend(removed.map(|removed| (self.session.id, removed)));
        if self.saver.writes() {
            // The snapshot spells the deleted text. The next one is made from what is left.
            self.command(Command::Forget(self.session.id.to_string()));
        }
        self.after_branch_change();
        Ok(count)
    }

    /// Brings back the branch last deleted from this session in this run, and returns its top.
    pub fn undo_delete(&mut self) -> Result<MessageId> {
        let last = self.deleted.iter().rposition(|&(session, _)| session == self.session.id);
        let (_, removed) =
            self.deleted.remove(last.context("there is no deleted branch to bring back")?);
        let top = removed.top().id;
        self.stop_everything();
        ensure!(self.session.tree.restore(removed), "the message that it followed is gone");
        self.after_branch_change();
        Ok(top)
    }

    /// A session that has lost its last message leaves the store, but must stay within reach.
    pub(super) fn can_undelete_in(&self, session: SessionId) -> bool {
        self.deleted.iter().any(|&(id, _)| id == session)
    }

    /// Answers the last message under each preset in turn, as siblings.
    pub fn compare(&mut self, presets: &[impl AsRef<str>]) -> Result<()> {
        ensure!(
            (2..=4).contains(&presets.len()),
            "name two to four presets to compare, such as precise creative"
        );
        let names = presets.iter().map(|name| self.preset_name(name.as_ref()));
        let presets = names.collect::<Result<_>>()?;
        let question = self.session.tree.branch().iter().rfind(|m| m.role == Role::User);
        let question = question.context("send a message first, then compare answers to it")?.id;
        ensure!(!self.reply_options.endless, "turn endless off to compare");
        self.make_way()?;
        self.comparison = Some(Comparison { question, presets, replies: Vec::new() });
        self.compare_next();
        Ok(())
    }

    /// Goes on with the presets that a stop left out, if there are any.
    pub fn resume_comparison(&mut self) {
        if self.active_reply().is_none() && self.model_info().is_some() {
            self.compare_next();
        }
    }

    /// The last comparison, until another reply starts or the session changes.
    pub fn comparison(&self) -> Option<&Comparison> {
        self.comparison.as_ref()
    }

    /// Ends the comparison on the reply of its preset `index`, and returns that preset's name. The
    /// reply goes on if it is still being written, and the others stay as its siblings.
    pub fn keep_compared(&mut self, index: usize) -> Result<String> {
        let Comparison { presets, replies, .. } =
            self.comparison.as_ref().context("there is no comparison; /compare starts one")?;
        let reply = replies.get(index).filter(|&&reply| self.session.tree.get(reply).is_some());
        let reply = *reply.context("that reply has not been written; keep another")?;
        let preset = presets[index].clone();
        self.comparison = None;
        self.select(reply);
        Ok(preset)
    }

    /// False if every preset has had its turn.
    pub(super) fn compare_next(&mut self) -> bool {
        let Some(comparison) = &self.comparison else { return false };
        let Some(preset) = comparison.presets.get(comparison.replies.len()) else { return false };
        self.answer_again(Some(comparison.question), Some(preset.clone()), false);
        true
    }

    fn answer_again(&mut self, parent: Option<MessageId>, preset: Option<String>, new_seed: bool) {
        let previous_leaf = self.session.tree.leaf();
        let reply = self.add_empty_reply(parent);
        if let Some(comparison) = self.comparison.as_mut().filter(|_| preset.is_some()) {
            comparison.replies.push(reply);
        }
        let (added, rest) = (Some(reply), Request::continuing(reply));
        self.request(Request { added, previous_leaf, preset, new_seed, ..rest });
    }

    pub(super) fn message(&self, id: MessageId) -> Result<Arc<Message>> {
        self.session.tree.get(id).cloned().context("that message is no longer in the session")
    }

    fn after_branch_change(&mut self) {
        self.save_now();
        self.advance();
    }
}
