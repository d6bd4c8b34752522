//! Every message of a session, and the path through them that the user is on.
//!
//! Nothing here recurses: a branch can be deeper than any stack.

mod splice;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub use splice::Splice;

use super::{Message, MessageId, Summary};

/// A forest of messages. Each one remembers the child last selected beneath it, and the branch
/// follows those choices from a root all the way to a leaf.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    nodes: HashMap<MessageId, Node>,
    roots: Children,
    branch: Vec<Arc<Message>>,
    changes: Changes,
    erasures: u64,
}

#[derive(Clone, Debug)]
struct Node {
    message: Arc<Message>,
    depth: usize,
    children: Children,
}

#[derive(Clone, Debug, Default)]
struct Children {
    /// By creation time, then id, so that every process sees one order.
    ids: Vec<MessageId>,
    /// `None` only when there are no children.
    selected: Option<MessageId>,
}

/// What happened since [`Tree::mark_saved`]. An id may have left the tree, or come back, since it
/// was noted.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// Added, restored or updated.
    pub written: HashSet<MessageId>,
    /// Parents that now select another child.
    pub reselected: HashSet<MessageId>,
    /// Children before their parents.
    pub removed: Vec<MessageId>,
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

/// Why a list of messages is not a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TreeError {
    #[error("two messages have the id {}", .0.0)]
    Duplicate(MessageId),
    #[error("the parents of message {} do not lead back to a first message", .0.0)]
    Detached(MessageId),
}

impl Tree {
    /// A tree with no changes noted, in which the newest child is selected everywhere.
    pub fn from_messages(mut messages: Vec<Arc<Message>>) -> Result<Self, TreeError> {
        messages.sort_by_key(|message| (message.created, message.id));
        let mut tree = Self::default();
        for message in &messages {
            let node = Node { message: message.clone(), depth: 0, children: Children::default() };
            if tree.nodes.insert(message.id, node).is_some() {
                return Err(TreeError::Duplicate(message.id));
            }
        }
        for message in &messages {
            let children =
                tree.children_mut(message.parent).ok_or(TreeError::Detached(message.id))?;
            children.ids.push(message.id);
            children.selected = Some(message.id);
        }
        let reached = tree.descend(&tree.roots.ids);
        if reached.len() < messages.len() {
            let reached: HashSet<_> = reached.iter().collect();
            if let Some(lost) = messages.iter().find(|message| !reached.contains(&message.id)) {
                return Err(TreeError::Detached(lost.id));
            }
        }
        for id in reached {
            let depth = tree.depth_under(tree.nodes[&id].message.parent);
            tree.nodes.entry(id).and_modify(|node| node.depth = depth);
        }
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
        self.nodes.get(&id).map(|node| &node.message)
    }

    /// The message's index in the branch, if it is on it.
    pub fn depth(&self, id: MessageId) -> Option<usize> {
        let depth = self.nodes.get(&id)?.depth;
        (self.branch.get(depth)?.id == id).then_some(depth)
    }

    /// The number of messages on all branches.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// Every message, parents before their children.
    pub fn messages(&self) -> impl Iterator<Item = &Arc<Message>> {
        self.descend(&self.roots.ids).into_iter().map(|id| &self.nodes[&id].message)
    }

    /// Oldest first; `None` asks for the roots.
    pub fn children(&self, parent: Option<MessageId>) -> &[MessageId] {
        self.children_of(parent).map_or(&[], |children| &children.ids)
    }

    pub fn selected_child(&self, parent: Option<MessageId>) -> Option<MessageId> {
        self.children_of(parent)?.selected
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
        if self.children_of(message.parent).is_none() {
            message.parent = self.leaf();
        }
        if self.nodes.contains_key(&message.id) {
            message.id = MessageId::random();
        }
        if let Some(last) = self.children(message.parent).last() {
            let after_last = self.nodes[last].message.created.saturating_add(1);
            message.created = message.created.max(after_last);
        }
        let (id, depth) = (message.id, self.depth_under(message.parent));
        self.attach(vec![Node { message: message.into(), depth, children: Children::default() }]);
        id
    }

    /// Makes the branch run through the message, and on through the children last selected
    /// beneath it. False if there is no such message.
    pub fn select(&mut self, id: MessageId) -> bool {
        let mut next = Some(id);
        let mut fork = self.branch.len();
        while let Some(id) = next.filter(|&id| self.depth(id).is_none()) {
            let Some(node) = self.nodes.get(&id) else { return false };
            (next, fork) = (node.message.parent, node.depth);
            self.choose(next, Some(id));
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
        let below = self.nodes.values().filter_map(|node| node.children.selected);
        self.roots.selected.into_iter().chain(below)
    }

    /// Selects each message among its siblings only. Later ones win; unknown ones are skipped.
    pub fn apply_selections(&mut self, ids: impl IntoIterator<Item = MessageId>) {
        for id in ids {
            if let Some(message) = self.get(id) {
                self.choose(message.parent, Some(id));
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
        let node = self.nodes.get_mut(&id)?;
        // The branch lets go of its reference meanwhile, or `make_mut` would copy.
        if let Some(depth) = depth {
            self.branch.swap_remove(depth);
        }
        let result = change(Arc::make_mut(&mut node.message));
        if let Some(depth) = depth {
            let last = self.branch.len();
            self.branch.push(node.message.clone());
            self.branch.swap(depth, last);
        }
        self.changes.written.insert(id);
        Some(result)
    }

    /// Pins the message's whole turn. False if there is no such message.
    pub fn set_pinned(&mut self, id: MessageId, pinned: bool) -> bool {
        self.update(id, |message| message.pinned = pinned).is_some()
    }

    /// The newest summary on the branch, and the last message that it covers.
    pub fn summary(&self) -> Option<(MessageId, &Summary)> {
        self.branch.iter().rev().find_map(|message| Some((message.id, message.summary.as_ref()?)))
    }

    /// Deletes the message and all beneath it. The sibling before it takes its place, or else the
    /// one after.
    pub fn remove(&mut self, id: MessageId) -> Option<Removed> {
        let (parent, depth) = (self.get(id)?.parent, self.depth(id));
        let index = self.position(id)?.0 - 1;
        let siblings = self.children_mut(parent)?;
        siblings.ids.remove(index);
        if siblings.selected == Some(id) {
            let neighbour = siblings.ids.get(index.saturating_sub(1)).copied();
            self.choose(parent, neighbour);
        }
        let ids = self.descend(&[id]);
        self.changes.removed.extend(ids.iter().rev());
        let nodes: Vec<_> = ids.iter().filter_map(|id| self.nodes.remove(id)).collect();
        self.erasures += u64::from(nodes.iter().any(|node| !node.message.is_empty()));
        if let Some(depth) = depth {
            self.follow_from(depth);
        }
        Some(Removed { nodes })
    }

    /// Undoes a [`remove`](Self::remove) and selects what came back. False if its parent has gone.
    pub fn restore(&mut self, mut removed: Removed) -> bool {
        let top = removed.top().id;
        if self.children_of(removed.top().parent).is_none() {
            return false;
        }
        if !self.nodes.contains_key(&top) {
            self.attach(removed.nodes);
            return true;
        }
        // Another process kept part of it alive; the rest goes back one message at a time.
        removed.nodes.retain(|node| !self.nodes.contains_key(&node.message.id));
        for node in removed.nodes {
            self.attach(vec![Node { children: Children::default(), ..node }]);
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
        let on_branch = self.depth(old);
        let Some(mut node) = self.nodes.remove(&old) else { return };
        self.branch.truncate(on_branch.unwrap_or(usize::MAX));
        let message = Arc::make_mut(&mut node.message);
        message.id = new;
        // The old id's text stays the elder sibling.
        message.created = message.created.saturating_add(1);
        let (parent, children) = (message.parent, node.children.ids.clone());
        self.nodes.insert(new, node);
        self.changes.written.insert(new);
        for child in children {
            self.update(child, |child| child.parent = Some(new));
        }
        for id in self.descend(&[new]) {
            let mut recalled = self.nodes[&id].message.reply.iter().flat_map(|r| &r.recalled);
            if recalled.any(|passage| passage.message == old) {
                let renamed = |id| Some(if id == old { new } else { id });
                self.update(id, |message| message.relink_recalled(renamed));
            }
        }
        if let Some(siblings) = self.children_mut(parent) {
            siblings.ids.retain(|&id| id != old);
        }
        self.link(new);
        if self.selected_child(parent) == Some(old) {
            self.choose(parent, Some(new));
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
        for (&id, node) in &new.nodes {
            if !self.get(id).is_some_and(|old| Arc::ptr_eq(old, &node.message)) {
                changes.written.insert(id);
            }
            if self.selected_child(Some(id)) != node.children.selected {
                changes.reselected.insert(id);
            }
        }
        let mut gone = self.descend(&self.roots.ids);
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
        self.changes.written.extend(later.written);
        self.changes.reselected.extend(later.reselected);
        self.changes.removed.extend(later.removed);
    }

    pub fn changes(&self) -> &Changes {
        &self.changes
    }

    pub fn mark_saved(&mut self) {
        self.changes = Changes::default();
    }

    fn children_of(&self, parent: Option<MessageId>) -> Option<&Children> {
        parent.map_or(Some(&self.roots), |id| Some(&self.nodes.get(&id)?.children))
    }

    fn children_mut(&mut self, parent: Option<MessageId>) -> Option<&mut Children> {
        parent.map_or(Some(&mut self.roots), |id| Some(&mut self.nodes.get_mut(&id)?.children))
    }

    fn depth_under(&self, parent: Option<MessageId>) -> usize {
        parent.map_or(0, |id| self.nodes[&id].depth + 1)
    }

    /// `tops` and all beneath them, parents before their children.
    fn descend(&self, tops: &[MessageId]) -> Vec<MessageId> {
        let (mut ids, mut next) = (tops.to_vec(), 0);
        while let Some(&id) = ids.get(next) {
            ids.extend_from_slice(self.children(Some(id)));
            next += 1;
        }
        ids
    }

    /// Inserts a subtree, top first, and selects it.
    fn attach(&mut self, nodes: Vec<Node>) {
        let top = nodes[0].message.id;
        for node in nodes {
            self.changes.written.insert(node.message.id);
            self.nodes.insert(node.message.id, node);
        }
        self.link(top);
        self.select(top);
    }

    /// Enters a node in its parent's list of children.
    fn link(&mut self, id: MessageId) {
        let order = |id: &MessageId| (self.nodes[id].message.created, *id);
        let parent = self.nodes[&id].message.parent;
        let index = self.children(parent).partition_point(|sibling| order(sibling) < order(&id));
        if let Some(children) = self.children_mut(parent) {
            children.ids.insert(index, id);
        }
    }

    fn choose(&mut self, parent: Option<MessageId>, child: Option<MessageId>) {
        if let Some(children) = self.children_mut(parent).filter(|c| c.selected != child) {
            children.selected = child;
            self.changes.reselected.extend(parent);
        }
    }

    /// Rebuilds the branch from `depth` on.
    fn follow_from(&mut self, depth: usize) {
        self.branch.truncate(depth);
        while let Some(next) = self.selected_child(self.leaf()) {
            self.branch.push(self.nodes[&next].message.clone());
        }
    }
}
