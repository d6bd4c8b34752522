//! Times the encoding of an image in nkeep's binary, beside mtmd's own with its defaults.
//!
//! Usage: `make bench BENCH=images ARGS='MODEL PROJECTOR IMAGE THREADS'`

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::mtmd::{
    MtmdBitmap, MtmdContext, MtmdContextParams, MtmdInputChunkType, MtmdInputText,
    mtmd_default_marker,
};
use nkeep::config::Paths;
use nkeep::{engine, logging, picture};

const ROUNDS: usize = 3;

struct Setup<'a> {
    model: &'a str,
    projector: &'a str,
    image: &'a str,
    threads: &'a str,
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    let [model, projector, image, threads] = &arguments[..] else {
        bail!("usage: images MODEL PROJECTOR IMAGE THREADS");
    };
    let setup = Setup { model, projector, image, threads };
    println!("| Round | Pieces | mtmd, s | nkeep, s | Speed |\n|---|---|---|---|---|");
    for round in 1..=ROUNDS {
        let (stock, ours) = (setup.stock()?, setup.ours()?);
        let pieces = stock.len();
        ensure!(ours.len() == pieces, "nkeep scaled the image down; give a smaller one");
        let [stock, ours] = [stock, ours].map(|seconds| seconds.iter().sum::<f64>());
        println!("| {round} | {pieces} | {stock:.2} | {ours:.2} | {:.2}× |", stock / ours);
    }
    Ok(())
}

impl Setup<'_> {
    /// The seconds for each piece.
    fn stock(&self) -> Result<Vec<f64>> {
        let defaults = LlamaModelParams::default();
        let model = LlamaModel::load_from_file(engine::init(), Path::new(self.model), &defaults)?;
        let params = MtmdContextParams { n_threads: self.threads.parse()?, ..Default::default() };
        let mut mtmd = MtmdContext::init_from_file(self.projector, &model, &params)?;
        let pixels = picture::decode(&std::fs::read(self.image)?)?;
        let bitmap = MtmdBitmap::from_image_data(pixels.width(), pixels.height(), &pixels)?;
        let text = mtmd_default_marker().into();
        let input = MtmdInputText { text, add_special: false, parse_special: false };
        let chunks = mtmd.tokenize(input, &[&bitmap])?;
        let chunks = (0..chunks.len()).filter_map(|index| chunks.get(index));
        let pieces = chunks.filter(|chunk| chunk.chunk_type() == MtmdInputChunkType::Image);
        let time = |piece| {
            let started = Instant::now();
            mtmd.encode_chunk(&piece)?;
            Ok(started.elapsed().as_secs_f64())
        };
        pieces.map(time).collect()
    }

    /// The same, from nkeep's log.
    fn ours(&self) -> Result<Vec<f64>> {
        let home = tempfile::tempdir()?;
        let mut ask = Command::new(env!("CARGO_BIN_EXE_nkeep"));
        ask.args(["ask", "-n", "1", "-m", self.model, "--mmproj", self.projector]);
        ask.args(["--image", self.image, "-t", self.threads, "Describe it."]);
        ask.env("NKEEP_HOME", home.path()).env("NKEEP_LOG", "info");
        ensure!(ask.stdin(Stdio::null()).stdout(Stdio::null()).status()?.success(), "nkeep failed");
        let log = std::fs::read_to_string(logging::path(&Paths::under(home.path()).cache))?;
        let seconds = |line: &str| {
            let (_, millis) = line.split_once("millis=").context("the log has no time")?;
            Ok(millis.parse::<f64>()? / 1000.0)
        };
        log.lines().filter(|line| line.contains("encoded a piece")).map(seconds).collect()
    }
}
