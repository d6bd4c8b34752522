//! Decides where a formula on one line needs brackets that its LaTeX does not have.

use super::tree::{Class, Node};

/// What `node` stands for, without braces that hold only one thing.
pub fn bare(node: &Node) -> &Node {
    match node {
        Node::Group(nodes) if nodes.len() == 1 => bare(&nodes[0]),
        _ => node,
    }
}

pub fn members(node: &Node) -> &[Node] {
    match bare(node) {
        Node::Group(nodes) => nodes,
        node => std::slice::from_ref(node),
    }
}

/// The classes that `node` shows to its neighbours on the left and on the right.
pub fn edges(node: &Node) -> (Class, Class) {
    match node {
        Node::Symbol(class, _) => (*class, *class),
        Node::Scripts { base, .. } | Node::Accent(base, ..) => edges(base),
        Node::Group(nodes) => match (nodes.first(), nodes.last()) {
            // Braces make an operator a plain symbol, as in `1{,}000`.
            (Some(Node::Symbol(Class::Punctuation, _)), _) => (Class::Ordinary, Class::Ordinary),
            (Some(only), _) if nodes.len() == 1 => edges(only),
            (Some(first), Some(last)) => (edges(first).0, edges(last).1),
            _ => (Class::Ordinary, Class::Ordinary),
        },
        Node::Fenced(..) => (Class::Open, Class::Close),
        _ => (Class::Ordinary, Class::Ordinary),
    }
}

pub fn is_operand(class: Class) -> bool {
    matches!(class, Class::Ordinary | Class::Number | Class::Text | Class::Function | Class::Large)
}

pub fn is_symbol(node: &Node, symbols: &[&str]) -> bool {
    matches!(bare(node), Node::Symbol(_, text) if symbols.contains(&&**text))
}

/// Whether `nodes` read as one thing beside a `/`: `x`, `12`, `x²`, `(a + b)`, `n!` or `dx`.
pub fn is_single(nodes: &[Node]) -> bool {
    match nodes {
        [only] => match bare(only) {
            Node::Symbol(Class::Text, text) => text.chars().all(char::is_alphanumeric),
            Node::Group(nodes) => is_single(nodes),
            Node::Fraction(..) | Node::Grid(_) => false,
            Node::Fenced(open, _, close) => open.is_some() && close.is_some(),
            Node::Scripts { base, .. } => is_single(std::slice::from_ref(base)),
            _ => true,
        },
        [first, last] if is_symbol(first, &["d", "∂"]) => {
            edges(last).0 == Class::Ordinary && is_single(&nodes[1..])
        }
        [rest @ .., last] if is_symbol(last, &["!"]) => is_single(rest),
        _ => is_bracketed(nodes),
    }
}

/// Whether the bracket that opens `nodes` closes at their end.
fn is_bracketed(nodes: &[Node]) -> bool {
    let mut depth = 0;
    let closed = nodes.iter().position(|node| {
        depth += depth_change(node);
        depth <= 0
    });
    nodes.len() > 1 && closed == Some(nodes.len() - 1)
}

fn depth_change(node: &Node) -> isize {
    match node {
        _ if is_symbol(node, &["!"]) => 0,
        Node::Symbol(Class::Open, _) => 1,
        Node::Symbol(Class::Close, _) => -1,
        Node::Scripts { base, .. } => depth_change(base),
        _ => 0,
    }
}

/// Whether `nodes` are factors that need no brackets before a `/`: `2x` or `n(n + 1)`.
pub fn is_product(nodes: &[Node]) -> bool {
    let mut depth = 0;
    let factors = nodes.iter().all(|node| {
        let change = depth_change(node);
        depth += change;
        let factor = || match edges(node).0 {
            Class::Ordinary | Class::Number | Class::Open | Class::Close => {
                is_single(std::slice::from_ref(node)) && !is_symbol(node, &["/"])
            }
            _ => false,
        };
        depth > 0 || change < 0 || factor()
    });
    factors && depth == 0
}

/// The node that a group starts or ends with.
pub fn outermost<'a>(node: &'a Node, end: fn(&'a [Node]) -> Option<&'a Node>) -> &'a Node {
    match node {
        Node::Group(nodes) => end(nodes).map_or(node, |node| outermost(node, end)),
        _ => node,
    }
}

/// Whether `node` would run into a neighbour: `\frac{1}{2}x` must not become `1/2x`.
pub fn needs_brackets(before: Option<&Node>, node: &Node, after: Option<&Node>) -> bool {
    let before_binds = before.is_some_and(|before| match edges(before).1 {
        Class::Large | Class::Text => false,
        class => is_operand(class) || class == Class::Close || is_symbol(before, &["/", "÷"]),
    });
    let after_binds = after.is_some_and(|after| match edges(after).0 {
        Class::Text => false,
        class => is_operand(class) || class == Class::Open || is_symbol(after, &["!", "/", "÷"]),
    });
    let left = match outermost(node, <[Node]>::first) {
        Node::Fraction(..) => before_binds && !is_mixed_number(before, node),
        Node::Root { index: Some(_), .. } => before_binds,
        _ => false,
    };
    let right = match outermost(node, <[Node]>::last) {
        Node::Fraction(..) => after_binds,
        Node::Root { radicand, .. } => after_binds && is_plain_radicand(radicand),
        _ => false,
    };
    left || right
}

/// As in `2\frac{1}{2}`.
pub fn is_mixed_number(before: Option<&Node>, node: &Node) -> bool {
    let number = |node| matches!(bare(node), Node::Symbol(Class::Number, _));
    let fraction =
        matches!(bare(node), Node::Fraction(over, under) if number(over) && number(under));
    fraction && before.is_some_and(number)
}

pub fn is_plain_radicand(node: &Node) -> bool {
    matches!(bare(node), Node::Symbol(Class::Ordinary | Class::Number, _))
}
