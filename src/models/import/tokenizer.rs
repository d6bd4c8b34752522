//! Carries over a byte-level BPE tokenizer, its special tokens and the chat template.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value as Json;

use super::config::Config;
use super::unsupported::{Unsupported, require};
use crate::models::disk;
use crate::models::gguf::{Header, Value};

const LLAMA3_SPLIT: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN2_SPLIT: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// llama.cpp's token types.
const NORMAL: i32 = 1;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
const UNUSED: i32 = 5;

/// `tokenizer.json`.
#[derive(Deserialize)]
struct Tokenizer {
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    #[serde(default)]
    normalizer: Json,
    #[serde(default)]
    pre_tokenizer: Json,
    #[serde(default)]
    post_processor: Json,
    model: Json,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AddedToken {
    id: u32,
    content: String,
    special: bool,
    lstrip: bool,
    rstrip: bool,
    single_word: bool,
}

pub fn describe(
    folder: &Path,
    config: &Config,
    reply_ends: &Json,
    header: &mut Header,
) -> Result<()> {
    let path = folder.join("tokenizer.json");
    require(path.exists(), || "it has no tokenizer.json".into())?;
    let mut tokenizer: Tokenizer = disk::read_json(&path)?;
    let settings: Json = disk::read_json_or_default(&folder.join("tokenizer_config.json"))?;
    // Tokens added in fine-tuning may be listed only here.
    for (id, token) in settings["added_tokens_decoder"].as_object().into_iter().flatten() {
        let token = AddedToken::deserialize(token).ok().zip(id.parse().ok());
        let (token, id) = token.context("its tokenizer_config.json lists a broken token")?;
        tokenizer.added_tokens.push(AddedToken { id, ..token });
    }

    header.set("tokenizer.ggml.model", "gpt2");
    header.set("tokenizer.ggml.pre", tokenizer.identify()?);
    let (tokens, types) = tokenizer.vocabulary(config.vocab_size)?;
    let ids: HashMap<&str, u32> = tokens.iter().map(String::as_str).zip(0..).collect();
    ensure!(ids.len() == tokens.len(), "its tokenizer.json gives one token two ids");

    let names: Json = disk::read_json_or_default(&folder.join("special_tokens_map.json"))?;
    let named = |key: &str| {
        let text = [&settings[key], &names[key]]
            .into_iter()
            .find_map(|token| token.as_str().or(token["content"].as_str()));
        ids.get(text?).copied()
    };
    let numbered = |json: &Json| -> Vec<u32> {
        let list = json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice);
        let numbers = list.iter().filter_map(|id| u32::deserialize(id).ok());
        numbers.filter(|&id| id < config.vocab_size).collect()
    };
    let (before, after) = tokenizer.framing();
    let framing_id = |text: Option<&str>| ids.get(text?).copied();
    let bos = framing_id(before)
        .or_else(|| named("bos_token"))
        .or(numbered(&config.bos_token_id).first().copied());
    let mut ends = Vec::from_iter(named("eos_token"));
    for id in [numbered(reply_ends), numbered(&config.eos_token_id)].concat() {
        if !ends.contains(&id) {
            ends.push(id);
        }
    }
    // llama.cpp stops on three keys, and without the first it would stop on token 11.
    require((1..=3).contains(&ends.len()), || {
        format!("it has {} tokens that end a reply", ends.len())
    })?;
    let others = [("bos", bos), ("unknown", named("unk_token")), ("padding", named("pad_token"))];
    let others = others.into_iter().filter_map(|(key, id)| Some((key, id?)));
    for (key, id) in ["eos", "eom", "eot"].into_iter().zip(ends).chain(others) {
        header.set(&format!("tokenizer.ggml.{key}_token_id"), Value::U32(id));
    }
    let adds =
        |key: &str, framed: Option<&str>| settings[key].as_bool().unwrap_or(framed.is_some());
    header.set(
        "tokenizer.ggml.add_bos_token",
        Value::Bool(bos.is_some() && adds("add_bos_token", before)),
    );
    header.set("tokenizer.ggml.add_eos_token", Value::Bool(adds("add_eos_token", after)));

    header.set("tokenizer.ggml.tokens", Value::Texts(tokens));
    header.set("tokenizer.ggml.token_type", Value::I32s(types));
    header.set("tokenizer.ggml.merges", Value::Texts(tokenizer.merges()?));
    if let Some(template) = chat_template(folder, &settings)? {
        header.set("tokenizer.chat_template", Value::Text(template));
    }
    Ok(())
}

/// The steps of a stage that is absent, single, or a `Sequence` under `key`.
fn steps<'a>(stage: &'a Json, key: &str) -> &'a [Json] {
    match stage[key].as_array() {
        Some(steps) => steps,
        None if stage.is_null() => &[],
        None => std::slice::from_ref(stage),
    }
}

impl Tokenizer {
    /// llama.cpp's name for the way this tokenizer cuts text before merging. Only an exact match
    /// will do, since llama.cpp has each way built in.
    fn identify(&self) -> Result<&'static str> {
        let model = &self.model;
        let unset = |key: &str| model[key].is_null() || model[key] == "" || model[key] == false;
        let options =
            ["byte_fallback", "dropout", "continuing_subword_prefix", "end_of_word_suffix"];
        require(model["type"] == "BPE" && options.into_iter().all(unset), || {
            "its tokenizer is SentencePiece or another kind that is not byte-level BPE".into()
        })?;
        require(steps(&self.normalizer, "normalizers").is_empty(), || {
            "its tokenizer normalises text".into()
        })?;

        let rules: Option<Vec<_>> =
            steps(&self.pre_tokenizer, "pretokenizers").iter().map(rule).collect();
        Ok(match (rules.as_deref(), model["ignore_merges"] == true) {
            (Some([Rule::Words]), false) => "gpt-2",
            (Some([Rule::Digits, Rule::Words]), false) => "smollm",
            (Some([Rule::Split(LLAMA3_SPLIT), Rule::Bytes]), true) => "llama-bpe",
            (Some([Rule::Split(LLAMA3_SPLIT), Rule::Bytes]), false) => "smaug-bpe",
            (Some([Rule::Keep(LLAMA3_SPLIT), Rule::Bytes]), false) => "dbrx",
            (Some([Rule::Split(QWEN2_SPLIT), Rule::Bytes]), false) => "qwen2",
            _ => {
                return Err(
                    Unsupported("its tokenizer splits text in an unknown way".into()).into()
                );
            }
        })
    }

    /// A text and a type for each row of the embedding, which may be padded past the last token.
    fn vocabulary(&self, size: u32) -> Result<(Vec<String>, Vec<i32>)> {
        let mut slots = vec![None; size as usize];
        let mut put = |id: Option<u64>, text: &str, kind: i32| {
            let slot = id.and_then(|id| slots.get_mut(usize::try_from(id).ok()?));
            let beyond = || format!("its token {text:?} is beyond the vocab_size in config.json");
            ensure!(!text.is_empty(), "its tokenizer.json has an empty token");
            *slot.with_context(beyond)? = Some((text.to_owned(), kind));
            Ok(())
        };
        for (text, id) in
            self.model["vocab"].as_object().context("its tokenizer.json has no vocabulary")?
        {
            put(id.as_u64(), text, NORMAL)?;
        }
        for token in &self.added_tokens {
            let text = &token.content;
            let plain = !(token.lstrip || token.rstrip || token.single_word);
            require(plain, || format!("its token {text:?} depends on the spaces around it"))?;
            let kind = if token.special || looks_special(text) { CONTROL } else { USER_DEFINED };
            put(Some(token.id.into()), text, kind)?;
        }
        let padded =
            |(id, slot): (usize, Option<_>)| slot.unwrap_or_else(|| (format!("[PAD{id}]"), UNUSED));
        Ok(slots.into_iter().enumerate().map(padded).unzip())
    }

    /// Older files write a merge as `"a b"`, newer ones as `["a", "b"]`.
    fn merges(&self) -> Result<Vec<String>> {
        let merge = |merge: &Json| match merge.as_str() {
            Some(joined) => Some(joined.to_owned()),
            None => Some(format!("{} {}", merge[0].as_str()?, merge[1].as_str()?)),
        };
        let merges =
            self.model["merges"].as_array().and_then(|all| all.iter().map(merge).collect());
        merges.context("its tokenizer.json has no valid merges")
    }

    /// The tokens that the tokenizer puts before and after a text.
    fn framing(&self) -> (Option<&str>, Option<&str>) {
        fn special(piece: Option<&Json>) -> Option<&str> {
            piece?["SpecialToken"]["id"].as_str()
        }
        let template = steps(&self.post_processor, "processors")
            .iter()
            .find_map(|step| step["single"].as_array());
        template.map_or((None, None), |pieces| (special(pieces.first()), special(pieces.last())))
    }
}

enum Rule<'a> {
    /// Each digit stands alone.
    Digits,
    /// Each match of a pattern stands alone.
    Split(&'a str),
    /// The same, and what does not match is dropped.
    Keep(&'a str),
    /// GPT-2's pattern, then bytes.
    Words,
    Bytes,
}

fn rule(step: &Json) -> Option<Rule<'_>> {
    match step["type"].as_str()? {
        "Digits" if step["individual_digits"] == true => Some(Rule::Digits),
        "Split" if step["behavior"] == "Isolated" && step["invert"] != true => {
            step["pattern"]["Regex"].as_str().map(Rule::Split)
        }
        "Split" if step["behavior"] == "Removed" && step["invert"] == true => {
            step["pattern"]["Regex"].as_str().map(Rule::Keep)
        }
        "ByteLevel" if step["add_prefix_space"] == false => {
            Some(if step["use_regex"] == false { Rule::Bytes } else { Rule::Words })
        }
        _ => None,
    }
}

/// Publishers often forget to mark role and padding tokens as special.
fn looks_special(text: &str) -> bool {
    let brackets = [("<|", "|>"), ("<｜", "｜>"), ("<unused", ">")];
    brackets.iter().any(|(open, close)| text.starts_with(open) && text.ends_with(close))
        || matches!(text, "<pad>" | "<mask>")
}

fn chat_template(folder: &Path, settings: &Json) -> Result<Option<String>> {
    let own_file = folder.join("chat_template.jinja");
    if own_file.exists() {
        return disk::read_text(&own_file).map(Some);
    }
    let older_file: Json = disk::read_json_or_default(&folder.join("chat_template.json"))?;
    Ok([settings, &older_file].into_iter().find_map(|file| {
        let template = &file["chat_template"];
        let default =
            template.as_array().and_then(|all| all.iter().find(|one| one["name"] == "default"));
        default.map_or(template, |default| &default["template"]).as_str().map(String::from)
    }))
}
