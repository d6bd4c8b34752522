//! Finding and downloading the projector that goes with a model.

use nkeep::models::gguf::Value;

use super::hub::{Hub, REPO};
use super::machine::{Machine, header, spec};

pub fn model(width: u32) -> Vec<u8> {
    header("llama", vec![("embedding_length", Value::U32(width))], &[])
}

pub fn projector(width: u32) -> Vec<u8> {
    let keys =
        vec![("projector_type", "gemma3".into()), ("vision.projection_dim", Value::U32(width))];
    header("clip", keys, &[])
}

#[test]
fn one_projector_is_downloaded_with_the_model_and_removed_with_it() {
    let hub = Hub::serving([
        ("Q4_K_M/m-Q4_K_M.gguf", model(64)),
        ("mmproj-F16.gguf", projector(64)),
        ("mmproj-F32.gguf", vec![1]),
    ]);
    let machine = Machine::using(&hub);
    let found = machine.library().projector(&machine.resolve(REPO).path).unwrap();
    assert!(found.ends_with("mmproj-F16.gguf") && hub.fetches("F32.gguf").is_empty());
    machine.library().remove(&spec(REPO)).unwrap();
    assert!(!found.exists());
}

#[test]
fn a_projector_of_another_width_is_left_alone() {
    let machine = Machine::offline();
    let beside = machine.write("models/mmproj.gguf", projector(64));
    let library = machine.library();
    assert_eq!(library.projector(&machine.write("models/a.gguf", model(64))), Some(beside));
    assert_eq!(library.projector(&machine.write("models/b.gguf", model(96))), None);
}
