//! The real hub and a real model. The expected values come from Hugging Face's `tokenizers`
//! library and from evaluating the original safetensors in 32-bit floats.

use super::llama;
use super::machine::Machine;
use crate::support::{real_model, tool_model, vision_model};

#[test]
fn the_import_tokenizes_as_the_original_does() {
    let model = llama::load(&real_model());
    assert_eq!(
        llama::tokenize(&model, "Hello, world! It's 12345.67\n\n\tfn main() {}"),
        [
            19556, 28, 905, 17, 657, 506, 216, 33, 34, 35, 36, 37, 30, 38, 39, 1116, 197, 7853,
            1085, 1000, 4548
        ]
    );
    assert_eq!(
        llama::tokenize(&model, "naïve 日本語 🦀  x"),
        [3546, 46494, 17097, 241, 115, 40993, 179, 120, 248, 15107, 116, 218, 216, 1792]
    );
    assert_eq!(llama::tokenize(&model, "<|im_end|>"), [model.vocab().eos().0]);
    assert!(model.meta_val_str("tokenizer.chat_template").unwrap().contains("<|im_start|>"));
}

#[test]
fn the_import_answers_as_the_original_does() {
    let model = llama::load(&real_model());
    let question =
        "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n";
    let asked = llama::tokenize(&model, question).len();
    let tokens = llama::tokenize(&model, &format!("{question}The capital of France is Paris."));
    let logits = llama::logits(&model, &tokens);

    let greedy: Vec<i32> =
        logits[asked - 1..tokens.len() - 1].iter().map(|row| likeliest(row)).collect();
    assert_eq!(greedy, tokens[asked..]);
    for (token, original) in [(7042, 16.94), (657, 16.34), (2, 14.8), (669, 13.95)] {
        let logit = logits[tokens.len() - 1][token];
        assert!((logit - original).abs() < 1.0, "token {token} has {logit}, not {original}");
    }
}

#[test]
fn granite_and_smolvlm_import_and_know_a_capital() {
    let granite = "<|start_of_role|>user<|end_of_role|>What is the capital of France?<|end_of_text|>\n\
                   <|start_of_role|>assistant<|end_of_role|>The capital of France is";
    let smolvlm = "<|im_start|>User: What is the capital of France?<end_of_utterance>\n\
                   Assistant: The capital of France is";
    for (path, prompt) in [(tool_model(), granite), (vision_model(), smolvlm)] {
        let model = llama::load(&path);
        let logits = llama::logits(&model, &llama::tokenize(&model, prompt));
        assert_eq!([likeliest(&logits[logits.len() - 1])], *llama::tokenize(&model, " Paris"));
    }
}

#[test]
fn smolvlm_comes_with_its_projector() {
    let (library, model) = (Machine::offline().library(), vision_model());
    let projector = library.projector(&model).unwrap();
    assert_eq!(projector, model.with_file_name("mmproj-SmolVLM-256M-Instruct-Q8_0.gguf"));
    assert_eq!(library.projector(&tool_model()), None);
}

fn likeliest(logits: &[f32]) -> i32 {
    (0..).zip(logits).max_by(|a, b| a.1.total_cmp(b.1)).unwrap().0
}
