//! Highlights code a line at a time, in the theme's few colours.

use std::cell::LazyCell;
use std::rc::Rc;

use ratatui::style::Style;
use ratatui::text::Span;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::fence::Fence;
use super::margin::QUOTE_BAR;
use crate::tui::text::{Row, Styled};
use crate::tui::theme::Theme;

/// Some grammars take very long on minified code.
const LONGEST_HIGHLIGHTED_LINE: usize = 500;

const EDGE: &str = "│ ";
/// Marks a row that continues the line above, where a line end would change the code's meaning.
const WRAPPED_EDGE: &str = "↪ ";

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

/// A growing piece of code in its frame. Whole lines are highlighted once.
pub(super) struct Listing {
    fence: Fence,
    /// The code starts inside a line.
    mid_line: bool,
    /// The quote marks and indentation before the frame, and the columns inside it.
    margin: Span<'static>,
    columns: usize,
    highlighter: Highlighter,
    settled_bytes: usize,
    settled_rows: Vec<Rc<Row>>,
}

impl Listing {
    pub fn new(
        fence: &Fence,
        mid_line: bool,
        columns: usize,
        theme: &Theme,
        syntaxes: &Syntaxes,
    ) -> Self {
        let named = Some(fence.language()).filter(|language| !language.is_empty());
        let syntax = named.and_then(|name| syntaxes.set.find_syntax_by_token(name));
        let margin = QUOTE_BAR.repeat(fence.quotes) + &" ".repeat(fence.indent);
        let margin =
            Span::styled(margin.chars().take(columns / 3).collect::<String>(), theme.muted);
        Self {
            fence: fence.clone(),
            mid_line,
            columns: columns.saturating_sub(margin.width() + 2),
            margin,
            highlighter: syntax.map(|syntax| (ParseState::new(syntax), ScopeStack::new())),
            settled_bytes: 0,
            settled_rows: Vec::new(),
        }
    }

    fn framed(&self, edge: &'static str, row: Row, theme: &Theme) -> Rc<Row> {
        Rc::new(row.prefixed([self.margin.clone(), Span::styled(edge, theme.muted)]))
    }

    pub fn top(&self, theme: &Theme) -> Vec<Rc<Row>> {
        let rows = Styled::new(&self.fence.info, theme.muted).wrap(self.columns.saturating_sub(1));
        let edges = ["╭─ "].into_iter().chain(std::iter::repeat("┆  "));
        let framed = |(row, edge)| self.framed(edge, Row { source: 0, ..row }, theme);
        rows.into_iter().zip(edges).map(framed).collect()
    }

    pub fn bottom(&self, source: usize, theme: &Theme) -> Rc<Row> {
        self.framed("╰─", Row { source, ..Row::default() }, theme)
    }

    pub fn rows(&mut self, text: &str, theme: &Theme, syntaxes: &Syntaxes) -> Vec<Rc<Row>> {
        let mut unfinished = Vec::new();
        for line in text[self.settled_bytes..].split_inclusive('\n') {
            let goes_on = self.mid_line && self.settled_bytes == 0;
            let code = if goes_on { line } else { self.fence.code(line) };
            let source = self.settled_bytes + line.len() - code.len();
            let styled = match line.ends_with('\n') {
                true => highlight(code, source, &mut self.highlighter, theme, syntaxes),
                false => highlight(code, source, &mut self.highlighter.clone(), theme, syntaxes),
            };
            let edge = |index| if index > 0 || goes_on { WRAPPED_EDGE } else { EDGE };
            let rows = styled.wrap(self.columns).into_iter().enumerate();
            unfinished.extend(rows.map(|(index, row)| self.framed(edge(index), row, theme)));
            if line.ends_with('\n') {
                self.settled_rows.append(&mut unfinished);
                self.settled_bytes += line.len();
            }
        }
        self.settled_rows.iter().cloned().chain(unfinished).collect()
    }
}

fn highlight(
    line: &str,
    source: usize,
    highlighter: &mut Highlighter,
    theme: &Theme,
    syntaxes: &Syntaxes,
) -> Styled {
    let content = line.trim_end_matches(['\n', '\r']);
    let (mut styled, mut start, mut style) = (Styled::default(), 0, Style::new());
    if let Some((parser, stack)) = highlighter
        && line.len() <= LONGEST_HIGHLIGHTED_LINE
    {
        style = syntaxes.style(stack, theme);
        for (at, change) in parser.parse_line(line, &syntaxes.set).unwrap_or_default() {
            let end = at.clamp(start, content.len());
            styled.push(&content[start..end], style, source + start);
            start = end;
            if stack.apply(&change).is_ok() {
                style = syntaxes.style(stack, theme);
            }
        }
    }
    styled.push(&content[start..], style, source + start);
    styled
}
