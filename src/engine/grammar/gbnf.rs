//! Holds a reply to a GBNF grammar, with llama.cpp.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::time::{Duration, Instant};

use llama_cpp_2::sampling::LlamaSampler;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token::data::LlamaTokenData;
use llama_cpp_2::token::data_array::LlamaTokenDataArray;
use llama_cpp_sys_2 as sys;

use super::Matcher;
use crate::engine::llama::backend;
use crate::engine::llama::model::Model;
use crate::engine::llama::stderr::capturing_stderr;
use crate::sampling::{Mask, TokenId};

/// llama.cpp parses by recursion, so both the size and the nesting are limited.
const MOST_BYTES: usize = 1 << 20;
const DEEPEST: usize = 256;
/// llama.cpp tracks each possible parse of the reply, and an ambiguous grammar can double them
/// with each token. An ordinary grammar takes under a tenth of this.
const TIME_FOR_A_TOKEN: Duration = Duration::from_secs(3);
/// llama.cpp cannot be interrupted, so it gets the vocabulary in parts.
const TOKENS_AT_ONCE: usize = 512;

pub struct GbnfMatcher {
    sampler: LlamaSampler,
    /// Since the last token was accepted.
    spent: Duration,
}

impl GbnfMatcher {
    pub fn new(model: &Model, source: &str) -> Result<Self, String> {
        let sampler = parse(source, || LlamaSampler::grammar(&model.llama, source, "root"))?;
        Ok(Self { sampler, spent: Duration::ZERO })
    }

    /// Masks the logits of the tokens from `first` on.
    fn mask(&mut self, first: TokenId, logits: &mut [f32]) {
        if self.failure().is_some() {
            return logits.fill(f32::NEG_INFINITY);
        }
        let started = Instant::now();
        let data = (first as i32..)
            .zip(&*logits)
            .map(|(id, &logit)| LlamaTokenData::new(LlamaToken(id), logit, 0.0));
        let mut candidates = LlamaTokenDataArray::from_iter(data, false);
        self.sampler.apply(&mut candidates);
        logits.iter_mut().zip(candidates.data).for_each(|(logit, data)| *logit = data.logit());
        self.spent += started.elapsed();
    }
}

impl Matcher for GbnfMatcher {
    fn accept(&mut self, token: TokenId) -> bool {
        if !self.allows(token) {
            return false;
        }
        let started = Instant::now();
        let accepted = self.sampler.try_accept(LlamaToken(token as i32)).is_ok();
        self.spent = started.elapsed();
        accepted
    }

    fn failure(&self) -> Option<&str> {
        (self.spent > TIME_FOR_A_TOKEN).then_some(
            "the grammar has too many ways to read this reply, and took over 3 s for one token; \
             join the alternatives that start alike, or use --json-schema",
        )
    }
}

impl Mask for GbnfMatcher {
    fn allows(&mut self, token: TokenId) -> bool {
        let mut logit = [0.0];
        self.mask(token, &mut logit);
        logit[0].is_finite()
    }

    fn apply(&mut self, logits: &mut [f32]) {
        let before = self.spent;
        for (first, part) in (0..).step_by(TOKENS_AT_ONCE).zip(logits.chunks_mut(TOKENS_AT_ONCE)) {
            self.mask(first, part);
        }
        // The mask is unfinished, so any token drawn from it could be wrong.
        if self.failure().is_some() {
            return logits.fill(f32::NEG_INFINITY);
        }
        // While a reply is paused, the panel asks about one position again and again.
        self.spent = before;
    }
}

/// Checks GBNF before any model has loaded.
pub fn check(source: &str) -> Result<(), String> {
    backend::init();
    let checked = parse(source, || {
        let source = CString::new(source).map_err(|_| "it holds a NUL character")?;
        // SAFETY: both are C strings, and llama.cpp's parser allows a null vocabulary.
        let sampler = unsafe {
            sys::llama_sampler_init_grammar(std::ptr::null(), source.as_ptr(), c"root".as_ptr())
        };
        if sampler.is_null() {
            return Err("it has no rules");
        }
        // SAFETY: it was just made, and is not used again.
        unsafe { sys::llama_sampler_free(sampler) };
        Ok(())
    });
    // A token named in the grammar can only be looked up once there is a model.
    checked.or_else(|error| if error.contains("no vocab") { Ok(()) } else { Err(error) })
}

/// Runs llama.cpp's parser, and turns its complaint into one line that says where.
fn parse<T, E: ToString>(source: &str, run: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    let syntax = syntax(source);
    if source.len() > MOST_BYTES || nesting(&syntax) > DEEPEST {
        return Err(format!(
            "the grammar is over {MOST_BYTES} bytes or {DEEPEST} parentheses deep; simplify it"
        ));
    }
    // llama.cpp would add rules until memory runs out.
    if let Some((least, most)) = repetitions(&syntax).find(|(least, most)| least > most) {
        return Err(format!(
            "bad grammar: {{{least},{most}}} is reversed; write {{{most},{least}}}"
        ));
    }
    if source.trim().is_empty() {
        return Err("the grammar is empty; start it with `root ::=`".into());
    }
    let (result, printed) = capturing_stderr(|| backend::with_reason(run));
    result.map_err(|logged| {
        let complaint =
            printed.split_once("error parsing grammar: ").map(|(_, complaint)| complaint);
        let complaint = complaint.and_then(|text| text.strip_suffix(&format!("\n\n{source}\n")));
        format!("bad grammar{}", locate(source, complaint.unwrap_or(&logged)))
    })
}

/// llama.cpp marks the place by quoting all the text that follows it, or names a rule.
fn locate(source: &str, complaint: &str) -> String {
    let mut quotes =
        complaint.match_indices(" at ").map(|(at, _)| (&complaint[..at], &complaint[at + 4..]));
    let (reason, offset) = match quotes.find(|(_, rest)| source.ends_with(rest)) {
        Some((reason, rest)) => (reason, Some(source.len() - rest.len())),
        None if complaint.contains("end of input") => (complaint, Some(source.trim_end().len())),
        None if complaint.starts_with("Undefined") => {
            (complaint, complaint.split('\'').nth(1).and_then(|rule| source.find(rule)))
        }
        None => (complaint, None),
    };
    let place = offset.map_or(String::new(), |offset| {
        let before = &source[..offset];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        format!(" at line {}, column {column}", before.matches('\n').count() + 1)
    });
    format!("{place}: {}", reason.lines().next().unwrap_or_default())
}

/// The source without its literals, classes, tokens, comments and white space.
fn syntax(source: &str) -> String {
    let (mut chars, mut syntax) = (source.chars(), String::new());
    // The characters that would end the stretch being skipped, and whether it has escapes.
    let mut skipping: Option<(&str, bool)> = None;
    while let Some(next) = chars.next() {
        match (skipping, next) {
            (Some((_, true)), '\\') => drop(chars.next()),
            (Some((ends, _)), _) => skipping = skipping.filter(|_| !ends.contains(next)),
            (None, '"') => skipping = Some(("\"", true)),
            (None, '[') => skipping = Some(("]", true)),
            (None, '<') => skipping = Some((">", false)),
            (None, '#') => skipping = Some(("\r\n", false)),
            (None, _) => syntax.extend(Some(next).filter(|c| !c.is_whitespace())),
        }
    }
    syntax
}

fn nesting(syntax: &str) -> usize {
    let depths = syntax.chars().scan(0_usize, |depth, next| {
        *depth = (*depth + usize::from(next == '(')).saturating_sub((next == ')').into());
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

/// The two numbers of each `{m,n}`.
fn repetitions(syntax: &str) -> impl Iterator<Item = (u64, u64)> {
    syntax.split('{').skip(1).filter_map(|rest| {
        let (least, most) = rest.split_once('}')?.0.split_once(',')?;
        least.parse().ok().zip(most.parse().ok())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_say_where() {
        for (source, expected) in [
            ("root ::= item\nitem := \"a at b\"\n", "at line 2, column 6: expecting ::="),
            ("root ::= (\"a\"", "at line 1, column 14: expecting ')'"),
            ("root ::= \"a", "at line 1, column 12: unexpected end of input"),
            ("root ::= \"a\" rest", "at line 1, column 14: Undefined rule identifier 'rest'"),
            ("root ::= \"{9,1}\"{ 3, 1 }", "{3,1} is reversed"),
            ("start ::= \"a\"", "'root'"),
            ("root ::= root \"a\"", "left recursion"),
        ] {
            let error = check(source).unwrap_err();
            assert!(error.contains(expected) && !error.contains('\n'), "{error}");
        }
    }

    #[test]
    fn only_real_parentheses_count_as_nesting() {
        for level in ["(", r#"(")""#, r#"("\")""#, r"([\])]", "(# )\n", "(<)>"] {
            let deep = format!("root ::= {}", level.repeat(100_000));
            assert!(check(&deep).unwrap_err().contains("deep"), "{level}");
        }
        assert_eq!(check(&format!("root ::= \"{}\"", "(".repeat(1000))), Ok(()));
    }
}
