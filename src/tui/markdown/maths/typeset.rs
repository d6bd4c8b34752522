//! Writes a formula's tree as text, spaced as TeX would space it.

use pulldown_latex::event::ColumnAlignment;

use super::brackets::{
    bare, edges, is_mixed_number, is_operand, is_plain_radicand, is_product, is_single, is_symbol,
    members, needs_brackets, outermost,
};
use super::glyphs;
use super::tile::Tile;
use super::tree::{Class, Grid, GridKind, Node};
use crate::tui::text;

/// Each row of a grid is as wide as the widest, so a huge one would be mostly padding.
const LARGEST_GRID: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Grids and boxes take several rows.
    Drawn,
    /// Only a list of equations does.
    Linear,
    /// One row, with no spaces around operators.
    Script,
}

pub fn row(nodes: &[Node], mode: Mode) -> Option<Tile> {
    if let ([only], Mode::Linear) = (nodes, mode)
        && let Node::Grid(grid @ Grid { kind: GridKind::Equations, .. }) = bare(only)
    {
        return Some(Tile::stack(linear_rows(grid, mode)?));
    }
    let is_thin = |node: &&Node| is_symbol(node, &[" "]);
    let mut tile = Tile::from("");
    // The last node that is not a space, and the class on its right.
    let (mut before, mut last): (Option<&Node>, Option<Class>) = (None, None);
    let (mut spaced, mut owes_space) = (true, false);
    for (index, node) in nodes.iter().enumerate() {
        if let Node::Symbol(Class::Space, space) = node {
            if !is_thin(&node) {
                (before, last) = (None, None);
            } else if spaced {
                continue;
            }
            (tile, spaced) = (tile.then(&**space), true);
            continue;
        }
        let after = nodes[index + 1..].iter().find(|node| !is_thin(node));
        let (mut left, mut right) = edges(node);
        // A sign, as in `-x` or `= -1`, clings to what follows.
        let follows_operand = last
            .is_some_and(|last| last == Class::Close || is_operand(last) && last != Class::Large);
        if !follows_operand && is_symbol(node, &["|", "∥"]) {
            (left, right) = (Class::Open, Class::Open);
        } else if !follows_operand && left == Class::Binary {
            left = Class::Open;
            right = if right == Class::Binary { Class::Open } else { right };
        }
        let mut next = self::node(node, mode)?;
        let bracketed = needs_brackets(before, node, after);
        if bracketed {
            (next, left, right) = (next.in_parentheses(), Class::Open, Class::Close);
        }
        let line = next.line().unwrap_or_default();
        let apart = match (last, left) {
            (Some(Class::Number), _) if !bracketed && is_mixed_number(before, node) => true,
            (_, left) if owes_space && (is_operand(left) || left == Class::Open) => true,
            (Some(Class::Number), Class::Number) => true,
            (Some(Class::Function), left) if is_operand(left) => true,
            (Some(last), Class::Function) if is_operand(last) || last == Class::Close => true,
            _ if mode == Mode::Script => false,
            _ if before.into_iter().chain([node]).any(|it| is_symbol(it, &["/"])) => false,
            (Some(Class::Relation), Class::Relation) | (None | Some(Class::Open), _) => false,
            (Some(Class::Binary | Class::Relation | Class::Large), _) => left != Class::Close,
            (Some(Class::Punctuation), _) => !before.is_some_and(|mark| is_symbol(mark, &["."])),
            (_, Class::Binary | Class::Relation | Class::Large) => true,
            _ => next.height() > 1,
        };
        if apart && !spaced && !line.starts_with(' ') {
            tile = tile.then(" ");
        }
        spaced = line.ends_with(' ');
        // What follows must not be read as part of a script, as in `x_y z` or `log_b x`.
        let scripted = matches!(outermost(node, <[Node]>::last), Node::Scripts { .. });
        owes_space = scripted && line.contains(['_', '^']) || next.height() > 1;
        (before, last) = (Some(node), Some(right));
        tile = tile.then(next);
    }
    Some(tile)
}

fn node(node: &Node, mode: Mode) -> Option<Tile> {
    let bracketed_unless = |node: &Node, plain: bool| {
        let tile = row(members(node), mode)?;
        Some(if plain { tile } else { tile.in_parentheses() })
    };
    Some(match node {
        Node::Symbol(_, text) => Tile::from(&**text),
        Node::Group(nodes) => row(nodes, mode)?,
        Node::Fenced(_, nodes, _) if matches!(nodes[..], [Node::Binomial(..)]) => row(nodes, mode)?,
        Node::Fenced(open, nodes, close) => {
            let inside = match &nodes[..] {
                [Node::Grid(inner)] => grid(inner, mode)?,
                _ => row(nodes, mode)?,
            };
            // A lone brace on one line would not show where the cases end.
            let lone_brace = *open == Some('{') && close.is_none() && inside.height() == 1;
            inside.fenced(*open, if lone_brace { Some('}') } else { *close })
        }
        Node::Fraction(over, under) => {
            let plain = is_single(members(over)) || is_product(members(over));
            let under = bracketed_unless(under, is_single(members(under)))?;
            bracketed_unless(over, plain)?.then("/").then(under)
        }
        Node::Binomial(n, k) => {
            let pair = row(members(n), mode)?.then(", ").then(row(members(k), mode)?);
            Tile::from("C").then(pair.in_parentheses())
        }
        Node::Root { radicand, index } => {
            let sign = match index.as_deref().map_or(Some(String::new()), script_text)?.as_str() {
                "3" => "∛".into(),
                "4" => "∜".into(),
                index => glyphs::raised(index)? + "√",
            };
            Tile::from(&*sign).then(bracketed_unless(radicand, is_plain_radicand(radicand))?)
        }
        Node::Scripts { base, below, above } => {
            let plain = match outermost(base, <[Node]>::last) {
                Node::Fraction(..) | Node::Root { .. } => false,
                Node::Scripts { above: inner, .. } => inner.is_none() || above.is_none(),
                _ => true,
            };
            let below = script(below.as_deref(), '_', glyphs::lowered)?;
            let above = script(above.as_deref(), '^', glyphs::raised)?;
            // `x_a²` could be read as a squared index.
            let below = match below.strip_prefix('_') {
                Some(index) if !above.is_empty() && !index.starts_with('(') => {
                    format!("_({index})")
                }
                _ => below,
            };
            bracketed_unless(base, plain)?.then(&*below).with_corner(&above)
        }
        Node::Accent(base, name, mark) => {
            let base = row(members(base), mode)?;
            let text = base.line()?;
            let spans = matches!(*name, "bar" | "underline" | "not");
            match text {
                "=" if *mark == glyphs::SLASH => "≠".into(),
                "∈" if *mark == glyphs::SLASH => "∉".into(),
                _ if spans || text::width(text) == 1 => {
                    Tile::from(&*text.chars().flat_map(|c| [c, *mark]).collect::<String>())
                }
                _ => Tile::from(*name).then(base.in_parentheses()),
            }
        }
        Node::Boxed(inside) if mode == Mode::Drawn => row(members(inside), mode)?.in_box(),
        Node::Boxed(inside) => row(members(inside), mode)?.fenced(Some('⟦'), Some('⟧')),
        Node::Grid(inner) if mode == Mode::Linear => grid(inner, mode)?.in_parentheses(),
        Node::Grid(inner) => grid(inner, mode)?,
    })
}

fn script_text(script: &Node) -> Option<String> {
    Some(row(members(script), Mode::Script)?.line()?.trim().into())
}

/// In small characters if Unicode has them all, and otherwise after `mark`.
fn script(node: Option<&Node>, mark: char, shifted: fn(&str) -> Option<String>) -> Option<String> {
    let Some(node) = node else { return Some(String::new()) };
    let text = script_text(node)?;
    let is_word = mark == '_' && text.chars().all(char::is_alphabetic);
    Some(match shifted(&text) {
        Some(small) => small,
        None if is_word || text.chars().count() == 1 => format!("{mark}{text}"),
        None => format!("{mark}({text})"),
    })
}

/// Each row of the grid on one line.
fn linear_rows(grid: &Grid, mode: Mode) -> Option<Vec<Tile>> {
    let line = |cells: &Vec<Vec<Node>>| {
        let mut line = String::new();
        for (column, cell) in cells.iter().enumerate() {
            line += match grid.kind {
                _ if column == 0 => "",
                _ if grid.ruled_columns.contains(&column) => " | ",
                GridKind::Matrix => ", ",
                GridKind::Cases if !line.ends_with(',') => ", ",
                _ => " ",
            };
            line += row(cell, mode)?.line()?.trim();
        }
        Some(Tile::from(line.trim()))
    };
    grid.rows.iter().map(line).collect()
}

fn grid(grid: &Grid, mode: Mode) -> Option<Tile> {
    if mode != Mode::Drawn {
        let rows: Vec<_> = linear_rows(grid, mode)?.into_iter().flat_map(Tile::into_rows).collect();
        return Some(Tile::from(&*rows.join("; ")));
    }
    let columns = grid.rows.iter().map(Vec::len).max().unwrap_or(0);
    if columns.max(grid.rows.len()) > LARGEST_GRID {
        return None;
    }
    let cells = |row: &Vec<Vec<Node>>| {
        (0..columns).map(|index| self::row(row.get(index).map_or(&[], |cell| cell), mode)).collect()
    };
    let rows: Vec<Vec<Tile>> = grid.rows.iter().map(cells).collect::<Option<_>>()?;
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns).map(widest).collect();
    let mut lines = Vec::new();
    for (index, cells) in rows.into_iter().enumerate() {
        let mut line = Tile::from("");
        for (column, (cell, &width)) in cells.into_iter().zip(&widths).enumerate() {
            let (gap, alignment) = match grid.kind {
                GridKind::Matrix => {
                    ("  ", grid.alignments.get(column).copied().unwrap_or(ColumnAlignment::Right))
                }
                GridKind::Cases => ("  ", ColumnAlignment::Left),
                GridKind::Equations if column % 2 == 1 || columns == 1 => {
                    (" ", ColumnAlignment::Left)
                }
                GridKind::Equations => ("  ", ColumnAlignment::Right),
            };
            let gap = if grid.ruled_columns.contains(&column) { " │ " } else { gap };
            line =
                line.then(if column == 0 { "" } else { gap }).then(cell.aligned(width, alignment));
        }
        if grid.ruled_rows.contains(&index) {
            lines.push(Tile::from(&*"─".repeat(line.width())));
        }
        lines.push(line);
    }
    Some(Tile::stack(lines))
}
