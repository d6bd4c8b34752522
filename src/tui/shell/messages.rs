//! Selecting a message, and what can be done with it.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::{Effect, Focus, Ui};
use crate::chat::{Message, MessageId, Role};
use crate::tui::overlay::{Picker, lists};
use crate::tui::text::counted;
use crate::tui::transcript::code_blocks;

impl Ui {
    /// The selected or inspected message, or else the latest.
    pub(super) fn target(&self) -> Result<Arc<Message>> {
        self.target_where(|_| true)
    }

    /// The selected message, or else the latest that `suits`, or else the latest of all.
    pub(super) fn target_where(&self, suits: impl Fn(&Message) -> bool) -> Result<Arc<Message>> {
        let tree = &self.app.session().tree;
        let inspected = self.inspector.message().filter(|_| self.focus == Focus::Inspector);
        let selected = self.transcript.selected.or(inspected).and_then(|id| tree.get(id));
        let latest =
            || tree.branch().iter().rfind(|message| suits(message)).or(tree.branch().last());
        selected.or_else(latest).cloned().context("there is no message yet; send one first")
    }

    pub(super) fn select(&mut self, message: Option<MessageId>) {
        self.set_focus(if message.is_some() { Focus::Messages } else { Focus::Composer });
        self.transcript.select(message);
    }

    pub(super) fn toggle_selection(&mut self) -> Result<()> {
        let latest = self.target()?.id;
        self.select((self.focus != Focus::Messages).then_some(latest));
        Ok(())
    }

    pub(super) fn step_selection(&mut self, step: isize) {
        let tree = &self.app.session().tree;
        let depth =
            self.transcript.selected.and_then(|id| tree.depth(id)?.checked_add_signed(step));
        if let Some(message) = depth.and_then(|depth| tree.branch().get(depth)) {
            self.select(Some(message.id));
        }
    }

    /// Moves the selection, if there is one, to what took the selected message's place.
    fn reselect(&mut self, message: Option<MessageId>) {
        if matches!(self.focus, Focus::Messages | Focus::Inspector) {
            self.select(message);
        }
    }

    pub(super) fn watch_reply(&mut self) {
        self.set_focus(Focus::Composer);
        self.transcript.follow_end();
    }

    pub(super) fn regenerate(&mut self) -> Result<()> {
        self.app.regenerate(self.target()?.id)?;
        self.watch_reply();
        Ok(())
    }

    pub(super) fn continue_reply(&mut self) -> Result<()> {
        let message = self.target()?;
        match message.role {
            _ if self.app.session().tree.leaf() == Some(message.id) => self.app.continue_reply()?,
            // What followed it answered the text as it was, so the longer one is a new branch.
            Role::Assistant => self.app.edit(message.id, &message.text, true)?,
            _ => self.app.regenerate(message.id)?,
        }
        self.watch_reply();
        Ok(())
    }

    pub(super) fn step_sibling(&mut self, step: isize) -> Result<()> {
        let tree = &self.app.session().tree;
        let message = self.target_where(|message| tree.siblings(message.id).len() > 1)?;
        if let Some(sibling) = self.app.step_sibling(message.id, step) {
            self.reselect(Some(sibling));
        }
        Ok(())
    }

    pub(super) fn fork(&mut self) -> Result<()> {
        self.app.fork(self.target()?.id)?;
        self.inform("This is now a new session; /open goes back to the other");
        Ok(())
    }

    pub(super) fn pin(&mut self) -> Result<()> {
        let message = self.target()?;
        self.app.set_pinned(message.id, !message.pinned);
        Ok(())
    }

    pub(super) fn delete(&mut self) -> Result<()> {
        let message = self.target()?;
        let count = self.app.delete_branch(message.id)?;
        self.reselect(self.app.session().tree.selected_child(message.parent).or(message.parent));
        self.inform(format!(
            "Deleted {}; /undelete undoes that until you quit",
            counted(count, "message")
        ));
        Ok(())
    }

    pub(super) fn undelete(&mut self) -> Result<()> {
        let top = self.app.undo_delete()?;
        self.transcript.scroll_to(top, 0);
        self.reselect(Some(top));
        self.inform("Brought back what was deleted");
        Ok(())
    }

    pub(super) fn copy_message(&mut self) -> Result<()> {
        let message = self.target()?;
        let answer = Some(message.split_reasoning().answer).filter(|answer| !answer.is_empty());
        self.copy(answer.unwrap_or(&message.text));
        Ok(())
    }

    pub(super) fn copy_code(&mut self, number: &str) -> Result<()> {
        let blocks_of = |message: &Message| code_blocks(message);
        let blocks = blocks_of(&*self.target_where(|message| !blocks_of(message).is_empty())?);
        let number = match (number, blocks.len()) {
            (_, 0) => bail!("there is no code block here; /copy takes the whole message"),
            ("", 1) => Some(1),
            ("", _) => {
                self.open(Picker::new("Copy which block?", lists::code_blocks(&blocks)));
                return Ok(());
            }
            (number, _) => number.parse::<usize>().ok(),
        };
        let block = number.and_then(|number| blocks.get(number.checked_sub(1)?));
        let (_, source) =
            block.with_context(|| format!("choose a block from 1 to {}", blocks.len()))?;
        self.copy(source);
        Ok(())
    }

    fn copy(&mut self, text: &str) {
        self.inform(format!("Copied {}", counted(text.lines().count(), "line")));
        self.effects.push(Effect::Copy(text.into()));
    }
}
