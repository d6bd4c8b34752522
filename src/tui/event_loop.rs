//! Waits for input and background results, and draws when something has changed.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tokio::sync::mpsc::UnboundedReceiver;

use super::shared::Effect;
use super::shell::{Ui, presses};
use super::terminal::{Input, Terminal};
use super::theme::Colours;
use crate::app::{App, Events, sleep_until};

/// The least time between frames. A frame takes a core from llama.cpp, whose other threads then
/// wait for it, so streaming text gets fewer frames than keys do.
const FRAME: Duration = Duration::from_millis(8);
const STREAMING_FRAME: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Quit,
    /// By a signal, or because the terminal closed.
    Interrupted,
}

/// Runs until the user quits. However it ends, the terminal is restored and the session saved.
pub fn run(app: App, mut events: Events) -> Result<Exit> {
    let mut ui = Ui::new(app, Colours::from_env())?;
    if has_mac_keyboard() {
        ui.name_mac_keys();
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let (mut terminal, mut inputs) =
        Terminal::open(ui.app().config().ui.mouse).context("cannot use this terminal")?;
    let exit = runtime.block_on(drive(&mut ui, &mut terminal, &mut inputs, &mut events));
    tracing::info!(exit = ?exit.as_ref().ok(), "leaving the screen");
    terminal.leave();
    drop(inputs);
    let saved = ui.into_app().shutdown(events);
    drop(terminal);
    saved?;
    exit
}

/// iTerm2 also names itself over SSH.
fn has_mac_keyboard() -> bool {
    let is = |name, value: &str| std::env::var_os(name).is_some_and(|set| set == value);
    cfg!(target_os = "macos") || is("TERM_PROGRAM", "Apple_Terminal") || is("LC_TERMINAL", "iTerm2")
}

async fn drive(
    ui: &mut Ui,
    terminal: &mut Terminal,
    inputs: &mut UnboundedReceiver<Input>,
    events: &mut Events,
) -> Result<Exit> {
    let mut last_frame = Instant::now();
    // `None` while the screen is up to date.
    let mut next_frame = Some(last_frame);
    let mut burst = VecDeque::new();
    loop {
        for effect in ui.take_effects() {
            match effect {
                Effect::Quit => return Ok(Exit::Quit),
                Effect::Fail(reason) => bail!(reason),
                effect => carry_out(effect, ui, terminal)?,
            }
        }
        if terminal.is_ending() {
            return Ok(Exit::Interrupted);
        }
        if !burst.is_empty() {
            ui.burst(&mut burst);
            continue;
        }
        if next_frame.is_some_and(|due| due <= Instant::now()) {
            for _ in 0..events.len() {
                events.try_recv().into_iter().for_each(|event| ui.handle(event));
            }
            let is_behind = terminal.is_behind();
            let draw = |frame: &mut ratatui::Frame| {
                ui.layout(frame.area());
                ui.render(frame);
            };
            if !is_behind && terminal.draw(draw).is_err() {
                return Ok(Exit::Interrupted);
            }
            last_frame = Instant::now();
            next_frame = is_behind.then_some(last_frame + FRAME);
            // Those events may have had effects.
            continue;
        }

        let streaming = ui.is_streaming();
        let alarm = next_frame.into_iter().chain(ui.next_tick()).min();
        let pace = if streaming { STREAMING_FRAME } else { FRAME };
        let pace = tokio::select! {
            biased;
            input = inputs.recv() => {
                match input.unwrap_or(Input::HangUp) {
                    Input::Burst(events) => burst = presses(&events),
                    Input::Suspend => carry_out(Effect::Suspend, ui, terminal)?,
                    Input::Terminate | Input::HangUp => return Ok(Exit::Interrupted),
                    Input::Panicked => bail!("stopped by the internal error above; the session is saved"),
                }
                FRAME
            }
            () = sleep_until(alarm) => {
                ui.tick(Instant::now());
                pace
            }
            // Tokens wait in the channel for the frame, rather than each waking this thread.
            Some(event) = events.recv(), if !(streaming && next_frame.is_some()) => {
                ui.handle(event);
                pace
            }
        };
        next_frame = next_frame.into_iter().chain([last_frame + pace]).min();
    }
}

fn carry_out(effect: Effect, ui: &mut Ui, terminal: &mut Terminal) -> io::Result<()> {
    // Nothing is saved while the terminal is lent out, so save what is due now.
    if matches!(effect, Effect::Suspend | Effect::Edit(_)) {
        ui.save_now();
    }
    if matches!(effect, Effect::Suspend | Effect::Edit(_) | Effect::Repaint) {
        ui.forget_graphics();
    }
    match effect {
        Effect::Quit | Effect::Fail(_) => Ok(()),
        Effect::Graphics => terminal.graphics().map(|graphics| ui.use_graphics(graphics)),
        Effect::Bell => terminal.ring(),
        Effect::Suspend => terminal.suspend(),
        Effect::Repaint => terminal.repaint(),
        Effect::Mouse(on) => terminal.set_mouse(on),
        Effect::Copy(text) => terminal.copy(&text),
        Effect::Edit(text) => terminal.edit(&text).map(|edited| ui.edited(edited)),
    }
}
