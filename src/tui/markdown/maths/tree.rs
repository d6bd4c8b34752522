//! Reads LaTeX into a tree, with pulldown-latex.

use pulldown_latex::event::{
    ArrayColumn, ColumnAlignment, Content, DelimiterType, EnvironmentFlow, Event, Font, Grouping,
    ScriptPosition, ScriptType, StateChange, Visual,
};
use pulldown_latex::{Parser, Storage};

use super::glyphs;
use super::normalise::{BOX_ACCENT, normalised};

const LONGEST_BYTES: usize = 4000;
const DEEPEST: usize = 32;

/// Decides the spacing and the brackets around a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Ordinary,
    Number,
    Text,
    Function,
    /// A sum, an integral or the like.
    Large,
    Binary,
    Relation,
    Open,
    Close,
    Punctuation,
    Space,
}

#[derive(Debug)]
pub enum Node {
    Symbol(Class, String),
    Group(Vec<Node>),
    Fenced(Option<char>, Vec<Node>, Option<char>),
    Fraction(Box<Node>, Box<Node>),
    Binomial(Box<Node>, Box<Node>),
    Root {
        radicand: Box<Node>,
        index: Option<Box<Node>>,
    },
    Scripts {
        base: Box<Node>,
        below: Option<Box<Node>>,
        above: Option<Box<Node>>,
    },
    /// The name of the accent, and the combining character that draws it.
    Accent(Box<Node>, &'static str, char),
    Boxed(Box<Node>),
    Grid(Grid),
}

impl Node {
    fn is_visible(&self) -> bool {
        !matches!(self, Self::Group(nodes) if nodes.is_empty())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GridKind {
    Matrix,
    Cases,
    Equations,
}

#[derive(Debug)]
pub struct Grid {
    pub kind: GridKind,
    pub rows: Vec<Vec<Vec<Node>>>,
    /// The columns that have a line on their left, and the rows that have one above.
    pub ruled_columns: Vec<usize>,
    pub ruled_rows: Vec<usize>,
    /// Of each column of an `array`.
    pub alignments: Vec<ColumnAlignment>,
}

pub fn parse(latex: &str) -> Option<Vec<Node>> {
    let latex = normalised(Some(latex).filter(|latex| latex.len() <= LONGEST_BYTES)?)?;
    // Models write `\\` and `&=` outside any environment too. The `&` of `P & Q` aligns nothing.
    let aligns = latex.contains(r"\\") || latex.contains("&=") || latex.contains("& =");
    let aligned = || read(&format!(r"\begin{{aligned}}{latex} \end{{aligned}}"));
    read(&latex).or_else(|| aligns.then(aligned)?)
}

fn read(latex: &str) -> Option<Vec<Node>> {
    let storage = Storage::new();
    let mut reader = Reader { events: Parser::new(latex, &storage), font: None, depth: 0 };
    let mut nodes = Vec::new();
    while let Some(event) = reader.events.next() {
        nodes.extend(Some(reader.node(event.ok()?)?).filter(Node::is_visible));
    }
    Some(nodes)
}

struct Reader<'a> {
    events: Parser<'a>,
    font: Option<Font>,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn next_event(&mut self) -> Option<Event<'a>> {
        self.events.next()?.ok()
    }

    fn operand(&mut self) -> Option<Box<Node>> {
        let event = self.next_event()?;
        self.node(event).map(Box::new)
    }

    fn node(&mut self, event: Event) -> Option<Node> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth <= DEEPEST)?;
        let node = match event {
            Event::Content(content) => self.symbol(content)?,
            Event::Begin(grouping) => {
                let font = self.font;
                let node = self.group(grouping)?;
                self.font = font;
                node
            }
            Event::Visual(Visual::SquareRoot) => {
                Node::Root { radicand: self.operand()?, index: None }
            }
            Event::Visual(Visual::Root) => {
                Node::Root { radicand: self.operand()?, index: Some(self.operand()?) }
            }
            Event::Visual(Visual::Fraction(Some(bar))) if bar.value == 0.0 => {
                Node::Binomial(self.operand()?, self.operand()?)
            }
            Event::Visual(Visual::Fraction(_)) => Node::Fraction(self.operand()?, self.operand()?),
            Event::Visual(Visual::Negation) => Node::Accent(self.operand()?, "not", glyphs::SLASH),
            Event::Script { ty, position } => self.scripts(ty, position)?,
            Event::Space { width: Some(width), .. } if width.value > 0.0 => {
                Node::Symbol(Class::Space, if width.value < 1.0 { " " } else { "  " }.into())
            }
            Event::StateChange(StateChange::Font(font)) => {
                self.font = font;
                Node::Group(Vec::new())
            }
            Event::Space { .. } | Event::StateChange(_) => Node::Group(Vec::new()),
            Event::End | Event::EnvironmentFlow(_) => return None,
        };
        self.depth -= 1;
        Some(node)
    }

    fn symbol(&self, content: Content) -> Option<Node> {
        let in_font = |text: &str| text.chars().map(|c| glyphs::in_font(c, self.font)).collect();
        let (class, text) = match content {
            Content::Text("&nbsp;") => (Class::Space, " ".into()),
            Content::Text(text) => (Class::Text, unescaped(text)?),
            Content::Function(name) => (Class::Function, unescaped(name)?),
            Content::Number(digits) => (Class::Number, in_font(digits)),
            Content::Ordinary { content: '!', .. } => (Class::Close, "!".into()),
            Content::Ordinary { content, .. } => (Class::Ordinary, in_font(&content.to_string())),
            Content::LargeOp { content, .. } => (Class::Large, content.into()),
            Content::BinaryOp { content, .. } => (Class::Binary, glyphs::plain(content).into()),
            Content::Relation { content, .. } => {
                let mut buffer = [0; 8];
                let text = str::from_utf8(content.encode_utf8_to_buf(&mut buffer)).ok()?;
                (Class::Relation, text.chars().map(glyphs::plain).collect())
            }
            Content::Delimiter { content, ty, .. } => match ty {
                DelimiterType::Open => (Class::Open, content.into()),
                DelimiterType::Close => (Class::Close, content.into()),
                DelimiterType::Fence => (Class::Ordinary, content.into()),
            },
            Content::Punctuation(mark) => (Class::Punctuation, mark.into()),
        };
        Some(Node::Symbol(class, text))
    }

    fn scripts(&mut self, ty: ScriptType, position: ScriptPosition) -> Option<Node> {
        let base = self.operand()?;
        let below = if ty == ScriptType::Superscript { None } else { Some(self.operand()?) };
        let above = if ty == ScriptType::Subscript { None } else { Some(self.operand()?) };
        if let (Some(only), None) | (None, Some(only)) = (&below, &above)
            && let Node::Symbol(Class::Ordinary, sign) = &**only
            && position == ScriptPosition::AboveBelow
        {
            if sign == BOX_ACCENT {
                return Some(Node::Boxed(base));
            }
            if let Some((name, mark)) = glyphs::accent(sign, above.is_some()) {
                return Some(Node::Accent(base, name, mark));
            }
            // A brace over or under several symbols.
            if !sign.starts_with(char::is_alphanumeric) && sign != "∞" {
                return None;
            }
        }
        Some(Node::Scripts { base, below, above })
    }

    fn group(&mut self, grouping: Grouping) -> Option<Node> {
        let kind = match grouping {
            Grouping::Matrix { .. } | Grouping::Array(_) => GridKind::Matrix,
            Grouping::Cases { .. } => GridKind::Cases,
            _ => GridKind::Equations,
        };
        let mut grid = self.grid(kind)?;
        let mut only_cell = || grid.rows.pop().and_then(|mut row| row.pop()).unwrap_or_default();
        Some(match grouping {
            Grouping::Normal => Node::Group(only_cell()),
            Grouping::LeftRight(open, close) => Node::Fenced(open, only_cell(), close),
            Grouping::Cases { left: true } => Node::Fenced(Some('{'), vec![Node::Grid(grid)], None),
            Grouping::Cases { .. } => Node::Fenced(None, vec![Node::Grid(grid)], Some('}')),
            Grouping::Array(columns) => {
                for column in columns {
                    match column {
                        ArrayColumn::Column(alignment) => grid.alignments.push(alignment),
                        ArrayColumn::Separator(_) => grid.ruled_columns.push(grid.alignments.len()),
                    }
                }
                Node::Grid(grid)
            }
            _ => Node::Grid(grid),
        })
    }

    /// Everything up to the end of the group.
    fn grid(&mut self, kind: GridKind) -> Option<Grid> {
        let (mut rows, mut row, mut cell) = (Vec::new(), Vec::new(), Vec::new());
        let mut ruled_rows = Vec::new();
        loop {
            match self.next_event()? {
                Event::End => break,
                Event::EnvironmentFlow(EnvironmentFlow::StartLines { .. }) => {}
                Event::EnvironmentFlow(flow) => {
                    row.push(std::mem::take(&mut cell));
                    if let EnvironmentFlow::NewLine { horizontal_lines, .. } = flow {
                        rows.push(std::mem::take(&mut row));
                        ruled_rows.extend((!horizontal_lines.is_empty()).then_some(rows.len()));
                    }
                }
                event => cell.extend(Some(self.node(event)?).filter(Node::is_visible)),
            }
        }
        if !row.is_empty() || !cell.is_empty() {
            row.push(cell);
            rows.push(row);
        }
        Some(Grid { kind, rows, ruled_rows, ruled_columns: Vec::new(), alignments: Vec::new() })
    }
}

/// The argument of `\text`, which the parser hands over as it was written.
fn unescaped(text: &str) -> Option<String> {
    let (mut out, mut chars) = (String::new(), text.chars());
    while let Some(c) = chars.next() {
        match c {
            '\\' => match chars.next()? {
                c @ ('%' | '$' | '&' | '#' | '_' | '{' | '}') => out.push(c),
                ' ' | ',' | ';' | ':' => out.push(' '),
                _ => return None,
            },
            '\n' | '\r' | '\t' => out.push(' '),
            c => out.push(c),
        }
    }
    Some(out)
}
