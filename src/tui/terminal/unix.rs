//! Signals and hang-ups.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use libc::{SIGABRT, SIGBUS, SIGHUP, SIGILL, SIGINT, SIGQUIT, SIGSEGV, SIGSTOP, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;
use signal_hook::low_level;
use tokio::sync::mpsc::UnboundedSender;

use super::event::Input;
use super::modes::LEAVE;

/// How long the app may outlive its terminal. The session is saved first, so only a snapshot can
/// be cut short.
const HANG_UP_GRACE: Duration = Duration::from_millis(1700);

pub(super) fn watch(
    held: &Arc<AtomicBool>,
    ending: &Arc<AtomicBool>,
    sender: &UnboundedSender<Input>,
) -> io::Result<()> {
    restore_on_abort(held)?;

    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP])?;
    let (held, ending, sender) = (held.clone(), ending.clone(), sender.clone());
    thread::Builder::new().name("signals".into()).spawn(move || {
        for signal in signals.forever() {
            let input = match signal {
                SIGHUP => Input::HangUp,
                SIGTERM => Input::Terminate,
                // While an editor has the terminal, the keys that raise these are meant for it.
                SIGTSTP if !held.load(Ordering::SeqCst) => {
                    let _ = low_level::raise(SIGSTOP);
                    continue;
                }
                _ if !held.load(Ordering::SeqCst) && !sender.is_closed() => continue,
                SIGTSTP => Input::Suspend,
                _ => Input::Terminate,
            };
            ending.fetch_or(!matches!(input, Input::Suspend), Ordering::SeqCst);
            let listening = sender.send(input).is_ok();
            if signal == SIGHUP {
                thread::sleep(HANG_UP_GRACE);
            }
            if signal == SIGHUP || !listening {
                let _ = low_level::emulate_default_handler(signal);
            }
        }
    })?;

    // Only the session's leader is sure to be told that the terminal has closed.
    thread::Builder::new().name("hang-up".into()).spawn(|| {
        let mut terminal = libc::pollfd { fd: libc::STDOUT_FILENO, events: 0, revents: 0 };
        // SAFETY: the pointer is to one live `pollfd`.
        while unsafe { libc::poll(&mut terminal, 1, -1) } < 0 {}
        if terminal.revents & libc::POLLHUP != 0 {
            let _ = low_level::raise(SIGHUP);
        }
    })?;
    Ok(())
}

fn modes() -> io::Result<libc::termios> {
    let mut modes = MaybeUninit::uninit();
    // SAFETY: `tcgetattr` fills `modes` when it returns 0.
    unsafe {
        if libc::tcgetattr(libc::STDOUT_FILENO, modes.as_mut_ptr()) != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(modes.assume_init())
    }
}

/// crossterm reads 1,024 bytes for each wake-up, so the rest of a longer burst would wait for the
/// next key. Setting the modes, even to what they are, makes Linux wake the reader again. False
/// if nothing is unread.
pub(super) fn announce_unread_input() -> bool {
    // Keeps the modes from being restored between reading and setting them.
    let _modes = io::stdin().lock();
    let any = unread_input() > 0;
    if any && let Ok(modes) = modes() {
        // SAFETY: `tcsetattr` only reads `modes`.
        unsafe { libc::tcsetattr(libc::STDOUT_FILENO, libc::TCSANOW, &modes) };
    }
    any
}

/// In bytes.
pub(super) fn unread_input() -> usize {
    let mut unread: libc::c_int = 0;
    // SAFETY: `FIONREAD` writes one `c_int`.
    unsafe { libc::ioctl(libc::STDIN_FILENO, libc::FIONREAD, &mut unread) };
    unread.try_into().unwrap_or(0)
}

/// Unlike `io::stdin`, this takes no more than `length` bytes from the terminal.
pub(super) fn read_input(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    // SAFETY: `read` writes at most `length` bytes.
    let read = unsafe { libc::read(libc::STDIN_FILENO, bytes.as_mut_ptr().cast(), length) };
    bytes.truncate(read.try_into().unwrap_or(0));
    bytes
}

/// llama.cpp aborts on a failed assertion, a mapped model that shrinks is a bus error, and a build
/// for a newer processor has illegal instructions.
fn restore_on_abort(held: &Arc<AtomicBool>) -> io::Result<()> {
    let modes = modes()?;
    for signal in [SIGABRT, SIGBUS, SIGILL, SIGSEGV] {
        let held = held.clone();
        // SAFETY: the handler uses only an atomic and async-signal-safe calls, on data that it owns,
        // and ends the process rather than return to the fault. `sigaction` gets live pointers.
        unsafe {
            signal_hook_registry::register_signal_unchecked(signal, move || {
                if held.swap(false, Ordering::SeqCst) {
                    libc::write(libc::STDOUT_FILENO, LEAVE.as_ptr().cast(), LEAVE.len());
                    libc::tcsetattr(libc::STDOUT_FILENO, libc::TCSANOW, &modes);
                }
                let _ = low_level::emulate_default_handler(signal);
            })?;
            // After a stack overflow, a handler can only run on the spare stack.
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            action.sa_flags |= libc::SA_ONSTACK;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
    Ok(())
}

/// Stops what Ctrl+Z would: the shell gets the terminal back only once a parent such as `make`
/// has stopped too. Returns when the job is continued.
pub(super) fn stop_job() {
    // SAFETY: none of these calls takes a pointer.
    unsafe {
        let in_foreground = libc::tcgetpgrp(libc::STDOUT_FILENO) == libc::getpgrp();
        libc::kill(if in_foreground { 0 } else { libc::getpid() }, SIGSTOP);
    }
}

/// Asks a child to end, so that it can put the terminal back as it found it.
pub(super) fn terminate(child: &std::process::Child) {
    // SAFETY: `kill` takes no pointer, and the id of a child that was not waited for is still its own.
    unsafe { libc::kill(child.id() as libc::pid_t, SIGTERM) };
}
