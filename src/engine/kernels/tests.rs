//! Holds the operation against llama.cpp's own, in a ggml graph.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

use half::f16;
use llama_cpp_sys_2 as sys;
use rand::RngExt;

use super::Hook;

#[derive(Clone, Copy, Debug)]
struct Case {
    queries: usize,
    /// The last query's position is a little before the end.
    cached: usize,
    /// Those of the queries, and those of the cache.
    heads: (usize, usize),
    /// Of a key and of a value.
    widths: (usize, usize),
    /// How far back a query sees.
    span: usize,
    cap: f32,
    alibi: f32,
    sinks: bool,
    threads: usize,
}

const PLAIN: Case = Case {
    queries: 1,
    cached: 256,
    heads: (15, 5),
    widths: (64, 64),
    span: usize::MAX,
    cap: 0.0,
    alibi: 0.0,
    sinks: false,
    threads: 2,
};

/// The results, and whether they are ours. Tensors are laid out as in llama.cpp's graphs.
fn attend(case: Case, hook: Option<&Hook>) -> (Vec<f32>, bool) {
    crate::engine::init();
    let Case { queries, cached, heads, widths, .. } = case;
    let mut rng = crate::fuzz::rng();
    let mut noise = |_| rng.random_range(-2.0..2.0);
    let mut causal = |at: usize| {
        let (position, token) = (cached - 9 - queries + at / cached, at % cached);
        if token <= position && position - token < case.span { 0.0 } else { f32::NEG_INFINITY }
    };
    unsafe {
        let mem_buffer = std::ptr::null_mut();
        let context = sys::ggml_init(sys::ggml_init_params {
            mem_size: 32 << 20,
            mem_buffer,
            no_alloc: false,
        });
        let tensor = |is_half: bool, shape: [usize; 3], number: &mut dyn FnMut(usize) -> f32| {
            let kind = if is_half { sys::GGML_TYPE_F16 } else { sys::GGML_TYPE_F32 };
            let [a, b, c] = shape.map(|count| count as i64);
            let tensor = sys::ggml_new_tensor_3d(context, kind, a, b, c);
            for at in 0..shape.iter().product() {
                let number = f16::from_f32(number(at));
                match is_half {
                    true => *(*tensor).data.cast::<f16>().add(at) = number,
                    false => *(*tensor).data.cast::<f32>().add(at) = number.into(),
                }
            }
            tensor
        };
        // llama.cpp sums 16-bit values in 16 bits, so it is given the same numbers in 32.
        let (is_half, by_head) = (hook.is_some(), |t| sys::ggml_permute(context, t, 0, 2, 1, 3));
        let q = by_head(tensor(false, [widths.0, heads.0, queries], &mut noise));
        let k = by_head(tensor(is_half, [widths.0, heads.1, cached], &mut noise));
        let v = by_head(tensor(is_half, [widths.1, heads.1, cached], &mut noise));
        let mask = tensor(true, [cached, queries, 1], &mut causal);
        let node = sys::ggml_flash_attn_ext(context, q, k, v, mask, 0.3, case.alibi, case.cap);
        if case.sinks {
            let sinks = tensor(false, [heads.0, 1, 1], &mut |head| head as f32);
            sys::ggml_flash_attn_ext_add_sinks(node, sinks);
        }
        let graph = sys::ggml_new_graph(context);
        sys::ggml_build_forward_expand(graph, node);
        hook.inspect(|hook| hook.take_over(&mut *node));
        sys::ggml_graph_compute_with_ctx(context, graph, case.threads as i32);
        let length = queries * heads.0 * widths.1;
        let results = std::slice::from_raw_parts((*node).data.cast(), length).to_vec();
        let is_ours = (*node).op == sys::GGML_OP_CUSTOM;
        sys::ggml_free(context);
        (results, is_ours)
    }
}

fn hook() -> Hook {
    Hook::new(7).expect("llama.cpp is built for AVX2 too")
}

#[test]
fn every_shape_matches_llama_cpp_and_repeats_exactly() {
    let variants = [
        PLAIN,
        Case { heads: (4, 4), widths: (80, 80), cached: 128, ..PLAIN },
        Case { heads: (7, 1), widths: (192, 128), ..PLAIN },
        Case { heads: (8, 2), span: 20, cached: 512, ..PLAIN },
        Case { cap: 5.0, ..PLAIN },
        Case { sinks: true, span: 70, ..PLAIN },
    ];
    let hook = hook();
    for variant in variants {
        for (queries, threads) in [(1, 1), (1, 7), (2, 2), (5, 3), (33, 2), (100, 3)] {
            let case = Case { queries, threads, ..variant };
            let ((ours, is_ours), (theirs, _)) = (attend(case, Some(&hook)), attend(case, None));
            let errors = ours.iter().zip(&theirs).map(|(a, b)| (a - b).abs());
            let worst = errors.max_by(f32::total_cmp).unwrap();
            assert!(is_ours && worst < 2e-4, "{case:?} is off by {worst}");
            assert!(ours == attend(case, Some(&hook)).0, "{case:?}");
        }
    }
}

#[test]
fn other_shapes_are_left_to_llama_cpp() {
    for case in [
        Case { alibi: 8.0, ..PLAIN },
        Case { widths: (72, 72), ..PLAIN },
        Case { cached: 96, ..PLAIN },
    ] {
        assert!(!attend(case, Some(&hook())).1, "{case:?}");
    }
}
