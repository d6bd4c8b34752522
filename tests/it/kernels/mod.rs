//! nkeep's own CPU kernels, in a real graph.
#![cfg(target_arch = "x86_64")]

pub mod direct;

use std::path::{Path, PathBuf};

use nkeep::engine::kernels::Runs;

use self::direct::{Direct, in_sequence};
use crate::support::binary::Home;
use crate::support::quantize::quantize;
use crate::support::{Kind, fixture};

const TEXT: &str = "Order matters in a sum of floats, so the kernels fix it.";

fn quantized(home: &Home, kind: Kind, file_type: &str) -> PathBuf {
    let path = home.path().join(format!("{}-{file_type}.gguf", kind.name()));
    quantize(&fixture(kind), &path, file_type).unwrap();
    path
}

/// The logits after each token of [`TEXT`], in batches of `batch`. With `company`, each of them is
/// followed by a token of another sequence.
fn logits(
    model: &Path,
    with_kernels: bool,
    threads: usize,
    batch: usize,
    company: bool,
) -> Vec<f32> {
    let mut direct = Direct::new(model, with_kernels, threads).unwrap();
    let ids = direct.tokenize(TEXT);
    let others = in_sequence(1, &ids.iter().map(|id| id / 2).collect::<Vec<_>>());
    let pairs = in_sequence(0, &ids).into_iter().zip(others).flat_map(<[_; 2]>::from);
    let tokens: Vec<_> = pairs.filter(|token| company || token.sequence == 0).collect();
    let mut all = Vec::new();
    for batch in tokens.chunks(batch) {
        let rows = batch.iter().zip(direct.decode(batch).unwrap());
        all.extend(rows.filter(|(token, _)| token.sequence == 0).flat_map(|(_, row)| row));
    }
    all
}

#[test]
fn the_engine_uses_the_kernels_unless_they_are_turned_off() {
    for (flags, expected) in [
        ("", [true, true]),
        ("--cache-type-k q8_0 --cache-type-v q8_0", [true, true]),
        ("--flash-attn off", [true, false]),
        ("--kernels off", [false, false]),
    ] {
        let home = Home::new();
        let model = quantized(&home, Kind::Plain, "Q4_0");
        let mut command = home.command(&["ask", "-n", "2", "-t", "1", "hi"]);
        command.arg("-m").arg(model).args(flags.split_whitespace()).env("NKEEP_LOG", "debug");
        let output = command.stdin(std::process::Stdio::null()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let log = home.files().into_iter().find(|file| file.ends_with("nkeep.log")).unwrap();
        let log = std::fs::read_to_string(log).unwrap();
        let used = ["products", "attention"]
            .map(|name| log.contains(&format!("kernels compute the {name}")));
        assert_eq!(used, expected, "`{flags}`: {log}");
    }
}

#[test]
fn the_hook_computes_every_product_and_attention_also_in_a_reused_graph() {
    let home = Home::new();
    let mut direct = Direct::new(&quantized(&home, Kind::Plain, "Q8_0"), true, 2).unwrap();
    for token in in_sequence(0, &[1, 300, 301]) {
        direct.decode(&[token]).unwrap();
    }
    let hook = direct.hook.as_ref().unwrap();
    // Each of two layers has seven products, and the output has one.
    assert_eq!(hook.runs(), Runs { products: 3 * 15, attention: 3 * 2 });
    assert!(hook.covers_graph());
}

#[test]
fn a_type_without_a_kernel_stays_with_llama_cpp() {
    let home = Home::new();
    let mut direct = Direct::new(&quantized(&home, Kind::Plain, "Q4_1"), true, 1).unwrap();
    direct.decode(&in_sequence(0, &[1])).unwrap();
    assert!(!direct.hook.as_ref().unwrap().covers_graph());
}

#[test]
fn logits_are_llama_cpps_and_have_the_same_bits_for_any_threads_batches_and_company() {
    let home = Home::new();
    // Rounding the inputs of a product to 8 bits magnifies any difference before it.
    for (model, tolerance) in [
        (fixture(Kind::Plain), 0.02),
        (fixture(Kind::Sliding), 0.02),
        (quantized(&home, Kind::Plain, "Q8_0"), 0.3),
        (quantized(&home, Kind::Plain, "IQ4_NL"), 0.3),
    ] {
        let ours = logits(&model, true, 1, 512, false);
        let theirs = logits(&model, false, 1, 512, false);
        let worst =
            ours.iter().zip(theirs).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap();
        assert!(worst < tolerance, "{model:?} is off by {worst}");
        for (threads, batch, company) in [(1, 1, false), (3, 19, false), (2, 7, true)] {
            let again = logits(&model, true, threads, batch, company);
            assert!(again == ours, "{model:?} with {threads} threads and batches of {batch}");
        }
    }
}

#[test]
fn logits_have_the_same_bits_when_cells_are_reused_out_of_order() {
    let model = fixture(Kind::Plain);
    let mut direct = Direct::new(&model, true, 2).unwrap();
    let tokens = in_sequence(0, &direct.tokenize(TEXT));
    let (first, second) = tokens.split_at(20);
    // Another sequence takes the first cells, and gives them up halfway through this one.
    direct.decode(&in_sequence(1, &[300; 150])).unwrap();
    let mut reused = direct.decode(first).unwrap().concat();
    direct.decode(&in_sequence(1, &[300])).unwrap();
    reused.extend(direct.decode(second).unwrap().concat());
    assert!(reused == logits(&model, true, 1, 512, false));
}
