//! A reply that has been asked for, and how to take the asking back.

use crate::chat::{Content, Conversation, MessageId, Tree};
use crate::config::Profile;
use crate::models::Resolved;
use crate::sampling::TokenId;

/// What sets a reply apart from the others in a comparison.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Variant {
    Preset(String),
    Seed(u64),
    /// With its model, if it names one.
    Profile(Box<Profile>, Option<Resolved>),
    /// With the name that it was asked for by.
    Model(String, Resolved),
}

/// What happens to the user's part when the engine refuses the turn.
#[derive(Clone, Debug, Default)]
pub(super) enum OnRefusal {
    /// Nothing was typed, so at most an empty reply goes.
    #[default]
    DropEmpty,
    /// This message and all after it are removed, and `typed` returns to the draft.
    Remove { from: MessageId, typed: Option<Content> },
    /// The edit stays in the tree, since the draft cannot record which message it replaces.
    KeepEdit,
}

/// Its message is already in the tree.
#[derive(Clone, Debug)]
pub(super) struct ReplyRequest {
    pub reply: MessageId,
    /// Where the branch ended before, if it is to go back there when nothing comes of this.
    pub previous_leaf: Option<MessageId>,
    pub on_refusal: OnRefusal,
    pub first_token: Option<TokenId>,
    pub variant: Option<Variant>,
    /// Draw a seed even if one is set.
    pub new_seed: bool,
    /// The rounds of tool calls that are left; `None` before the first.
    pub rounds_left: Option<usize>,
    /// What is answered instead of the branch, after a document was read in parts.
    pub notes: Option<Box<Conversation>>,
}

impl ReplyRequest {
    pub fn new(reply: MessageId) -> Self {
        let (previous_leaf, on_refusal, first_token, variant) = Default::default();
        let (new_seed, rounds_left, notes) = Default::default();
        Self {
            reply,
            previous_leaf,
            on_refusal,
            first_token,
            variant,
            new_seed,
            rounds_left,
            notes,
        }
    }

    /// The model that it needs in the place of the session's own.
    pub fn model(&self) -> Option<&Resolved> {
        match self.variant.as_ref()? {
            Variant::Profile(_, model) => model.as_ref(),
            Variant::Model(_, model) => Some(model),
            Variant::Preset(_) | Variant::Seed(_) => None,
        }
    }

    /// Removes a reply that ended before its first word, unless the conversation went on from it.
    pub fn drop_if_empty(&self, tree: &mut Tree) {
        let is_empty = tree
            .get(self.reply)
            .is_some_and(|reply| reply.parts().next().is_none() && reply.text.is_empty());
        if is_empty && tree.children(Some(self.reply)).is_empty() {
            self.remove(self.reply, tree);
        }
    }

    /// Undoes what was added for a refused turn, and returns what goes back to the draft.
    pub fn withdraw(&self, tree: &mut Tree) -> Option<Content> {
        match &self.on_refusal {
            OnRefusal::Remove { from, typed } if tree.leaf() == Some(self.reply) => {
                self.remove(*from, tree);
                typed.clone()
            }
            _ => {
                self.drop_if_empty(tree);
                None
            }
        }
    }

    fn remove(&self, top: MessageId, tree: &mut Tree) {
        let was_shown = tree.leaf() == Some(self.reply);
        tree.remove(top);
        if let Some(leaf) = self.previous_leaf.filter(|_| was_shown) {
            tree.select(leaf);
        }
    }
}

/// Short enough to type, and for llama.cpp's own tools to take.
pub(super) fn random_seed() -> u64 {
    rand::random_range(0..u32::MAX).into()
}
