//! Holds each format, on each instruction set, against the product of ggml's dequantised weights.
#![allow(clippy::undocumented_unsafe_blocks)]

use llama_cpp_sys_2 as sys;
use rand::{Rng, RngExt};

use crate::engine::kernels::Hook;
use crate::engine::kernels::testing::{Graph, bits, decode, encode, hooks};

/// Each type, with the offsets of the 16-bit floats in its blocks.
const TYPES: [(sys::ggml_type, &[usize]); 10] = [
    (sys::GGML_TYPE_Q4_0, &[0]),
    (sys::GGML_TYPE_Q5_0, &[0]),
    (sys::GGML_TYPE_Q8_0, &[0]),
    (sys::GGML_TYPE_Q2_K, &[80, 82]),
    (sys::GGML_TYPE_Q4_K, &[0, 2]),
    (sys::GGML_TYPE_Q5_K, &[0, 2]),
    (sys::GGML_TYPE_Q6_K, &[208]),
    (sys::GGML_TYPE_IQ4_NL, &[0]),
    (sys::GGML_TYPE_IQ4_XS, &[0]),
    (sys::GGML_TYPE_MXFP4, &[]),
];

struct Matrices {
    kind: sys::ggml_type,
    /// The width, the rows, and the matrices.
    shape: [usize; 3],
    bytes: Vec<u8>,
}

impl Matrices {
    /// Any bytes but for finite scales. The first rows repeat one extreme byte each.
    fn random(
        (kind, halves): (sys::ggml_type, &[usize]),
        shape: [usize; 3],
        rng: &mut impl Rng,
    ) -> Self {
        let (block_bytes, row_bytes) =
            unsafe { (sys::ggml_type_size(kind), sys::ggml_row_size(kind, shape[0] as i64)) };
        let mut bytes = vec![0; row_bytes * shape[1] * shape[2]];
        rng.fill_bytes(&mut bytes);
        for (row, extreme) in
            bytes.chunks_mut(row_bytes).skip(1).zip([0xff, 0x00, 0x80, 0x7f, 0x77])
        {
            row.fill(extreme);
        }
        for (row, bytes) in bytes.chunks_mut(row_bytes).enumerate() {
            // Subnormal scales, the largest ones, and usual ones.
            let largest = [0.01, 0.01, 0.01, 0.01, 0.01, 0.01, 1e-6, 65504.0][row % 8];
            for block in bytes.chunks_mut(block_bytes) {
                for &at in halves {
                    let scale = half::f16::from_f32(rng.random_range(-largest..largest));
                    block[at..at + 2].copy_from_slice(&scale.to_le_bytes());
                }
                if kind == sys::GGML_TYPE_MXFP4 {
                    block[0] =
                        [120, 120, 120, 120, 120, 120, 0, 200][row % 8] + rng.random_range(0..4);
                }
            }
        }
        Self { kind, shape, bytes }
    }

    /// `inputs` has the shape `[width, counts[0], counts[1]]`. `experts` has a row for each token.
    fn multiply(
        &self,
        inputs: &[f32],
        counts: [usize; 2],
        experts: &[i32],
        hook: &Hook,
        threads: usize,
    ) -> Vec<f32> {
        let graph = Graph::new();
        let weights = graph.tensor(self.kind, self.shape, &self.bytes);
        let inputs =
            graph.tensor(sys::GGML_TYPE_F32, [self.shape[0], counts[0], counts[1]], inputs);
        let node = if experts.is_empty() {
            unsafe { sys::ggml_mul_mat(graph.0, weights, inputs) }
        } else {
            let experts = graph.tensor(
                sys::GGML_TYPE_I32,
                [experts.len() / counts[1], counts[1], 1],
                experts,
            );
            unsafe { sys::ggml_mul_mat_id(graph.0, weights, inputs, experts) }
        };
        graph.compute(node, Some(hook), threads)
    }

    /// Checks one column of results. The input may be off by `rounding` in each number.
    fn check(&self, matrix: usize, input: &[f32], rounding: f32, results: &[f32]) {
        let bytes = self.bytes.chunks(self.bytes.len() / self.shape[2]).nth(matrix).unwrap();
        assert_eq!(results.len(), self.shape[1]);
        for (row, (weights, &result)) in
            decode(self.kind, bytes).chunks(self.shape[0]).zip(results).enumerate()
        {
            let (mut exact, mut allowed) = (0.0, 1e-30);
            for (&weight, &number) in weights.iter().zip(input) {
                exact += f64::from(weight) * f64::from(number);
                allowed += f64::from(weight.abs()) * f64::from(2e-6 * number.abs() + rounding);
            }
            let (kind, shape) = (self.kind, self.shape);
            assert!(
                (f64::from(result) - exact).abs() <= allowed,
                "type {kind}, {shape:?}, row {row}: {result} for {exact}"
            );
        }
    }
}

/// Columns that 8 bits hold exactly, so that any slip shows. The first three are extreme.
fn exact_inputs(width: usize, count: usize, rng: &mut impl Rng) -> Vec<f32> {
    let number = |at: usize| match (at / width, at % 32) {
        (0, _) => 127.0,
        (1, _) => -127.0,
        (2, _) => 0.0,
        (_, 7) => 127.0,
        _ => f32::from(rng.random_range(-127..=127_i8)),
    };
    // Each stretch of 256 has a scale of its own.
    let scaled = |(at, number): (usize, f32)| number / (1 << (at % width / 256)) as f32;
    (0..width * count).map(number).enumerate().map(scaled).collect()
}

/// More than one tile deep, and not a whole number of them where the type allows that.
fn odd_width(kind: sys::ggml_type) -> usize {
    256 + unsafe { sys::ggml_blck_size(kind) } as usize
}

#[test]
fn every_type_matches_its_dequantised_product_with_the_same_bits_in_any_batch() {
    let (mut rng, hooks) = (crate::fuzz::rng(), hooks());
    for kind in TYPES {
        let (width, rows, columns) = (odd_width(kind.0), 41, 11);
        let weights = Matrices::random(kind, [width, rows, 1], &mut rng);
        let inputs = exact_inputs(width, columns, &mut rng);
        let all = weights.multiply(&inputs, [columns, 1], &[], &hooks[0], 1);
        for (input, results) in inputs.chunks(width).zip(all.chunks(rows)) {
            weights.check(0, input, 0.0, results);
        }
        for hook in &hooks {
            for (count, threads) in [(1, 2), (2, 1), (3, 1), (4, 1), (5, 3), (8, 1), (9, 1)] {
                let first = columns - count;
                let some =
                    weights.multiply(&inputs[first * width..], [count, 1], &[], hook, threads);
                assert!(
                    bits(&some) == bits(&all[first * rows..]),
                    "type {}, {count} columns",
                    kind.0
                );
            }
        }
    }
}

#[test]
fn unquantised_weights_give_the_same_bits_in_any_batch() {
    let mut rng = crate::fuzz::rng();
    let (width, rows, columns) = (48, 35, 6);
    let mut noise = |len| (0..len).map(|_| rng.random_range(-2.0..2.0)).collect::<Vec<f32>>();
    for kind in [sys::GGML_TYPE_F32, sys::GGML_TYPE_F16, sys::GGML_TYPE_BF16] {
        let bytes = encode(kind, &noise(width * rows));
        let (weights, inputs) =
            (Matrices { kind, shape: [width, rows, 1], bytes }, noise(width * columns));
        for hook in hooks() {
            let all = weights.multiply(&inputs, [columns, 1], &[], &hook, 2);
            for (input, results) in inputs.chunks(width).zip(all.chunks(rows)) {
                weights.check(0, input, 0.0, results);
                assert!(bits(&weights.multiply(input, [1, 1], &[], &hook, 1)) == bits(results));
            }
        }
    }
}

#[test]
fn inputs_are_rounded_to_the_nearest_of_255_steps() {
    let mut rng = crate::fuzz::rng();
    for (kind, _) in TYPES {
        let width = odd_width(kind);
        // Each row picks one input, so no error can cancel another.
        let picks = (0..width * 9).map(|at| f32::from(at % width == at / width * 35));
        let bytes = encode(kind, &picks.collect::<Vec<_>>());
        let weights = Matrices { kind, shape: [width, 9, 1], bytes };
        for largest in [1e-36, 1.0, 1e20] {
            let input: Vec<f32> = (0..width).map(|_| rng.random_range(-largest..largest)).collect();
            let results = weights.multiply(&input, [1, 1], &[], &hooks()[0], 1);
            weights.check(0, &input, largest / 254.0, &results);
        }
    }
}

#[test]
fn an_input_that_is_not_a_number_spoils_its_own_column_only() {
    let weights = Matrices::random(TYPES[0], [32, 1, 1], &mut crate::fuzz::rng());
    let mut inputs = [1.0; 64];
    inputs[5] = f32::NAN;
    let results = weights.multiply(&inputs, [2, 1], &[], &hooks()[0], 1);
    assert!(results[0].is_nan() && results[1].is_finite(), "{results:?}");
}

#[test]
fn many_columns_and_stacked_matrices_reach_their_places() {
    let mut rng = crate::fuzz::rng();
    for (matrices, counts) in [(1, [301, 1]), (1, [3, 4]), (2, [3, 4])] {
        let weights = Matrices::random(TYPES[2], [32, 3, matrices], &mut rng);
        let inputs = exact_inputs(32, counts[0] * counts[1], &mut rng);
        for hook in hooks() {
            let results = weights.multiply(&inputs, counts, &[], &hook, 3);
            for (column, (input, results)) in inputs.chunks(32).zip(results.chunks(3)).enumerate() {
                weights.check(column / counts[0] * matrices / counts[1], input, 0.0, results);
            }
        }
    }
}

#[test]
fn each_token_meets_its_own_experts() {
    let mut rng = crate::fuzz::rng();
    let (experts, tokens, rows) = ([4, 0, 0, 2, 2, 4, 4, 1], 4, 33);
    for (kind, inputs_each) in [(TYPES[4], 1), (TYPES[9], 1), (TYPES[9], 2)] {
        let width = odd_width(kind.0);
        let weights = Matrices::random(kind, [width, rows, 5], &mut rng);
        let inputs = exact_inputs(width, inputs_each * tokens, &mut rng);
        for hook in hooks() {
            let results = weights.multiply(&inputs, [inputs_each, tokens], &experts, &hook, 2);
            for (column, results) in results.chunks(rows).enumerate() {
                let input = &inputs[column * inputs_each / 2 * width..][..width];
                weights.check(experts[column] as usize, input, 0.0, results);
            }
        }
    }
}

#[test]
fn other_types_layouts_parameters_and_sources_are_left_to_ggml() {
    let (graph, hook) = (Graph::new(), &hooks()[0]);
    let inputs = graph.tensor(sys::GGML_TYPE_F32, [32, 1, 1], &[0.0_f32; 32]);
    let weights = |kind| graph.tensor(kind, [32, 4, 1], &encode(kind, &[0.0; 128]));
    let product = |weights| unsafe { sys::ggml_mul_mat(graph.0, weights, inputs) };
    let plain = || product(weights(sys::GGML_TYPE_Q8_0));
    assert!(graph.is_taken(plain(), hook));

    let (hinted, extended) = (plain(), plain());
    let every_other_row = unsafe {
        sys::ggml_mul_mat_set_hint(hinted, sys::GGML_HINT_SRC0_IS_HADAMARD);
        (*extended).src[3] = inputs;
        sys::ggml_view_2d(graph.0, weights(sys::GGML_TYPE_Q8_0), 32, 2, 68, 0)
    };
    for node in [product(weights(sys::GGML_TYPE_Q4_1)), product(every_other_row), hinted, extended]
    {
        assert!(!graph.is_taken(node, hook));
    }
}
