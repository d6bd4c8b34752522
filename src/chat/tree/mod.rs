//! Every message of a session, and the path through them that the user is on.
//!
//! Nothing here recurses: a branch can be deeper than any stack.

mod changes;
mod forest;
mod splice;

use std::collections::HashMap;
use std::sync::Arc;

pub use changes::Changes;
pub use forest::TreeError;
pub use splice::Splice;

use super::{Message, MessageId, Summary};
use forest::{Forest, Node};

/// A forest of messages. Each one remembers the child last selected beneath it, and the branch
/// follows those choices from a root all the way to a leaf.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    forest: Forest,
    branch: Vec<Arc<Message>>,
    changes: Changes,
    erasures: u64,
}

/// A deleted subtree, which [`Tree::restore`] puts back.
#[derive(Clone, Debug)]
pub struct Removed {
    /// Parents before their children; never empty.
    nodes: Vec<Node>,
}

impl Removed {
    pub fn top(&self) -> &Message {
        &self.nodes[0].message
    }

    pub fn count(&self) -> usize {
        self.nodes.len()
    }
}

impl Tree {
    /// A tree with no changes noted, in which the newest child is selected everywhere.
    pub fn from_messages(messages: Vec<Arc<Message>>) -> Result<Self, TreeError> {
        let mut tree = Self { forest: Forest::from_messages(messages)?, ..Self::default() };
        tree.follow_from(0);
        Ok(tree)
    }

    /// The current path, root first.
    pub fn branch(&self) -> &[Arc<Message>] {
        &self.branch
    }

    /// The end of the branch.
    pub fn leaf(&self) -> Option<MessageId> {
        self.branch.last().map(|message| message.id)
    }

    pub fn get(&self, id: MessageId) -> Option<&Arc<Message>> {
        self.forest.get(id)
    }

    /// The message's index in the branch, if it is on it.
    pub fn depth(&self, id: MessageId) -> Option<usize> {
        let depth = self.forest.depth(id)?;
        (self.branch.get(depth)?.id == id).then_some(depth)
    }

    /// The number of messages on all branches.
    pub fn len(&self) -> usize {
        self.forest.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Every message, parents before their children.
    pub fn messages(&self) -> impl Iterator<Item = &Arc<Message>> {
        self.forest.subtrees(self.children(None))
    }

    /// Oldest first; `None` asks for the roots.
    pub fn children(&self, parent: Option<MessageId>) -> &[MessageId] {
        self.forest.children(parent)
    }

    pub fn selected_child(&self, parent: Option<MessageId>) -> Option<MessageId> {
        self.forest.selected_child(parent)
    }

    /// The message and its alternatives, oldest first.
    pub fn siblings(&self, id: MessageId) -> &[MessageId] {
        self.get(id).map_or(&[], |message| self.children(message.parent))
    }

    /// The `(2, 3)` of "2/3": the place among its siblings, from 1, and their number.
    pub fn position(&self, id: MessageId) -> Option<(usize, usize)> {
        let siblings = self.siblings(id);
        Some((siblings.iter().position(|&sibling| sibling == id)? + 1, siblings.len()))
    }

    /// Adds the message as the last child of its `parent`, and ends the branch with it. So that
    /// no text is ever dropped, a parent that has gone is replaced by the leaf, and an id that is
    /// in use by a new one.
    pub fn add(&mut self, mut message: Message) -> MessageId {
        if !self.forest.has_parent_of(&message) {
            message.parent = self.leaf();
        }
        if self.get(message.id).is_some() {
            message.id = MessageId::random();
        }
        if let Some(last) = self.children(message.parent).last().and_then(|&id| self.get(id)) {
            message.created = message.created.max(last.created.saturating_add(1));
        }
        let id = message.id;
        self.insert(message.into());
        id
    }

    /// Makes the branch run through the message, and on through the children last selected
    /// beneath it. False if there is no such message.
    pub fn select(&mut self, id: MessageId) -> bool {
        let mut next = Some(id);
        let mut fork = self.branch.len();
        while let Some(id) = next.filter(|&id| self.depth(id).is_none()) {
            let Some((message, depth)) = self.get(id).zip(self.forest.depth(id)) else {
                return false;
            };
            (next, fork) = (message.parent, depth);
            self.choose(next, id);
        }
        self.follow_from(fork);
        true
    }

    /// The sibling `step` places away; `None` past either end.
    pub fn sibling(&self, id: MessageId, step: isize) -> Option<MessageId> {
        let index = (self.position(id)?.0 - 1).checked_add_signed(step)?;
        self.siblings(id).get(index).copied()
    }

    /// Every message that is the selected one among its siblings, in no order.
    pub fn selections(&self) -> impl Iterator<Item = MessageId> {
        self.forest.selections()
    }

    /// Selects each message among its siblings only. Later ones win; unknown ones are skipped.
    pub fn apply_selections(&mut self, ids: impl IntoIterator<Item = MessageId>) {
        for id in ids {
            if let Some(message) = self.get(id) {
                self.choose(message.parent, id);
            }
        }
        self.follow_from(0);
    }

    /// Changes a message in place, in constant time. It is copied only if an `Arc` to it is held
    /// outside the tree. `change` must leave `id` and `parent` alone, and only add to `text`.
    pub fn update<T>(
        &mut self,
        id: MessageId,
        change: impl FnOnce(&mut Message) -> T,
    ) -> Option<T> {
        let depth = self.depth(id);
        let message = self.forest.get_mut(id)?;
        // The branch lets go of its reference meanwhile, or `make_mut` would copy.
        if let Some(depth) = depth {
            self.branch.swap_remove(depth);
        }
        let result = change(Arc::make_mut(message));
        if let Some(depth) = depth {
            let last = self.branch.len();
            self.branch.push(message.clone());
            self.branch.swap(depth, last);
        }
        self.changes.written.insert(id);
        Some(result)
    }

    /// The newest summary on the branch, and the last message that it covers.
    pub fn summary(&self) -> Option<(MessageId, &Summary)> {
        self.branch.iter().rev().find_map(|message| Some((message.id, message.summary.as_ref()?)))
    }

    /// Deletes the message and all beneath it. The sibling before it takes its place, or else the
    /// one after.
    pub fn remove(&mut self, id: MessageId) -> Option<Removed> {
        let (parent, depth) = (self.get(id)?.parent, self.depth(id));
        if self.selected_child(parent) == Some(id) {
            self.changes.reselected.extend(parent);
        }
        let nodes = self.forest.detach(id)?;
        self.changes.removed.extend(nodes.iter().rev().map(|node| node.message.id));
        self.erasures += u64::from(nodes.iter().any(|node| !node.message.is_empty()));
        if let Some(depth) = depth {
            self.follow_from(depth);
        }
        Some(Removed { nodes })
    }

    /// Undoes a [`remove`](Self::remove) and selects what came back. False if its parent has gone.
    pub fn restore(&mut self, mut removed: Removed) -> bool {
        let top = removed.top().id;
        if !self.forest.has_parent_of(removed.top()) {
            return false;
        }
        if self.get(top).is_none() {
            self.changes.written.extend(removed.nodes.iter().map(|node| node.message.id));
            self.forest.attach(removed.nodes);
        } else {
            // Another process kept part of it alive; the rest goes back one message at a time.
            removed.nodes.retain(|node| self.get(node.message.id).is_none());
            removed.nodes.into_iter().for_each(|node| self.insert(node.message));
        }
        self.select(top)
    }

    /// A new tree with copies, under new ids, of the messages from the root down to this one.
    pub fn fork(&self, id: MessageId) -> Self {
        let path: Vec<_> = self.ancestry(id).collect();
        let mut fork = Self::default();
        let mut new_ids = HashMap::new();
        for message in path.into_iter().rev() {
            let (id, parent) = (MessageId::random(), fork.leaf());
            let mut copy = Message { id, parent, ..Message::clone(message) };
            copy.relink_recalled(|old| new_ids.get(&old).copied());
            new_ids.insert(message.id, fork.add(copy));
        }
        fork
    }

    /// The message, then its parent, and so on up to a root.
    pub fn ancestry(&self, id: MessageId) -> impl Iterator<Item = &Arc<Message>> {
        std::iter::successors(self.get(id), |message| self.get(message.parent?))
    }

    /// Gives the message a new id, for when the old one has come to mean another text.
    pub fn reissue(&mut self, old: MessageId, new: MessageId) {
        let Some(parent) = self.get(old).map(|message| message.parent) else { return };
        self.branch.truncate(self.depth(old).unwrap_or(usize::MAX));
        self.forest.change_id(old, new);
        self.changes.written.insert(new);
        for child in self.children(Some(new)).to_vec() {
            self.update(child, |child| child.parent = Some(new));
        }
        let recalls_old = |message: &&Arc<Message>| {
            message.reply.iter().flat_map(|reply| &reply.recalled).any(|it| it.message == old)
        };
        let recalling = self.forest.subtrees(&[new]).filter(recalls_old);
        for id in Vec::from_iter(recalling.map(|message| message.id)) {
            let renamed = |id| Some(if id == old { new } else { id });
            self.update(id, |message| message.relink_recalled(renamed));
        }
        if self.selected_child(parent) == Some(old) {
            self.choose(parent, new);
        }
        self.follow_from(self.branch.len());
    }

    /// Takes out so many bytes from the start of each of these messages, and keeps all else: the
    /// rest of the message gets a new id, and the messages beneath move up. Summaries and recalled
    /// passages of the erased text go with it.
    pub fn excise(&mut self, erased: &HashMap<MessageId, usize>) {
        let mut changes = std::mem::take(&mut self.changes);
        // For each message at or beneath an erased one, what its children now hang from.
        let mut heirs: HashMap<MessageId, Option<MessageId>> = HashMap::new();
        let mut kept = Vec::new();
        for old in self.messages() {
            let heir = old.parent.and_then(|parent| heirs.get(&parent).copied());
            let (parent, bytes) = (heir.unwrap_or(old.parent), erased.get(&old.id).copied());
            if bytes.is_some_and(|bytes| bytes >= old.text.len()) {
                heirs.insert(old.id, parent);
                continue;
            }
            let mut message = old.clone();
            if heir.is_some() || bytes.is_some() {
                let message = Arc::make_mut(&mut message);
                (message.parent, message.summary) = (parent, None);
                message.relink_recalled(|id| (!erased.contains_key(&id)).then_some(id));
                if let Some(bytes) = bytes {
                    message.drop_start(bytes);
                    message.id = old.id.derived(bytes as u64);
                }
                heirs.insert(old.id, Some(message.id));
                changes.written.insert(message.id);
            }
            kept.push(message);
        }
        let leaf = self.leaf().and_then(|leaf| heirs.get(&leaf).copied().unwrap_or(Some(leaf)));
        let mut tree = Self::from_messages(kept).expect("every parent is kept or replaced");
        tree.apply_selections(self.selections());
        if let Some(leaf) = leaf {
            tree.select(leaf);
        }
        changes.written.retain(|id| !erased.contains_key(id));
        changes.reselected.extend(heirs.into_values().flatten());
        *self = Self { changes, erasures: self.erasures, ..tree };
    }

    /// Makes it the tree of these messages, and notes what that changes.
    fn replace_all(&mut self, messages: Vec<Arc<Message>>) {
        let mut new = Self::from_messages(messages).expect("every parent is kept or replaced");
        new.apply_selections(self.selections());
        let mut changes = std::mem::take(&mut self.changes);
        for message in new.messages() {
            let id = message.id;
            if !self.get(id).is_some_and(|old| Arc::ptr_eq(old, message)) {
                changes.written.insert(id);
            }
            if self.selected_child(Some(id)) != new.selected_child(Some(id)) {
                changes.reselected.insert(id);
            }
        }
        let mut gone = Vec::from_iter(self.messages().map(|message| message.id));
        gone.retain(|&id| new.get(id).is_none());
        changes.removed.extend(gone.iter().rev());
        *self = Self { changes, erasures: self.erasures + u64::from(!gone.is_empty()), ..new };
    }

    /// How many times [`remove`](Self::remove) or a [`Splice`] has taken text out of this tree.
    pub fn erasures(&self) -> u64 {
        self.erasures
    }

    /// Notes again what was changed in `copy`, an earlier clone whose save failed.
    pub fn mark_unsaved(&mut self, copy: Self) {
        let later = std::mem::replace(&mut self.changes, copy.changes);
        self.changes.append(later);
    }

    pub fn changes(&self) -> &Changes {
        &self.changes
    }

    pub fn mark_saved(&mut self) {
        self.changes = Changes::default();
    }

    /// Adds the message as it is, and ends the branch with it.
    fn insert(&mut self, message: Arc<Message>) {
        let id = message.id;
        self.changes.written.insert(id);
        self.forest.insert(message);
        self.select(id);
    }

    fn choose(&mut self, parent: Option<MessageId>, child: MessageId) {
        if self.forest.select_child(parent, child) {
            self.changes.reselected.extend(parent);
        }
    }

    /// Rebuilds the branch from `depth` on.
    fn follow_from(&mut self, depth: usize) {
        self.branch.truncate(depth);
        while let Some(next) = self.selected_child(self.leaf()).and_then(|id| self.get(id)) {
            self.branch.push(next.clone());
        }
    }
}
