//! The arithmetic of every product.
//!
//! Each lane works on one row and one column, in an order that depends on nothing else.

use super::formats::{DEPTH, Format, STRIPS, Strip, is_signed, offset};
use super::inputs::Input;
use crate::engine::kernels::simd::Simd;

/// The sums of one step, for `N` columns and `T` registers of rows.
pub struct StepSums<'a, S: Simd, const N: usize, const T: usize> {
    inputs: [&'a Input; N],
    sums: [[S::F; T]; N],
}

impl<'a, S: Simd, const N: usize, const T: usize> StepSums<'a, S, N, T> {
    #[inline(always)]
    pub fn new(s: S, inputs: [&'a Input; N]) -> Self {
        Self { inputs, sums: [[s.splat(0.0); T]; N] }
    }

    /// `index` is the strips' number in the step.
    #[inline(always)]
    pub fn add<F: Format>(&mut self, s: S, index: usize, strips: [&Strip<S>; T]) {
        self.add_group::<F>(s, index % STRIPS, 0, strips);
        if F::GROUP == 16 {
            self.add_group::<F>(s, index % STRIPS, 1, strips);
        }
    }

    #[inline(always)]
    pub fn add_to<F: Format>(&self, s: S, totals: &mut [[S::F; T]; N]) {
        for column in 0..N {
            let scale =
                s.splat(if F::BLOCK == DEPTH { self.inputs[column].scales[0] } else { 1.0 });
            for at in 0..T {
                totals[column][at] = s.mul_add(self.sums[column][at], scale, totals[column][at]);
            }
        }
    }

    #[inline(always)]
    fn add_group<F: Format>(&mut self, s: S, index: usize, group: usize, strips: [&Strip<S>; T]) {
        let dots = self.dots::<F>(s, index, group, strips);
        for (column, input) in self.inputs.into_iter().enumerate() {
            for (at, strip) in strips.into_iter().enumerate() {
                let mut scale = strip.scales[group];
                if F::BLOCK < DEPTH {
                    scale = s.mul(scale, s.splat(input.scales[index]));
                }
                let sum = &mut self.sums[column][at];
                *sum = s.mul_add(s.convert(dots[column][at]), scale, *sum);
                if F::HAS_MINS {
                    let negated = s.as_float(s.splat_int(input.corrections[index][group]));
                    *sum = s.mul_add(strip.mins[group], negated, *sum);
                }
            }
        }
    }

    /// The exact dot products of one group of weights, less their offset, with each input.
    #[inline(always)]
    fn dots<F: Format>(
        &self,
        s: S,
        index: usize,
        group: usize,
        strips: [&Strip<S>; T],
    ) -> [[S::I; T]; N] {
        let mut dots = [[s.splat_int(0); T]; N];
        if offset::<S, F>() != 0 {
            for column in 0..N {
                dots[column] = [s.splat_int(self.inputs[column].corrections[index][group]); T];
            }
        }
        // Without VNNI, products are summed in 16 bits for as long as they are sure to fit.
        let fitting =
            const { 1 << ((i16::MAX as usize / (2 * 127 * F::HIGHEST as usize)) | 1).ilog2() };
        let (quads, mut pairs) = (F::GROUP / 4, [[s.splat_int(0); T]; N]);
        for count in 1..quads + 1 {
            let quad = group * quads + count - 1;
            for column in 0..N {
                let input = s.splat_int(self.inputs[column].quads[index][quad]);
                for at in 0..T {
                    let (weights, dots, pairs) =
                        (strips[at].quads[quad], &mut dots[column][at], &mut pairs[column][at]);
                    if S::VNNI {
                        *dots = s.add_dots(*dots, weights, input);
                        continue;
                    }
                    *pairs = match const { is_signed::<S, F>() } {
                        true => {
                            s.add_pairs(*pairs, s.abs_bytes(weights), s.sign_bytes(input, weights))
                        }
                        false => s.add_pairs(*pairs, weights, input),
                    };
                    if count.is_multiple_of(fitting) || count == quads {
                        (*dots, *pairs) = (s.add_int(*dots, s.join_pairs(*pairs)), s.splat_int(0));
                    }
                }
            }
        }
        dots
    }
}
