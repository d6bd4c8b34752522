use nkeep::app::Pick;
use nkeep::chat::StopReason;
use nkeep::engine::TurnEvent;
use nkeep::sampling::Param;

use super::{id_at, prompt_of, ready, stored};
use crate::support::scripted::done;

#[test]
fn regenerating_draws_a_new_seed_even_when_one_is_set() {
    let (home, mut s) = ready();
    s.app.set("seed", "7").unwrap();
    assert_eq!(s.exchange("Hi", "First").seed, 7);
    s.app.regenerate(id_at(&s, 1)).unwrap();
    let seed = s.answer("Second").seed;
    assert!(seed != 7 && seed < 1 << 32);
    assert_eq!(s.app.session().tree.branch()[1].reply.as_ref().unwrap().seed, seed);

    assert_eq!(s.app.step_sibling(id_at(&s, 1), 1), None);
    s.app.step_sibling(id_at(&s, 1), -1).unwrap();
    assert_eq!(stored(&home), [["Hi", "First"]]);
}

#[test]
fn edits_are_siblings_that_are_answered_or_continued() {
    let (_home, mut s) = ready();
    s.exchange("Hi", "Good day to you");
    s.app.edit(id_at(&s, 1), "Good night", true).unwrap();
    let turn = s.answer("!");
    assert_eq!(turn.prompt.conversation.messages[1].tokens().len(), 1);
    assert_eq!(s.transcript(), ["Hi", "Good night!"]);

    s.app.edit(id_at(&s, 1), "Bye", false).unwrap();
    assert!(s.next_turn().is_none());
    s.app.edit(id_at(&s, 0), "Ho", false).unwrap();
    assert_eq!(prompt_of(&s.answer("Hum")), ["Ho", ""]);
    assert_eq!(s.app.session().tree.len(), 6);
}

#[test]
fn a_refused_edit_returns_to_the_branch_it_left() {
    let (_home, mut s) = ready();
    s.exchange("Old", "1");
    s.app.edit(id_at(&s, 0), "New", false).unwrap();
    s.answer("2");
    s.app.step_sibling(id_at(&s, 0), -1);
    s.app.edit(id_at(&s, 0), "Huge", false).unwrap();
    s.turn();
    s.play([TurnEvent::Failed("it does not fit".into())]);
    assert_eq!((s.transcript(), s.app.draft()), (vec!["Old", "1"], "Huge"));
}

#[test]
fn a_reply_branches_at_a_token() {
    let (_home, mut s) = ready();
    s.exchange("Hi", "a big dog");
    let original = id_at(&s, 1);
    s.app.branch_at_token(original, 1, Pick::Token(115)).unwrap();
    let turn = s.answer("small cat");
    assert_eq!((turn.first_token, prompt_of(&turn)), (Some(115), vec!["Hi", "a "]));
    s.app.branch_at_token(original, 2, Pick::Text("ox".into())).unwrap();
    assert_eq!(s.answer("en").first_token, None);
    assert_eq!(s.transcript(), ["Hi", "a big oxen"]);
    assert!(s.app.branch_at_token(original, 3, Pick::Token(1)).is_err());
}

#[test]
fn a_deleted_branch_comes_back_and_a_fork_stands_alone() {
    let (home, mut s) = ready();
    s.exchange("A", "a");
    s.exchange("B", "b");
    assert_eq!(s.app.delete_branch(id_at(&s, 2)).unwrap(), 2);
    assert_eq!(stored(&home), [["A", "a"]]);
    let first = s.app.session().id;
    s.app.new_session(None).unwrap();
    assert!(s.app.undo_delete().is_err());
    s.app.open_id(first).unwrap();
    s.app.undo_delete().unwrap();
    assert!(s.app.undo_delete().is_err());

    s.app.fork(id_at(&s, 1)).unwrap();
    s.app.set_pinned(id_at(&s, 0), true);
    assert!(s.exchange("C", "c").prompt.conversation.messages[0].pinned);
    assert_eq!(stored(&home), [["A", "a", "C", "c"], ["A", "a", "B", "b"]]);
}

#[test]
fn a_comparison_runs_each_preset_in_turn_until_stopped() {
    let (_home, mut s) = ready();
    s.exchange("Hi", "Plain");
    assert!(s.app.compare(&["precise"]).is_err());
    assert!(s.app.compare(&["precise", "wild"]).is_err());
    s.app.compare(&["Precise", "creative", "balanced"]).unwrap();
    let cool = s.answer("Cool").settings.get(Param::Temperature);
    let hot = s.begin("Hot").settings.get(Param::Temperature);
    assert!(cool < hot);
    s.app.stop();
    s.play([done(StopReason::Cancel)]);
    assert!(s.next_turn().is_none());

    let tree = &s.app.session().tree;
    let replies = &s.app.comparison().unwrap().replies;
    assert_eq!(tree.siblings(replies[0])[1..], replies[..]);
    let preset = |id| tree.get(id).unwrap().reply.as_ref().unwrap().preset.clone().unwrap();
    assert_eq!([preset(replies[0]), preset(replies[1])], ["precise", "creative"]);
    assert_eq!(s.app.settings().preset, None);
}

#[test]
fn an_emptied_session_stays_within_reach_of_undo() {
    let (home, mut s) = ready();
    s.exchange("A", "a");
    s.app.delete_branch(id_at(&s, 0)).unwrap();
    s.app.new_session(None).unwrap();
    let [emptied] = &s.app.sessions().unwrap()[..] else { panic!("one session is listed") };
    s.app.open_id(emptied.summary.id).unwrap();
    s.app.undo_delete().unwrap();
    assert_eq!(stored(&home), [["A", "a"]]);
}
