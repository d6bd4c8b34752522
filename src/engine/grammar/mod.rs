//! Constraints on a reply, as masks for the sampler: GBNF through llama.cpp, and JSON schemas
//! through llguidance.

mod gbnf;
mod json;
mod schema;

use super::llama::model::Model;
use super::protocol::Constraint;
use crate::sampling::{Mask, TokenId};
pub use gbnf::check;
pub use json::check_schema;

/// A constraint, and how far a reply has come in it.
trait Matcher: Mask {
    fn accept(&mut self, token: TokenId) -> bool;
    fn failure(&self) -> Option<&str>;
}

/// It covers the whole reply. With thinking off, the prompt has already led into the answer.
pub(super) struct Grammar(Box<dyn Matcher>);

impl Grammar {
    pub fn new(model: &Model, constraint: &Constraint) -> Result<Self, String> {
        Ok(Self(match constraint {
            Constraint::Gbnf(source) => Box::new(gbnf::GbnfMatcher::new(model, source)?),
            Constraint::JsonSchema(schema) => {
                Box::new(json::JsonMatcher::new(&model.vocabulary, schema)?)
            }
        }))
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

impl Mask for Grammar {
    fn allows(&mut self, token: TokenId) -> bool {
        self.0.allows(token)
    }

    fn apply(&mut self, logits: &mut [f32]) {
        self.0.apply(logits);
    }
}
