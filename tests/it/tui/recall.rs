//! Recalled passages, the summary, the note, and changes to old messages.

use nkeep::chat::{Recalled, StopReason, Usage};
use nkeep::engine::Event;

use super::stage::Stage;
use super::views::{chat, check};

/// The last reply has recalled a sentence of the first message, which is far off screen.
fn with_a_passage() -> Stage {
    let mut stage = Stage::new();
    stage.enter("Hello. My cat is called Miso\x1b[2J.").reply(&"Noted.\n\n".repeat(30));
    let first = stage.ui.app().session().tree.branch()[0].clone();
    let passage = Recalled { message: first.id, start: 7, end: first.text.len(), offset: 0 };
    let usage = Usage { hidden: [0, 1].into(), ..Usage::default() };
    stage.enter("What is my cat called?").accept_with(usage, vec![passage]);
    stage.stream("Miso.").finish(StopReason::Eos);
    stage
}

#[test]
fn the_line_for_recalled_passages_opens_and_jumps_to_them() {
    let mut stage = with_a_passage();
    assert!(stage.screen().contains("▸ recalled 1 passage"));
    assert!(!stage.screen().contains("│ My cat is"));
    check("recalled", stage.press("ctrl+t"), 80, 18);
    let list = stage.press("ctrl+t").enter("/recalled").screen();
    assert!(list.contains("You, message 1  My cat is called"), "{list}");
    assert!(stage.press("enter").screen().contains("▶ Hello. My cat"), "{}", stage.screen());
}

#[test]
fn a_summary_is_written_read_edited_and_cleared() {
    let mut stage = chat();
    let summary = |stage: &Stage| Some(stage.ui.app().session().tree.summary()?.1.text.clone());
    let screen = stage.enter("/compact").screen();
    assert!(screen.contains("summarising") && screen.contains("Esc stop"), "{screen}");
    assert!(!stage.press("esc").screen().contains("summarising"));
    stage.enter("/compact").reply("They plan a day in Alfama.");
    assert!(stage.screen().contains("≡ /summary of all above · They plan a day in Alfama."));
    check("summary", stage.enter("/summary").type_text("Ana and Rui. "), 80, 18);
    assert_eq!(summary(stage.press("enter")).unwrap(), "Ana and Rui. They plan a day in Alfama.");
    assert_eq!(summary(stage.enter("/summary clear")), None);
}

#[test]
fn the_note_and_the_switch_for_recall_reach_the_prompt() {
    let mut stage = chat();
    assert!(stage.enter("/note Keep it light").screen().contains("· note"));
    stage.enter("/note").enter(", always").enter("/recall off");
    let conversation = stage.ui.app().conversation();
    assert_eq!(conversation.note.as_deref(), Some("Keep it light, always"));
    assert!(conversation.recall.is_none());
    let conversation = stage.enter("/note none").enter("/recall").ui.app().conversation();
    assert!(conversation.note.is_none() && conversation.recall.is_some());
}

#[test]
fn an_old_message_is_corrected_or_taken_out_and_the_later_turns_stay() {
    let mut stage = Stage::new();
    stage.enter("I am Ana").reply("Hi, Anna").enter("Go on").reply("Gladly");
    stage.press("shift+tab up up E backspace backspace").enter("a");
    assert_eq!(stage.branch(), ["I am Ana", "Hi, Ana", "Go on", "Gladly"]);
    stage.press("shift+tab up x");
    assert_eq!(stage.branch(), ["I am Ana", "Hi, Ana", "Gladly"]);
    assert_eq!(stage.press("u u").branch(), ["I am Ana", "Hi, Anna", "Go on", "Gladly"]);
}

#[test]
fn a_document_is_marked_as_excerpts_and_read_whole_with_progress() {
    let mut stage = Stage::new();
    let path = stage.home.path().join("book.txt");
    std::fs::write(&path, "A line of the book goes here.\n".repeat(400)).unwrap();
    stage.type_text(&format!("@{} ", path.display())).wait_for("400 lines");
    let usage = Usage { excerpted: [0].into(), ..Usage::default() };
    stage.enter("Who?").accept_with(usage, Vec::new()).stream("Nobody.").finish(StopReason::Eos);
    assert!(stage.screen().contains("the model sees excerpts"), "{}", stage.screen());
    assert!(stage.enter("/whole Summarise it").screen().contains("Reading part 1 of"));
    assert!(stage.reply("Notes").screen().contains("Reading part 2 of"));
}

#[test]
fn the_status_line_follows_the_encoding_of_an_image() {
    let mut stage = chat();
    let screen = stage.event(Event::Encoding { done: 3, total: 12 }).screen();
    assert!(screen.contains("Encoding the image ━━────── 25%") && screen.contains("Esc stop"));
    assert!(!stage.event(Event::Encoding { done: 12, total: 12 }).screen().contains("Encoding"));
}
