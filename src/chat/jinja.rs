//! Adapts a chat template's source to minijinja.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Error, ErrorKind, Value};

/// Jinja2 reads every line end as `\n`. `{% generation %}` only marks text for training, so it
/// becomes a block that does nothing. minijinja does not limit memory, so each `{% set %}` is
/// preceded by a call of `nkeep_check_size` on its variable.
pub fn adapt(source: &str, syntax: SyntaxConfig) -> Result<String, Error> {
    use Token::{BlockStart, Dot, Ident};
    let source = source.replace("\r\n", "\n");
    let (tokens, spans): (Vec<_>, Vec<_>) =
        tokenize(&source, false, syntax).collect::<Result<_, _>>()?;
    let (mut adapted, mut copied) = (String::new(), 0);
    for at in 0..tokens.len() {
        // The check takes over the tag's opening, and so its whitespace control.
        let check = |variable: &str| format!("do nkeep_check_size({variable}) %}}{{% set");
        let keyword = match &tokens[at..] {
            [BlockStart, Ident("generation"), ..] => "if true".into(),
            [BlockStart, Ident("endgeneration"), ..] => "endif".into(),
            [BlockStart, Ident("set"), Ident(space), Dot, Ident(name), ..] => {
                check(&format!("{space}.{name}"))
            }
            [BlockStart, Ident("set"), Ident(name), ..] => check(name),
            _ => continue,
        };
        adapted += &source[copied..spans[at + 1].start_offset as usize];
        adapted += &keyword;
        copied = spans[at + 1].end_offset as usize;
    }
    Ok(adapted + &source[copied..])
}

/// Fails if `value` holds more than `limit` bytes and items, at any depth.
pub fn check_size(value: &Value, limit: usize) -> Result<(), Error> {
    let (mut size, mut unseen) = (0, vec![value.clone()]);
    while let Some(value) = unseen.pop() {
        let before = unseen.len();
        if let Some(pairs) = value.as_object().and_then(|object| object.try_iter_pairs()) {
            unseen.extend(pairs.take(limit + 1).map(|(_, item)| item));
        }
        size += value.as_str().map_or(unseen.len() - before, str::len);
        if size > limit {
            return Err(ErrorKind::WriteFailure.into());
        }
    }
    Ok(())
}
