//! LaTeX maths as Unicode text. Whatever cannot be written faithfully gives `None`, and the caller
//! then shows the source.

mod brackets;
mod glyphs;
mod normalise;
mod tile;
mod tree;
mod typeset;

use typeset::Mode;

/// A formula in the forms that it may be shown in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Formula {
    /// Matrices, cases and boxes drawn over several rows, which cannot be wrapped.
    pub drawn: Vec<String>,
    /// Text that can be wrapped. Only a list of equations has line ends in it.
    pub linear: String,
}

pub fn formula(latex: &str) -> Option<Formula> {
    let nodes = tree::parse(latex)?;
    let linear = typeset::row(&nodes, Mode::Linear)?.into_rows().join("\n");
    let drawn = typeset::row(&nodes, Mode::Drawn)?.into_rows();
    (!linear.trim().is_empty()).then_some(Formula { drawn, linear })
}

#[cfg(test)]
mod tests;
