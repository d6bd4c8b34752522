//! The pane at the bottom: drafts, sending, slash commands and edits of earlier messages.

mod attaching;
mod clipboard;
mod finder;
mod reads;
mod sharing;

use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

use finder::Finder;
use reads::Reads;
use sharing::Sharing;

use super::arguments::suggest;
use super::commands::{Action, Call, Scope};
use super::completion::Completion;
use super::composer::{Composer, Edit};
use super::look::Hint;
use super::overlay::Item;
use super::pane::{Pane, Response};
use super::shared::{Effect, Focus, Shared};
use super::{models, paint, text};
use crate::app::{Activity, App, split_slash};
use crate::chat::{Content, Message, MessageId, Role};
use crate::config::{TEXT_LIMIT, check_size};

const RECALLED_PROMPTS: usize = 200;
/// How often reads and searches in the background are looked at, while there are any.
const POLL: Duration = Duration::from_millis(25);

#[derive(Default)]
pub struct Writer {
    composer: Composer,
    completion: Completion,
    finder: Finder,
    reads: Reads,
    /// Enter was pressed while files were being read, and nothing has been typed since.
    sends_when_read: bool,
    sharing: Sharing,
    /// The message whose text is in the composer. The app keeps the draft meanwhile.
    editing: Option<MessageId>,
    /// The edit replaces that message and keeps what follows, rather than starting a branch.
    is_correcting: bool,
    history_loaded: bool,
    area: Rect,
    /// The focused pane's, for the frame and the empty box.
    hints: Vec<Hint>,
    guide: &'static str,
}

impl Writer {
    pub fn is_empty(&self) -> bool {
        self.composer.is_empty()
    }

    /// Whether the draft would be a slash command with `more` typed after it.
    pub fn starts_command(&self, more: &str) -> bool {
        split_slash(if self.is_empty() { more } else { self.composer.draft.shown() }).is_some()
    }

    pub fn type_char(&mut self, typed: char, shared: &mut Shared) -> Result<()> {
        self.sends_when_read = false;
        let draft = &mut self.composer.draft;
        draft.type_char(typed);
        if typed == ' ' { attaching::after_space(draft, &mut self.reads, shared) } else { Ok(()) }
    }

    pub fn check_room(&self, paste: &str) -> Result<()> {
        let folded = self.composer.draft.folded();
        let size = folded.size() - folded.attached_size() + paste.len();
        check_size(size, "the draft with this paste", TEXT_LIMIT)
    }

    /// Text, or files that were dropped on the terminal.
    pub fn paste(&mut self, text: &str, shared: &mut Shared) {
        self.sends_when_read = false;
        attaching::paste(&mut self.composer.draft, text, &mut self.reads, shared);
    }

    pub fn open_editor(&self, shared: &mut Shared) {
        shared.effects.push(Effect::Edit(self.composer.draft.text()));
    }

    pub fn take_from_editor(&mut self, text: &str) {
        self.sends_when_read = false;
        self.composer.draft.rewrite(text);
    }

    /// Puts a typed command that failed back, to be corrected.
    pub fn put_back(&mut self, command: &str) {
        self.composer.draft.set(command);
    }

    pub fn begin_edit(&mut self, message: &Message, shared: &mut Shared) {
        self.show_app_draft(&shared.app);
        self.composer.show(&message.content());
        self.editing = Some(message.id);
        shared.focus = Focus::Composer;
    }

    pub fn begin_correction(&mut self, message: &Message, shared: &mut Shared) {
        self.begin_edit(message, shared);
        self.is_correcting = true;
    }

    /// `go_on` lets the model continue an edited reply.
    pub fn finish_edit(&mut self, go_on: bool, shared: &mut Shared) -> Result<Response> {
        let Some(id) = self.editing else { return Ok(Response::Done) };
        if self.is_correcting {
            shared.app.context().correct(id, self.content())?;
            self.cancel_edit(&mut shared.app);
            shared.inform("Corrected; /undelete undoes that");
            return Ok(Response::Done);
        }
        shared.app.replies().edit(id, self.content(), go_on)?;
        self.cancel_edit(&mut shared.app);
        Ok(Action::WatchReply.into())
    }

    pub fn reads_whole(&self) -> bool {
        self.composer.draft.whole_command().is_some()
    }

    /// False if no message was being edited.
    pub fn cancel_edit(&mut self, app: &mut App) -> bool {
        let was_editing = self.editing.is_some();
        if was_editing {
            self.show_app_draft(app);
            app.set_unsent_edit("");
        }
        was_editing
    }

    /// Ends any edit, whose text stays in the history.
    pub fn show_app_draft(&mut self, app: &App) {
        if self.editing.take().is_some() {
            self.composer.clear();
        }
        (self.sends_when_read, self.is_correcting) = (false, false);
        self.composer.show(app.draft_content());
    }

    pub fn clear(&mut self) {
        self.sends_when_read = false;
        self.composer.clear();
    }

    /// Closes the list, and makes plain text of each `@`. False if there was neither.
    pub fn dismiss(&mut self) -> bool {
        let any = self.completion.is_open() || self.composer.draft.mentions().next().is_some();
        self.close_list();
        self.composer.draft.forget_mentions(|_| true);
        any
    }

    pub fn close_list(&mut self) {
        self.finder.stop();
        self.completion.close();
    }

    fn content(&self) -> Content {
        self.composer.draft.folded().content()
    }

    /// Runs after every input: shares the draft if that is cheap, and lists its completions.
    pub fn follow(&mut self, shared: &mut Shared) {
        let now = Instant::now();
        self.sharing.watch(&self.composer.draft, now);
        self.tick(now, &mut shared.app);
        let draft = &self.composer.draft;
        if let Some((_, typed)) = draft.mention_at_cursor() {
            let items = || self.finder.search(typed).into_iter().map(file_item).collect();
            return self.completion.offer(&format!("@{typed}"), items);
        }
        self.finder.stop();
        let line = if self.editing.is_some() { "" } else { draft.shown() };
        self.completion
            .update(line, &shared.look.keymap, |action| suggest(&mut shared.app, action));
    }

    pub fn next_tick(&self) -> Option<Instant> {
        let is_busy = self.reads.current().is_some() || self.finder.is_searching();
        self.sharing.due().into_iter().chain(is_busy.then(|| Instant::now() + POLL)).min()
    }

    /// Takes in what has been read or found in the background.
    pub fn poll(&mut self, shared: &mut Shared) {
        self.list_found(Duration::ZERO);
        if self.reads.current().is_none() {
            return;
        }
        if let Err(error) = self.take_reads(shared) {
            self.sends_when_read = false;
            shared.notices.error(format!("{error:#}"));
            self.follow(shared);
            return self.close_list();
        }
        self.follow(shared);
    }

    fn take_reads(&mut self, shared: &mut Shared) -> Result<()> {
        if let Some(paste) = self.reads.poll(&mut self.composer.draft, shared)? {
            self.check_room(&paste)?;
            attaching::paste(&mut self.composer.draft, &paste, &mut self.reads, shared);
        }
        if self.reads.current().is_none() && std::mem::take(&mut self.sends_when_read) {
            self.send(shared)?;
        }
        Ok(())
    }

    fn list_found(&mut self, patience: Duration) {
        if let Some((kept, paths)) = self.finder.found(patience) {
            self.completion.extend(kept, paths.into_iter().map(file_item));
        }
    }

    fn stop_reading(&mut self, shared: &mut Shared) {
        self.sends_when_read = false;
        self.reads.stop(&mut self.composer.draft, shared);
        self.dismiss();
    }

    pub fn tick(&mut self, now: Instant, app: &mut App) {
        if self.sharing.due().is_some_and(|due| due <= now) {
            self.share(app);
        }
    }

    /// Brings the app's copy of the draft up to date.
    pub fn share(&mut self, app: &mut App) {
        if !self.sharing.settle(&self.composer.draft) {
            return;
        }
        let (content, nothing) = (self.content(), Content::default());
        let Some(edited) = self.editing else {
            app.set_unsent_edit(nothing);
            return app.set_draft(content);
        };
        let is_same = app.session().tree.get(edited).is_some_and(|old| old.text == content.text());
        app.set_unsent_edit(if is_same { nothing } else { content });
    }

    fn edit(&mut self, edit: Edit, shared: &mut Shared) {
        self.sends_when_read = false;
        if !matches!(edit, Edit::Up | Edit::Down) {
            return self.composer.edit(edit);
        }
        if self.completion.is_open() {
            return self.completion.step(edit == Edit::Down);
        }
        if edit == Edit::Up && self.is_empty() && !shared.app.queued().is_empty() {
            return shared.app.unqueue();
        }
        if !std::mem::replace(&mut self.history_loaded, true) {
            // A store that cannot be read is reported when it cannot be written.
            let earlier =
                shared.app.sessions().recent_messages(RECALLED_PROMPTS).unwrap_or_default();
            self.composer.recall(earlier.into_iter());
        }
        self.composer.edit(edit);
        // A recalled command must not open a list that would take these keys over.
        self.follow(shared);
        self.completion.close();
    }

    /// Tab never leaves a path or a command half typed: the next letters would act as keys.
    fn complete(&mut self, shared: &mut Shared) -> Result<Response> {
        if let Some((_, typed)) = self.composer.draft.mention_at_cursor() {
            let typed = typed.to_owned();
            if !self.completion.is_open() {
                self.completion.extend(0, self.finder.search(&typed).into_iter().map(file_item));
            }
            if !self.completion.is_open() {
                self.list_found(finder::PATIENCE);
            }
            match self.completion.file() {
                Some(path) => {
                    attaching::complete(&mut self.composer.draft, &path, &mut self.reads, shared)?
                }
                None => {
                    let (typed, way_out) = (text::clip(&typed, 40), reads::way_out(shared));
                    shared.inform(format!("No file matches “{typed}”; {way_out}"));
                }
            }
        } else if let Some(completed) = self.completion.completed() {
            self.composer.draft.set(&completed);
        } else if self.editing.is_some() || !self.starts_command("") {
            return Ok(Response::Ignored);
        }
        Ok(Response::Done)
    }

    fn send(&mut self, shared: &mut Shared) -> Result<Response> {
        if let Some(path) = self.completion.chosen().and(self.completion.file()) {
            return attaching::complete(&mut self.composer.draft, &path, &mut self.reads, shared)
                .map(|()| Response::Done);
        }
        attaching::all(&mut self.composer.draft, &mut self.reads, shared)?;
        self.sends_when_read = self.reads.current().is_some();
        if self.sends_when_read {
            return Ok(Action::WatchReply.into());
        }
        reads::check_sight(&self.composer.draft, shared)?;
        if self.editing.is_some() {
            return self.finish_edit(true, shared);
        }
        if let Some(request) = self.composer.draft.whole_request() {
            shared.app.context().read_whole(vec![Message::new(None, Role::User, request)])?;
            self.composer.clear();
            return Ok(Action::WatchReply.into());
        }
        let (content, chosen) = (self.content(), self.completion.chosen());
        match chosen.clone().map(Ok).or_else(|| Call::parse(content.text())) {
            // A setting that was picked from the list still lacks its value.
            Some(Ok(call)) if call.action == Action::Set && chosen.is_some() => {
                self.composer.draft.set(&call.as_draft());
            }
            Some(call) => {
                let call = call.map_err(Error::msg)?;
                self.composer.clear();
                return Ok(Response::Typed(call, content.text().into()));
            }
            None if self.composer.draft.shown().trim().is_empty() => {
                let app = &shared.app;
                let open_ended = app.settings().raw || app.reply_options().endless;
                if open_ended && app.activity() == Activity::Idle {
                    return Ok(Action::Continue.into());
                }
            }
            None if models::offer_if_failed(shared) || models::offer_templates(shared) => {}
            None => {
                shared.app.replies().send(content)?;
                self.composer.clear();
                models::offer_if_none(shared);
                return Ok(Action::WatchReply.into());
            }
        }
        Ok(Response::Done)
    }

    /// Takes its rows from the bottom of `room`, and returns the rest.
    pub fn layout(&mut self, room: Rect, most_rows: u16) -> Rect {
        let rows = self.composer.layout(room.width.saturating_sub(4).into());
        let (rest, area) = paint::split_bottom(room, rows.min(most_rows.into()) as u16 + 2);
        self.area = area;
        rest
    }

    pub fn area(&self) -> Rect {
        self.area
    }

    pub fn set_guidance(&mut self, guide: &'static str, hints: Vec<Hint>) {
        (self.guide, self.hints) = (guide, hints);
    }

    /// The modes that change what Enter does, and the draft's cost.
    fn title(&self, Shared { app, look, .. }: &Shared) -> Line<'static> {
        let theme = &look.theme;
        let modes = [
            (self.editing.is_some(), if self.is_correcting { "correcting" } else { "editing" }),
            (app.settings().raw, "raw"),
            (app.reply_options().endless, "endless"),
            (app.settings().thinking == Some(false), "no thinking"),
        ];
        let modes = modes.into_iter().filter(|(on, _)| *on);
        let modes = modes.map(|(_, mode)| Span::styled(mode, theme.changed));
        let measured =
            self.editing.is_none() && app.activity() == Activity::Idle && !self.is_empty();
        let tokens = Some(app.stats().draft_tokens).filter(|&tokens| measured && tokens > 0);
        let style = if app.stats().draft_overflows { theme.error } else { theme.muted };
        let cost = tokens.map(|tokens| Span::styled(text::counted(tokens, "token"), style));
        let then = if self.sends_when_read { ", then sending" } else { "" };
        let reading = self.reads.current().map(|name| {
            Span::styled(format!("reading {}{then}…", text::clip(name, 40)), theme.changed)
        });
        let spans = modes
            .chain(reading)
            .chain(cost)
            .flat_map(|span| [Span::styled(" · ", theme.muted), span]);
        spans.skip(1).collect()
    }
}

fn file_item(path: String) -> Item {
    Item::new(&path, "", Call::new(Action::Attach, &path))
}

impl Pane for Writer {
    fn scopes(&self) -> &'static [Scope] {
        // With nothing to move through, Ctrl+F finds and Ctrl+D quits.
        if self.is_empty() { &[Scope::Anywhere, Scope::Writing] } else { &[Scope::Writing] }
    }

    fn hints(&self, shared: &Shared) -> &'static [Hint] {
        const TUNE: Hint = (Action::Tune, "tune");
        const CANCEL: Hint = (Action::Stop, "cancel");
        const COMMANDS: Hint = (Action::Palette, "commands");
        let edited = self.editing.and_then(|id| shared.app.session().tree.get(id));
        match edited.map(|message| message.role) {
            _ if self.reads.current().is_some() => &[(Action::Stop, "stop reading")],
            Some(_) if self.is_correcting => {
                &[(Action::Send, "save, keeping what follows"), CANCEL]
            }
            Some(Role::Assistant) => {
                &[(Action::Send, "continue from here"), (Action::SaveEdit, "only save"), CANCEL]
            }
            Some(_) => &[(Action::Send, "send as a new branch"), CANCEL],
            None if self.completion.file().is_some() => &[(Action::Tune, "attach")],
            None if self.completion.is_open() => {
                &[(Action::Tune, "complete"), (Action::Send, "run")]
            }
            None if self.starts_command("") => &[(Action::Send, "run")],
            None if self.composer.draft.mention_at_cursor().is_some() => &[(Action::Send, "send")],
            None if shared.is_busy() => &[TUNE, COMMANDS],
            None if !self.is_empty() => &[
                (Action::Edit(Edit::NewLine), "new line"),
                TUNE,
                (Action::Window, "context"),
                COMMANDS,
            ],
            None => &[TUNE, (Action::Open, "sessions"), (Action::Window, "context"), COMMANDS],
        }
    }

    fn guide(&self, Shared { app, .. }: &Shared) -> &'static str {
        match app.activity() {
            Activity::Idle if app.settings().raw => "Text to continue, or / for commands",
            Activity::Idle => "Message, or / for commands",
            _ => "Write the next message, or /set to steer this reply",
        }
    }

    fn act(&mut self, action: Action, shared: &mut Shared) -> Result<Response> {
        match action {
            Action::Edit(edit) => self.edit(edit, shared),
            Action::Tune => return self.complete(shared),
            Action::Send => return self.send(shared),
            Action::PasteClipboard => self.reads.start_clipboard(&mut self.composer.draft),
            Action::Stop | Action::Interrupt if self.reads.current().is_some() => {
                self.stop_reading(shared)
            }
            Action::EndOfInput if self.is_empty() => shared.quit_or_warn(),
            _ => return Ok(Response::Ignored),
        }
        Ok(Response::Done)
    }

    fn draw(&self, buffer: &mut Buffer, shared: &Shared) -> Option<Position> {
        let (area, theme) = (self.area, &shared.look.theme);
        let hints = shared.look.hints(&self.hints, area.width.saturating_sub(6).into());
        let inside = paint::frame(buffer, area, theme.muted, self.title(shared), hints);
        let cursor = self.composer.draw(buffer, inside, theme);
        if self.is_empty() {
            paint::lines(buffer, inside, [Line::from(Span::styled(self.guide, theme.muted))]);
        }
        if shared.focus != Focus::Composer {
            return None;
        }
        self.completion.draw(buffer, paint::split_top(buffer.area, area.y).0, theme);
        cursor
    }
}
