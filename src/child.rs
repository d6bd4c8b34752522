//! Starting this program again, for work that a damaged file can crash.

use std::env::ArgsOs;
use std::path::{Path, PathBuf};

/// On Linux this still works once an upgrade has replaced the file.
pub fn this_program() -> std::io::Result<PathBuf> {
    let running = Path::new("/proc/self/exe");
    let is_there = cfg!(target_os = "linux") && running.exists();
    if is_there { Ok(running.into()) } else { std::env::current_exe() }
}

/// The rest of this process's arguments, if it was started with `first`.
pub fn arguments_after(first: &str) -> Option<ArgsOs> {
    let mut arguments = std::env::args_os();
    (arguments.nth(1)? == first).then_some(arguments)
}

/// The limit on time also ends a child whose parent was killed.
#[cfg(unix)]
#[allow(unsafe_code)]
pub fn limit_resources(memory_bytes: u64) {
    const MOST_SECONDS: libc::rlim_t = 120;
    let limits = [
        (libc::RLIMIT_DATA, memory_bytes as libc::rlim_t),
        (libc::RLIMIT_CPU, MOST_SECONDS),
        (libc::RLIMIT_CORE, 0),
    ];
    for (resource, most) in limits {
        // SAFETY: the pointer is to a live value. The call fails only if a lower limit is set.
        unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, rlim_max: most }) };
    }
}

#[cfg(not(unix))]
pub fn limit_resources(_memory_bytes: u64) {}
