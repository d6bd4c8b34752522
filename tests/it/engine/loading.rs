//! Bad models and settings are refused with a reason, not an abort.

use std::fs;

use nkeep::engine::{EngineOptions, SnapshotOptions, Turn};

use super::rig::{Rig, asking, options};
use crate::support::{Kind, fixture};

fn refusal(bytes: &[u8], options: EngineOptions) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let reason = Rig::load(file.path(), options, SnapshotOptions::default()).err().unwrap();
    assert!(!reason.contains('\n'), "{reason}");
    reason
}

/// The plain fixture with each `from` overwritten by `to`, which is as long.
fn patched(from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut bytes = fs::read(fixture(Kind::Plain)).unwrap();
    while let Some(at) = bytes.windows(from.len()).position(|window| window == from) {
        bytes[at..at + to.len()].copy_from_slice(to);
    }
    bytes
}

#[test]
fn a_file_that_is_no_usable_model_is_refused_by_name() {
    let whole = fs::read(fixture(Kind::Plain)).unwrap();
    for (bytes, expected) in [
        (&b""[..], "not a GGUF file"),
        (b"<html>", "not a GGUF file"),
        (&whole[..100], "truncated"),
        (&whole[..whole.len() - 1000], "truncated"),
        (&patched(b"llama", b"lemur"), "unknown model architecture: 'lemur'"),
    ] {
        let reason = refusal(bytes, options(64));
        assert!(reason.contains(expected), "{reason}");
    }
    assert!(refusal(&whole, options(3)).contains("give 64 to"));
}

#[test]
fn a_model_without_a_template_says_so_and_still_continues_text() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, patched(b"tokenizer.chat_template", b"tokenizer.chat_templatE")).unwrap();
    let rig = Rig::new(file.path(), options(64));
    let short = || Turn { limit: Some(2), ignore_eos: true, ..Turn::default() };
    assert!(rig.steer(&mut asking("Hi"), short(), |_| {}).unwrap_err().contains("--raw"));
    let mut raw = asking("Hi");
    raw.raw = true;
    assert_eq!(rig.reply(&mut raw, short()).stats.generated_tokens, 2);
}

#[test]
fn broken_weights_give_an_error_and_no_text() {
    // The norms are the only weights that are all exactly one.
    let ones = 1_f32.to_le_bytes().repeat(64);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, patched(&ones, &f32::NAN.to_le_bytes().repeat(64))).unwrap();
    let mut conversation = asking("Hi");
    let reason = Rig::new(file.path(), options(64))
        .steer(&mut conversation, Turn::default(), |_| {})
        .unwrap_err();
    assert!(reason.contains("NaN") && conversation.messages[1].text.is_empty(), "{reason}");
}
