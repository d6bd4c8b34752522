use nkeep::app::Pick;
use nkeep::attach::{Reader, Source};
use nkeep::chat::StopReason;
use nkeep::engine::{Steer, TurnEvent};
use nkeep::sampling::Param;

use super::{delete_at, id_at, pin_first, prompt_of, ready, steers, stored};
use crate::support::scripted::{Scripted, accepted, done, token};

#[test]
fn regenerating_draws_a_new_seed_even_when_one_is_set() {
    let (home, mut s) = ready();
    s.app.tune().set("seed", "7").unwrap();
    assert_eq!(s.exchange("Hi", "First").seed, 7);
    let reply = id_at(&s, 1);
    s.app.replies().regenerate(reply).unwrap();
    let seed = s.answer("Second").seed;
    assert!(seed != 7 && seed < 1 << 32);
    assert_eq!(s.app.session().tree.branch()[1].reply.as_ref().unwrap().seed, seed);

    let reply = id_at(&s, 1);
    assert_eq!(s.app.replies().step_sibling(reply, 1), None);
    s.app.replies().step_sibling(reply, -1).unwrap();
    assert_eq!(stored(&home), [["Hi", "First"]]);
}

#[test]
fn edits_are_siblings_that_are_answered_or_continued() {
    let (_home, mut s) = ready();
    s.exchange("Hi", "Good day to you");
    let reply = id_at(&s, 1);
    s.app.replies().edit(reply, "Good night", true).unwrap();
    let turn = s.answer("!");
    assert_eq!(turn.prompt.conversation.messages[1].tokens().len(), 1);
    assert_eq!(s.transcript(), ["Hi", "Good night!"]);

    let reply = id_at(&s, 1);
    s.app.replies().edit(reply, "Bye", false).unwrap();
    assert!(s.next_turn().is_none());
    let question = id_at(&s, 0);
    s.app.replies().edit(question, "Ho", false).unwrap();
    assert_eq!(prompt_of(&s.answer("Hum")), ["Ho", ""]);
    assert_eq!(s.app.session().tree.len(), 6);
}

#[test]
fn a_refused_edit_stays_where_it_was_made_and_can_be_sent_again() {
    let (home, mut s) = ready();
    s.exchange("Old", "a b");
    let (question, reply) = (id_at(&s, 0), id_at(&s, 1));
    let refuse = |s: &mut Scripted| {
        s.turn();
        s.play([TurnEvent::Failed("429 Too Many Requests".into())]);
        assert!(s.messages().contains("/continue"));
    };
    s.app.replies().edit(reply, "x", true).unwrap();
    refuse(&mut s);
    assert_eq!(stored(&home), [["Old", "x"]]);
    s.app.replies().branch_at_token(reply, 1, Pick::Text("y".into())).unwrap();
    refuse(&mut s);
    assert_eq!(stored(&home), [["Old", "a y"]]);
    s.app.replies().edit(question, "New", false).unwrap();
    refuse(&mut s);
    assert_eq!(stored(&home), [["New"]]);
    s.app.replies().continue_reply().unwrap();
    assert_eq!(prompt_of(&s.turn()), ["New", ""]);
}

#[test]
fn an_edit_tells_of_an_attachment_that_has_changed() {
    let (home, mut s) = ready();
    home.write("notes.txt", "Monday");
    let source = Source::named(home.path().join("notes.txt"));
    let mut message = Reader::new(true).read(&source).unwrap().content;
    message.push_text("When?");
    s.app.replies().send(&message).unwrap();
    s.answer("Soon");
    let question = id_at(&s, 0);
    s.app.replies().edit(question, &message, false).unwrap();
    s.answer("Soon");
    assert_eq!(s.messages(), "");
    home.write("notes.txt", "Friday");
    let question = id_at(&s, 0);
    s.app.replies().edit(question, &message, false).unwrap();
    assert!(s.messages().contains("notes.txt has changed"));
}

#[test]
fn a_reply_branches_at_a_token() {
    let (_home, mut s) = ready();
    s.exchange("Hi", "a big dog");
    let original = id_at(&s, 1);
    s.app.replies().branch_at_token(original, 1, Pick::Token(115)).unwrap();
    let turn = s.answer("small cat");
    assert_eq!((turn.first_token, prompt_of(&turn)), (Some(115), vec!["Hi", "a "]));
    s.app.replies().branch_at_token(original, 2, Pick::Text("ox".into())).unwrap();
    assert_eq!(s.answer("en").first_token, None);
    assert_eq!(s.transcript(), ["Hi", "a big oxen"]);
    assert!(s.app.replies().branch_at_token(original, 3, Pick::Token(1)).is_err());
}

#[test]
fn a_deleted_branch_comes_back_and_a_fork_stands_alone() {
    let (home, mut s) = ready();
    s.exchange("A", "a");
    s.exchange("B", "b");
    assert_eq!(delete_at(&mut s, 2).unwrap(), 2);
    assert_eq!(stored(&home), [["A", "a"]]);
    let first = s.app.session().id;
    s.app.sessions().open_new(None).unwrap();
    assert!(s.app.context().undo().is_err());
    s.app.sessions().open_id(first).unwrap();
    s.app.context().undo().unwrap();
    assert!(s.app.context().undo().is_err());

    let reply = id_at(&s, 1);
    s.app.sessions().fork(reply).unwrap();
    pin_first(&mut s);
    assert!(s.exchange("C", "c").prompt.conversation.messages[0].pinned_alone);
    assert_eq!(stored(&home), [["A", "a", "C", "c"], ["A", "a", "B", "b"]]);
}

#[test]
fn a_comparison_writes_its_presets_together_and_keeping_one_stops_the_rest() {
    let (_home, mut s) = ready();
    s.exchange("Hi", "Plain");
    for refused in [&["precise"][..], &["precise", "wild"], &["1"], &["5"]] {
        assert!(s.app.replies().compare(refused).is_err());
    }
    s.app.replies().compare(&["Precise", "creative", "balanced"]).unwrap();
    let [cool, hot, last] = &s.turns()[..] else { panic!("expected three turns") };
    assert!(cool.settings.get(Param::Temperature) < hot.settings.get(Param::Temperature));
    s.play_in(hot.id, [accepted(), token("Hot")]);
    s.play_in(cool.id, [accepted(), token("Cool")]);
    let replies = s.app.comparison().unwrap().replies.clone();
    assert!(replies.iter().all(|&reply| s.app.is_writing(reply)));

    assert_eq!(s.app.replies().keep_compared(1).unwrap(), "creative");
    assert_eq!(steers(&s), [(cool.id, Steer::Stop), (last.id, Steer::Stop)]);
    s.play_in(cool.id, [done(StopReason::Cancel)]);
    s.play_in(last.id, [done(StopReason::Cancel)]);
    s.play_in(hot.id, [token("ter"), done(StopReason::Eos)]);
    assert_eq!(s.transcript(), ["Hi", "Hotter"]);
    let tree = &s.app.session().tree;
    assert_eq!(tree.siblings(replies[0])[1..], replies[..2]);
    let preset = |id| tree.get(id).unwrap().reply.as_ref().unwrap().preset.clone().unwrap();
    assert_eq!([preset(replies[0]), preset(replies[1])], ["precise", "creative"]);
    assert_eq!(s.app.settings().preset, None);
}

#[test]
fn a_comparison_of_seeds_differs_in_nothing_else() {
    let (_home, mut s) = ready();
    s.app.tune().set("seed", "7").unwrap();
    s.exchange("Hi", "Plain");
    s.app.replies().compare(&["2"]).unwrap();
    let [a, b] = &s.turns()[..] else { panic!("expected two turns") };
    assert!(a.seed != b.seed && a.settings == b.settings && prompt_of(a) == prompt_of(b));
    assert_eq!(s.app.comparison().unwrap().labels, [a, b].map(|t| format!("seed {}", t.seed)));

    s.play_in(a.id, [TurnEvent::Failed("refused".into())]);
    s.play_in(b.id, [TurnEvent::Failed("refused".into())]);
    assert_eq!((s.messages().as_str(), s.transcript()), ("refused", vec!["Hi", "Plain"]));
}

#[test]
fn an_emptied_session_stays_within_reach_of_undo() {
    let (home, mut s) = ready();
    s.exchange("A", "a");
    delete_at(&mut s, 0).unwrap();
    s.app.sessions().open_new(None).unwrap();
    let [emptied] = &s.app.sessions().list().unwrap()[..] else { panic!("one session is listed") };
    s.app.sessions().open_id(emptied.summary.id).unwrap();
    s.app.context().undo().unwrap();
    assert_eq!(stored(&home), [["A", "a"]]);
}
