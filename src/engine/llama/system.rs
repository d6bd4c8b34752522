//! What this build can use of this machine, and what it cannot.
#![allow(unsafe_code)]

use std::path::Path;

use llama_cpp_sys_2 as sys;

use super::backend;
use crate::engine::kernels;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct System {
    pub llama_version: String,
    /// Whether the back ends are chosen at run time, so that a rebuild would add nothing.
    pub is_portable: bool,
    /// The GPU back ends that were compiled in or loaded.
    pub back_ends: Vec<String>,
    /// Why there is no CPU back end, if there is none.
    pub missing_cpu_back_end: Option<String>,
    /// The vector instructions that llama.cpp was compiled with.
    pub cpu_features: Vec<String>,
    /// Those that the CPU has and llama.cpp could use.
    pub cpu_offers: Vec<String>,
    /// The instructions that nkeep's own kernels use here, if they run on this CPU.
    pub kernels: Option<&'static str>,
    pub cpu: String,
    pub threads: usize,
    pub gpus: Vec<Gpu>,
    /// The maker of each GPU that the operating system reports, and the back end for it.
    pub installed_gpus: Vec<(&'static str, &'static str)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gpu {
    /// What `--device` takes, such as `CUDA0`.
    pub name: String,
    pub description: String,
    pub free_bytes: u64,
    pub total_bytes: u64,
}

impl System {
    pub fn probe() -> Self {
        let gpu = |device: llama_cpp_2::LlamaBackendDevice| Gpu {
            name: device.name,
            description: device.description,
            free_bytes: device.memory_free as u64,
            total_bytes: device.memory_total as u64,
        };
        let gpus = backend::gpus().into_iter().map(gpu).collect();
        // SAFETY: it returns a C string that lives until the next call.
        let info = unsafe { backend::string(sys::llama_print_system_info()) };
        let cpu_part = info.split_once("CPU : ").map_or("", |(_, rest)| rest);
        let devices = llama_cpp_2::list_llama_ggml_backend_devices();
        Self {
            llama_version: backend::llama_version(),
            is_portable: backend::IS_PORTABLE,
            back_ends: backend::wanted_back_ends(),
            missing_cpu_back_end: backend::missing_cpu_back_end(),
            cpu_features: cpu_part
                .split('|')
                .take_while(|feature| !feature.contains(':'))
                .filter_map(|f| f.trim().strip_suffix(" = 1"))
                .map(String::from)
                .collect(),
            cpu_offers: cpu_offers(),
            kernels: kernels::describe(),
            cpu: devices
                .into_iter()
                .find(|d| d.backend == "CPU")
                .map(|d| d.description)
                .unwrap_or_default(),
            threads: super::cores::default_threads(),
            gpus,
            installed_gpus: installed_gpus(),
        }
    }

    /// Each with its cause and the next step.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = Vec::from_iter(self.missing_cpu_back_end.clone());
        let unused: Vec<_> =
            self.cpu_offers.iter().filter(|f| !self.cpu_features.contains(f)).cloned().collect();
        if !unused.is_empty() {
            let remedy = match self.is_portable {
                true => "its library is missing, so unpack the archive again",
                false => "rebuild on this machine with `make build`",
            };
            problems.push(format!(
                "this build leaves the CPU's {} unused, which costs speed; {remedy}",
                unused.join(", ")
            ));
        }
        match (&self.back_ends[..], &self.installed_gpus[..]) {
            _ if !self.gpus.is_empty() => {}
            ([], []) => {}
            (_, []) if self.is_portable => {}
            (_, [(maker, _), ..]) if self.is_portable => problems.push(format!(
                "no Vulkan driver was found for the {maker} GPU, so models run on the CPU; install it and the \
                 Vulkan loader (libvulkan1 on Debian and Ubuntu)"
            )),
            ([], [(maker, back_end), ..]) => problems.push(format!(
                "this build has no GPU back end, so the {maker} GPU is unused; install the toolkit for {back_end} \
                 and run `make build GPU={back_end}`"
            )),
            (back_ends, _) => problems.push(format!(
                "the back end {} found no GPU, so models run on the CPU; check the driver, and that no \
                 *_VISIBLE_DEVICES variable hides the GPU",
                back_ends.join(", ")
            )),
        }
        problems
    }
}

/// Whether running on the CPU alone is worth a notice.
pub fn expects_gpu() -> bool {
    match backend::IS_PORTABLE {
        true => !installed_gpus().is_empty(),
        false => !backend::wanted_back_ends().is_empty(),
    }
}

/// The bytes of RAM that this process may use: what is installed, or its container's limit.
/// `None` where the platform does not say.
pub fn host_memory() -> Option<u64> {
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let read = |file| std::fs::read_to_string(file).ok()?.trim().parse::<u64>().ok();
    Some(limits.into_iter().filter_map(read).fold(installed_memory()?, u64::min))
}

#[cfg(unix)]
fn installed_memory() -> Option<u64> {
    // SAFETY: sysconf takes and returns plain numbers.
    let value = |name| u64::try_from(unsafe { libc::sysconf(name) }).ok();
    value(libc::_SC_PHYS_PAGES)?.checked_mul(value(libc::_SC_PAGESIZE)?)
}

#[cfg(windows)]
fn installed_memory() -> Option<u64> {
    use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

    let mut status =
        MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: it writes to this one struct, whose size it is told.
    (unsafe { GlobalMemoryStatusEx(&raw mut status) } != 0).then_some(status.ullTotalPhys)
}

/// Named as llama.cpp names them.
fn cpu_offers() -> Vec<String> {
    #[cfg(target_arch = "x86_64")]
    let offers = [
        ("AVX2", is_x86_feature_detected!("avx2")),
        // The archive's variants for AVX-512 have their own VNNI instead.
        ("AVX_VNNI", is_x86_feature_detected!("avxvnni") && !backend::IS_PORTABLE),
        ("AVX512", is_x86_feature_detected!("avx512bw")),
    ];
    #[cfg(target_arch = "aarch64")]
    let offers = [
        ("NEON", std::arch::is_aarch64_feature_detected!("neon")),
        ("DOTPROD", std::arch::is_aarch64_feature_detected!("dotprod")),
        ("MATMUL_INT8", std::arch::is_aarch64_feature_detected!("i8mm")),
    ];
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let offers: [(&str, bool); 0] = [];
    offers.into_iter().filter(|&(_, present)| present).map(|(name, _)| name.into()).collect()
}

/// Only Linux has these files; on Apple's chips Metal is always built in.
fn installed_gpus() -> Vec<(&'static str, &'static str)> {
    const MAKERS: [(&str, &str, &str); 3] =
        [("0x10de", "NVIDIA", "cuda"), ("0x1002", "AMD", "rocm"), ("0x8086", "Intel", "vulkan")];
    const DISPLAY_CLASS: &str = "0x03";
    let read = |device: &Path, file| std::fs::read_to_string(device.join(file)).unwrap_or_default();
    let devices = std::fs::read_dir("/sys/bus/pci/devices")
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let displays = devices.filter(|device| read(device, "class").starts_with(DISPLAY_CLASS));
    let vendors: Vec<_> = displays.map(|device| read(&device, "vendor")).collect();
    let present =
        MAKERS.into_iter().filter(|(id, ..)| vendors.iter().any(|vendor| vendor.trim() == *id));
    present.map(|(_, maker, back_end)| (maker, back_end)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_build_uses_vector_instructions() {
        let system = System::probe();
        assert!(system.cpu_features.iter().any(|f| f == "AVX2" || f == "NEON"), "{system:?}");
    }

    #[test]
    fn unused_hardware_is_a_problem_with_a_remedy() {
        let no_simd = System { cpu_offers: vec!["AVX2".into()], ..System::default() };
        assert!(no_simd.problems()[0].contains("AVX2 unused"));
        let no_back_end = System { installed_gpus: vec![("AMD", "rocm")], ..System::default() };
        assert!(no_back_end.problems()[0].contains("make build GPU=rocm"));
        let no_driver = System { back_ends: vec!["cuda".into()], ..no_back_end };
        assert!(no_driver.problems()[0].contains("check the driver"));
        assert!(System::default().problems().is_empty());
    }

    #[test]
    fn an_archive_is_never_told_to_rebuild() {
        let no_gpu =
            System { is_portable: true, back_ends: vec!["vulkan".into()], ..System::default() };
        assert_eq!(no_gpu.problems(), [""; 0]);
        let no_variant = System { cpu_offers: vec!["AVX2".into()], ..no_gpu.clone() };
        assert!(no_variant.problems()[0].contains("unpack the archive again"));
        let no_driver = System { installed_gpus: vec![("AMD", "rocm")], ..no_gpu };
        assert!(no_driver.problems()[0].contains("no Vulkan driver was found for the AMD GPU"));
    }
}
