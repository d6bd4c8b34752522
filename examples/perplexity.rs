//! Compares the perplexity of a text with nkeep's kernels and with llama.cpp's, for each type of weights.
//!
//! `cargo run --release --example perplexity -- F16.gguf TEXT.txt Q4_K_M Q8_0 ...`

#[path = "../tests/it/kernels/direct.rs"]
mod direct;
#[path = "../tests/it/support/quantize.rs"]
mod quantize;

use std::path::Path;

use anyhow::{Result, bail, ensure};

use self::direct::{Direct, in_sequence};
use self::quantize::quantize;

const CHUNK: usize = 256;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, text, file_types @ ..] = &arguments[..] else {
        bail!("name an unquantised model, a text file, and file types such as Q4_K_M");
    };
    let (text, folder) = (std::fs::read_to_string(text)?, tempfile::tempdir()?);
    let quantized = folder.path().join("model.gguf");
    println!("type       llama.cpp      nkeep  change  standard error");
    for file_type in file_types {
        quantize(Path::new(model), &quantized, file_type)?;
        let theirs = surprises(&quantized, &text, false)?;
        let ours = surprises(&quantized, &text, true)?;
        let differences: Vec<_> = ours.iter().zip(&theirs).map(|(a, b)| a - b).collect();
        let error = 100.0 * standard_error(&differences);
        let (theirs, ours) = (mean(&theirs).exp(), mean(&ours).exp());
        let change = 100.0 * (ours / theirs - 1.0);
        println!("{file_type:9} {theirs:10.4} {ours:10.4} {change:+6.2}% {error:14.2}%");
    }
    Ok(())
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn standard_error(values: &[f64]) -> f64 {
    let centre = mean(values);
    let squares: Vec<_> = values.iter().map(|value| (value - centre).powi(2)).collect();
    (mean(&squares) / values.len() as f64).sqrt()
}

/// Each token's negative log-probability.
fn surprises(model: &Path, text: &str, with_kernels: bool) -> Result<Vec<f64>> {
    let mut direct = Direct::new(model, with_kernels, nkeep::engine::default_threads())?;
    ensure!(direct.hook.is_some() == with_kernels, "the kernels do not run on this processor");
    let ids = direct.tokenize(text);
    ensure!(ids.len() > 1, "the text is too short");
    let mut surprises = Vec::new();
    for chunk in ids.chunks(CHUNK) {
        for (logits, &next) in direct.decode(&in_sequence(0, chunk))?.iter().zip(&chunk[1..]) {
            let chosen = logits[next as usize];
            let odds = logits.iter().map(|logit| f64::from(logit - chosen).exp());
            surprises.push(odds.sum::<f64>().ln());
        }
    }
    Ok(surprises)
}
