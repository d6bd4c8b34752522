//! Pins, the premise, the author's note and the summary.

use nkeep::chat::{Keep, PromptError, Role, Summary, SummaryBacklog, SummaryRequest, Usage};

use super::{Chat, SIZE, assert_in_order};

#[test]
fn a_pin_keeps_its_message_alone_and_roles_still_alternate() {
    let mut chat = Chat::new();
    let question = chat.say("Answer in French.", &"oui ".repeat(3 * SIZE));
    let answer = chat.say("Pick a number.", "Seventeen.") + 1;
    chat.fill(30);
    chat.message(question).pinned_alone = true;
    chat.message(answer).pinned_alone = true;
    let (window, text) = chat.preview("Hm.");
    assert_in_order(&text, &["Answer in French.", "<assistant>Seventeen."]);
    assert!(!text.contains("oui") && !text.contains("Pick") && window.usage.kept < 60, "{text}");

    chat.message(question).pinned = true;
    chat.conversation.push(Role::User, "Hm.");
    assert!(matches!(chat.plan(&chat.conversation, 0), Err(PromptError::HeadTooLong { .. })));
}

#[test]
fn the_premise_stays_beside_the_end_of_a_long_first_chapter() {
    let mut chat = Chat::new();
    chat.conversation.messages.clear();
    chat.say(
        "Tell of Ysolde, a deaf smith.",
        &format!("{}The forge cooled.", "clang ".repeat(3000)),
    );
    assert_in_order(&chat.window("Go on."), &["Ysolde", "The forge cooled.", "Go on."]);
    chat.fill(30);
    let (window, text) = chat.preview("Go on.");
    assert!(text.starts_with("<user>Tell of Ysolde") && window.usage.hidden[0] == 1, "{text}");
    chat.conversation.keep = Keep::Tokens(0);
    assert!(!chat.window("Go on.").contains("Ysolde"));
}

#[test]
fn the_note_is_in_the_last_question_only() {
    let mut chat = Chat::new();
    chat.conversation.note = Some("Keep it grim.".into());
    chat.ask("One.", "Yes.");
    assert!(chat.window("Two.").ends_with("<user>One.<end><assistant>Yes.<end><user>[Author's note: Keep it grim.]\n\nTwo.<end><assistant>"));
}

#[test]
fn a_summary_is_written_before_each_swap_and_changes_the_prefix_only_then() {
    let mut chat = Chat::new();
    let answer = "Ice moves slowly. ".repeat(30);
    let (mut last, mut swaps) = (Vec::new(), 0);
    for turn in 0..60 {
        let (window, text) = chat.ask(format!("q{turn}x?"), &answer);
        assert!(window.is_swapped() || window.tokens.starts_with(&last), "turn {turn}");
        if let Some(lost) = window.usage.hidden.last() {
            let (covers, _) = window.usage.summary.unwrap();
            assert!(covers >= *lost, "turn {turn}");
            assert_in_order(&text, &["Good morning.", "So far so good", "<assistant>"]);
        }
        swaps += usize::from(window.is_swapped());
        let usage = Usage { used: window.tokens.len() + 150, ..window.usage };
        if let Some(request) = SummaryRequest::due(&chat.conversation, &usage) {
            let asking = chat.plan(&request.conversation, 0).unwrap();
            assert!(asking.tokens.len() + request.limit <= SIZE && !asking.is_swapped());
            assert!(
                asking.tokens.len() - nkeep::chat::common_prefix(&asking.tokens, &window.tokens)
                    < 250
            );
            assert!(SummaryBacklog::of(&request, &asking.usage).is_none(), "turn {turn}");
            let depth = chat.conversation.messages.iter().position(|it| it.id == request.covers);
            let text = format!("So far so good {turn}");
            chat.message(depth.unwrap()).summary = Some(Summary { text, edited: false });
        }
        last = window.tokens;
    }
    assert!(swaps >= 3);
}

/// Of a hundred turns without a summary.
fn long_backlog() -> (Chat, SummaryRequest, SummaryBacklog) {
    let mut chat = Chat::new();
    chat.fill(100);
    let usage = chat.ask("Hm.", "Yes.").0.usage;
    let request = SummaryRequest::now(&chat.conversation, &usage).unwrap();
    let usage = chat.plan(&request.conversation, 0).unwrap().usage;
    let backlog = SummaryBacklog::of(&request, &usage).unwrap();
    (chat, request, backlog)
}

#[test]
fn a_part_that_overflows_shrinks_to_a_few_words_and_the_next_is_whole_again() {
    let (_, _, mut backlog) = long_backlog();
    let surveys =
        |backlog: &SummaryBacklog| backlog.question().messages[0].text.matches("Survey").count();
    let whole = surveys(&backlog);
    while backlog.shrink() {}
    assert!(surveys(&backlog) <= 1 && whole > 3, "{whole}");
    backlog.advance(Summary { text: "Fine.".into(), edited: false });
    assert!(surveys(&backlog) >= whole - 1);
}

#[test]
fn turns_that_left_without_a_summary_are_read_in_parts_that_fit() {
    let ((chat, request, mut backlog), mut read) = (long_backlog(), String::new());
    loop {
        let window = chat.plan(&backlog.question(), 0).unwrap();
        assert!(window.tokens.len() + request.limit <= SIZE);
        read += &chat.spell(&window.tokens);
        let longest = Summary { text: "fine ".repeat(request.limit), edited: false };
        if backlog.advance(longest) == Some(request.covers) {
            break;
        }
    }
    assert!((1..=100).all(|number| read.contains(&format!("Survey {number} "))));
}

#[test]
fn an_edited_summary_counts_at_once_and_within_an_eighth() {
    let mut chat = Chat::new();
    chat.fill(30);
    chat.message(59).summary = Some(Summary { text: "Wrong.".into(), edited: false });
    assert!(chat.ask("Hm.", "Yes.").1.contains("Wrong."));
    chat.message(63).summary = Some(Summary { text: "fine ".repeat(SIZE), edited: true });
    let (window, text) = chat.preview("Hm.");
    assert!(!text.contains("Wrong.") && window.usage.summary.is_some_and(|(depth, _)| depth == 63));
    assert!((SIZE / 10..=SIZE / 8).contains(&text.matches("fine").count()));
    chat.conversation.recall = None;
    assert!(!chat.window("Hm.").contains("fine"));
}

#[test]
fn an_uncut_prompt_is_whole_or_refused() {
    let mut chat = Chat::new();
    (chat.conversation.uncut, chat.conversation.system) =
        (true, Some("rule ".repeat(SIZE * 3 / 4)));
    assert_eq!(chat.preview("Hm.").0.cut, None);
    chat.fill(10);
    let refusal = chat.plan(&chat.conversation, 0).unwrap_err();
    assert!(matches!(refusal, PromptError::PromptTooLong { size: SIZE, .. }), "{refusal}");
}
