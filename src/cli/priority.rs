//! `--prio`: the process's priority, on llama.cpp's scale.
#![allow(unsafe_code)]

/// From -1, low, to 3. Call it before any thread starts: on Linux only later ones inherit it.
/// A refusal is no reason not to run, so it comes back as a notice.
pub fn set(level: i8) -> Option<String> {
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
