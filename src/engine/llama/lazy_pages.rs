//! Lets a KV cache in RAM take up memory only as it fills.
//!
//! llama.cpp zeroes a new cache by writing to all of it, which takes longer than loading the model
//! and makes every page resident. Mapping fresh pages over it gives the same zeros for nothing.
//! ggml has no setting for this, so its CPU buffers get another `clear` function. The structs
//! below are those of `ggml-backend-impl.h`: compare them when upgrading llama.cpp.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::OnceLock;

use llama_cpp_sys_2 as sys;

/// Smaller buffers are quicker to write to. It is a multiple of any system's page size.
const GRANULE: usize = 1 << 16;

type Allocate = unsafe extern "C" fn(*mut BufferType, usize) -> *mut Buffer;

/// The start of `ggml_backend_buffer_type`.
#[repr(C)]
struct BufferType {
    get_name: *const c_void,
    alloc_buffer: Allocate,
}

/// The start of `ggml_backend_buffer`.
#[repr(C)]
struct Buffer {
    earlier_functions: [*const c_void; 9],
    clear: unsafe extern "C" fn(*mut Buffer, u8),
    reset: *const c_void,
    buffer_type: *mut BufferType,
    data: *mut u8,
    size: usize,
}

static GGML_ALLOCATE: OnceLock<Allocate> = OnceLock::new();

/// From now on, and only once.
pub fn install() {
    // SAFETY: the CPU's buffer type is a writable static that starts with these fields.
    unsafe {
        let buffer_type = sys::ggml_backend_cpu_buffer_type().cast::<BufferType>();
        GGML_ALLOCATE.get_or_init(|| (&raw mut (*buffer_type).alloc_buffer).replace(allocate));
    }
}

unsafe extern "C" fn allocate(buffer_type: *mut BufferType, size: usize) -> *mut Buffer {
    // SAFETY: ggml's own function gets the same arguments, and returns null or a new buffer.
    unsafe {
        let buffer = GGML_ALLOCATE.wait()(buffer_type, size);
        if let Some(buffer) = buffer.as_mut()
            && (buffer.buffer_type, buffer.size) == (buffer_type, size)
        {
            buffer.clear = clear;
        }
        buffer
    }
}

unsafe extern "C" fn clear(buffer: *mut Buffer, value: u8) {
    // SAFETY: the buffer owns `size` bytes of private memory, and only whole pages within them are
    // replaced.
    unsafe {
        let Buffer { data, size, .. } = *buffer;
        let start = data.align_offset(GRANULE).min(size);
        let length = (size - start) / GRANULE * GRANULE;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let is_mapped = value == 0
            && length > 0
            && libc::mmap(data.add(start).cast(), length, access, kind, -1, 0) != libc::MAP_FAILED;
        let end = if is_mapped { start + length } else { start };
        data.write_bytes(value, start);
        data.add(end).write_bytes(value, size - end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cleared_buffer_reads_as_asked_and_zeros_take_no_memory() {
        install();
        let size = 64 * GRANULE + 100;
        // SAFETY: the buffer is read within its size, and freed last.
        unsafe {
            let buffer =
                sys::ggml_backend_buft_alloc_buffer(sys::ggml_backend_cpu_buffer_type(), size);
            let data = sys::ggml_backend_buffer_get_base(buffer).cast::<u8>();
            let middle = data.add(data.align_offset(GRANULE) + GRANULE);
            for value in [7, 0] {
                sys::ggml_backend_buffer_clear(buffer, value);
                let mut resident = [0_u8];
                assert_eq!(libc::mincore(middle.cast(), 1, resident.as_mut_ptr().cast()), 0);
                assert_eq!(resident[0] & 1 == 1, value != 0);
                assert!(std::slice::from_raw_parts(data, size).iter().all(|&byte| byte == value));
            }
            sys::ggml_backend_buffer_free(buffer);
        }
    }
}
