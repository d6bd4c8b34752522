//! Jinja as the transformers library sets it up, on minijinja.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Value};

use super::python;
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
        library.add_filter("tojson", python::tojson);
        library.add_filter("string", python::string);
        library.set_formatter(python::print);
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
