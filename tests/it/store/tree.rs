use std::sync::Arc;

use nkeep::chat::TreeError;

use super::*;

/// q → (a1 → (x, y), a2), with a2 selected.
fn forked() -> (Tree, [MessageId; 5]) {
    let mut tree = Tree::default();
    let [q, a1, x] = ["q", "a1", "x"].map(|text| say(&mut tree, text));
    let y = tree.add(Message::new(Some(a1), Role::User, "y"));
    let a2 = tree.add(Message::new(Some(q), Role::Assistant, "a2"));
    (tree, [q, a1, x, y, a2])
}

#[test]
fn each_message_remembers_the_child_last_selected() {
    let (mut tree, [_, a1, x, _, a2]) = forked();
    assert_eq!((branch(&tree), tree.position(a2)), (vec!["q", "a2"], Some((2, 2))));
    assert_eq!(tree.sibling(a2, -1), Some(a1));
    tree.select(a1);
    assert_eq!(branch(&tree), ["q", "a1", "y"]);
    tree.select(x);
    assert_eq!(tree.sibling(a1, -1), None);
    tree.select(tree.sibling(a1, 1).unwrap());
    assert_eq!((tree.depth(a2), tree.depth(x)), (Some(1), None));
    tree.select(a1);
    assert_eq!(branch(&tree), ["q", "a1", "x"]);
}

#[test]
fn the_first_message_can_have_siblings() {
    let (mut tree, [q, ..]) = forked();
    let edit = tree.add(tree.get(q).unwrap().edited("q2"));
    assert_eq!((branch(&tree), tree.siblings(q)), (vec!["q2"], &[q, edit][..]));
}

#[test]
fn an_update_copies_only_what_is_shared() {
    let (mut tree, [q, .., a2]) = forked();
    for id in [q, a2] {
        let address = Arc::as_ptr(tree.get(id).unwrap());
        stream(&mut tree, id, "+");
        assert_eq!(Arc::as_ptr(&tree.branch()[tree.depth(id).unwrap()]), address);
    }
    let held = tree.branch().to_vec();
    stream(&mut tree, a2, "+");
    assert_eq!((branch(&tree), held[1].text.as_str()), (vec!["q+", "a2++"], "a2+"));
}

#[test]
fn a_deleted_branch_comes_back_in_its_place() {
    let (mut tree, [q, a1, x, ..]) = forked();
    tree.select(x);
    let removed = tree.remove(a1).unwrap();
    assert_eq!((branch(&tree), removed.count(), tree.len()), (vec!["q", "a2"], 3, 2));
    assert!(tree.restore(removed.clone()));
    assert_eq!((branch(&tree), tree.position(a1)), (vec!["q", "a1", "x"], Some((1, 2))));
    tree.remove(q);
    assert!(tree.branch().is_empty() && !tree.restore(removed));
}

#[test]
fn a_fork_copies_one_path_under_new_ids() {
    let (tree, [_, _, x, ..]) = forked();
    let fork = tree.fork(x);
    assert_eq!((branch(&fork), fork.len()), (vec!["q", "a1", "x"], 3));
    assert!(fork.messages().all(|message| tree.get(message.id).is_none()));
}

#[test]
fn a_message_whose_parent_has_gone_is_kept() {
    let (mut tree, _) = forked();
    tree.add(Message::new(Some(MessageId(-1)), Role::User, "late"));
    assert_eq!(branch(&tree), ["q", "a2", "late"]);
}

#[test]
fn only_a_forest_is_accepted() {
    let build = |links: &[(i64, Option<i64>)]| {
        let messages = links.iter().map(|&(id, parent)| {
            let message = Message::new(parent.map(MessageId), Role::User, "");
            Arc::new(Message { id: MessageId(id), created: id, ..message })
        });
        Tree::from_messages(messages.collect()).map(|tree| tree.branch().len())
    };
    assert_eq!(build(&[(1, Some(2)), (2, None)]), Ok(2));
    assert_eq!(build(&[(1, None), (1, None)]), Err(TreeError::Duplicate(MessageId(1))));
    for links in [&[(1, Some(9))][..], &[(1, Some(1))], &[(0, None), (1, Some(2)), (2, Some(1))]] {
        assert_eq!(build(links), Err(TreeError::Detached(MessageId(1))));
    }
}

#[test]
fn depth_needs_no_stack() {
    let mut tree = Tree::default();
    let root = say(&mut tree, "");
    let leaf = (1..100_000).fold(root, |_, _| say(&mut tree, ""));
    let removed = tree.remove(root).unwrap();
    assert!(tree.restore(removed));
    let copy = Tree::from_messages(tree.fork(leaf).messages().cloned().collect()).unwrap();
    assert_eq!(copy.branch().len(), 100_000);
}
