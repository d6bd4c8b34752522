//! The kinds of server, and what each calls the sampling parameters.

use crate::sampling::Param;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Llama,
    Vllm,
    /// Only what OpenAI's own API has.
    Plain,
}

impl Dialect {
    /// `None` if the server has no such field.
    pub fn name_of(self, param: Param) -> Option<&'static str> {
        use Param::*;
        match (self, param) {
            (Self::Vllm, RepeatPenalty) => Some("repetition_penalty"),
            (Self::Llama, _)
            | (Self::Vllm, TopK | MinP)
            | (_, Temperature | TopP | FrequencyPenalty | PresencePenalty) => {
                Some(llama_name(param))
            }
            _ => None,
        }
    }
}

pub fn llama_name(param: Param) -> &'static str {
    match param {
        Param::Temperature => "temperature",
        Param::TopK => "top_k",
        Param::TopP => "top_p",
        Param::MinP => "min_p",
        Param::RepeatPenalty => "repeat_penalty",
        Param::RepeatLastN => "repeat_last_n",
        Param::FrequencyPenalty => "frequency_penalty",
        Param::PresencePenalty => "presence_penalty",
        Param::DryMultiplier => "dry_multiplier",
        Param::DryBase => "dry_base",
        Param::DryAllowedLength => "dry_allowed_length",
        Param::DryLastN => "dry_penalty_last_n",
        Param::TopNSigma => "top_n_sigma",
        Param::Typical => "typical_p",
        Param::XtcProbability => "xtc_probability",
        Param::XtcThreshold => "xtc_threshold",
        Param::DynatempRange => "dynatemp_range",
        Param::DynatempExponent => "dynatemp_exponent",
        Param::Mirostat => "mirostat",
        Param::MirostatTarget => "mirostat_tau",
        Param::MirostatRate => "mirostat_eta",
    }
}
