//! Documents that are larger than the window.

use nkeep::chat::{Content, Part, PromptError, Reading, Role, ToolCall, ToolResult};

use super::{Chat, SIZE, assert_in_order};

/// Five lines for each function, and `special` as the 151st.
fn code(special: &str) -> String {
    let function = |n| {
        format!("/// Step {n}.\nfn step_{n}(x: u32) -> u32 {{\n    x * {n} + offset(x)\n}}\n\n")
    };
    (0..300).map(|n| if n == 150 { special.into() } else { function(n) }).collect()
}

fn attaching(files: &[(&str, &str)], question: &str) -> Content {
    let mut content = Content::default();
    files.iter().for_each(|(name, body)| content.push_file(name, body));
    content.push_text(question);
    content
}

/// The lines of `text` that the window cites for `name`, as it quotes them.
fn assert_cites(window: &str, name: &str, text: &str, first_line: usize) {
    let lines: Vec<_> = text.lines().collect();
    let heading = format!("[{name}, lines ");
    assert!(window.contains(&heading), "{window}");
    for cited in window.split(&heading).skip(1) {
        let (range, rest) = cited.split_once("]\n").unwrap();
        let (from, to) = range.split_once('-').unwrap();
        let [from, to] = [from, to].map(|line| line.parse::<usize>().unwrap() - first_line);
        assert!(rest.starts_with(&lines[from..=to].join("\n")), "{cited}");
    }
}

#[test]
fn each_question_sees_the_definitions_that_it_needs_with_their_lines() {
    let parser = code("/// Reads it.\nfn parseHeader(bytes: &[u8]) {\n    expect(MAGIC)\n}\n\n");
    let retry = code("/// Waits.\nfn retry_delay() -> u32 {\n    750\n}\n\n");
    let files = [("a.rs", &parser[..]), ("b.rs:11-1510", &retry), ("short.txt", "Be kind.")];
    let mut chat = Chat::new();
    let (window, text) = chat.ask(attaching(&files, "How is the header parsed?"), "So.");
    assert_in_order(
        &text,
        &["expect(MAGIC)", "a.rs, b.rs", "only excerpts", "Be kind.", "parsed?"],
    );
    assert_cites(&text, "a.rs", &parser, 1);
    assert_eq!((&window.usage.excerpted[..], text.contains("750")), (&[2][..], false));

    let (next, text) = chat.ask("How long is the retry delay?", "Long.");
    assert!(text.contains("    750") && next.tokens.starts_with(&window.tokens), "{text}");
    assert_cites(&text, "b.rs", &retry, 11);

    chat.fill(40);
    chat.say("How long is the retry delay?", "Long.");
    assert!(chat.window("Why is that?").contains("    750"), "a follow-up leans on its question");
}

#[test]
fn a_book_is_cited_by_page_and_a_vague_request_sees_its_start() {
    let page = |n| {
        let extra = if n == 31 { "The keeper hid the lantern in the well. " } else { "" };
        format!("[Page {n}]\n{}{extra}", format!("Rain fell on day {n}. ").repeat(40))
    };
    let book = (1..60).map(page).collect::<Vec<_>>().join("\n\x0c");
    let chat = Chat::new();
    let text = chat.window(attaching(&[("book.pdf", &book)], "Where is the lantern?"));
    assert_in_order(&text, &["[book.pdf, page 31]", "in the well"]);
    let text = chat.window(attaching(&[("book.pdf", &book)], "@book.pdf Thoughts?"));
    assert_in_order(&text, &["[book.pdf, page 1]", "day 1."]);
}

#[test]
fn a_paste_keeps_its_request_and_is_refused_without_recall() {
    let log = code("ERROR the flux valve is stuck\n\n");
    let mut chat = Chat::new();
    for paste in [format!("Which valve failed?\n\n{log}"), format!("{log}Which valve failed?")] {
        let text = chat.window(&paste);
        assert_in_order(&text, &["flux valve", "Which valve failed?"]);
        assert_cites(&text, "pasted text", &paste, 1);
    }
    chat.conversation.recall = None;
    chat.conversation.push(Role::User, log);
    assert!(matches!(chat.plan(&chat.conversation, 0), Err(PromptError::MessageTooLong { .. })));
}

#[test]
fn a_file_that_fits_is_shown_whole() {
    let body = "word ".repeat(SIZE * 7 / 8);
    let (window, text) = Chat::new().preview(attaching(&[("a.txt", &body)], "And?"));
    assert!(text.contains(body.trim()) && window.usage.excerpted.is_empty());
}

#[test]
fn a_large_result_is_a_document_and_stays_with_its_call_and_question() {
    let mut chat = Chat::new();
    chat.fill(30);
    chat.conversation.push(Role::User, "How long is the retry delay?");
    for round in 0..4 {
        let (id, name) = (format!("call{round}"), String::from("read"));
        let call = ToolCall { id: id.clone(), name: name.clone(), arguments: "{}".into() };
        chat.reply(Content::from_iter([Part::Text("Looking."), Part::ToolCall(&call)]));
        let (result, delay) = (ToolResult { call: id, name, is_error: false }, 7500 + round);
        let body = code(&format!("fn retry_delay() -> u32 {{\n    {delay}\n}}\n\n"));
        chat.conversation.push(Role::Tool, Content::from_iter([Part::ToolResult(&result, &body)]));

        let window = chat.plan(&chat.conversation, 0).unwrap();
        let mut conversation = chat.conversation.clone();
        conversation.begin_reply(0);
        let messages = window.messages(&conversation);
        let turn = &messages[messages.len() - 2 * round - 3..];
        assert!(turn[0].1.text().ends_with("retry delay?"), "{turn:?}");
        let results = turn.iter().flat_map(|(_, content)| content.parts());
        let shown = results.filter_map(|part| match part {
            Part::ToolResult(_, text) => Some(text),
            _ => None,
        });
        assert_in_order(
            shown.last().unwrap(),
            &["only excerpts", "result of read", &delay.to_string()],
        );
    }
}

#[test]
fn many_short_results_make_way_for_the_newest() {
    let mut chat = Chat::new();
    chat.conversation.push(Role::User, "Count the crates.");
    for round in 0..20 {
        let (id, name) = (format!("call{round}"), String::from("read"));
        let call = ToolCall { id: id.clone(), name: name.clone(), arguments: "{}".into() };
        chat.reply(Content::from_iter([Part::ToolCall(&call)]));
        let result = ToolResult { call: id, name, is_error: false };
        let body = format!("r{round} ").repeat(SIZE / 10 + round);
        chat.conversation.push(Role::Tool, Content::from_iter([Part::ToolResult(&result, &body)]));
        let usage = chat.plan(&chat.conversation, 0).unwrap().usage;
        let newest = chat.conversation.messages.len() - 1;
        assert!(!usage.excerpted.contains(&newest) && !usage.hidden.contains(&2), "{usage:?}");
    }
}

#[test]
fn a_document_of_one_part_is_answered_from_its_own_text() {
    let mut chat = Chat::new();
    chat.conversation.push(Role::User, attaching(&[("a.txt", "The end.")], "Summarise it."));
    let reading = Reading::new(&chat.conversation, SIZE).unwrap();
    assert!(reading.next_part().is_none());
    assert_in_order(&reading.answer().messages[0].text, &["The end.", "Summarise it."]);
}

#[test]
fn reading_in_parts_shows_every_line_once_and_always_fits() {
    let numbers: String = (0..1500).map(|n| format!("row{n}: 3,14 15\n")).collect();
    let mut chat = Chat::new();
    chat.say(attaching(&[("a.csv", &numbers), ("b.txt", "The end.")], "Here."), "Yes.");
    chat.conversation.push(Role::User, "Add them up.");
    let mut reading = Reading::new(&chat.conversation, SIZE).unwrap();
    let (mut read, mut turns) = (String::new(), 0);
    while let Some((mut conversation, limit)) = reading.next_part() {
        let window = chat.plan(&conversation, 0).unwrap();
        assert!(window.tokens.len() + limit <= SIZE && window.cut.is_none());
        read += &chat.spell(&window.tokens);
        conversation.push(Role::Assistant, "sum ".repeat(limit));
        reading.take_notes(conversation.reply_mut());
        turns += 1;
    }
    let (done, total) = reading.progress();
    assert!(done == total && total > 3 && turns > total, "the notes were never condensed");
    assert!(numbers.lines().chain(["The end."]).all(|line| read.matches(line).count() == 1));
    let answer = chat.spell(&chat.plan(&reading.answer(), 0).unwrap().tokens);
    assert_in_order(&answer, &["sum sum", "Add them up."]);
    assert!(Reading::new(&Chat::new().conversation, SIZE).is_none());
}
