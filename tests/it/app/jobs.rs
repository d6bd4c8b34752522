//! Titles, summaries and reading in parts.

use nkeep::app::{Activity, Launch, Start, Update, Wait};
use nkeep::chat::{Content, Message, Role, StopReason, Usage};
use nkeep::engine::{Event, Server, Steer, TurnEvent};

use super::{id_at, is_on_disk, prompt_of, ready, steers, store, stored};
use crate::support::binary::Home;
use crate::support::scripted::{Scripted, accepted, done, launch, model_info, token};
use crate::support::{Kind, fixture};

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

/// Forty messages, of which one is longer than the window and one has a book.
fn long_chat(s: &mut Scripted) {
    for turn in 0..20 {
        let mut question = Content::default();
        if turn == 12 {
            question.push_file("book.txt", &"Once more. ".repeat(9000));
        }
        question.push_text(&format!("Question {turn}?"));
        let lines =
            (0..if turn == 15 { 300 } else { 4 }).map(|line| format!("fact{turn}x{line}, "));
        s.app.replies().send(question).unwrap();
        s.turn();
        s.play([accepted(), token(&String::from_iter(lines)), done(StopReason::Eos)]);
    }
}

fn accepted_as(used: usize, hidden: std::ops::Range<usize>) -> TurnEvent {
    let mut event = accepted();
    if let TurnEvent::Accepted { usage, .. } = &mut event {
        *usage = Usage { size: 1024, used, hidden: hidden.collect(), ..Usage::default() };
    }
    event
}

/// Plays the start of a summary whose window has lost most of the chat, which is given up.
fn find_backlog(s: &mut Scripted) {
    let job = s.turn();
    s.play([accepted_as(900, 1..36)]);
    assert_eq!(steers(s), [(job.id, Steer::Stop)]);
    s.play([done(StopReason::Cancel)]);
}

/// Returns the part's prompt.
fn summarise_part(s: &mut Scripted, summary: &str) -> String {
    let job = s.turn();
    s.play([accepted_as(700, 0..0), token(summary), done(StopReason::Eos)]);
    assert!(job.idle);
    prompt_of(&job).concat()
}

#[test]
fn the_first_summary_of_a_long_chat_covers_every_turn_and_goes_on_after_a_stop() {
    let (_home, mut s) = ready();
    long_chat(&mut s);
    s.app.context().compact().unwrap();
    find_backlog(&mut s);
    assert_eq!(s.app.summary_backlog(), Some(40));
    let too_long = prompt_of(&s.turn()).concat();
    s.play([accepted_as(1020, 0..0), done(StopReason::Cancel)]);
    let mut read = summarise_part(&mut s, "Summary 0.");
    assert!(read.len() < too_long.len());
    s.app.replies().stop();
    s.commands();
    assert!(!s.app.is_summarising() && s.app.session().tree.summary().is_some());

    s.app.context().compact().unwrap();
    find_backlog(&mut s);
    let mut parts = 0;
    while s.app.is_summarising() {
        let prompt = summarise_part(&mut s, &format!("Summary {}.", parts + 1));
        assert!(prompt.contains(&format!("Summary {parts}.")) && prompt.len() < 2500, "{prompt}");
        (read, parts) = (read + &prompt, parts + 1);
    }
    let facts = (0..300).map(|line| format!("fact15x{line},"));
    let turns = (0..20).flat_map(|turn| [format!("Question {turn}?"), format!("fact{turn}x3,")]);
    turns.chain(facts).for_each(|text| assert_eq!(read.matches(&text).count(), 1, "{text}"));
    assert!(read.contains("book.txt") && parts < 15, "{parts}");
    let (covers, summary) = s.app.session().tree.summary().unwrap();
    assert_eq!((covers, &summary.text), (id_at(&s, 39), &format!("Summary {parts}.")));
    assert!(s.messages().contains("summary is written"));
}

#[test]
fn the_parts_of_a_summary_wait_for_their_own_model() {
    let (_home, mut s) = ready();
    long_chat(&mut s);
    let id = s.app.session().id;
    s.app.context().compact().unwrap();
    find_backlog(&mut s);
    s.turn();
    s.app.sessions().open_new(None).unwrap();
    s.app.models().choose(&fixture(Kind::Hybrid).display().to_string()).unwrap();
    s.play([accepted_as(700, 0..0), token("So far."), done(StopReason::Eos)]);
    s.emit(Event::Loaded(model_info(Default::default())));
    assert!(s.next_turn().is_none());
    s.app.sessions().open_id(id).unwrap();
    s.finish_loading();
    assert!(summarise_part(&mut s, "And on.").contains("So far."));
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
