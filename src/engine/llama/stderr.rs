//! A few parts of llama.cpp print to stderr instead of the log, and that would reach the screen.
#![allow(unsafe_code)]

/// Also returns what `run` printed.
#[cfg(unix)]
pub fn capturing_stderr<T>(run: impl FnOnce() -> T) -> (T, String) {
    use std::io::{Read, Seek};
    use std::os::fd::{AsFd, AsRawFd};

    // The lock keeps Rust code, and other captures, from writing meanwhile.
    let stderr = std::io::stderr().lock();
    let (Ok(mut file), Ok(saved)) = (tempfile::tempfile(), stderr.as_fd().try_clone_to_owned())
    else {
        return (run(), String::new());
    };
    // SAFETY: both descriptors are open, and stderr stays open throughout.
    let redirect = |to: &dyn AsRawFd| unsafe { libc::dup2(to.as_raw_fd(), libc::STDERR_FILENO) };
    redirect(&file);
    let result = run();
    redirect(&saved);
    let mut printed = String::new();
    let _ = file.rewind().and_then(|()| file.read_to_string(&mut printed));
    (result, printed)
}

#[cfg(not(unix))]
pub fn capturing_stderr<T>(run: impl FnOnce() -> T) -> (T, String) {
    (run(), String::new())
}
