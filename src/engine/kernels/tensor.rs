//! A checked view of the rows of a ggml tensor.
#![allow(unsafe_code)]

use llama_cpp_sys_2 as sys;
pub use sys::ggml_tensor as Tensor;

/// Up to three dimensions, of which the first is packed.
#[derive(Clone, Copy)]
pub struct Rows {
    pub kind: sys::ggml_type,
    /// The numbers in a row, and the bytes that they take.
    pub width: usize,
    pub row_bytes: usize,
    /// The rows of one matrix, and the matrices.
    pub rows: usize,
    pub matrices: usize,
    pub row_stride: usize,
    matrix_stride: usize,
    data: *mut u8,
}

impl Rows {
    /// `None` for any other layout, and for an empty tensor.
    pub fn of(tensor: &Tensor) -> Option<Self> {
        let [width, rows, matrices, batches] = tensor.ne.map(|count| count as usize);
        let [block_stride, row_stride, matrix_stride, _] = tensor.nb;
        let kind = tensor.type_;
        // SAFETY: these only look up the type of a real tensor in a table.
        let (block_bytes, row_bytes) =
            unsafe { (sys::ggml_type_size(kind), sys::ggml_row_size(kind, tensor.ne[0])) };
        let data = tensor.data.cast::<u8>();
        let is_plain = batches == 1 && block_stride == block_bytes;
        (is_plain && width * rows * matrices > 0 && !data.is_null()).then_some(Self {
            kind,
            width,
            row_bytes,
            rows,
            matrices,
            row_stride,
            matrix_stride,
            data,
        })
    }

    pub fn holding(self, kind: sys::ggml_type) -> Option<Self> {
        (self.kind == kind).then_some(self)
    }

    /// The start of a row, which is valid for `row_bytes` as long as the tensor is allocated.
    #[inline(always)]
    pub fn start<T>(&self, row: usize, matrix: usize) -> *mut T {
        assert!(row < self.rows && matrix < self.matrices);
        self.data.wrapping_add(row * self.row_stride + matrix * self.matrix_stride).cast()
    }

    /// # Safety
    /// The tensor must be allocated, hold `T`s, and not be written while the slice lives.
    #[inline(always)]
    pub unsafe fn row<T>(&self, row: usize, matrix: usize) -> &[T] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.start(row, matrix), self.width) }
    }
}

/// The first `N` sources of a node. `None` if it has more, which would mean more than is known here.
///
/// # Safety
/// The node's sources must be null or live tensors.
pub unsafe fn sources<const N: usize>(node: &Tensor) -> Option<[Option<&Tensor>; N]> {
    let has_no_more = node.src[N..].iter().all(|source| source.is_null());
    // SAFETY: the caller's promise.
    has_no_more.then(|| std::array::from_fn(|index| unsafe { node.src[index].as_ref() }))
}
