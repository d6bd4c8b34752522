//! Why no token can be drawn.

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SampleError {
    #[error(
        "the model produced NaN or infinite logits; its file may be damaged, \
         so download it again or try another quantization"
    )]
    BrokenLogits,
    #[error("every possible token is banned; clear logit-bias or drop --ignore-eos")]
    NothingLeft,
    #[error(
        "the grammar allows no token that can be drawn here; \
         check the grammar, logit-bias and --ignore-eos"
    )]
    GrammarStuck,
}
