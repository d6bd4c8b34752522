//! Renders a model's Jinja chat template as the transformers library would.

use std::io::{self, Write};

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Value};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, context};

use super::Role;
use super::jinja::{adapt, check_size};

const NAME: &str = "chat";

/// Template instructions allowed for one rendering: about a second's worth.
const FUEL: u64 = 50_000_000;
const SOURCE_BYTES: usize = 256 << 10;
/// A rendering may take this much, plus a header for each message and a few copies of its text.
const OWN_BYTES: usize = 1 << 20;
const HEADER_BYTES: usize = 1 << 10;
const COPIES: usize = 8;

/// A message as the template sees it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub role: Role,
    pub content: String,
    pub reasoning: Option<String>,
}

impl Entry {
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), reasoning: None }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RenderOptions {
    pub generation_prompt: bool,
    pub thinking: Option<bool>,
    /// Unix milliseconds.
    pub date: i64,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("the chat template failed: {0}; pass another with --chat-template-file, or use --raw")]
pub struct TemplateError(String);

impl From<Error> for TemplateError {
    fn from(error: Error) -> Self {
        Self(match error.kind() {
            ErrorKind::OutOfFuel => format!("it ran past the limit of {FUEL} steps"),
            ErrorKind::WriteFailure => "it made far more text than the conversation holds".into(),
            _ => error.to_string().replace('\n', " "),
        })
    }
}

/// Other messages would not help, and trying them would take as long again.
fn is_runaway(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::OutOfFuel | ErrorKind::WriteFailure)
}

/// Output that refuses to grow past `limit`.
struct Bounded {
    bytes: Vec<u8>,
    limit: usize,
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > self.limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Template {
    environment: Environment<'static>,
    source: String,
    has_system_role: bool,
}

impl Template {
    pub fn new(source: &str, bos_token: &str, eos_token: &str) -> Result<Self, TemplateError> {
        if source.len() > SOURCE_BYTES {
            return Err(TemplateError(format!(
                "it is over the limit of {} KiB",
                SOURCE_BYTES >> 10
            )));
        }
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?;
        let adapted = adapt(source, syntax.clone())?;
        environment.set_syntax(syntax);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_fuel(Some(FUEL));
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", raise_exception);
        environment.add_filter("tojson", tojson);
        environment.add_global("bos_token", bos_token.to_owned());
        environment.add_global("eos_token", eos_token.to_owned());
        environment.add_template_owned(NAME, adapted)?;

        let mut template = Self { environment, source: source.to_owned(), has_system_role: true };
        // Some templates refuse a system message, and others drop it without a word.
        let probe = [Entry::new(Role::System, "system probe"), Entry::new(Role::User, "?")];
        template.has_system_role = match template.run(&probe, RenderOptions::default()) {
            Err(error) if is_runaway(&error) => return Err(error.into()),
            rendered => rendered.is_ok_and(|text| text.contains("system probe")),
        };
        Ok(template)
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn render(
        &self,
        entries: &[Entry],
        options: RenderOptions,
    ) -> Result<String, TemplateError> {
        if self.has_system_role || entries.iter().all(|entry| entry.role != Role::System) {
            match self.run(entries, options) {
                Err(error) if !is_runaway(&error) => {}
                rendered => return Ok(rendered?),
            }
        }
        Ok(self.run(&self.alternating(entries), options)?)
    }

    /// The same text in the shape that the strictest templates demand: at most one system message,
    /// and then user and assistant in turn, with no reply empty.
    fn alternating(&self, entries: &[Entry]) -> Vec<Entry> {
        let mut merged: Vec<Entry> = Vec::new();
        for entry in entries {
            let opening = merged.iter().all(|earlier| earlier.role == Role::System);
            let role = match entry.role {
                Role::System if !(opening && self.has_system_role) => Role::User,
                role => role,
            };
            if opening && role == Role::Assistant {
                merged.push(Entry::new(Role::User, "…"));
            }
            match merged.last_mut() {
                Some(last) if last.role == role => {
                    last.content.push_str("\n\n");
                    last.content.push_str(&entry.content);
                }
                _ => merged.push(Entry { role, ..entry.clone() }),
            }
        }
        // A reply that was stopped while it reasoned has no answer.
        let is_empty =
            |entry: &&mut Entry| entry.role == Role::Assistant && entry.content.trim().is_empty();
        merged.iter_mut().filter(is_empty).for_each(|reply| reply.content = "…".into());
        merged
    }

    fn run(&self, entries: &[Entry], options: RenderOptions) -> Result<String, Error> {
        let messages: Vec<Value> = entries.iter().map(message_value).collect();
        let strftime_now = Value::from_function(move |format: &str| strftime(format, options.date));

        let text =
            |entry: &Entry| entry.content.len() + entry.reasoning.as_ref().map_or(0, String::len);
        let shares: usize = entries.iter().map(|entry| HEADER_BYTES + COPIES * text(entry)).sum();
        let limit = OWN_BYTES + shares;
        let values = context! {
            messages,
            strftime_now,
            nkeep_check_size => Value::from_function(move |value: &Value| check_size(value, limit)),
            add_generation_prompt => options.generation_prompt,
            enable_thinking => options.thinking.map_or(Value::UNDEFINED, Value::from),
        };
        let mut output = Bounded { bytes: Vec::new(), limit };
        self.environment.get_template(NAME)?.render_captured_to(values, &mut output)?;
        String::from_utf8(output.bytes).map_err(failure)
    }
}

fn message_value(entry: &Entry) -> Value {
    let mut fields = vec![("role", entry.role.as_str()), ("content", &entry.content)];
    if let Some(reasoning) = &entry.reasoning {
        // Templates disagree on the name.
        fields.extend(["reasoning_content", "thinking"].map(|name| (name, reasoning.as_str())));
    }
    Value::from_pairs(fields)
}

fn failure(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

fn raise_exception(message: &str) -> Result<Value, Error> {
    Err(failure(message))
}

fn strftime(format: &str, date: i64) -> Result<String, Error> {
    let time = jiff::Timestamp::from_millisecond(date).map_err(failure)?;
    jiff::fmt::strtime::format(format, &time.to_zoned_datetime(jiff::tz::TimeZone::system()))
        .map_err(failure)
}

/// minijinja's filter, less its HTML escapes and with Python's keyword arguments allowed.
fn tojson(value: &Value, options: Kwargs) -> Result<String, Error> {
    let no_options = Kwargs::from_iter(std::iter::empty::<(String, Value)>());
    let json = minijinja::filters::tojson(value, options.get("indent")?, no_options)?.to_string();
    // Splitting at escaped backslashes first leaves only real escapes to replace.
    let unescape = |part: &str| {
        [("\\u003c", "<"), ("\\u003e", ">"), ("\\u0026", "&"), ("\\u0027", "'")]
            .iter()
            .fold(part.to_owned(), |text, (escape, plain)| text.replace(escape, plain))
    };
    Ok(json.split("\\\\").map(unescape).collect::<Vec<_>>().join("\\\\"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(source: &str, entries: &[(Role, &str)]) -> Result<String, TemplateError> {
        let entries: Vec<_> = entries.iter().map(|&(role, text)| Entry::new(role, text)).collect();
        let options = RenderOptions { date: 1_000_000_000_000, ..RenderOptions::default() };
        Template::new(source, "<s>", "</s>")?.render(&entries, options)
    }

    #[test]
    fn a_strict_template_gets_alternating_roles() {
        let strict = "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}\
            {{ raise_exception('alternate') }}{% endif %}[{{ m.content }}]{% endfor %}";
        let entries =
            [(Role::System, "s"), (Role::User, "a"), (Role::User, "b"), (Role::Assistant, "c")];
        assert_eq!(render(strict, &entries).unwrap(), "[s\n\na\n\nb][c]");
        assert_eq!(render(strict, &[(Role::Assistant, "c")]).unwrap(), "[…][c]");
    }

    #[test]
    fn a_template_that_refuses_an_empty_reply_gets_an_ellipsis() {
        let strict =
            "{% for m in messages %}[{{ m.content or raise_exception('empty') }}]{% endfor %}";
        let entries = [(Role::User, "a"), (Role::Assistant, ""), (Role::User, "b")];
        assert_eq!(render(strict, &entries).unwrap(), "[a][…][b]");
    }

    #[test]
    fn a_dropped_system_message_joins_the_first_question() {
        let deaf = "{% for m in messages if m.role != 'system' %}{{ m.content }}{% endfor %}";
        assert_eq!(render(deaf, &[(Role::System, "s"), (Role::User, "a")]).unwrap(), "s\n\na");
    }

    #[test]
    fn the_transformers_extensions_work() {
        let source = "{{ bos_token }}\r\n  {%- generation %}\r\n{{ strftime_now('%Y') }}{% endgeneration %}\
            {{ {'a': messages[0].content.strip()} | tojson(ensure_ascii=False) }}";
        let rendered = render(source, &[(Role::User, r" <é>\u003c ")]).unwrap();
        assert_eq!(rendered, r#"<s>2001{"a": "<é>\\u003c"}"#);
    }

    #[test]
    fn a_variable_cannot_keep_doubling() {
        for (start, doubling) in [
            ("'x'", "{% set ns.s = ns.s ~ ns.s %}"),
            ("['x']", "{% set ns.s = [ns.s[0] ~ ns.s[0]] %}"),
            ("['x']", "{%- set ns.s = ns.s + ns.s -%}"),
            ("'x'", "{%set ns.s%}{{ ns.s }}{{ ns.s }}{% endset %}"),
        ] {
            let source = format!(
                "{{% set ns = namespace(s={start}) %}}{{% for _ in range(99) %}}{doubling}{{% endfor %}}"
            );
            let error = render(&source, &[(Role::User, "a")]).unwrap_err();
            assert!(error.to_string().contains("far more text"), "{doubling}: {error}");
        }
    }

    #[test]
    fn the_size_check_leaves_whitespace_as_it_was() {
        let source =
            "a\n  {% set x = 1 %}\nb \n{%- set x, y = 2, 3 -%} c\n  {%+ set x = 4 %}{{ y }}";
        assert_eq!(render(source, &[(Role::User, "")]).unwrap(), "a\nbc\n  3");
    }

    #[test]
    fn text_that_looks_like_a_tag_stays_as_it_is() {
        let source = "{% raw %}{% set x = 1 %}{% endraw %}{{ '{% generation %}' }}";
        let rendered = render(source, &[(Role::User, "")]).unwrap();
        assert_eq!(rendered, "{% set x = 1 %}{% generation %}");
    }

    #[test]
    fn a_failure_gives_the_templates_reason() {
        let error = render("{{ raise_exception('no thanks') }}", &[(Role::User, "a")]).unwrap_err();
        assert!(error.to_string().contains("no thanks"), "{error}");
    }
}
