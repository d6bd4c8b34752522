//! The links between messages: each one's children, and which of them is selected.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::chat::{Message, MessageId};

/// Why a list of messages is not a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TreeError {
    #[error("two messages have the id {}", .0.0)]
    Duplicate(MessageId),
    #[error("the parents of message {} do not lead back to a first message", .0.0)]
    Detached(MessageId),
}

/// A parent of `None` stands for the roots.
#[derive(Clone, Debug, Default)]
pub(super) struct Forest {
    nodes: HashMap<MessageId, Node>,
    roots: Children,
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub message: Arc<Message>,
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

impl Forest {
    /// The newest child is selected everywhere.
    pub fn from_messages(mut messages: Vec<Arc<Message>>) -> Result<Self, TreeError> {
        messages.sort_by_key(|message| (message.created, message.id));
        let mut forest = Self::default();
        for message in &messages {
            let node = Node { message: message.clone(), depth: 0, children: Children::default() };
            if forest.nodes.insert(message.id, node).is_some() {
                return Err(TreeError::Duplicate(message.id));
            }
        }
        for message in &messages {
            let children =
                forest.children_mut(message.parent).ok_or(TreeError::Detached(message.id))?;
            children.ids.push(message.id);
            children.selected = Some(message.id);
        }
        let reached = forest.descend(&forest.roots.ids);
        if reached.len() < messages.len() {
            let reached: HashSet<_> = reached.iter().collect();
            if let Some(lost) = messages.iter().find(|message| !reached.contains(&message.id)) {
                return Err(TreeError::Detached(lost.id));
            }
        }
        for id in reached {
            let depth = forest.depth_under(forest.nodes[&id].message.parent);
            forest.nodes.entry(id).and_modify(|node| node.depth = depth);
        }
        Ok(forest)
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn get(&self, id: MessageId) -> Option<&Arc<Message>> {
        self.nodes.get(&id).map(|node| &node.message)
    }

    pub fn get_mut(&mut self, id: MessageId) -> Option<&mut Arc<Message>> {
        self.nodes.get_mut(&id).map(|node| &mut node.message)
    }

    /// How many messages are above it.
    pub fn depth(&self, id: MessageId) -> Option<usize> {
        self.nodes.get(&id).map(|node| node.depth)
    }

    pub fn has_parent_of(&self, message: &Message) -> bool {
        self.children_of(message.parent).is_some()
    }

    pub fn children(&self, parent: Option<MessageId>) -> &[MessageId] {
        self.children_of(parent).map_or(&[], |children| &children.ids)
    }

    /// `tops` and all beneath them, parents before their children.
    pub fn subtrees(&self, tops: &[MessageId]) -> impl Iterator<Item = &Arc<Message>> + use<'_> {
        self.descend(tops).into_iter().map(|id| &self.nodes[&id].message)
    }

    pub fn selected_child(&self, parent: Option<MessageId>) -> Option<MessageId> {
        self.children_of(parent)?.selected
    }

    pub fn selections(&self) -> impl Iterator<Item = MessageId> {
        let below = self.nodes.values().filter_map(|node| node.children.selected);
        self.roots.selected.into_iter().chain(below)
    }

    /// False if that changes nothing.
    pub fn select_child(&mut self, parent: Option<MessageId>, child: MessageId) -> bool {
        self.children_mut(parent).is_some_and(|all| all.selected.replace(child) != Some(child))
    }

    /// Adds it with no children. The caller selects it.
    pub fn insert(&mut self, message: Arc<Message>) {
        let depth = self.depth_under(message.parent);
        self.attach(vec![Node { message, depth, children: Children::default() }]);
    }

    /// Puts back what [`Self::detach`] took out. The caller selects it.
    pub fn attach(&mut self, subtree: Vec<Node>) {
        let top = subtree[0].message.id;
        self.nodes.extend(subtree.into_iter().map(|node| (node.message.id, node)));
        self.link(top);
    }

    /// Takes out the message and all beneath it, parents first. If it was selected, the sibling
    /// before it is now, or else the one after.
    pub fn detach(&mut self, id: MessageId) -> Option<Vec<Node>> {
        let siblings = self.children_mut(self.get(id)?.parent)?;
        let index = siblings.ids.iter().position(|&sibling| sibling == id)?;
        siblings.ids.remove(index);
        if siblings.selected == Some(id) {
            siblings.selected = siblings.ids.get(index.saturating_sub(1)).copied();
        }
        Some(self.descend(&[id]).iter().filter_map(|id| self.nodes.remove(id)).collect())
    }

    /// Gives the message a new id. The caller updates its children, and selects it.
    pub fn change_id(&mut self, old: MessageId, new: MessageId) {
        let Some(mut node) = self.nodes.remove(&old) else { return };
        let message = Arc::make_mut(&mut node.message);
        message.id = new;
        // The old id's text stays the elder sibling.
        message.created = message.created.saturating_add(1);
        if let Some(siblings) = self.children_mut(message.parent) {
            siblings.ids.retain(|&id| id != old);
        }
        self.attach(vec![node]);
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

    /// Enters a node in its parent's list of children.
    fn link(&mut self, id: MessageId) {
        let order = |id: &MessageId| (self.nodes[id].message.created, *id);
        let parent = self.nodes[&id].message.parent;
        let index = self.children(parent).partition_point(|sibling| order(sibling) < order(&id));
        if let Some(children) = self.children_mut(parent) {
            children.ids.insert(index, id);
        }
    }
}
