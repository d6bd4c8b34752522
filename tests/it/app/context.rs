//! Notes, pins, corrections and images.

use nkeep::chat::{Content, Cut, Image, Message, Recalled, Role, StopReason, Usage};
use nkeep::engine::{Command, Event, TurnEvent, WindowText};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{id_at, is_on_disk, prompt_of, ready, store, stored};
use crate::support::scripted::{Scripted, done, token};

fn described(s: &Scripted) -> Vec<nkeep::engine::Prompt> {
    let prompt = |command| if let Command::Describe(it) = command { Some(it) } else { None };
    s.commands().into_iter().filter_map(prompt).collect()
}

/// Three exchanges, of which the last has recalled the first question and has a summary.
fn with_memories(s: &mut Scripted) {
    s.exchange("About quinces", "a");
    s.exchange("B", "b");
    s.app.replies().send("C").unwrap();
    s.turn();
    let recalled = vec![Recalled { message: id_at(s, 0), start: 0, end: 5, offset: 0 }];
    let cut = Some(Cut { message: 4, ..Cut::default() });
    let (usage, format) = (Usage::default(), Default::default());
    let accepted = TurnEvent::Accepted { usage, cut, opened_reasoning: false, format, recalled };
    s.play([accepted, token("c"), done(StopReason::Eos)]);
    s.app.context().set_summary("They like quinces").unwrap();
}

fn branch(s: &Scripted) -> Vec<Message> {
    s.app.session().tree.branch().iter().map(|message| Message::clone(message)).collect()
}

#[test]
fn a_message_that_is_taken_out_leaves_no_trace_until_that_is_undone() {
    let (home, mut s) = ready();
    with_memories(&mut s);
    let before = branch(&s);
    assert_eq!(s.app.context().take_out(before[0].id).unwrap(), 1);
    assert_eq!(stored(&home), [["a", "B", "b", "C", "c"]]);
    assert!(s.commands().iter().any(|command| matches!(command, Command::Forget(_))));
    let last = branch(&s).pop().unwrap();
    let reply = last.reply.unwrap();
    assert_eq!((last.summary, reply.cut, reply.recalled), (None, None, vec![]));
    assert!(!is_on_disk(&home, "quinces"));

    s.exchange("D", "d");
    assert_eq!(s.app.context().undo().unwrap(), before[0].id);
    assert_eq!(branch(&s)[..6], before);
    let loaded = store(&home).load(s.app.session().id).unwrap();
    assert_eq!(loaded.tree.branch(), s.app.session().tree.branch());
    assert_eq!(loaded.tree.len(), 8);
}

#[test]
fn a_correction_keeps_the_turns_after_it_and_asks_for_no_reply() {
    let (home, mut s) = ready();
    with_memories(&mut s);
    let before = branch(&s);
    assert!(s.app.context().correct(before[0].id, " ").is_err());
    s.app.context().correct(before[0].id, "About medlars").unwrap();
    s.app.context().correct(before[5].id, "sea").unwrap();
    assert!(s.next_turn().is_none() && !is_on_disk(&home, "quinces"));
    let turn = s.exchange("D", "d");
    assert_eq!(prompt_of(&turn), ["About medlars", "a", "B", "b", "C", "sea", "D", ""]);

    s.app.context().undo().unwrap();
    s.app.context().undo().unwrap();
    assert_eq!(branch(&s)[..6], before);
    assert_eq!(stored(&home), [["About quinces", "a", "B", "b", "C", "c", "D", "d"]]);
    assert!(!is_on_disk(&home, "medlars"));
}

#[test]
fn any_deletions_and_corrections_are_stored_and_can_all_be_undone() {
    for seed in 0..8 {
        let ((home, mut s), mut random) = (ready(), Xoshiro256PlusPlus::seed_from_u64(seed));
        for turn in 0..8 {
            s.exchange(&format!("Q{turn}"), &format!("A{turn}"));
            if random.random_bool(0.4) {
                let depth = random.random_range(0..s.transcript().len());
                let message = id_at(&s, depth);
                s.app.replies().regenerate(message).unwrap();
                s.answer(&format!("Again {turn}"));
            }
        }
        let all = |tree: &nkeep::chat::Tree| tree.messages().cloned().collect::<Vec<_>>();
        let check = |s: &Scripted| {
            let (ours, loaded) = (s.app.session(), store(&home).load(s.app.session().id).unwrap());
            assert_eq!(all(&loaded.tree), all(&ours.tree), "seed {seed}");
            assert_eq!(loaded.tree.leaf(), ours.tree.leaf(), "seed {seed}");
        };
        let before = all(&s.app.session().tree);
        for _ in 0..5 {
            let messages = all(&s.app.session().tree);
            let id = messages[random.random_range(0..messages.len())].id;
            match random.random_bool(0.5) {
                true => drop(s.app.context().take_out(id).unwrap()),
                false => drop(s.app.context().correct(id, "Corrected").unwrap()),
            }
            check(&s);
        }
        while s.app.context().undo().is_ok() {
            check(&s);
        }
        assert_eq!(all(&s.app.session().tree), before, "seed {seed}");
    }
}

#[test]
fn a_pin_holds_one_message_and_is_taken_back_if_it_cannot_fit() {
    let (_home, mut s) = ready();
    s.exchange("A", "a");
    let pins = |s: &Scripted| branch(s).iter().map(|m| (m.pinned, m.pinned_alone)).collect();
    let (question, reply) = (id_at(&s, 0), id_at(&s, 1));
    s.app.context().set_pinned(question, true);
    s.app.context().set_pinned(reply, true);
    assert_eq!(described(&s).len(), 2);
    s.emit(Event::WindowText(Ok(WindowText::default())));
    s.emit(Event::WindowText(Err("too long".into())));
    assert_eq!(s.messages(), "That message was not pinned: too long");
    let pins: Vec<_> = pins(&s);
    assert_eq!(pins, [(false, true), (false, false)]);
}

#[test]
fn a_reply_that_is_pinned_while_it_grows_is_measured_at_its_end() {
    let (_home, mut s) = ready();
    s.app.replies().send("A").unwrap();
    s.begin("a");
    let reply = id_at(&s, 1);
    s.app.context().set_pinned(reply, true);
    assert!(described(&s).is_empty());
    s.play([done(StopReason::Eos)]);
    assert_eq!(described(&s).len(), 1);
}

#[test]
fn the_note_and_the_recall_switch_reach_the_prompt_and_the_store() {
    let (home, mut s) = ready();
    assert!(s.exchange("A", "a").prompt.conversation.recall.is_some());
    s.app.context().set_note(" Keep it dark. ");
    s.app.tune().set("recall", "off").unwrap();
    let conversation = s.exchange("B", "b").prompt.conversation;
    assert!(conversation.recall.is_none());
    assert_eq!(conversation.note.as_deref(), Some("Keep it dark."));
    let loaded = store(&home).load(s.app.session().id).unwrap();
    assert_eq!((&*loaded.note, loaded.settings.recall), ("Keep it dark.", Some(false)));
    s.app.context().set_note("");
    assert!(s.app.conversation().note.is_none() && !is_on_disk(&home, "Keep it dark"));
}

#[test]
fn a_preview_adds_nothing() {
    let (home, mut s) = ready();
    s.exchange("A", "a");
    s.app.context().preview(vec![Message::new(None, Role::User, "B")]).unwrap();
    let [prompt] = &described(&s)[..] else { panic!("one window is asked for") };
    assert_eq!(prompt.conversation.messages[2].text, "B");
    assert_eq!((s.transcript(), stored(&home)[0].len()), (vec!["A", "a"], 2));
}

#[test]
fn an_image_is_prepared_as_a_draft_and_stays_there_if_the_model_cannot_see() {
    let (_home, mut s) = ready();
    let mut draft = Content::from("What is it?");
    draft.push_image(Image::new("cat.png", "image/png", *b"pixels"));
    s.app.set_draft(&draft);
    assert!(matches!(s.commands().last(), Some(Command::Draft(sent)) if *sent == draft));
    s.emit(Event::Encoding { done: 1, total: 4 });
    assert_eq!(s.app.stats().encoding, Some((1, 4)));
    s.app.replies().stop();
    assert!(s.commands().iter().any(|command| matches!(command, Command::StopEncoding)));

    assert!(s.app.replies().send(&draft).unwrap_err().to_string().contains("cannot see"));
    assert!(*s.app.draft_content() == draft && s.transcript().is_empty());
    s.app.flush();
}
