//! Correcting or taking out one message, while the turns after it stay.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Tree;
use crate::chat::{Content, Message, MessageId, Role};

/// A change in the middle of a branch, with what it takes to undo it.
#[derive(Clone, Debug)]
pub struct Splice {
    /// Parents before their children; never empty.
    removed: Vec<Arc<Message>>,
    inserted: Option<MessageId>,
    /// The messages beneath that had to change, as they were.
    changed: Vec<Arc<Message>>,
}

impl Splice {
    /// Puts a new message in this one's place. `None` if there is no such message.
    pub fn correct(tree: &mut Tree, id: MessageId, content: Content) -> Option<Self> {
        let old = tree.get(id)?.clone();
        let mut new = Message { created: old.created, ..old.edited(content) };
        if let (Some(new), Some(old)) = (&mut new.reply, &old.reply) {
            new.stop = old.stop;
        }
        Some(Self::apply(tree, vec![old], Some(new)))
    }

    /// Removes the message. Tool calls and their results only go together.
    pub fn take_out(tree: &mut Tree, id: MessageId) -> Option<Self> {
        let caller = tree.ancestry(id).find(|message| message.role != Role::Tool);
        let top = caller.filter(|caller| caller.role == Role::Assistant).or(tree.get(id))?;
        let (mut group, mut next) = (vec![top.clone()], 0);
        while let Some(message) = group.get(next) {
            let children = tree.children(Some(message.id)).iter().filter_map(|&id| tree.get(id));
            group.extend(children.filter(|child| child.role == Role::Tool).cloned());
            next += 1;
        }
        tree.select(id);
        Some(Self::apply(tree, group, None))
    }

    fn apply(tree: &mut Tree, removed: Vec<Arc<Message>>, new: Option<Message>) -> Self {
        tree.select(removed[0].id);
        let inserted = new.as_ref().map(|message| message.id);
        let heir = inserted.or(removed[0].parent);
        let gone: HashSet<_> = removed.iter().map(|message| message.id).collect();
        let orphans = gone.iter().flat_map(|&id| tree.children(Some(id)));
        let moves = orphans.map(|&orphan| (orphan, heir)).collect();
        let leaf = tree.leaf().filter(|leaf| !gone.contains(leaf)).or(heir);
        let changed = rewire(tree, &gone, new.map(Arc::new), &moves);
        leaf.map(|leaf| tree.select(leaf));
        Self { removed, inserted, changed }
    }

    /// The message that was corrected or taken out.
    pub fn top(&self) -> &Message {
        &self.removed[0]
    }

    /// How many messages went.
    pub fn count(&self) -> usize {
        self.removed.len()
    }

    /// The correction.
    pub fn inserted(&self) -> Option<MessageId> {
        self.inserted
    }

    /// Turns that were added since stay. False if the message that it followed has gone.
    pub fn undo(self, tree: &mut Tree) -> bool {
        let (top, parent) = (self.top().id, self.top().parent);
        let back: HashSet<_> = self.removed.iter().map(|message| message.id).collect();
        let lacks_parent = parent.is_some_and(|parent| tree.get(parent).is_none());
        if lacks_parent || back.iter().any(|&id| tree.get(id).is_some()) {
            return false;
        }
        let adopted = self.inserted.into_iter().flat_map(|id| tree.children(Some(id)));
        let orphans = self.changed.iter().filter(|m| m.parent.is_some_and(|p| back.contains(&p)));
        let moves = adopted.map(|&child| (child, Some(top)));
        let moves = moves.chain(orphans.map(|orphan| (orphan.id, orphan.parent))).collect();
        rewire(tree, &self.inserted.into_iter().collect(), self.removed, &moves);
        for old in self.changed {
            tree.update(old.id, |message| {
                message.summary.clone_from(&old.summary);
                if let (Some(reply), Some(old)) = (&mut message.reply, &old.reply) {
                    (reply.cut, reply.recalled) = (old.cut, old.recalled.clone());
                }
            });
        }
        tree.select(top)
    }
}

/// Drops the `gone` messages, adds others, and gives each of the `moves` its new parent. From
/// there down, summaries and cuts describe a branch that no longer exists, so they go too.
/// Returns the messages that it changed, as they were.
fn rewire(
    tree: &mut Tree,
    gone: &HashSet<MessageId>,
    added: impl IntoIterator<Item = Arc<Message>>,
    moves: &HashMap<MessageId, Option<MessageId>>,
) -> Vec<Arc<Message>> {
    let (mut messages, mut changed) = (Vec::from_iter(added), Vec::new());
    let mut beneath = HashSet::new();
    for old in tree.messages().filter(|message| !gone.contains(&message.id)) {
        let (mut message, moved) = (old.clone(), moves.get(&old.id));
        if moved.is_some() || old.parent.is_some_and(|parent| beneath.contains(&parent)) {
            beneath.insert(old.id);
            let is_stale = old.summary.is_some()
                || old.reply.as_ref().is_some_and(|reply| {
                    reply.cut.is_some() || reply.recalled.iter().any(|p| gone.contains(&p.message))
                });
            if is_stale || moved.is_some() {
                let message = Arc::make_mut(&mut message);
                (message.parent, message.summary) = (moved.copied().unwrap_or(old.parent), None);
                message.relink_recalled(|id| (!gone.contains(&id)).then_some(id));
                message.reply.iter_mut().for_each(|reply| reply.cut = None);
                changed.push(old.clone());
            }
        }
        messages.push(message);
    }
    tree.replace_all(messages);
    changed
}
