//! The real hub and a real model.

use super::llama;
use crate::support::real_model;

const QUESTION: &str =
    "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n";

#[test]
fn the_import_answers_a_question_and_ends_its_turn() {
    let model = llama::load(&real_model());
    let asked = llama::tokenize(&model, QUESTION).len();
    let tokens =
        llama::tokenize(&model, &format!("{QUESTION}The capital of France is Paris.<|im_end|>"));
    let likeliest = |row: &Vec<f32>| (0..).zip(row).max_by(|a, b| a.1.total_cmp(b.1)).unwrap().0;
    let greedy: Vec<i32> = llama::logits(&model, &tokens).iter().map(likeliest).collect();
    assert_eq!(greedy[asked - 1..tokens.len() - 1], tokens[asked..]);
    assert_eq!(tokens.last(), Some(&model.vocab().eos().0));
    assert!(model.meta_val_str("tokenizer.chat_template").unwrap().contains("<|im_start|>"));
}
