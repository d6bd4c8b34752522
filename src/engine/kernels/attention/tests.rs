//! Holds the attention against llama.cpp's own, in a ggml graph.
#![allow(clippy::undocumented_unsafe_blocks)]

use std::ops::Range;

use llama_cpp_sys_2 as sys;
use rand::RngExt;

use crate::engine::kernels::Hook;
use crate::engine::kernels::tensor::Tensor;
use crate::engine::kernels::testing::{Graph, bits, decode, encode, hooks};

#[derive(Clone, Copy, Debug)]
struct Case {
    /// The sequence's length. Its last tokens are the queries.
    tokens: usize,
    queries: usize,
    /// Those of the queries, and those of the cache.
    heads: (usize, usize),
    /// Of a key and of a value.
    widths: (usize, usize),
    cache_type: sys::ggml_type,
    /// How far back a query sees.
    span: usize,
    scale: f32,
    softcap: f32,
    alibi: f32,
    sinks: bool,
}

const PLAIN: Case = Case {
    tokens: 90,
    queries: 5,
    heads: (6, 2),
    widths: (32, 32),
    cache_type: sys::GGML_TYPE_F16,
    span: usize::MAX,
    scale: 0.3,
    softcap: 0.0,
    alibi: 0.0,
    sinks: false,
};

/// Where the sequence lies in the cache: its first cell, and the distance to each next one, which
/// wraps around as in a ring.
type Placement = (usize, usize);
const PACKED: Placement = (0, 1);

/// The numbers of one sequence.
struct Sequence {
    case: Case,
    queries: Vec<f32>,
    keys: Vec<u8>,
    values: Vec<u8>,
}

impl Sequence {
    fn new(case: Case) -> Self {
        let mut rng = crate::fuzz::rng();
        let mut noise = |len| (0..len).map(|_| rng.random_range(-2.0..2.0)).collect::<Vec<f32>>();
        let queries = noise(case.queries * case.heads.0 * case.widths.0);
        let mut cache = |width| encode(case.cache_type, &noise(case.tokens * case.heads.1 * width));
        Self { case, queries, keys: cache(case.widths.0), values: cache(case.widths.1) }
    }

    /// Laid out as in llama.cpp's graphs. With `stranger`, a last query sees only the other cells.
    /// `widened` gives the cache as floats, since llama.cpp sums 16-bit values in 16 bits.
    fn node(
        &self,
        graph: &Graph,
        queries: Range<usize>,
        (first, step): Placement,
        stranger: bool,
        widened: bool,
    ) -> *mut Tensor {
        let Case { tokens, heads, widths, cache_type, .. } = self.case;
        let cells = (tokens * step).next_multiple_of(64);
        let cell = |token| (first + token * step) % (tokens * step);
        let by_head = |tensor| unsafe { sys::ggml_permute(graph.0, tensor, 0, 2, 1, 3) };
        let cache = |bytes: &[u8], width| {
            let (len, shape) = (bytes.len() / tokens, [width, heads.1, cells]);
            let mut all = bytes[..len].repeat(cells);
            for (token, row) in bytes.chunks(len).enumerate() {
                all[cell(token) * len..][..len].copy_from_slice(row);
            }
            by_head(match widened {
                true => graph.tensor(sys::GGML_TYPE_F32, shape, &decode(cache_type, &all)),
                false => graph.tensor(cache_type, shape, &all),
            })
        };
        let count = queries.len() + usize::from(stranger);
        let mut mask = vec![f32::NEG_INFINITY; count * cells];
        for (row, query) in mask.chunks_mut(cells).zip(queries.clone()) {
            let end = tokens - self.case.queries + query + 1;
            (end.saturating_sub(self.case.span)..end).for_each(|token| row[cell(token)] = 0.0);
        }
        let len = heads.0 * widths.0;
        let mut numbers = self.queries[queries.start * len..queries.end * len].to_vec();
        if stranger {
            numbers.extend_from_within(..len);
            (0..tokens).for_each(|token| {
                mask[queries.len() * cells + (cell(token) + 1) % (tokens * step)] = 0.0
            });
        }
        let q = by_head(graph.tensor(sys::GGML_TYPE_F32, [widths.0, heads.0, count], &numbers));
        let (k, v) = (cache(&self.keys, widths.0), cache(&self.values, widths.1));
        let mask =
            graph.tensor(sys::GGML_TYPE_F16, [cells, count, 1], &encode(sys::GGML_TYPE_F16, &mask));
        let Case { scale, alibi, softcap, .. } = self.case;
        let node =
            unsafe { sys::ggml_flash_attn_ext(graph.0, q, k, v, mask, scale, alibi, softcap) };
        if self.case.sinks {
            let sinks: Vec<f32> = (0..heads.0).map(|head| 3.0 * head as f32).collect();
            let sinks = graph.tensor(sys::GGML_TYPE_F32, [heads.0, 1, 1], &sinks);
            unsafe { sys::ggml_flash_attn_ext_add_sinks(node, sinks) };
        }
        node
    }

    fn attend(
        &self,
        queries: Range<usize>,
        placement: Placement,
        hook: Option<&Hook>,
        threads: usize,
    ) -> Vec<f32> {
        let graph = Graph::new();
        let node = self.node(&graph, queries, placement, placement.1 > 1, hook.is_none());
        graph.compute(node, hook, threads)
    }
}

fn assert_close(ours: &[f32], theirs: &[f32], case: Case) {
    let errors = ours.iter().zip(theirs).map(|(a, b)| (a - b).abs());
    let worst = errors.max_by(f32::total_cmp).unwrap();
    assert!(ours.len() == theirs.len() && worst < 2e-4, "{case:?} is off by {worst}");
}

#[test]
fn every_shape_matches_llama_cpp() {
    for case in [
        PLAIN,
        Case { heads: (2, 2), widths: (80, 80), queries: 1, ..PLAIN },
        Case { heads: (7, 1), widths: (192, 128), queries: 1, ..PLAIN },
        Case { heads: (4, 2), span: 20, queries: 1, ..PLAIN },
        Case { heads: (5, 1), tokens: 40, queries: 40, ..PLAIN },
        Case { cache_type: sys::GGML_TYPE_Q8_0, widths: (64, 96), ..PLAIN },
        Case { cache_type: sys::GGML_TYPE_Q8_0, widths: (96, 64), queries: 1, ..PLAIN },
        Case { heads: (2, 2), widths: (48, 64), queries: 1, ..PLAIN },
        Case { heads: (4, 1), widths: (32, 64), queries: 1, ..PLAIN },
        Case { softcap: 5.0, ..PLAIN },
        Case { scale: 4.0, ..PLAIN },
        Case { sinks: true, span: 70, ..PLAIN },
    ] {
        let sequence = Sequence::new(case);
        for placement in [PACKED, (70, 3)] {
            let theirs = sequence.attend(0..case.queries, placement, None, 1);
            for hook in hooks() {
                assert_close(
                    &sequence.attend(0..case.queries, placement, Some(&hook), 2),
                    &theirs,
                    case,
                );
            }
        }
    }
}

#[test]
fn bits_do_not_depend_on_threads_batches_instructions_or_where_cells_lie() {
    // The queries cross from two segments to three, or see a sliding window of two.
    let long = Case { tokens: 966, queries: 18, heads: (2, 1), widths: (16, 64), ..PLAIN };
    for case in [long, Case { span: 600, sinks: true, ..long }] {
        let (sequence, hooks) = (Sequence::new(case), hooks());
        let all = sequence.attend(0..18, PACKED, Some(&hooks[0]), 1);
        assert_close(&all, &sequence.attend(0..18, PACKED, None, 1), case);
        let len = all.len() / 18;
        for hook in &hooks {
            for (queries, placement, threads) in
                [(17..18, PACKED, 5), (3..4, (777, 2), 1), (10..14, (2500, 3), 3)]
            {
                let some = sequence.attend(queries.clone(), placement, Some(hook), threads);
                let expected = &all[queries.start * len..queries.end * len];
                assert!(bits(&some[..expected.len()]) == bits(expected), "{case:?}, {queries:?}");
            }
        }
    }
}

#[test]
fn a_query_that_sees_nothing_gives_zeros() {
    let results =
        Sequence::new(Case { span: 0, ..PLAIN }).attend(0..2, PACKED, Some(&hooks()[0]), 2);
    assert_eq!(results, [0.0; 2 * 6 * 32]);
}

#[test]
fn other_shapes_and_parameters_are_left_to_llama_cpp() {
    let (graph, hook) = (Graph::new(), &hooks()[0]);
    let node = |case| Sequence::new(case).node(&graph, 0..1, PACKED, false, false);
    let unknown = node(PLAIN);
    unsafe { (*unknown).op_params[5] = 1 };
    for node in [
        node(Case { alibi: 8.0, ..PLAIN }),
        node(Case { widths: (72, 72), ..PLAIN }),
        node(Case { cache_type: sys::GGML_TYPE_Q4_0, ..PLAIN }),
        unknown,
    ] {
        assert!(!graph.is_taken(node, hook));
    }
}
