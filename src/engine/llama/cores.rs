//! How many threads suit this processor.

use std::collections::HashSet;
use std::path::Path;

/// One for each core that is not an efficiency core, which would hold the others up at every
/// barrier. Hyper-threads only contend for the memory that decoding waits on.
pub fn default_threads() -> usize {
    performance_cores().unwrap_or_else(num_cpus::get_physical).min(num_cpus::get())
}

/// `None` where all cores are alike.
#[cfg(not(target_os = "macos"))]
fn performance_cores() -> Option<usize> {
    count_listed_cores(Path::new("/sys/devices"))
}

#[cfg(target_os = "macos")]
#[allow(unsafe_code)]
fn performance_cores() -> Option<usize> {
    let (mut count, mut size) = (0_i32, size_of::<i32>());
    let name = c"hw.perflevel0.physicalcpu".as_ptr();
    // SAFETY: it writes at most `size` bytes to `count`.
    unsafe {
        libc::sysctlbyname(name, (&raw mut count).cast(), &raw mut size, std::ptr::null_mut(), 0)
    };
    usize::try_from(count).ok().filter(|&count| count > 0)
}

/// Linux lists the performance cores' threads of a hybrid Intel processor, as in `0-11,16`.
#[cfg_attr(target_os = "macos", allow(dead_code))]
fn count_listed_cores(devices: &Path) -> Option<usize> {
    let read = |file: &str| std::fs::read_to_string(devices.join(file)).ok();
    let mut cores = HashSet::new();
    for range in read("cpu_core/cpus")?.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        for cpu in first.parse::<usize>().ok()?..=last.parse().ok()? {
            cores.insert(read(&format!("system/cpu/cpu{cpu}/topology/thread_siblings_list"))?);
        }
    }
    Some(cores.len()).filter(|&count| count > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hybrid_processor_counts_its_performance_cores_once() {
        let devices = tempfile::tempdir().unwrap();
        assert_eq!(count_listed_cores(devices.path()), None);
        let write = |file: &str, text: &str| {
            let path = devices.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        };
        write("cpu_core/cpus", "0-3,6\n");
        for (cpu, siblings) in ["0-1", "0-1", "2-3", "2-3", "4", "5", "6"].into_iter().enumerate() {
            write(&format!("system/cpu/cpu{cpu}/topology/thread_siblings_list"), siblings);
        }
        assert_eq!(count_listed_cores(devices.path()), Some(3));
    }
}
