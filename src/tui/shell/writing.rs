//! The composer's part: drafts, sending, slash commands and edits of earlier messages.

use anyhow::{Error, Result};

use super::{Focus, Ui};
use crate::app::Activity;
use crate::chat::Role;
use crate::tui::commands::{Action, Call};
use crate::tui::composer::Edit;

const RECALLED_PROMPTS: usize = 200;

impl Ui {
    pub(super) fn edit(&mut self, edit: Edit) {
        if !matches!(edit, Edit::Up | Edit::Down) {
            return self.composer.edit(edit);
        }
        if self.completion.is_open() {
            return self.completion.step(edit == Edit::Down);
        }
        if edit == Edit::Up && self.composer.is_empty() && !self.app.queued().is_empty() {
            return self.app.unqueue();
        }
        if !std::mem::replace(&mut self.history_loaded, true) {
            // A store that cannot be read is reported when it cannot be written.
            self.composer.recall(self.app.recent_prompts(RECALLED_PROMPTS).unwrap_or_default());
        }
        self.composer.edit(edit);
        // A recalled command must not open a list that would take these keys over.
        self.share_draft();
        self.completion.close();
    }

    pub(super) fn send(&mut self) -> Result<()> {
        if let Some(path) = self.completion.chosen().and(self.completion.file()) {
            return self.complete_mention(&path);
        }
        self.attach_all()?;
        if self.editing.is_some() {
            return self.finish_edit(true);
        }
        let text = self.composer.draft.text();
        match self.completion.chosen().map(Ok).or_else(|| Call::parse(&text)) {
            // A setting that was picked from the list still lacks its value.
            Some(Ok(call)) if call.action == Action::Set && self.completion.chosen().is_some() => {
                self.composer.draft.set(&call.as_draft());
            }
            Some(call) => self.run_typed(call.map_err(Error::msg)?, &text)?,
            None if text.trim().is_empty() => {
                let app = &self.app;
                let open_ended = app.settings().raw || app.reply_options().endless;
                if open_ended && app.activity() == Activity::Idle {
                    self.continue_reply()?;
                }
            }
            None if self.offer_models_if_failed() || self.offer_templates_if_needed() => {}
            None => {
                self.app.send(&text)?;
                self.composer.take();
                self.transcript.follow_end();
                self.offer_models_if_none();
            }
        }
        Ok(())
    }

    /// A command that fails stays in the composer, to be corrected.
    fn run_typed(&mut self, call: Call, text: &str) -> Result<()> {
        self.composer.take();
        self.share_draft();
        self.perform(call).inspect_err(|_| self.composer.draft.set(text))
    }

    pub(super) fn begin_edit(&mut self) -> Result<()> {
        let message = self.target_where(|message| message.role == Role::User)?;
        self.show_app_draft();
        self.composer.draft.set(&message.text);
        self.editing = Some(message.id);
        self.set_focus(Focus::Composer);
        Ok(())
    }

    /// `go_on` lets the model continue an edited reply.
    pub(super) fn finish_edit(&mut self, go_on: bool) -> Result<()> {
        if let Some(id) = self.editing {
            self.app.edit(id, &self.composer.draft.text(), go_on)?;
            self.show_app_draft();
            self.transcript.follow_end();
        }
        Ok(())
    }

    /// Ends any edit, whose text stays in the history.
    pub(super) fn show_app_draft(&mut self) {
        if self.editing.take().is_some() {
            self.composer.take();
        }
        self.composer.show(self.app.draft());
    }

    /// Tells the app what is typed, so that it can save it and work ahead.
    pub(super) fn share_draft(&mut self) {
        let mut draft = self.composer.draft.text();
        let original = self.editing.and_then(|id| self.app.session().tree.get(id));
        let is_changed = original.map_or(self.editing.is_some(), |original| original.text != draft);
        self.app.set_unsent_edit(if is_changed { &draft } else { "" });
        match self.editing {
            Some(_) => draft.clear(),
            None => self.app.set_draft(&draft),
        }
        if self.offer_files() {
            return;
        }
        let arguments = |action| super::arguments::suggest(&mut self.app, action);
        self.completion.update(&draft, &self.look.keymap, arguments);
    }
}
