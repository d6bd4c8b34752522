//! What each action does when the pane with the focus has no use for it.

use anyhow::{Context, Error, Result};

use super::panes::Panes;
use super::settings::{self, set, switch, toggle};
use super::{code, context, messages, serve, sessions, tools};
use crate::sampling::Key;
use crate::tui::commands::{Action, Call, Scope};
use crate::tui::models;
use crate::tui::overlay::{Find, Help, Picker, Window, lists};
use crate::tui::pane::{Pane, Response};
use crate::tui::shared::{Effect, Focus, Shared};

pub fn perform(call: &Call, panes: &mut Panes, shared: &mut Shared) -> Result<Response> {
    let (action, argument, app) = (call.action, call.argument.as_str(), &mut shared.app);
    match action {
        Action::Stop => escape(panes, shared),
        Action::Interrupt => interrupt(panes, shared),
        Action::Quit => shared.effects.push(Effect::Quit),
        Action::Suspend => shared.effects.push(Effect::Suspend),
        Action::Repaint => shared.effects.push(Effect::Repaint),
        Action::Help => shared.open(Help::starting_with(match shared.focus {
            Focus::Composer => Scope::Anywhere,
            pane => panes.get(pane).scopes()[0],
        })),
        Action::Palette => {
            shared.open(Picker::new("Commands", lists::commands(&shared.look.keymap)))
        }
        Action::Typed => {
            let call = Call::parse(argument).context("that is no command; /help lists them")?;
            return Ok(Response::Then(call.map_err(Error::msg)?));
        }
        Action::Tune => shared.toggle_focus(Focus::Panel),
        Action::TogglePanel => {
            panes.panel.show(switch(argument, panes.panel.is_shown())?);
            shared.focus = Focus::Composer;
        }
        Action::PageUp | Action::PageDown | Action::Top | Action::Bottom => {
            return panes.messages.act(action, shared);
        }
        Action::WatchReply => {
            shared.focus = Focus::Composer;
            panes.messages.transcript().follow_end();
        }
        Action::ShowReasoning => {
            flip(&mut panes.messages.transcript().options.reasoning, argument)?
        }
        Action::ShowSource => flip(&mut panes.messages.transcript().options.source, argument)?,
        Action::Theme => {
            shared.look.set_theme(argument).map_err(Error::msg)?;
            panes.messages.transcript().restyle();
        }
        Action::Mouse => {
            flip(&mut shared.look.mouse, argument)?;
            shared.effects.push(Effect::Mouse(shared.look.mouse));
            shared.inform(if shared.look.mouse {
                "The wheel scrolls"
            } else {
                "The mouse selects text"
            });
        }

        Action::New => app.sessions().open_new(Some(argument).filter(|name| !name.is_empty()))?,
        Action::Open => sessions::open(argument, shared)?,
        Action::Save => sessions::save_as(argument, shared)?,
        Action::Session(action) => return sessions::perform(action, argument, panes, shared),
        Action::Find => shared.open(Find::new(argument)),
        Action::Window => shared.open(Window::default()),

        Action::Model => return models::choose(argument, shared),
        Action::SearchModels => models::search(argument, shared),
        Action::Profile => models::use_profile(argument, shared)?,
        Action::LoadModel => app.models().choose(argument)?,
        Action::Template => settings::choose_template(argument, shared)?,
        Action::Set => set(argument, shared)?,
        Action::Reset if argument.is_empty() => app.tune().reset_all(),
        Action::Reset => app.tune().reset(Key::from_name(argument)?),
        Action::Slide(_) | Action::ResetSetting => return panes.panel.act(action, shared),
        Action::Preset => settings::choose_preset(argument, panes.panel.is_shown(), shared)?,
        Action::SavePreset => settings::save_preset(argument, shared)?,
        Action::WritePreset => settings::write_preset(argument, shared)?,
        Action::System | Action::SaveSystem => settings::set_system(argument, shared)?,
        Action::EditSystem => settings::edit_system(shared),
        Action::ContextSize => set(&format!("ctx-size {argument}"), shared)?,
        Action::Keep => set(&format!("keep {argument}"), shared)?,
        Action::Think => {
            toggle("thinking", argument, app.settings().thinking != Some(false), shared)?
        }
        Action::Endless => toggle("endless", argument, app.reply_options().endless, shared)?,
        Action::Raw => toggle("raw", argument, app.settings().raw, shared)?,
        Action::Pause => settings::toggle_pause(shared),
        Action::Step => settings::step_token(shared)?,
        Action::BreakLoop => settings::break_loop(shared),
        Action::AnswerNow => app.replies().answer_now(),
        Action::Compare => panes.compare.open(argument, shared)?,

        Action::Recall => toggle("recall", argument, app.settings().recall, shared)?,
        Action::Recalled(reply) => context::list_recalled(reply, panes, shared)?,
        Action::ShowPassage(message, start, end) => {
            panes.messages.transcript().show_passage(&app.session().tree, message, start..end)
        }
        Action::Summary => context::summary(argument, shared)?,
        Action::SaveSummary => context::save_summary(argument, shared)?,
        Action::Compact => context::compact(shared)?,
        Action::Note if argument.is_empty() => context::edit_note(shared),
        Action::Note | Action::SaveNote => context::save_note(argument, shared),
        Action::ReadWhole => {
            context::read_whole(argument, shared)?;
            return Ok(Action::WatchReply.into());
        }
        Action::Tools => tools::switch(argument, shared)?,
        Action::Approve(verdict) => tools::answer(verdict, shared)?,
        Action::RunEdited(question) => tools::run_edited(question, argument, shared)?,
        Action::Serve => serve::switch(argument, shared)?,

        Action::Inspect if shared.focus == Focus::Inspector => shared.focus = Focus::Composer,
        Action::Select
        | Action::Inspect
        | Action::Regenerate
        | Action::EditMessage
        | Action::Continue
        | Action::PreviousSibling
        | Action::NextSibling
        | Action::Fork
        | Action::Pin
        | Action::Delete
        | Action::Copy
        | Action::Correct
        | Action::TakeOut
        | Action::CopyCode
        | Action::SaveCode => return messages::perform(action, argument, panes, shared),
        Action::CopyBlock(block) => code::copy_block(block, shared)?,
        Action::SaveBlock(block) => code::save(block, argument, false, shared)?,
        Action::OverwriteWithBlock(block) => code::save(block, argument, true, shared)?,
        Action::Undelete => messages::undelete(panes, shared)?,

        Action::Send | Action::PasteClipboard => return panes.writer.act(action, shared),
        Action::SaveEdit => return panes.writer.finish_edit(false, shared),
        Action::Editor => panes.writer.open_editor(shared),

        // These mean something only within a pane or an overlay.
        Action::EndOfInput
        | Action::Attach
        | Action::Edit(_)
        | Action::Previous
        | Action::Next
        | Action::Choose
        | Action::Sideways(_)
        | Action::Doubt(_)
        | Action::Take(_) => return Ok(Response::Ignored),
    }
    Ok(Response::Done)
}

/// Undoes the innermost thing that is going on.
fn escape(panes: &mut Panes, shared: &mut Shared) {
    let pane = panes.get_mut(shared.focus);
    if pane.is_typing() {
        return pane.cancel_typing();
    }
    // The list of sessions closes as an overlay does, and leaves the reply alone.
    if shared.focus != Focus::Sessions && (stop_work(shared) || panes.writer.dismiss()) {
        return;
    }
    if shared.focus != Focus::Composer {
        shared.focus = Focus::Composer;
    } else if !panes.writer.cancel_edit(&mut shared.app) {
        panes.messages.transcript().follow_end();
    }
}

fn interrupt(panes: &mut Panes, shared: &mut Shared) {
    if stop_work(shared) || panes.writer.cancel_edit(&mut shared.app) {
        return;
    }
    if !panes.writer.is_empty() {
        panes.writer.clear();
        shared.inform("Draft cleared; Up brings it back");
    } else if let Some((spec, _)) = shared.app.background_fetch() {
        // The session that asked may be empty, and so in no list.
        shared.inform(format!("Stopped fetching {spec}"));
        shared.app.models().cancel_fetch();
    } else {
        shared.quit_or_warn();
    }
}

/// False if there was nothing to stop.
fn stop_work(shared: &mut Shared) -> bool {
    if shared.is_fetching() {
        shared.app.models().cancel_fetch();
        models::offer_if_none(shared);
    } else if shared.is_busy() {
        shared.app.replies().stop();
    } else {
        return false;
    }
    true
}

fn flip(flag: &mut bool, argument: &str) -> Result<()> {
    *flag = switch(argument, *flag)?;
    Ok(())
}
