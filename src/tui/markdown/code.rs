//! Highlights code a line at a time, in the theme's few colours.

use std::cell::LazyCell;
use std::rc::Rc;

use ratatui::style::Style;
use ratatui::text::Span;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::{Canvas, dedent};
use crate::tui::text::{Row, Styled};
use crate::tui::theme::Theme;

/// Some grammars take very long on minified code.
const LONGEST_HIGHLIGHTED_LINE: usize = 500;

type Role = fn(&Theme) -> Style;

/// The first prefix that matches the innermost scope decides.
const ROLES: [(&str, Role); 13] = [
    ("comment", |theme| theme.comment),
    ("string", |theme| theme.string),
    ("constant", |theme| theme.constant),
    ("keyword.operator", |_| Style::new()),
    ("keyword", |theme| theme.keyword),
    ("storage", |theme| theme.keyword),
    ("entity.name.function", |theme| theme.function),
    ("variable.function", |theme| theme.function),
    ("support.function", |theme| theme.function),
    ("entity", |theme| theme.r#type),
    ("support", |theme| theme.r#type),
    ("markup.inserted", |theme| theme.good),
    ("markup.deleted", |theme| theme.error),
];

/// Loaded when the first code block names a language, so that start-up does not pay for it.
pub struct Syntaxes {
    set: LazyCell<SyntaxSet>,
    roles: LazyCell<Vec<(Scope, Role)>>,
}

impl Default for Syntaxes {
    fn default() -> Self {
        Self {
            set: LazyCell::new(two_face::syntax::extra_newlines),
            roles: LazyCell::new(|| {
                ROLES
                    .iter()
                    .filter_map(|&(name, role)| Some((Scope::new(name).ok()?, role)))
                    .collect()
            }),
        }
    }
}

impl Syntaxes {
    fn style(&self, stack: &ScopeStack, theme: &Theme) -> Style {
        let role =
            |scope: &Scope| self.roles.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
        stack.as_slice().iter().rev().find_map(role).map_or(Style::new(), |(_, role)| role(theme))
    }
}

type Highlighter = Option<(ParseState, ScopeStack)>;

/// A growing piece of code. Whole lines are highlighted once.
pub(super) struct Listing {
    highlighter: Highlighter,
    settled_bytes: usize,
    settled_rows: Vec<Rc<Row>>,
}

impl Listing {
    pub fn new(language: &str, canvas: Canvas) -> Self {
        let named = Some(language).filter(|language| !language.is_empty());
        let syntax = named.and_then(|name| canvas.syntaxes.set.find_syntax_by_token(name));
        let highlighter = syntax.map(|syntax| (ParseState::new(syntax), ScopeStack::new()));
        Self { highlighter, settled_bytes: 0, settled_rows: Vec::new() }
    }

    pub fn rows(
        &mut self,
        text: &str,
        indent: usize,
        canvas: Canvas,
        place: &dyn Fn(Row) -> Rc<Row>,
    ) -> Vec<Rc<Row>> {
        let render = |line: &str, source, highlighter: &mut Highlighter| {
            let styled = highlight(&dedent(line, indent), source, highlighter, canvas);
            let rows = styled.wrap(canvas.columns.saturating_sub(2));
            rows.into_iter()
                .map(|row| place(row.prefixed([Span::styled("│ ", canvas.theme.muted)])))
        };
        let mut unfinished = Vec::new();
        for line in text[self.settled_bytes..].split_inclusive('\n') {
            if line.ends_with('\n') {
                self.settled_rows.extend(render(line, self.settled_bytes, &mut self.highlighter));
                self.settled_bytes += line.len();
            } else {
                unfinished.extend(render(line, self.settled_bytes, &mut self.highlighter.clone()));
            }
        }
        self.settled_rows.iter().cloned().chain(unfinished).collect()
    }
}

fn highlight(line: &str, source: usize, highlighter: &mut Highlighter, canvas: Canvas) -> Styled {
    let content = line.trim_end_matches(['\n', '\r']);
    let (mut styled, mut start, mut style) = (Styled::default(), 0, Style::new());
    if let Some((parser, stack)) = highlighter
        && line.len() <= LONGEST_HIGHLIGHTED_LINE
    {
        style = canvas.syntaxes.style(stack, canvas.theme);
        for (at, change) in parser.parse_line(line, &canvas.syntaxes.set).unwrap_or_default() {
            let end = at.clamp(start, content.len());
            styled.push(&content[start..end], style, source + start);
            start = end;
            if stack.apply(&change).is_ok() {
                style = canvas.syntaxes.style(stack, canvas.theme);
            }
        }
    }
    styled.push(&content[start..], style, source + start);
    styled
}
