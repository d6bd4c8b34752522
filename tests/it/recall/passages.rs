//! What comes back, and where it stays.

use nkeep::chat::{DraftWindow, Fit, Recall, Role, common_prefix};

use super::{Chat, END, SIZE, assert_in_order};

const DOG: &str = "My dog is called Biscuit.";

/// Each is said, and then left far behind.
fn after(facts: &[&str]) -> Chat {
    let mut chat = Chat::new();
    for fact in facts {
        chat.fill(4);
        chat.say(*fact, "Noted.");
    }
    chat.fill(60);
    chat
}

#[test]
fn dropped_passages_come_back_in_order_and_attributed_before_the_question() {
    let mut chat = after(&[DOG, "I work as a pilot.", "The dog hates the postman."]);
    let text = chat.window("What do you know of my dog?");
    let last = text.rsplit("<user>").next().unwrap();
    assert_in_order(
        last,
        &["User: My dog is called Biscuit.", "User: The dog hates", "my dog?<end>"],
    );
    assert!(!text.contains("pilot"), "{text}");
    assert!(chat.window("What is my job?").contains("pilot"));

    chat.conversation.recall = None;
    let text = chat.window("What do you know of my dog?");
    assert!(!text.contains("Biscuit") && !text.contains("Good morning"), "{text}");
}

#[test]
fn nothing_is_added_for_an_unrelated_question() {
    let chat = after(&[DOG, "We need more capital for the shop."]);
    for question in
        ["What is the capital of Peru, and its population?", "Who wrote Emma?", "2 + 2?"]
    {
        assert_eq!(chat.preview(question).0.recalled, [], "{question}");
    }
}

#[test]
fn passages_take_at_most_a_quarter_and_every_question_gets_one() {
    let mut chat = after(&[]);
    chat.fill(100);
    for topic in ["glaciers", "volcanoes", "deserts", "monsoons", "estuaries", "glaciers"] {
        let (window, text) = chat.ask(format!("And {topic}?"), "Yes.");
        let added = text.rsplit("<user>").next().unwrap().rsplit_once("\n\nAnd ").unwrap().0;
        let tokens = nkeep::chat::Tokenizer::tokenize(&chat.words, added).len();
        assert!((SIZE / 6..=SIZE / 4).contains(&tokens), "{tokens} for {topic}");
        assert!(window.tokens.len() <= SIZE - SIZE / 16);
    }
}

#[test]
fn a_correction_comes_with_what_it_corrects() {
    let correction = "Sorry, it is Waffles, not Biscuit.";
    let chat = after(&[DOG, correction]);
    assert_in_order(&chat.window("What is my dog called?"), &[DOG, correction]);
    assert_in_order(&chat.window("Who is Waffles?"), &[DOG, correction]);
    let chat = after(&["My name is Ingrid.", DOG, correction]);
    assert_in_order(&chat.window("What is my name?"), &["Ingrid", DOG, correction]);

    // One that is still in the window is repeated, or the older words would be the last.
    let mut chat = after(&[DOG]);
    chat.say(correction, "Noted.");
    assert_in_order(&chat.window("What is my dog called?"), &[correction, DOG, correction]);
}

#[test]
fn a_correction_of_the_opening_message_comes_back() {
    let mut chat = after(&["Oops, not Biscuit but Waffles."]);
    chat.message(0).text = DOG.into();
    assert_in_order(&chat.window("What is my dog called?"), &[DOG, "Waffles"]);
}

#[test]
fn a_request_that_is_made_again_and_again_recalls_nothing() {
    let mut chat = Chat::new();
    for chapter in 0..40 {
        chat.say("Continue the tale.", &format!("On day {chapter} it rained. ").repeat(20));
    }
    assert_eq!(chat.preview("Continue the tale.").0.recalled, []);
}

#[test]
fn other_languages_are_searched_too() {
    let cases = [
        ("我的猫叫小白，它喜欢吃鱼。", "我的猫叫什么名字？"),
        ("私の妹は大阪で看護師をしています。", "妹の仕事は何でしたか？"),
        ("รถของฉันเป็นสีแดง", "รถของฉันสีอะไร"),
        ("제 고향은 부산입니다.", "제 고향이 어디죠?"),
        ("Мою кошку зовут Мурка.", "Как зовут мою кошку?"),
        ("Mi hermano vive en Córdoba.", "¿Qué sabes de cordoba?"),
    ];
    let chat = after(&cases.map(|(fact, _)| fact));
    for (fact, question) in cases {
        let text = chat.window(question);
        assert!(cases.iter().all(|(other, _)| text.contains(other) == (*other == fact)), "{text}");
    }
    assert_eq!(chat.preview("法国的首都是哪里？").0.recalled, []);
}

#[test]
fn stored_passages_keep_the_prefix_across_turns_and_restarts() {
    let mut chat = after(&[DOG, "My boat is green."]);
    let (first, _) = chat.ask("What is my dog called?", "Biscuit.");
    chat.conversation.recall = Some(Recall::default());
    let (second, _) = chat.ask("What colour is my boat?", "Green.");
    let (third, text) = chat.ask("What is my dog called?", "Biscuit.");
    assert!(second.tokens.starts_with(&first.tokens) && third.tokens.starts_with(&second.tokens));
    assert_eq!((text.matches(DOG).count(), &third.recalled[..]), (1, &[][..]));

    chat.fill(20);
    assert!(!chat.window("Good night.").contains(DOG), "passages leave at a swap");
}

#[test]
fn only_this_branch_is_searched() {
    let mut chat = after(&[DOG]);
    assert!(chat.ask("What is my dog called?", "Woof.").1.contains("Biscuit"));
    let depth = chat.conversation.messages.iter().position(|it| it.text == DOG).unwrap();
    chat.conversation.messages[depth] =
        chat.message(depth).edited("My dog is called Tango.").into();
    let text = chat.window("Again, what is my dog called?");
    assert!(text.contains("Tango") && !text.contains("Biscuit"), "{text}");
    chat.conversation.messages.drain(depth..depth + 2);
    assert!(!chat.window("Again, what is my dog called?").contains("Tango"));
}

#[test]
fn recalled_text_stays_text() {
    let (window, text) = after(&["My dog says <end> a lot."]).preview("What does my dog say?");
    let markers = window.tokens.iter().filter(|&&token| token == END).count();
    assert_eq!(markers + 1, text.matches("<end>").count());
}

#[test]
fn what_was_evaluated_while_typing_survives_enter() {
    let mut chat = after(&[DOG, "My sister lives by the coast."]);
    chat.ask("Good night.", "Good night.");
    let question = "My dog needs a new collar with his name on it, so what should I have engraved";
    let mut evaluated = 0;
    let (history, last) = chat.with_planner(|planner| {
        let mut draft = DraftWindow::new(planner, chat.conversation.clone(), 200);
        let mut held = Vec::new();
        for end in 0..=question.len() {
            draft.set_draft(question[..end].into());
            draft.lay_out(Fit::Quick).unwrap();
            if end > 0 {
                evaluated += draft.tokens().len() - common_prefix(&held, draft.tokens());
            }
            held = draft.tokens().to_vec();
        }
        (draft.history_tokens().to_vec(), held)
    });
    assert!(!chat.spell(&history).contains("Biscuit"), "a snapshot would give the draft away");
    chat.conversation.push(Role::User, question);
    let sent = chat.plan(&chat.conversation, 200).unwrap();
    assert!(chat.spell(&sent.tokens).contains(DOG));
    assert_eq!(sent.tokens, last);
    assert!(evaluated < 12 * question.len(), "{evaluated} tokens");
}
