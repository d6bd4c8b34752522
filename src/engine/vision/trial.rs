//! Tries a projector in a child process before this one loads it. llama.cpp trusts the header,
//! and aborts or faults on many a wrong value in it.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context as _, Result, bail};

use crate::child;
use crate::engine::llama::model::Model;
use crate::engine::llama::projector::{Chunk, Projector, ProjectorSetup};
use crate::engine::llama::weights::WeightParams;

/// The first argument, which no subcommand or flag can be.
const ARGUMENT: &str = "--internal-try-projector";
/// Beside the weights, for the largest encoder's buffers.
const SPARE_MEMORY: u64 = 6 << 30;
/// A photo is cut into tiles, which takes other keys of the header than a small image does.
const PHOTO: (u32, u32) = (1600, 1200);
const SMALL: (u32, u32) = (96, 64);
/// The whole graph is built before the first. This many matrix products reach the first layer.
const PRODUCTS: usize = 3;

/// Another program that embeds the engine would not know the child's arguments.
static CAN_BE_CHILD: AtomicBool = AtomicBool::new(false);

/// `None` unless this process was started to try a projector. Only a program that starts with
/// this call has its projectors tried.
pub fn try_projector_if_asked() -> Option<ExitCode> {
    CAN_BE_CHILD.store(true, Ordering::Relaxed);
    let mut arguments = child::arguments_after(ARGUMENT)?;
    let (path, model) = (PathBuf::from(arguments.next()?), PathBuf::from(arguments.next()?));
    let setup = serde_json::from_str(arguments.next()?.to_str()?).ok()?;
    child::limit_resources(path.metadata().map_or(0, |file| file.len()) + SPARE_MEMORY);
    let outcome = begin_encoding(&path, &model, setup).inspect_err(|error| print!("{error:#}"));
    Some(if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub fn check(path: &Path, model: &Model, setup: ProjectorSetup) -> Result<()> {
    if !CAN_BE_CHILD.load(Ordering::Relaxed) {
        return Ok(());
    }
    let setup = serde_json::to_string(&setup)?;
    let run = |program| {
        let mut command = Command::new(program);
        command.arg(ARGUMENT).arg(path).arg(&model.path).arg(setup);
        // On an abort ggml would start a debugger.
        command.env("GGML_NO_BACKTRACE", "1").output()
    };
    let ran =
        child::this_program().and_then(run).context("cannot start the process that tries it")?;
    if ran.status.success() {
        return Ok(());
    }
    let stderr = String::from_utf8_lossy(&ran.stderr);
    tracing::warn!(status = %ran.status, %stderr, "the projector failed its trial");
    match String::from_utf8_lossy(&ran.stdout).trim() {
        "" => bail!("it is damaged, and would crash llama.cpp"),
        reason => bail!("{reason}"),
    }
}

#[allow(unsafe_code)]
fn begin_encoding(path: &Path, model: &Path, setup: ProjectorSetup) -> Result<()> {
    let model = Model::load(model, &WeightParams::vocabulary_only()?, |_| true)?;
    Projector::check_weight_types(path)?;
    // SAFETY: the projector is dropped before the model.
    let projector = unsafe { Projector::load(path, &model, setup) }?;
    projector.cut(PHOTO, None)?;
    let pixels = vec![0; (3 * SMALL.0 * SMALL.1) as usize];
    let piece = projector.cut(SMALL, Some(&pixels))?.into_iter().find_map(|chunk| match chunk {
        Chunk::Piece(piece) => Some(piece),
        Chunk::Markers(_) => None,
    });
    let mut steps = 1..PRODUCTS;
    let piece = piece.context("it makes nothing of an image")?;
    projector.encode(&piece, Box::new(move |_| steps.next().is_some())).map(drop)
}
