//! Recall at the swaps of a long reply.

use nkeep::chat::{Conversation, Recall, Role};
use nkeep::engine::{Constraint, Turn};

use crate::engine::rig::{Rig, options, turn};
use crate::support::binary::Home;
use crate::support::{Kind, fixture};

#[test]
fn each_swap_recalls_by_what_was_just_written_and_its_standby_has_it_ready() {
    const WINDOW: usize = 1024;
    let rig = Rig::new(&fixture(Kind::Plain), options(WINDOW));
    for raw in [false, true] {
        let mut conversation =
            Conversation { raw, recall: Some(Recall::default()), ..Default::default() };
        conversation.push(Role::User, "Begin.");
        conversation.push(Role::Assistant, "Zorvath hid the lantern.");
        conversation.push(Role::User, "Go on.");
        let script = format!("{}{}", "Rain fell. ".repeat(100), "Then Zorvath came. ".repeat(3));
        let script = script + &" ".repeat(WINDOW / 2);
        let constraint = Some(Constraint::Gbnf(format!("root ::= {script:?} [a-z]*")));
        let outcome =
            rig.checked_reply(&mut conversation, Turn { constraint, ..turn(script.len()) });

        let windows = outcome.draws.iter().map(|draw| rig.info.vocabulary.spell(&draw.window));
        let has_lantern: Vec<_> = windows.map(|text| text.contains("hid the lantern")).collect();
        let mut changes = has_lantern.clone();
        changes.dedup();
        assert_eq!(changes, [true, false, true], "raw: {raw}");
        assert!(outcome.swaps.len() >= 2);
        // With no standby, all that is evaluated again would fit in a few full batches.
        assert!(outcome.swaps.iter().all(|swap| swap.max_batch < 32), "{:?}", outcome.swaps);
        let stored = &conversation.open_reply().unwrap().reply.as_ref().unwrap().recalled;
        assert!(stored.iter().any(|it| it.message == conversation.messages[1].id && it.offset > 0));
    }
}

#[test]
fn a_text_of_more_tokens_than_was_estimated_is_still_read_whole() {
    let (home, model) = (Home::new(), fixture(Kind::Plain).display().to_string());
    home.write("genes.txt", "gattaca cat\n".repeat(220));
    let flags = ["-t", "1", "-c", "1024", "-n", "5", "-f", "genes.txt", "--whole"];
    home.run(&[&["ask", "-m", &model, "Why?"], &flags[..]].concat()).ok();
}
