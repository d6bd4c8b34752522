//! llama.cpp's process-wide state: its back ends and its log.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::OnceLock;

use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::{LlamaBackendDevice, LlamaBackendDeviceType};
use llama_cpp_sys_2 as sys;

/// The build of `make dist`, which is for any machine and so expects no particular hardware.
pub const IS_PORTABLE: bool = cfg!(feature = "portable");

/// llama.cpp's own variable for a back end that was compiled apart from the program.
const BACKEND_LIBRARY: &str = "GGML_BACKEND_PATH";

thread_local! {
    /// llama.cpp reports why a call failed only in its log, on the calling thread.
    static ERRORS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// Starts llama.cpp, once, with its log kept off the terminal.
pub fn init() -> &'static LlamaBackend {
    static BACKEND: OnceLock<LlamaBackend> = OnceLock::new();
    BACKEND.get_or_init(|| {
        // SAFETY: the callback is a plain function that needs no data.
        unsafe {
            sys::llama_log_set(Some(keep_errors), std::ptr::null_mut());
            sys::mtmd_log_set(Some(keep_errors), std::ptr::null_mut());
        }
        let named = || CString::new(std::env::var(BACKEND_LIBRARY).ok()?).ok();
        if IS_PORTABLE {
            // SAFETY: the path is a C string that outlives the call. It loads `named` too.
            unsafe { sys::ggml_backend_load_all_from_path(bundled_libraries().as_ptr()) };
        } else if let Some(path) = named() {
            load_library(&path);
        }
        // The only failure is that other code in this process has started llama.cpp already.
        LlamaBackend::init().unwrap_or(LlamaBackend {})
    })
}

/// Where scripts/dist.sh puts the back ends. Left to itself, llama.cpp would also load them from
/// the current folder, which may be anyone's.
fn bundled_libraries() -> CString {
    let program = std::env::current_exe().unwrap_or_default();
    let folder = program.with_file_name(if cfg!(windows) { "." } else { "../lib/nkeep" });
    CString::new(folder.into_os_string().into_encoded_bytes()).unwrap_or_default()
}

fn load_library(path: &CStr) {
    // The library brings a second copy of ggml's base, with a log of its own.
    #[cfg(unix)]
    // SAFETY: both names are C strings, and the symbol has the signature of its namesake here.
    unsafe {
        type SetLog = unsafe extern "C" fn(sys::ggml_log_callback, *mut c_void);
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        let symbol = if library.is_null() {
            library
        } else {
            libc::dlsym(library, c"ggml_log_set".as_ptr())
        };
        if let Some(set_log) = std::mem::transmute::<*mut c_void, Option<SetLog>>(symbol) {
            set_log(Some(keep_errors), std::ptr::null_mut());
        }
    }
    // SAFETY: the path is a C string that outlives the call.
    unsafe { sys::ggml_backend_load(path.as_ptr()) };
}

unsafe extern "C" fn keep_errors(level: sys::ggml_log_level, text: *const c_char, _: *mut c_void) {
    const KEPT: usize = 16;
    if level == sys::GGML_LOG_LEVEL_ERROR {
        // SAFETY: llama.cpp passes a C string.
        let line = unsafe { string(text) };
        // The thread may be shutting down, and then nobody is left to ask.
        let _ = ERRORS.try_with(|errors| {
            let mut errors = errors.borrow_mut();
            if errors.len() < KEPT {
                errors.push(line);
            }
        });
    }
}

/// Runs `call`, and on failure gives the first error that llama.cpp logged, which is the cause.
pub fn with_reason<T, E: ToString>(call: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    ERRORS.take();
    call().map_err(|error| {
        let logged = ERRORS.take().into_iter().next().unwrap_or_else(|| error.to_string());
        let line = logged.lines().next().unwrap_or_default();
        // Lines start with the names of C functions.
        let is_context = |part: &&str| {
            (part.contains('_') && !part.contains(' ')) || part.starts_with("error loading model")
        };
        line.split(": ").skip_while(is_context).collect::<Vec<_>>().join(": ")
    })
}

/// Only an archive can lack it, since there it is a file of its own.
pub fn missing_cpu_back_end() -> Option<String> {
    init();
    // SAFETY: this only reads ggml's list of devices.
    let cpu = unsafe { sys::ggml_backend_dev_by_type(sys::GGML_BACKEND_DEVICE_TYPE_CPU) };
    cpu.is_null().then(|| {
        let folder = bundled_libraries();
        format!("no CPU back end is in {}; unpack the archive again", folder.to_string_lossy())
    })
}

/// The devices that `--device` can name.
pub fn devices_besides_cpu() -> Vec<LlamaBackendDevice> {
    init();
    let mut devices = llama_cpp_2::list_llama_ggml_backend_devices();
    devices.retain(|device| device.device_type != LlamaBackendDeviceType::Cpu);
    devices
}

/// The GPUs that a model would use: llama.cpp takes integrated ones only if there is no other.
pub fn gpus() -> Vec<LlamaBackendDevice> {
    let devices = devices_besides_cpu();
    let of_type =
        |kind| devices.iter().filter(|d| d.device_type == kind).cloned().collect::<Vec<_>>();
    let discrete = of_type(LlamaBackendDeviceType::Gpu);
    if discrete.is_empty() { of_type(LlamaBackendDeviceType::IntegratedGpu) } else { discrete }
}

/// The GPU back ends that were compiled in, and any library that the environment names.
pub fn wanted_back_ends() -> Vec<String> {
    let apple_silicon = cfg!(all(target_os = "macos", target_arch = "aarch64"));
    let built = [
        ("cuda", cfg!(feature = "cuda")),
        ("metal", cfg!(feature = "metal") || apple_silicon),
        ("rocm", cfg!(feature = "rocm")),
        ("vulkan", cfg!(feature = "vulkan")),
    ];
    let built = built.into_iter().filter(|&(_, on)| on).map(|(name, _)| name.to_owned());
    built.chain(std::env::var(BACKEND_LIBRARY)).collect()
}

pub fn llama_version() -> String {
    // SAFETY: it returns a static C string.
    unsafe { string(sys::llama_version()) }
}

/// # Safety
/// `text` must point to a C string.
pub unsafe fn string(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}
