//! Constraints on a reply, as masks for the sampler: GBNF through llama.cpp, and JSON schemas
//! and tool calls through llguidance.

mod calling;
mod gbnf;
mod guided;
mod json;
mod lark;
mod schema;
#[cfg(test)]
mod tests;

use super::llama::model::Model;
use super::protocol::Constraint;
use crate::sampling::{Mask, TokenId};
pub(super) use calling::Calling;
pub use gbnf::check;
pub use json::check_schema;

/// A constraint, and how far a reply has come in it.
trait Matcher: Mask {
    fn accept(&mut self, token: TokenId) -> bool;
    fn failure(&self) -> Option<&str>;
}

/// What the rest of a reply must match.
pub(super) struct Grammar(Box<dyn Matcher>);

impl Grammar {
    /// It covers the whole reply. With thinking off, the prompt has already led into the answer.
    pub fn new(model: &Model, constraint: &Constraint) -> Result<Self, String> {
        Ok(Self(match constraint {
            Constraint::Gbnf(source) => Box::new(gbnf::GbnfMatcher::new(model, source)?),
            Constraint::JsonSchema(schema) => Box::new(json::matcher(&model.vocabulary, schema)?),
        }))
    }

    /// It takes whatever either of the two does.
    pub fn or(self, other: Self) -> Self {
        Self(Box::new(Either(vec![self, other])))
    }

    /// Whether the grammar allowed `token`; if so, it has moved past it.
    pub fn accept(&mut self, token: TokenId) -> bool {
        self.0.accept(token)
    }

    /// Why the grammar has given up, and refuses every token.
    pub fn failure(&self) -> Option<&str> {
        self.0.failure()
    }
}

/// The grammars that the reply still matches.
struct Either(Vec<Grammar>);

impl Matcher for Either {
    fn accept(&mut self, token: TokenId) -> bool {
        self.0.retain_mut(|grammar| grammar.accept(token));
        !self.0.is_empty()
    }

    fn failure(&self) -> Option<&str> {
        self.0.iter().find_map(Grammar::failure)
    }
}

impl Mask for Either {
    fn allows(&mut self, token: TokenId) -> bool {
        self.0.iter_mut().any(|grammar| grammar.allows(token))
    }

    fn apply(&mut self, logits: &mut [f32]) {
        refuse_each(self, logits);
    }
}

/// `Mask::apply`, for a mask that is quick to ask about one token.
fn refuse_each(mask: &mut impl Mask, logits: &mut [f32]) {
    for (token, logit) in (0..).zip(logits) {
        if !mask.allows(token) {
            *logit = f32::NEG_INFINITY;
        }
    }
}

impl Mask for Grammar {
    fn allows(&mut self, token: TokenId) -> bool {
        self.0.allows(token)
    }

    fn apply(&mut self, logits: &mut [f32]) {
        self.0.apply(logits);
    }
}
