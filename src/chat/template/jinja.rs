//! Jinja as the transformers library sets it up, on minijinja.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Value};
use serde_json::Value as Json;

use super::marked;
use super::sandbox::{self, Size};

const NAME: &str = "chat";
/// minijinja compiles a chain of operators, or of `elif`s, by recursion.
const LONGEST_CHAIN: usize = 500;

/// A compiled template.
pub struct Program {
    /// It only holds the template, which `library` so cannot include without the sandbox's checks.
    compiled: Environment<'static>,
    library: Environment<'static>,
}

impl Program {
    pub fn compile(source: &str) -> Result<Self, Error> {
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?;
        let adapted = adapt(source, syntax.clone())?;
        let mut compiled = Environment::empty();
        compiled.set_syntax(syntax);
        compiled.set_auto_escape_callback(|_| AutoEscape::None);
        compiled.add_template_owned(NAME, adapted)?;

        let mut library = sandbox::environment();
        library.add_global("nkeep_one", 1);
        library.add_function("nkeep_list", |item: Value| Value::from(vec![item]));
        library.add_function("raise_exception", |message: &str| Err::<Value, _>(failure(message)));
        library.add_filter("tojson", tojson);
        // minijinja iterates over none, and templates test `tools is iterable` to rule it out.
        library.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
        Ok(Self { compiled, library })
    }

    pub fn run(&self, variables: Value, size: Size) -> Result<String, Error> {
        sandbox::run(&self.library, &self.compiled.get_template(NAME)?, variables, size)
    }
}

/// Jinja2 reads every line end as `\n`. `{% generation %}` only marks text for training, so it
/// becomes a block that does nothing. minijinja would compute `'x' * 99999999` while compiling,
/// outside the sandbox, so every product gets a factor that is no constant.
fn adapt(source: &str, syntax: SyntaxConfig) -> Result<String, Error> {
    use Token::{BlockStart, Colon, Comma, Ident, Int, Mul, ParenOpen, Str, VariableStart};
    let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let source = without_mutation(&source, syntax.clone())?;
    let (tokens, spans): (Vec<_>, Vec<_>) =
        tokenize(&source, false, syntax).collect::<Result<_, _>>()?;
    let (mut adapted, mut copied, mut operators, mut branches) = (String::new(), 0, 0, 0);
    for (pair, span) in tokens.windows(2).zip(spans.iter().skip(1)) {
        operators = match &pair[1] {
            BlockStart | VariableStart => 0,
            Ident("and" | "or" | "is" | "if" | "in" | "not") => operators + 1,
            Ident(_) | Str(_) | Token::String(_) | Int(_) | Comma | Colon => operators,
            _ => operators + 1,
        };
        branches += usize::from(matches!(pair, [BlockStart, Ident("elif")]));
        if operators.max(branches) > LONGEST_CHAIN {
            let limit = format!("{LONGEST_CHAIN} `elif`s, or as many operators in one tag");
            return Err(failure(format!("it has over {limit} (line {})", span.start_line)));
        }
        let replacement = match pair {
            [BlockStart, Ident("generation")] => "if true",
            [BlockStart, Ident("endgeneration")] => "endif",
            [before, Mul] if !matches!(before, ParenOpen | Comma) => "* nkeep_one *",
            _ => continue,
        };
        adapted += &source[copied..span.start_offset as usize];
        adapted += replacement;
        copied = span.end_offset as usize;
    }
    Ok(adapted + &source[copied..])
}

/// minijinja's lists cannot change, so where Kimi's templates append to one in a namespace, or take
/// its first item, the namespace gets a new list.
fn without_mutation(source: &str, syntax: SyntaxConfig) -> Result<String, Error> {
    use Token::{Assign, BlockEnd, Dot, Ident, Int, ParenClose, ParenOpen};
    let (tokens, spans): (Vec<_>, Vec<_>) =
        tokenize(source, false, syntax).collect::<Result<_, _>>()?;
    let (mut adapted, mut copied) = (String::new(), 0);
    for at in 0..tokens.len() {
        let [Ident("set"), Ident(name), Assign, Ident(space), Dot, Ident(field), Dot, call @ ..] =
            &tokens[at..]
        else {
            continue;
        };
        let list = format!("{space}.{field}");
        let (last, replacement) = match call {
            [Ident("append"), ParenOpen, ..] => (7, format!("{list} = {list} + nkeep_list")),
            [Ident("pop"), ParenOpen, Int(0), ParenClose, BlockEnd, ..] => {
                (10, format!("{name} = {list}[0] %}}{{% set {list} = {list}[1:]"))
            }
            _ => continue,
        };
        adapted += &source[copied..spans[at + 1].start_offset as usize];
        adapted += &replacement;
        copied = spans[at + last].end_offset as usize;
    }
    Ok(adapted + &source[copied..])
}

pub fn value(json: &Json) -> Value {
    match json {
        Json::Null => Value::from(()),
        Json::Bool(flag) => Value::from(*flag),
        Json::Number(number) => number.as_i64().map_or(Value::from(number.as_f64()), Value::from),
        Json::String(text) => Value::from(text.as_str()),
        Json::Array(items) => items.iter().map(value).collect(),
        Json::Object(fields) => {
            Value::from_pairs(fields.iter().map(|(name, field)| (name.as_str(), value(field))))
        }
    }
}

fn failure(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

/// `strftime_now`, with `date` in Unix milliseconds as the time.
pub fn strftime_now(date: i64) -> Value {
    Value::from_function(move |format: &str| {
        // A width of 255 makes a specifier 50 times as long.
        sandbox::ensure_room(format.len() * 64)?;
        let time = jiff::Timestamp::from_millisecond(date).map_err(failure)?;
        jiff::fmt::strtime::format(format, &time.to_zoned_datetime(jiff::tz::TimeZone::system()))
            .map_err(failure)
    })
}

/// Python's `json.dumps`, as the transformers library offers it.
fn tojson(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent: Option<Value> = options.get("indent")?;
    sandbox::ensure_room_to_indent(value, indent.as_ref().and_then(Value::as_usize).unwrap_or(0))?;
    let is_on =
        |name| options.get::<Option<Value>>(name).map(|on| on.is_some_and(|on| on.is_true()));
    let mut json = match is_on("sort_keys")? {
        true => to_json(&with_sorted_keys(value), indent)?,
        false => to_json(value, indent)?,
    };
    let separators = options.get::<Option<Vec<String>>>("separators")?;
    if separators.is_some_and(|separators| separators == [",", ":"]) {
        json = without_spaces(&json);
    }
    Ok(if is_on("ensure_ascii")? { in_ascii(&json) } else { json })
}

pub fn dumps(json: &Json) -> String {
    to_json(&value(json), None).unwrap_or_else(|_| json.to_string())
}

/// minijinja's filter, less its HTML escapes.
fn to_json(value: &Value, indent: Option<Value>) -> Result<String, Error> {
    let no_options = Kwargs::from_iter(std::iter::empty::<(String, Value)>());
    let json = minijinja::filters::tojson(value, indent, no_options)?.to_string();
    // Splitting at escaped backslashes first leaves only real escapes to replace.
    let unescape = |part: &str| {
        [("\\u003c", "<"), ("\\u003e", ">"), ("\\u0026", "&"), ("\\u0027", "'")]
            .iter()
            .fold(part.to_owned(), |text, (escape, plain)| text.replace(escape, plain))
    };
    Ok(json.split("\\\\").map(unescape).collect::<Vec<_>>().join("\\\\"))
}

fn with_sorted_keys(value: &Value) -> Value {
    let items = value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::Seq => items.map(|item| with_sorted_keys(&item)).collect(),
        ValueKind::Map => {
            let mut keys: Vec<_> = items.collect();
            keys.sort();
            Value::from_pairs(keys.into_iter().map(|key| {
                let field = with_sorted_keys(&value.get_item(&key).unwrap_or_default());
                (key, field)
            }))
        }
        _ => value.clone(),
    }
}

fn without_spaces(json: &str) -> String {
    let (mut in_string, mut escaped, mut last) = (false, false, ' ');
    let is_kept = |&c: &char| {
        let follows_separator = !in_string && matches!(last, ',' | ':');
        in_string ^= c == '"' && !escaped;
        (escaped, last) = (c == '\\' && !escaped, c);
        c != ' ' || !follows_separator
    };
    json.chars().filter(is_kept).collect()
}

/// The marks stay, since they come out after rendering.
fn in_ascii(json: &str) -> String {
    let escape = |c: char| match c.is_ascii() || marked::is_mark(c) {
        true => c.to_string(),
        false => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
    };
    json.chars().map(escape).collect()
}
