//! A few parts of llama.cpp print to stderr instead of the log, and that would reach the screen.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fs::File;
use std::io::{Read, Seek};

const STDERR: c_int = 2;

/// Also returns what `run` printed.
pub fn capturing_stderr<T>(run: impl FnOnce() -> T) -> (T, String) {
    // The lock keeps Rust code, and other captures, from writing meanwhile.
    let _stderr = std::io::stderr().lock();
    let Ok((copy, mut file)) = tempfile::tempfile().and_then(|file| Ok((file.try_clone()?, file)))
    else {
        return (run(), String::new());
    };
    // SAFETY: it takes and returns plain numbers.
    let saved = unsafe { libc::dup(STDERR) };
    if saved < 0 {
        return (run(), String::new());
    }
    replace_stderr(into_descriptor(copy));
    let result = run();
    replace_stderr(saved);
    let mut printed = String::new();
    let _ = file.rewind().and_then(|()| file.read_to_string(&mut printed));
    (result, printed)
}

/// Takes `descriptor` over.
fn replace_stderr(descriptor: c_int) {
    // SAFETY: nothing else owns the descriptor, and stderr stays open throughout.
    unsafe {
        // Windows buffers stderr when it is a file.
        libc::fflush(std::ptr::null_mut());
        libc::dup2(descriptor, STDERR);
        libc::close(descriptor);
    }
}

#[cfg(unix)]
fn into_descriptor(file: File) -> c_int {
    std::os::fd::IntoRawFd::into_raw_fd(file)
}

#[cfg(windows)]
fn into_descriptor(file: File) -> c_int {
    let handle = std::os::windows::io::IntoRawHandle::into_raw_handle(file);
    // SAFETY: the handle is open, and the descriptor becomes its only owner.
    unsafe { libc::open_osfhandle(handle as isize, 0) }
}
