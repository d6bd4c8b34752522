//! This process's priority, signals and end.
#![allow(unsafe_code)]

use std::io::Write;
use std::process::ExitCode;

/// `--prio`, from -1 to 3. Call it before any thread starts: on Linux only later ones inherit it.
/// A refusal is no reason not to run, so it comes back as a notice.
pub fn set_priority(level: i8) -> Option<String> {
    let nice = match level {
        ..0 => 5,
        0 => return None,
        1 => -5,
        2 => -10,
        3.. => -20,
    };
    let error = set_nice(nice).err()?;
    Some(format!("--prio {level} was not granted ({error}), so nkeep runs at the usual priority"))
}

#[cfg(unix)]
fn set_nice(nice: i32) -> std::io::Result<()> {
    // SAFETY: it takes and returns plain numbers.
    match unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, nice) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    }
}

#[cfg(not(unix))]
fn set_nice(_: i32) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}

/// SIGHUP, unless `nohup` has asked for it to be ignored.
pub fn hang_up_signal() -> Option<i32> {
    #[cfg(unix)]
    {
        // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it in.
        let action = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action);
            action
        };
        (action.sa_sigaction != libc::SIG_IGN).then_some(libc::SIGHUP)
    }
    #[cfg(not(unix))]
    None
}

/// Ends the process without running llama.cpp's destructors, for when a thread is still inside it.
pub fn exit_at_once(status: ExitCode) -> ! {
    let code = (0..=u8::MAX).find(|&code| ExitCode::from(code) == status).map_or(1, i32::from);
    std::io::stdout().flush().ok();
    #[cfg(unix)]
    // SAFETY: it takes a plain number, and does not return.
    unsafe {
        libc::_exit(code)
    }
    #[cfg(windows)]
    // SAFETY: both take plain numbers. Unlike `exit`, this runs no DLL's destructors.
    unsafe {
        use windows_sys::Win32::System::Threading::{GetCurrentProcess, TerminateProcess};
        TerminateProcess(GetCurrentProcess(), code as u32);
        std::process::abort()
    }
}
