//! Reads a command line as llama.cpp does, and rewrites it for clap.
//!
//! clap would take `-cnv` for `-c nv`, and the value in `-p -cnv` for a flag. So each flag becomes
//! nkeep's long one, joined to its value by `=`.

mod escapes;
mod known;

use std::ffi::OsString;
use std::iter::Peekable;
use std::slice::Iter;

use clap::{Arg, Command};

use crate::attach::{Source, has_binary_extension};
use crate::config::parse_switch_or_auto;
pub use escapes::unescape;
use known::{HARMLESS, SUBSTITUTES};

/// These took no value in llama.cpp at first, so model cards have both forms.
const OPTIONAL_SWITCHES: [&str; 2] = ["flash-attn", "color"];
/// Older flags that are now a value of another.
const SHORTHANDS: [(&str, &str); 2] =
    [("--mmap", "--load-mode=mmap"), ("--direct-io", "--load-mode=dio")];

#[derive(Debug, Default)]
pub struct CommandLine {
    pub words: Vec<OsString>,
    /// One for each flag that was left out and would have made a difference.
    pub notices: Vec<String>,
    /// Why the line cannot run: one for each flag that is refused.
    pub refusals: Vec<String>,
}

type Words<'a> = Peekable<Iter<'a, OsString>>;

impl CommandLine {
    /// `top` must be built. `typed` starts with the program's name.
    pub fn read(top: &Command, typed: &[OsString]) -> Self {
        let (mut line, mut command, mut rest) = (Self::default(), top, typed.iter().peekable());
        line.words.extend(rest.next().cloned());
        while let Some(word) = rest.next() {
            let text = word.to_str().unwrap_or_default();
            if text.starts_with('-') && !matches!(text, "-" | "--") {
                line.flag(command, text, &mut rest);
                continue;
            }
            line.words.push(word.clone());
            command = command.find_subcommand(text).unwrap_or(command);
            if text == "--" || own_flag(command, "--model").is_none() {
                line.words.extend(rest.by_ref().cloned());
            }
        }
        line
    }

    fn flag(&mut self, command: &Command, word: &str, rest: &mut Words) {
        let (typed, joined) = match word.split_once('=') {
            Some((flag, value)) => (flag, Some(OsString::from(value))),
            None => (word, None),
        };
        let name = if typed.starts_with("--") { typed.replace('_', "-") } else { typed.into() };
        let spellings = known::spellings(&name);
        // A letter alone may mean something else here.
        let mut longer = spellings.iter().filter(|spelling| spelling.starts_with("--"));
        let own = own_flag(command, &name).or_else(|| longer.find_map(|s| own_flag(command, s)));
        if let Some(own) = own {
            let word = for_clap(own, &name, joined, rest);
            self.words.push(if own.get_id() == "file" { prompt_or_attachment(word) } else { word });
        } else if let Some(shorthand) = look_up(&SHORTHANDS, &spellings) {
            self.words.push(shorthand.into());
        } else if !spellings.is_empty() {
            self.foreign(typed, &spellings, joined, rest);
        } else if is_mistyped(command, typed) {
            self.refusals.push(format!("there is no flag {typed}"));
        } else {
            self.words.push(word.into());
        }
    }

    /// A flag that only llama.cpp has.
    fn foreign(
        &mut self,
        typed: &str,
        spellings: &[&str],
        joined: Option<OsString>,
        rest: &mut Words,
    ) {
        let rules: Vec<_> = HARMLESS.iter().filter(|rule| spellings.contains(&rule.flag)).collect();
        let takes_value = rules.iter().any(|rule| !rule.values.is_empty());
        let value = joined.or_else(|| rest.next_if(|_| takes_value).cloned());
        let value = value.filter(|_| !rules.is_empty()).map(|v| v.to_string_lossy().into_owned());
        let rule = rules.into_iter().find(|rule| match &value {
            Some(value) => rule.values.contains(&value.as_str()),
            None => rule.values.is_empty(),
        });
        let value = value.map(|value| format!(" {value}")).unwrap_or_default();
        let unsupported = format!("llama.cpp's {typed}{value} is unsupported");
        match (rule, look_up(SUBSTITUTES, spellings)) {
            (Some(rule), _) => self.notices.extend(
                rule.instead.map(|instead| format!("{unsupported} and ignored: {instead}")),
            ),
            (None, Some(ours)) => self.refusals.push(format!("{unsupported} (use {ours})")),
            (None, None) => self.refusals.push(unsupported),
        }
    }
}

fn own_flag<'a>(command: &'a Command, name: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|arg| match name.strip_prefix("--") {
        Some(long) => {
            arg.get_long() == Some(long) || arg.get_all_aliases().is_some_and(|a| a.contains(&long))
        }
        None => arg.get_short().is_some_and(|short| name == format!("-{short}")),
    })
}

/// The flag as one word, with the next as its value if it takes one, whatever that looks like.
fn for_clap(own: &Arg, name: &str, joined: Option<OsString>, rest: &mut Words) -> OsString {
    let Some(long) = own.get_long().filter(|_| name != "-h") else { return name.into() };
    let is_switch = |next: &&OsString| parse_switch_or_auto(&next.to_string_lossy()).is_ok();
    let value = joined.or_else(|| match own.get_num_args() {
        _ if OPTIONAL_SWITCHES.contains(&long) => {
            Some(rest.next_if(is_switch).map_or("on".into(), OsString::clone))
        }
        Some(count) if count.takes_values() => rest.next().cloned(),
        _ => None,
    });
    let mut word = OsString::from(format!("--{long}"));
    word.extend(value.into_iter().flat_map(|value| [OsString::from("="), value]));
    word
}

/// llama-cli's `--file` is the prompt, in the place of `-p`. What is not one text goes with the
/// prompt instead, as `--image` does.
fn prompt_or_attachment(word: OsString) -> OsString {
    let Some(name) = word.to_str().and_then(|word| word.strip_prefix("--file=")) else {
        return word;
    };
    match Source::named(name) {
        Source::File { excerpt: None, .. } if !has_binary_extension(name) => word,
        _ => format!("--image={name}").into(),
    }
}

fn look_up(table: &[(&str, &'static str)], spellings: &[&str]) -> Option<&'static str> {
    table.iter().find(|(flag, _)| spellings.contains(flag)).map(|&(_, found)| found)
}

/// Such as `-temp`, `-mlock` or `-ngl99`, which clap would take for a letter and its value. That
/// is what `-c512` and `-mmistral` are.
fn is_mistyped(command: &Command, typed: &str) -> bool {
    let is_flag =
        |name: &str| own_flag(command, name).is_some() || !known::spellings(name).is_empty();
    let name = typed.trim_end_matches(|c: char| c.is_ascii_digit());
    let [b'-', letter, second, ..] = *name.as_bytes() else { return false };
    let takes_value = own_flag(command, &format!("-{}", char::from(letter)))
        .is_some_and(|flag| flag.get_action().takes_values());
    letter.is_ascii_alphabetic()
        && second.is_ascii_alphabetic()
        && (!takes_value || is_flag(name) || is_flag(&format!("-{}", name.replace('_', "-"))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::args::command;

    fn read(words: &[&str]) -> CommandLine {
        let typed: Vec<_> = ["nkeep"].iter().chain(words).map(OsString::from).collect();
        CommandLine::read(&command(), &typed)
    }

    fn rewritten(line: &str) -> String {
        let read = read(&line.split(' ').collect::<Vec<_>>());
        assert_eq!(read.refusals, [""; 0]);
        read.words[1..].join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn each_flag_becomes_one_word_of_nkeeps() {
        for (line, expected) in [
            (
                "-cnv -no-cnv -st -co -fa -i",
                "--conversation --no-conversation --single-turn --color=on --flash-attn=on --interactive",
            ),
            (
                "-fa 0 --color auto --jinja -sm row -ngl -1",
                "--flash-attn=0 --color=auto --gpu-layers=-1",
            ),
            (
                "--repeat_penalty 1.1 --n_gpu_layers=9 -ub=8",
                "--repeat-penalty=1.1 --gpu-layers=9 --ubatch-size=8",
            ),
            ("-c512 -n-1 -mmodel.gguf -h", "-c512 -n-1 -mmodel.gguf -h"),
            ("-mmistral -pHello -pa=b -srandom", "-mmistral -pHello -pa=b -srandom"),
            ("-m ask ask -fa why -- -cnv", "--model=ask ask --flash-attn=on why -- -cnv"),
            ("sessions search -- -ngl", "sessions search -- -ngl"),
        ] {
            assert_eq!(rewritten(line), expected);
        }
    }

    #[test]
    fn every_flag_of_llama_cpps_is_taken_or_named_and_can_be_a_value() {
        let top = command();
        for flag in known::all().flatten().filter(|&flag| flag != "-h") {
            for start in [&[][..], &["ask"], &["bench"]] {
                let typed: Vec<_> =
                    ["nkeep"].iter().chain(start).chain([&flag]).map(OsString::from).collect();
                let line = CommandLine::read(&top, &typed);
                let passed_on = &line.words[1 + start.len()..];
                let named =
                    line.refusals.iter().chain(&line.notices).any(|text| text.contains(flag));
                let is_needless =
                    HARMLESS.iter().any(|rule| known::spellings(flag).contains(&rule.flag));
                match passed_on {
                    [] => assert!(named || is_needless, "{flag}"),
                    [word] => assert!(word.to_string_lossy().starts_with("--"), "{flag}"),
                    _ => panic!("{flag} became {passed_on:?}"),
                }
            }
            let typed = ["nkeep", "-p", flag].map(OsString::from);
            assert_eq!(CommandLine::read(&top, &typed).words[1], *format!("--prompt={flag}"));
        }
    }

    #[test]
    fn the_tables_name_flags_that_llama_cpp_has() {
        let named = SUBSTITUTES.iter().chain(&SHORTHANDS).map(|&(flag, _)| flag);
        for flag in named.chain(HARMLESS.iter().map(|rule| rule.flag)) {
            assert!(known::spellings(flag).contains(&flag), "{flag}");
        }
    }

    #[test]
    fn all_refused_flags_are_named_at_once() {
        assert_eq!(
            read(&["-nkvo", "-sm", "none", "--numa", "distribute", "-ngl99", "-mlock", "-xyz"])
                .refusals,
            [
                "llama.cpp's -nkvo is unsupported",
                "llama.cpp's -sm none is unsupported (use --device)",
                "llama.cpp's --numa is unsupported",
                "there is no flag -ngl99",
                "there is no flag -mlock",
                "there is no flag -xyz",
            ]
        );
    }

    #[test]
    fn any_line_is_taken_or_refused_on_one_line() {
        let (top, mut rng) = (command(), crate::fuzz::rng());
        let flags = known::all()
            .flatten()
            .filter(|flag| !["-h", "--help", "--usage", "--version"].contains(flag));
        let flags = Vec::from_iter(flags.map(|flag| format!(" {flag}")));
        let values = [
            " ask",
            " --",
            " -é",
            " ",
            "=",
            " 0",
            " -1",
            " 1e99",
            " nan",
            " 99999999999999999999",
            " on",
            " é",
            ",",
            ":",
            "+",
            "\\x",
            " {",
        ];
        let values = values.iter().cycle().take(flags.len()).copied();
        let pieces = Vec::from_iter(flags.iter().map(String::as_str).chain(values));
        for _ in crate::fuzz::rounds(300) {
            let text = format!("nkeep {}", crate::fuzz::text(&mut rng, &pieces, 3).trim_start());
            let line =
                CommandLine::read(&top, &Vec::from_iter(text.split(' ').map(OsString::from)));
            let refusal = crate::cli::args::parse(&line).err().map(|error| format!("{error:#}"));
            assert!(refusal.is_none_or(|text| text.lines().count() == 1), "{text}");
        }
    }
}
