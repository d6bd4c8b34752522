//! Titles, summaries and reading in parts.

use nkeep::app::{Activity, Launch, Start, Update, Wait};
use nkeep::chat::{Content, Message, Role, StopReason, Usage};
use nkeep::engine::{Server, Steer, TurnEvent};

use super::{id_at, is_on_disk, prompt_of, ready, steers, store, stored};
use crate::support::binary::Home;
use crate::support::scripted::{Scripted, accepted, done, launch, token};

fn with_jobs(home: &Home, change: impl FnOnce(&mut Launch)) -> Scripted {
    let mut launch = launch(home.path());
    launch.config.titles = true;
    change(&mut launch);
    Scripted::ready(launch)
}

/// An exchange that leaves the window nearly full.
fn fill_window(s: &mut Scripted) {
    s.app.replies().send("More").unwrap();
    s.turn();
    let mut accepted = accepted();
    if let TurnEvent::Accepted { usage, .. } = &mut accepted {
        *usage = Usage { size: 2048, kept: 20, used: 1700, ..Usage::default() };
    }
    let mut last = token(&"word ".repeat(700));
    if let TurnEvent::Token { used, .. } = &mut last {
        *used = 1701;
    }
    s.play([accepted, last, done(StopReason::Eos)]);
}

#[test]
fn a_title_is_one_line_that_names_the_session_until_its_source_is_deleted() {
    let home = Home::new();
    let mut s = with_jobs(&home, |_| {});
    s.exchange("What grows?", "About fruit");
    assert_eq!(s.app.activity(), Activity::Idle);
    let job = s.answer("Here is one:\n**Title:** \"Quince \x1b Talk\".\nMore words");
    assert!(job.idle && prompt_of(&job).starts_with(&["What grows?", "About fruit"]));
    assert_eq!((s.app.session().label(), s.transcript().len()), ("Quince Talk".into(), 2));
    s.exchange("B", "b");
    assert!(s.next_turn().is_none());

    let id = s.app.session().id;
    assert_eq!(store(&home).resolve("quince talk").unwrap(), id);
    assert_eq!(store(&home).search("talk", 9).unwrap().len(), 1);
    let other = with_jobs(&home, |launch| launch.start = Start::Named("Quince Talk".into()));
    assert_eq!(other.app.session().id, id);

    let reply = id_at(&s, 1);
    s.app.context().take_out(reply).unwrap();
    assert!(s.app.session().label() == "What grows?" && !is_on_disk(&home, "Quince"));
    s.app.context().undo().unwrap();
    assert_eq!(store(&home).list().unwrap()[0].title, "Quince Talk");
}

#[test]
fn a_title_goes_with_a_deletion_by_a_process_that_never_saw_it() {
    let home = Home::new();
    let mut s = with_jobs(&home, |_| {});
    s.exchange("What grows?", "About fruit");
    let mut other = with_jobs(&home, |launch| launch.start = Start::Latest);
    s.answer("Quince Talk");
    s.app.flush();
    let reply = id_at(&other, 1);
    other.app.context().delete_branch(reply).unwrap();
    assert!(!is_on_disk(&home, "Quince"));
    s.app.replies().send("Again").unwrap();
    assert!(s.app.session().label() == "What grows?" && !is_on_disk(&home, "Quince"));
}

#[test]
fn a_title_waits_for_more_than_a_greeting() {
    let home = Home::new();
    let mut s = with_jobs(&home, |_| {});
    s.exchange("Hello", "Hello!");
    assert!(s.next_turn().is_none());
    s.exchange("What grows?", "Fruit");
    assert!(s.turn().idle);
}

#[test]
fn a_rambling_title_is_dropped_and_a_deletion_cancels_the_job() {
    let home = Home::new();
    let mut s = with_jobs(&home, |_| {});
    s.exchange("What grows?", "a");
    s.begin("I am glad that you ask");
    s.play([done(StopReason::Limit)]);
    s.exchange("B", "b");
    let (job, last) = (s.begin("Of B"), id_at(&s, 2));
    s.app.context().delete_branch(last).unwrap();
    assert_eq!(steers(&s), [(job.id, Steer::Stop)]);
    s.play([done(StopReason::Eos)]);
    assert_eq!(s.app.session().label(), "What grows?");
}

#[test]
fn no_job_starts_by_itself_for_a_question_or_a_server() {
    let server = Server::new("http://127.0.0.1:9/v1", None).unwrap();
    type Change = Box<dyn FnOnce(&mut Launch)>;
    let changes: [Change; 2] = [
        Box::new(|launch| launch.interactive = false),
        Box::new(|launch| launch.server = Some(server)),
    ];
    for change in changes {
        let home = Home::new();
        let mut s = with_jobs(&home, |launch| {
            launch.config.summary = Some(true);
            change(launch);
        });
        for _ in 0..4 {
            fill_window(&mut s);
            assert!(s.turns().is_empty());
        }
    }
}

#[test]
fn a_summary_is_written_near_a_full_window_and_holds_up_no_reply() {
    let home = Home::new();
    let mut s = with_jobs(&home, |launch| launch.start = Start::Named("story".into()));
    s.exchange("Hi", "a");
    s.app.tune().set("summary", "on").unwrap();
    fill_window(&mut s);
    let (job, covers) = (s.begin("They met."), id_at(&s, 3));
    assert!(job.idle && s.app.is_summarising());
    assert!(!s.exchange("Next", "b").idle);
    s.play_in(job.id, [done(StopReason::Eos)]);
    s.app.flush();
    let loaded = store(&home).load(s.app.session().id).unwrap();
    let (id, summary) = loaded.tree.summary().unwrap();
    assert_eq!((id, &*summary.text, s.messages()), (covers, "They met.", String::new()));
}

#[test]
fn a_summary_is_asked_for_stopped_edited_and_cleared() {
    let (home, mut s) = ready();
    assert!(s.app.context().compact().is_err() && s.app.context().set_summary("x").is_err());
    fill_window(&mut s);
    s.app.context().compact().unwrap();
    let job = s.turn();
    s.app.replies().stop();
    assert_eq!(steers(&s), [(job.id, Steer::Stop)]);
    s.app.context().compact().unwrap();
    s.answer("Of quinces.");
    assert!(s.messages().contains("summary is written"));

    s.app.context().set_summary("Of medlars.").unwrap();
    assert!(s.app.session().tree.summary().unwrap().1.edited);
    assert!(is_on_disk(&home, "medlars") && !is_on_disk(&home, "quinces"));
    s.app.context().set_summary("").unwrap();
    assert!(s.app.session().tree.summary().is_none() && !is_on_disk(&home, "medlars"));
}

fn read_a_book(s: &mut Scripted) -> Content {
    let mut request = Content::default();
    let lines: Vec<_> = (0..150).map(|line| format!("This is line {line} of the book.")).collect();
    request.push_file("book.txt", &lines.join("\n"));
    request.push_text("Summarise it");
    s.app.context().read_whole(vec![Message::new(None, Role::User, &request)]).unwrap();
    request
}

#[test]
fn every_part_of_a_document_is_read_before_the_answer_streams() {
    let (home, mut s) = ready();
    let request = read_a_book(&mut s);
    let (mut read, mut parts) = (String::new(), 0);
    while let Some(Wait::Reading { .. }) = s.app.wait_reason() {
        read += &prompt_of(&s.answer("Noted.")).concat();
        parts += 1;
    }
    assert!(parts > 2 && (0..150).all(|line| read.contains(&format!("line {line} of"))));
    assert!(!s.app.take_updates().iter().any(|update| matches!(update, Update::Turn(..))));
    assert!(prompt_of(&s.answer("A book")).concat().contains("Noted."));
    assert_eq!(stored(&home), [[request.text(), "A book"]]);

    s.app.replies().continue_reply().unwrap();
    let prompt = prompt_of(&s.answer(", in short")).concat();
    assert!(prompt.contains("Noted.") && prompt.ends_with("A book"), "{prompt}");
}

#[test]
fn a_reading_can_be_stopped_and_a_failed_one_hands_the_request_back() {
    let (_home, mut s) = ready();
    let request = read_a_book(&mut s);
    s.turn();
    s.play([TurnEvent::Failed("no memory".into())]);
    assert!(s.messages().contains("no memory") && s.transcript().is_empty());
    assert_eq!(*s.app.draft_content(), request);

    read_a_book(&mut s);
    let part = s.turn();
    s.app.replies().stop();
    assert_eq!((steers(&s), s.app.activity()), (vec![(part.id, Steer::Stop)], Activity::Idle));
}
