//! Whether a listed model fits.

use std::fs::File;

use nkeep::models::gguf::Value;
use nkeep::models::{Capacity, Fit, Listed, memory_warning};

use super::machine::{Machine, header};

const GIB: u64 = 1 << 30;

/// 32 layers with heads 128 wide, in a file of 4 GiB.
fn model(kv_heads: Value) -> Listed {
    let shape = [("block_count", 32), ("embedding_length", 4096), ("attention.head_count", 32)];
    let mut shape = Vec::from(shape.map(|(key, number)| (key, Value::U32(number))));
    shape.push(("attention.head_count_kv", kv_heads));
    let machine = Machine::offline();
    machine.write("models/m-Q4_0.gguf", header("llama", shape, &[]));
    Listed { size: 4 * GIB, ..machine.library().list().remove(0) }
}

#[test]
fn the_kv_cache_counts_at_the_window_that_loading_would_use() {
    let (plain, grouped) = (model(Value::U32(32)), model(Value::U32(4)));
    let hybrid = model(Value::I32s([0, 0, 0, 16].repeat(8)));
    let sizes = [&plain, &grouped, &hybrid].map(|model| model.kv_cache.bytes(4096));
    assert_eq!(sizes, [2 * GIB, GIB / 4, GIB / 4]);

    let gpu = Capacity { gpu: 6 * GIB, ram: Some(16 * GIB), window: None };
    assert_eq!([gpu.fit_of(&plain), gpu.fit_of(&grouped)], [Fit::Split, Fit::Gpu]);
    assert_eq!(Capacity { window: Some(32_768), ..gpu }.fit_of(&grouped), Fit::Split);
    let cpu = Capacity { gpu: 0, ram: Some(7 * GIB), window: None };
    assert_eq!([cpu.fit_of(&plain), cpu.fit_of(&grouped)], [Fit::TooBig, Fit::Ram]);
}

#[test]
fn loading_warns_of_just_the_models_that_the_list_calls_too_big() {
    let machine = Machine::offline();
    machine.write("models/split-00001-of-00002.gguf", header("llama", Vec::new(), &[]));
    let rest = machine.write("models/split-00002-of-00002.gguf", "");
    let here = Capacity::probe(0);
    let room = here.gpu + here.ram.unwrap();
    for (size, is_too_big) in [(0, false), (room, true)] {
        File::create(&rest).unwrap().set_len(size).unwrap();
        let model = machine.library().list().remove(0);
        assert_eq!(here.fit_of(&model) == Fit::TooBig, is_too_big);
        assert_eq!(memory_warning(&model.path).is_some(), is_too_big);
    }
}
