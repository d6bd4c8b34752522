//! Compares the perplexity of a text with nkeep's kernels and with llama.cpp's, for each type of weights.
//!
//! `cargo run --release --example perplexity -- F16.gguf TEXT.txt Q4_K_M Q8_0 ...`

#[path = "../tests/it/kernels/direct.rs"]
mod direct;

use std::path::Path;

use anyhow::{Result, bail, ensure};

use self::direct::{Direct, in_sequence, quantize};

const CHUNK: usize = 256;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, text, file_types @ ..] = &arguments[..] else {
        bail!("name an unquantised model, a text file, and file types such as Q4_K_M");
    };
    let (text, folder) = (std::fs::read_to_string(text)?, tempfile::tempdir()?);
    let quantized = folder.path().join("model.gguf");
    println!("type       llama.cpp      nkeep  change");
    for file_type in file_types {
        quantize(Path::new(model), &quantized, file_type)?;
        let theirs = perplexity(&quantized, &text, false)?;
        let ours = perplexity(&quantized, &text, true)?;
        let change = 100.0 * (ours / theirs - 1.0);
        println!("{file_type:9} {theirs:10.4} {ours:10.4} {change:+6.2}%");
    }
    Ok(())
}

fn perplexity(model: &Path, text: &str, with_kernels: bool) -> Result<f64> {
    let mut direct = Direct::new(model, with_kernels, nkeep::engine::default_threads())?;
    ensure!(direct.hook.is_some() == with_kernels, "the kernels do not run on this processor");
    let ids = direct.tokenize(text);
    ensure!(ids.len() > 1, "the text is too short");
    let (mut surprise, mut count) = (0.0, 0.0);
    for chunk in ids.chunks(CHUNK) {
        for (logits, &next) in direct.decode(&in_sequence(0, chunk))?.iter().zip(&chunk[1..]) {
            let chosen = logits[next as usize];
            surprise +=
                logits.iter().map(|logit| f64::from(logit - chosen).exp()).sum::<f64>().ln();
            count += 1.0;
        }
    }
    Ok((surprise / count).exp())
}
