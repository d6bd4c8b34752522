//! Products of quantised weights and columns of floats, for dense layers and for experts.
//!
//! The weights are read where the model's file is mapped, and unpacked once for all the columns, so
//! a few columns cost about as much as one.
#![allow(unsafe_code)]
// Indices say more than zipped iterators in the arithmetic of these kernels.
#![allow(clippy::needless_range_loop)]

mod blocks;
mod dots;
mod floats;
mod formats;
mod inputs;
mod job;
mod panel;
mod plan;
#[cfg(test)]
mod tests;

use llama_cpp_sys_2 as sys;

use self::floats::Float;
use self::formats::{DEPTH, Format};
use self::inputs::Input;
pub use self::job::Job;
use self::panel::{Panel, TILES};
use self::plan::Plan;
use super::simd::{InstructionSet, Simd, Zmm};
use super::team::{Shared, SharedArray, Thread};
use super::tensor::Rows;

type Kernel<S> = unsafe fn(&Products, S, &Job, Thread);

fn kernel<S: Simd>(weights: &Rows) -> Option<Kernel<S>> {
    Some(match weights.kind {
        sys::GGML_TYPE_Q4_0 => Products::quantized::<S, formats::Q4_0>,
        sys::GGML_TYPE_Q5_0 => Products::quantized::<S, formats::Q5_0>,
        sys::GGML_TYPE_Q8_0 => Products::quantized::<S, formats::Q8_0>,
        sys::GGML_TYPE_Q2_K => Products::quantized::<S, formats::Q2K>,
        sys::GGML_TYPE_Q4_K => Products::quantized::<S, formats::Q4K>,
        sys::GGML_TYPE_Q5_K => Products::quantized::<S, formats::Q5K>,
        sys::GGML_TYPE_Q6_K => Products::quantized::<S, formats::Q6K>,
        sys::GGML_TYPE_IQ4_NL => Products::quantized::<S, formats::Iq4Nl>,
        sys::GGML_TYPE_IQ4_XS => Products::quantized::<S, formats::Iq4Xs>,
        sys::GGML_TYPE_MXFP4 => Products::quantized::<S, formats::Mxfp4>,
        _ if !weights.width.is_multiple_of(floats::WIDTH_STEP) => return None,
        sys::GGML_TYPE_F32 => Products::unquantized::<S, f32>,
        sys::GGML_TYPE_F16 => Products::unquantized::<S, half::f16>,
        sys::GGML_TYPE_BF16 => Products::unquantized::<S, half::bf16>,
        _ => return None,
    })
}

#[derive(Default)]
pub struct Products {
    plan: Shared<Plan>,
    /// The first step of every input, then the second, and so on.
    inputs: SharedArray<Input>,
}

impl Products {
    /// Whether there is a kernel for the job. If so, this makes room for it.
    ///
    /// # Safety
    /// No job may be running.
    pub unsafe fn accept(&self, job: &Job) -> bool {
        let is_known = kernel::<Zmm>(&job.weights).is_some();
        if is_known {
            // SAFETY: the caller's promise.
            unsafe { self.inputs.reserve(job.input_count() * steps(job)) };
        }
        is_known
    }

    /// # Safety
    /// The job must have been accepted, and its sources computed. All of the team's threads must
    /// call this, and return before the next job starts.
    pub unsafe fn run(&self, instruction_set: InstructionSet, job: &Job, thread: Thread) {
        const KNOWN: &str = "the job was accepted";
        let weights = &job.weights;
        // SAFETY: the caller's promise. No thread reads the plan before the kernel's barrier.
        unsafe {
            if thread.index == 0 {
                self.plan.write().fill(job);
            }
            match instruction_set {
                InstructionSet::Avx512Vnni(s) => {
                    kernel(weights).expect(KNOWN)(self, s, job, thread)
                }
                InstructionSet::AvxVnni(s) => kernel(weights).expect(KNOWN)(self, s, job, thread),
                InstructionSet::Avx2(s) => kernel(weights).expect(KNOWN)(self, s, job, thread),
            }
        }
    }

    unsafe fn quantized<S: Simd, F: Format>(&self, s: S, job: &Job, thread: Thread) {
        // SAFETY: after the barrier, the plan and the inputs are only read.
        let (plan, inputs) = unsafe {
            self.quantize_inputs::<S, F>(s, job, thread);
            thread.barrier();
            (self.plan.read(), self.inputs.read(0..job.input_count() * steps(job)))
        };
        let mut unpacked = None;
        plan.run_tasks(job, TILES * S::LANES, thread, |rows, columns, upcoming| {
            let panel = Panel {
                weights: job.weights.start(rows.start, columns[0].matrix),
                rows: rows.len(),
                row_bytes: job.weights.row_bytes,
                upcoming,
                inputs,
                input_count: job.input_count(),
                columns,
                outputs: job.output(0).wrapping_add(rows.start),
                output_stride: job.outputs.width,
            };
            // SAFETY: these rows lie in the weights, and only this task writes their results.
            unsafe { panel.multiply::<S, F>(s, &mut unpacked) };
        });
    }

    unsafe fn unquantized<S: Simd, T: Float>(&self, s: S, job: &Job, thread: Thread) {
        thread.barrier();
        // SAFETY: the plan is now only read, and only one task writes each result.
        unsafe {
            self.plan.read().run_tasks(job, TILES * S::LANES, thread, |rows, columns, _| {
                floats::multiply::<S, T>(s, job, rows, columns);
            });
        }
    }

    unsafe fn quantize_inputs<S: Simd, F: Format>(&self, s: S, job: &Job, thread: Thread) {
        let (count, steps) = (job.input_count(), steps(job));
        s.enter(
            #[inline(always)]
            || {
                for piece in thread.share(count * steps) {
                    let (input, step) = (piece / steps, piece % steps);
                    let (at, len) =
                        (step * count + input, DEPTH.min(job.inputs.width - step * DEPTH));
                    // SAFETY: the input has these numbers, and no other thread has this piece.
                    unsafe {
                        let numbers =
                            std::slice::from_raw_parts(job.input(input).add(step * DEPTH), len);
                        self.inputs.write(at..at + 1)[0].quantize::<S, F>(s, numbers);
                    }
                }
            },
        );
    }
}

fn steps(job: &Job) -> usize {
    job.weights.width.div_ceil(DEPTH)
}
