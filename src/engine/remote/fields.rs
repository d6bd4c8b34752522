//! The optional fields of a request, in each server's spelling.

use serde_json::{Map, Value, json};

use super::profile::Dialect;
use crate::engine::Turn;
use crate::sampling::{ALTERNATIVES, Key, Param};

/// A field that the request can do without.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: &'static str,
    pub value: Value,
    /// What the user calls it, if leaving it out changes the reply.
    pub setting: Option<&'static str>,
}

#[derive(Default)]
pub struct Fields {
    pub sent: Vec<Field>,
    /// Settings that are in use, but that the server does not have.
    pub not_applied: Vec<&'static str>,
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

fn name_in(dialect: Dialect, param: Param) -> Option<&'static str> {
    use Param::*;
    match (dialect, param) {
        (Dialect::Vllm, RepeatPenalty) => Some("repetition_penalty"),
        (Dialect::Llama, _)
        | (Dialect::Vllm, TopK | MinP)
        | (_, Temperature | TopP | FrequencyPenalty | PresencePenalty) => Some(llama_name(param)),
        _ => None,
    }
}

impl Fields {
    /// `chat` tells the chat endpoint from the one for plain text. Stop strings are not among
    /// these: a server would not say whether one of them or the model ended the reply.
    pub fn new(dialect: Dialect, turn: &Turn, seed: u64, chat: bool) -> Self {
        let (mut fields, settings) = (Self::default(), &turn.settings);
        let (llama, extended) = (dialect == Dialect::Llama, dialect != Dialect::Plain);
        for param in Param::ALL {
            let value = settings.get(param);
            let matters = settings.has_effect(param) && !param.is_off(value);
            let value = match param {
                Param::TopK if value == 0.0 && !llama => json!(-1),
                _ if param.spec().integer => json!(value as i64),
                _ => json!(value),
            };
            fields.add(name_in(dialect, param), value, matters.then_some(param.name()));
        }
        // llama-server takes 32 bits, of which all ones mean "random".
        let seed = seed % if llama { u32::MAX.into() } else { 1 << 63 };
        fields.add(Some("seed"), json!(seed), Some(Key::Seed.name()));
        if settings.get(Param::DryMultiplier) > 0.0 {
            // It refuses an empty list.
            let has_it = llama && !settings.dry_breakers.is_empty();
            let name = has_it.then_some("dry_sequence_breakers");
            fields.add(name, json!(settings.dry_breakers), Some(Key::DryBreaker.name()));
        }
        if !settings.logit_bias.is_empty() {
            let bias = settings.logit_bias.iter();
            let bias = bias.map(|(id, bias)| (id.to_string(), json!(bias.clamp(-100.0, 100.0))));
            let bias: Map<_, _> = bias.collect();
            fields.add(Some("logit_bias"), bias.into(), Some(Key::LogitBias.name()));
        }
        if turn.ignore_eos {
            fields.add(extended.then_some("ignore_eos"), json!(true), Some("ignore-eos"));
        }
        let grammar = turn.constraint.as_ref().and_then(|constraint| match constraint {
            crate::engine::Constraint::Gbnf(source) => Some(source.clone()),
            crate::engine::Constraint::JsonSchema(schema) => {
                crate::engine::grammar::from_json_schema(schema).ok()
            }
        });
        match (&grammar, dialect) {
            (None, _) => {}
            (Some(grammar), Dialect::Vllm) => {
                fields.add(
                    Some("structured_outputs"),
                    json!({"grammar": grammar}),
                    Some("grammar"),
                );
                // Its earlier name.
                fields.add(Some("guided_grammar"), json!(grammar), None);
            }
            (Some(grammar), _) => {
                fields.add(llama.then_some("grammar"), json!(grammar), Some("grammar"))
            }
        }
        if chat {
            fields.add(Some("logprobs"), json!(true), None);
            fields.add(Some("top_logprobs"), json!(ALTERNATIVES), None);
        } else {
            fields.add(Some("logprobs"), json!(ALTERNATIVES), None);
        }
        fields.add(Some("stream_options"), json!({"include_usage": true}), None);
        fields.add(llama.then_some("return_progress"), json!(true), None);
        fields
    }

    /// `name` is `None` if the server has no such field.
    pub fn add(&mut self, name: Option<&'static str>, value: Value, setting: Option<&'static str>) {
        match name {
            Some(name) => self.sent.push(Field { name, value, setting }),
            None => self.not_applied.extend(setting),
        }
    }

    /// Takes fields out of the request, and returns them.
    pub fn withdraw(&mut self, refused: impl Fn(&Field) -> bool) -> Vec<Field> {
        let withdrawn: Vec<_> = self.sent.extract_if(.., |field| refused(field)).collect();
        self.not_applied.extend(withdrawn.iter().filter_map(|field| field.setting));
        withdrawn
    }
}
