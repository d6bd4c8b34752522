//! What the screen tells the user around the composer: modes, key hints, notices and warnings.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{Focus, Notice, Ui};
use crate::app::Activity;
use crate::chat::Role;
use crate::tui::commands::{Action, SessionAction};
use crate::tui::look::Hint;
use crate::tui::{status, text};

const MOST_ROWS_OF_A_NOTICE: usize = 4;

impl Ui {
    /// The modes that change what Enter does, and the draft's cost.
    pub(super) fn composer_title(&self) -> Line<'static> {
        let (app, theme) = (&self.app, &self.look.theme);
        let modes = [
            (self.editing.is_some(), "editing"),
            (app.settings().raw, "raw"),
            (app.reply_options().endless, "endless"),
            (app.settings().thinking == Some(false), "no thinking"),
        ];
        let modes = modes
            .into_iter()
            .filter(|(on, _)| *on)
            .map(|(_, mode)| Span::styled(mode, theme.changed));
        let measured =
            self.editing.is_none() && app.activity() == Activity::Idle && !self.composer.is_empty();
        let tokens = Some(app.stats().draft_tokens).filter(|&tokens| measured && tokens > 0);
        let cost = tokens.map(|tokens| Span::styled(text::counted(tokens, "token"), theme.muted));
        modes
            .chain(cost)
            .flat_map(|span| [Span::styled(" · ", theme.muted), span])
            .skip(1)
            .collect()
    }

    pub(super) fn hints(&self) -> Vec<Hint> {
        let busy = self.app.activity() != Activity::Idle || status::is_fetching(&self.app);
        let edited = self.editing.and_then(|id| self.app.session().tree.get(id));
        let own: &[Hint] = match self.focus {
            Focus::Sessions => &[
                (Action::Choose, "open"),
                (Action::Session(SessionAction::Rename(None)), "rename"),
                (Action::Session(SessionAction::Delete(None)), "delete"),
                (Action::Session(SessionAction::Focus), "back"),
                (Action::Session(SessionAction::Search), "search"),
            ],
            Focus::Panel => self.panel_hints(),
            Focus::Inspector | Focus::Compare => self.lab_guide().1,
            Focus::Messages => &[
                (Action::Select, "back"),
                (Action::Regenerate, "retry"),
                (Action::EditMessage, "edit"),
                (Action::Inspect, "inspect"),
                (Action::Copy, "copy"),
                (Action::Pin, "pin"),
                (Action::Fork, "fork"),
                (Action::Delete, "delete"),
                (Action::Continue, "continue"),
                (Action::CopyCode, "copy code"),
            ],
            Focus::Composer => match edited.map(|message| message.role) {
                Some(Role::Assistant) => &[
                    (Action::Send, "continue from here"),
                    (Action::SaveEdit, "only save"),
                    (Action::Stop, "cancel"),
                ],
                Some(_) => &[(Action::Send, "send as a new branch"), (Action::Stop, "cancel")],
                None if self.completion.file().is_some() => &[(Action::Tune, "attach")],
                None if self.completion.is_open() => {
                    &[(Action::Tune, "complete"), (Action::Send, "run")]
                }
                None if busy && self.transcript.shows_thinking() => {
                    &[(Action::AnswerNow, "answer now"), (Action::Tune, "tune")]
                }
                None if busy => &[(Action::Tune, "tune"), (Action::Palette, "commands")],
                None => &[
                    (Action::Tune, "tune"),
                    (Action::Open, "sessions"),
                    (Action::Window, "context"),
                    (Action::Palette, "commands"),
                ],
            },
        };
        // Esc cancels typing first, then stops a reply, and only then goes back.
        let typing = self.panel.is_typing() || self.inspector.is_typing();
        let stop = (busy && !typing).then_some((Action::Stop, "stop"));
        let own = own.iter().filter_map(|&hint| match hint {
            (Action::Stop, _) if stop.is_some() => {
                (self.focus == Focus::Inspector).then_some((Action::Inspect, "back"))
            }
            hint => Some(hint),
        });
        stop.into_iter().chain(own).chain([(Action::Help, "help")]).collect()
    }

    /// The rows between the transcript and the composer.
    pub(super) fn banner(&self, columns: usize) -> Vec<Line<'static>> {
        let (app, theme) = (&self.app, &self.look.theme);
        let mut lines = Vec::new();
        let mut add = |label: &str, message: &str, style: Style| {
            let message = text::clip(message, columns * MOST_ROWS_OF_A_NOTICE);
            lines.extend(text::wrap(&format!("{label} {message}"), style, columns));
        };
        for notice in &self.notices {
            match notice {
                Notice::Info(message) => add("›", message, theme.accent),
                Notice::Error(message) => add("✗", &with_commands(message), theme.error),
            }
        }
        if let Some(hint) = self.loop_hint() {
            add("!", &hint, theme.changed);
        }
        if let Some(warning) = app.save_warning() {
            add("✗ Not saved yet:", warning, theme.error);
        }
        // An error may be this same problem, met by sending.
        let has_error = self.notices.iter().any(|notice| matches!(notice, Notice::Error(_)));
        if let Some(problem) = app.stats().draft_problem.as_ref().filter(|_| !has_error) {
            add("!", &with_commands(problem), theme.changed);
        }
        if let [first, rest @ ..] = app.queued() {
            let more =
                if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            add(
                "Queued:",
                &(text::clip(first.text(), columns.saturating_sub(24)) + &more),
                theme.muted,
            );
        }
        lines
    }
}

/// Errors from below advise flags, and some of those are commands here.
fn with_commands(error: &str) -> String {
    let names = ["ctx-size", "keep", "raw"].iter();
    names.fold(error.into(), |text, name| text.replace(&format!(" --{name}"), &format!(" /{name}")))
}
