//! What each action does.

use anyhow::{Context, Error, Result, anyhow, bail};

use super::{Effect, Focus, Ui};
use crate::app::{Activity, ModelState};
use crate::config::parse_switch;
use crate::sampling::{Key, Param};
use crate::tui::commands::{Action, Call, Command};
use crate::tui::overlay::{Field, Find, Help, Picker, Window, lists};
use crate::tui::theme::Theme;

impl Ui {
    pub(super) fn perform(&mut self, Call { action, argument }: Call) -> Result<()> {
        let argument = argument.as_str();
        if !matches!(action, Action::Edit(_) | Action::PageUp | Action::PageDown) {
            self.notices.clear();
            self.transcript.clear_match();
        }
        let command = Command::of(action).filter(|command| command.needs_argument());
        if let Some(command) = command.filter(|_| argument.is_empty() && action != Action::Set) {
            self.ask_for_argument(command);
            return Ok(());
        }
        match action {
            Action::Stop => self.escape(),
            Action::Interrupt => self.interrupt(),
            Action::Quit => self.effects.push(Effect::Quit),
            Action::EndOfInput if self.focus == Focus::Composer && self.composer.is_empty() => {
                self.effects.push(Effect::Quit)
            }
            Action::EndOfInput => {}
            Action::Suspend => self.effects.push(Effect::Suspend),
            Action::Repaint => self.effects.push(Effect::Repaint),
            Action::Help => self.open(Help::starting_with(self.focus.scope())),
            Action::Palette => {
                self.open(Picker::new("Commands", lists::commands(&self.look.keymap)))
            }
            Action::Typed => {
                let call = Call::parse(argument).context("that is no command; /help lists them")?;
                self.perform(call.map_err(Error::msg)?)?
            }
            Action::Tune => self.tab()?,
            Action::Select => self.toggle_selection()?,
            Action::TogglePanel => {
                self.panel_wanted = Some(switch(argument, self.areas.shows_panel())?);
                self.set_focus(Focus::Composer);
            }
            Action::PageUp
            | Action::PageDown
            | Action::Top
            | Action::Bottom
            | Action::Edit(_)
            | Action::Previous
            | Action::Next
            | Action::Choose
                if self.in_lab() =>
            {
                self.lab_act(action)?
            }
            Action::PageUp => self.transcript.scroll_pages(-1),
            Action::PageDown => self.transcript.scroll_pages(1),
            Action::Top => self.transcript.scroll_to_start(),
            Action::Bottom => self.transcript.follow_end(),

            Action::New => self.app.new_session(Some(argument).filter(|name| !name.is_empty()))?,
            Action::Open => self.open_session(argument)?,
            Action::Session(action) => self.on_sessions(action, argument)?,
            Action::Find => self.open(Find::new(argument)),
            Action::Window => self.open(Window::default()),
            Action::Save => self.save_as(argument)?,
            Action::Model if argument.is_empty() => self.offer_models(None),
            Action::Model => self.choose_model(argument)?,
            Action::Set => self.set(argument)?,
            Action::Reset if argument.is_empty() => self.app.reset_all(),
            Action::Reset => self.app.reset(Key::from_name(argument)?),
            Action::Preset => self.choose_preset(argument)?,
            Action::SavePreset => self.save_preset(argument)?,
            Action::WritePreset => self.write_preset(argument)?,
            Action::Pause => self.toggle_pause(),
            Action::Step => self.step_token()?,
            Action::BreakLoop => self.break_loop(),
            Action::Inspect => self.toggle_inspector()?,
            Action::Compare => self.compare_presets(argument)?,
            Action::Sideways(_) | Action::Doubt(_) | Action::Take(_) => self.lab_act(action)?,
            Action::System => self.set_system(argument)?,
            Action::EditSystem => {
                let present = self.app.settings().system.as_deref().unwrap_or_default();
                let field = Field::line("System prompt", present, Action::SaveSystem);
                self.open(field.prose("How the model should behave; empty for no system prompt"))
            }
            Action::SaveSystem => self.set_system(argument)?,
            Action::Template if argument.eq_ignore_ascii_case("raw") => self.set("raw on")?,
            Action::Template => {
                self.app.choose_template(argument)?;
                self.inform(format!("The template is {argument}, for this model from now on"));
            }
            Action::ContextSize => self.set(&format!("ctx-size {argument}"))?,
            Action::Keep => self.set(&format!("keep {argument}"))?,
            Action::Think => {
                self.toggle("thinking", argument, self.app.settings().thinking != Some(false))?
            }
            Action::Endless => {
                self.toggle("endless", argument, self.app.reply_options().endless)?
            }
            Action::Raw => self.toggle("raw", argument, self.app.settings().raw)?,
            Action::AnswerNow => self.app.answer_now(),
            Action::ShowReasoning => flip(&mut self.transcript.options.reasoning, argument)?,
            Action::ShowSource => flip(&mut self.transcript.options.source, argument)?,
            Action::Theme => {
                self.look.theme = Theme::named(argument, self.colours).map_err(Error::msg)?;
                self.transcript.restyle();
            }
            Action::Mouse => {
                flip(&mut self.mouse, argument)?;
                self.effects.push(Effect::Mouse(self.mouse));
                self.inform(if self.mouse {
                    "The wheel scrolls"
                } else {
                    "The mouse selects text"
                });
            }

            Action::Regenerate => self.regenerate()?,
            Action::EditMessage => self.begin_edit()?,
            Action::Continue => self.continue_reply()?,
            Action::PreviousSibling => self.step_sibling(-1)?,
            Action::NextSibling => self.step_sibling(1)?,
            Action::Fork => self.fork()?,
            Action::Pin => self.pin()?,
            Action::Delete => self.delete()?,
            Action::Undelete => self.undelete()?,
            Action::Copy => self.copy_message()?,
            Action::CopyCode => self.copy_code(argument)?,

            Action::Send => self.send()?,
            Action::Attach => self.complete_mention(argument)?,
            Action::SaveEdit => self.finish_edit(false)?,
            Action::Editor => self.effects.push(Effect::Edit(self.composer.draft.text())),
            Action::Edit(edit) if self.focus == Focus::Composer => self.edit(edit),
            Action::Previous if self.focus == Focus::Messages => self.step_selection(-1),
            Action::Next if self.focus == Focus::Messages => self.step_selection(1),
            Action::Choose if self.focus == Focus::Messages => self.set_focus(Focus::Composer),
            Action::Edit(_)
            | Action::Previous
            | Action::Next
            | Action::Choose
            | Action::Slide(_)
            | Action::ResetSetting => {
                let request = self.panel.act(action, &self.app.settings().sampling);
                self.grant(request)?;
            }
        }
        Ok(())
    }

    /// Undoes the innermost thing that is going on.
    fn escape(&mut self) {
        if self.panel.cancel_typing() || self.inspector.cancel_typing() || self.stop_work() {
            return;
        }
        if self.completion.is_open() || self.composer.draft.mentions().next().is_some() {
            self.completion.close();
            self.composer.draft.forget_mentions(|_| true);
        } else if self.focus != Focus::Composer {
            self.set_focus(Focus::Composer);
        } else if self.editing.is_some() {
            self.show_app_draft();
        } else {
            self.transcript.follow_end();
        }
    }

    fn interrupt(&mut self) {
        if self.stop_work() {
            return;
        }
        if self.editing.is_some() {
            self.show_app_draft();
        } else if self.composer.is_empty() {
            self.effects.push(Effect::Quit);
        } else {
            self.composer.take();
            self.inform("Draft cleared; Up brings it back");
        }
    }

    /// False if there was nothing to stop.
    fn stop_work(&mut self) -> bool {
        if matches!(self.app.model(), ModelState::Fetching { .. }) {
            self.app.cancel_fetch();
            self.offer_models_if_none();
        } else if self.app.activity() != Activity::Idle {
            self.app.stop();
        } else {
            return false;
        }
        true
    }

    fn tab(&mut self) -> Result<()> {
        if let Some(path) = self.completion.file().filter(|_| self.focus == Focus::Composer) {
            return self.perform(Call::new(Action::Attach, path));
        }
        match (self.focus, self.completion.completed()) {
            (Focus::Composer, Some(draft)) => self.composer.draft.set(&draft),
            (Focus::Panel, _) => self.set_focus(Focus::Composer),
            _ => self.set_focus(Focus::Panel),
        }
        Ok(())
    }

    fn save_as(&mut self, name: &str) -> Result<()> {
        self.app.rename_session(self.app.session().id, name)?;
        self.sidebar.mark_stale();
        let saved =
            if self.app.is_saving() { "Saved as" } else { "Not saved, under --no-save, but named" };
        self.inform(format!("{saved} {name}"));
        Ok(())
    }

    fn set(&mut self, argument: &str) -> Result<()> {
        let (name, value) = argument.split_once(char::is_whitespace).unwrap_or((argument, ""));
        if name.is_empty() {
            self.set_focus(Focus::Panel);
            return Ok(());
        }
        if let (Ok(param), "") = (Param::from_name(name), value) {
            let now = param.format(self.app.settings().sampling.get(param));
            bail!("{param} is {now}; to change it, add {}", param.valid_values());
        }
        let value = value.trim_start();
        self.app.set(name, value)?;
        self.inform(match Key::from_name(name) {
            Ok(key) => format!("{} is {}", key.name(), self.app.settings().sampling.format(key)),
            Err(_) => format!("{name} is {}", if value.is_empty() { "none" } else { value }),
        });
        Ok(())
    }

    fn set_system(&mut self, text: &str) -> Result<()> {
        let none = text.is_empty() || text.eq_ignore_ascii_case("none");
        self.app.set("system", if none { "" } else { text })?;
        self.inform(if none { "System prompt removed" } else { "System prompt set" });
        Ok(())
    }

    /// Without an argument, turns the setting the other way.
    fn toggle(&mut self, name: &str, argument: &str, is_on: bool) -> Result<()> {
        let other = if is_on { "off" } else { "on" };
        self.set(&format!("{name} {}", if argument.is_empty() { other } else { argument }))
    }
}

pub(super) fn switch(argument: &str, is_on: bool) -> Result<bool> {
    match argument {
        "" => Ok(!is_on),
        _ => parse_switch(argument).map_err(|why| anyhow!("{why}, not {argument:?}")),
    }
}

fn flip(flag: &mut bool, argument: &str) -> Result<()> {
    *flag = switch(argument, *flag)?;
    Ok(())
}
