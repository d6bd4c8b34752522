//! The exports of other chat apps.

use std::path::{Path, PathBuf};

use nkeep::store::{Import, parse_messages, parse_sessions, read_sessions};
use serde_json::json;

use super::*;
use crate::support::binary::Home;

fn sample_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/store/apps").join(name)
}

/// The file's sessions as they come back from a store.
fn imported(path: &Path) -> Import {
    let Import { sessions, notes } = read_sessions(path).expect("the file is read");
    let folder = Folder::new();
    let store = folder.open();
    let sessions = store.import_all(sessions).expect("the sessions are stored");
    sessions.iter().for_each(|session| assert_stored(&store, session));
    Import { sessions, notes }
}

/// A line for each message, indented by its depth, with a star on those of the current branch.
fn outline(session: &Session) -> Vec<String> {
    let tree = &session.tree;
    let (mut lines, mut stack) = (Vec::new(), Vec::from_iter(tree.children(None).iter().rev()));
    while let Some(message) = stack.pop().and_then(|&id| tree.get(id)) {
        let parts = message.parts().map(|part| match part {
            Part::Text(text) => text.to_owned(),
            Part::Reasoning(text) => format!("think({text})"),
            Part::File(file) => format!("file({}: {})", file.name, file.body),
            Part::Image(image) => format!("{}({})", image.media_type, image.bytes().escape_ascii()),
            Part::ToolCall(call) => format!("call({} {} {})", call.id, call.name, call.arguments),
            Part::ToolResult(result, text) => format!("result({} {text})", result.call),
        });
        let indent = " ".repeat(tree.ancestry(message.id).count() - 1);
        let star = if tree.depth(message.id).is_some() { "*" } else { "" };
        let parts = parts.collect::<Vec<_>>().join(" | ");
        lines.push(format!("{indent}{star}{}: {parts}", message.role.as_str()));
        stack.extend(tree.children(Some(message.id)).iter().rev());
    }
    lines
}

fn header(session: &Session) -> (Option<&str>, Option<&str>, i64, i64) {
    (session.name.as_deref(), session.settings.system.as_deref(), session.created, session.updated)
}

#[track_caller]
fn assert_notes(notes: &[String], endings: &[&str]) {
    let all_match = notes.iter().zip(endings).all(|(note, ending)| note.ends_with(ending));
    assert!(all_match && notes.len() == endings.len(), "{notes:#?}");
}

fn refusal(text: impl ToString) -> String {
    parse_sessions(text.to_string().as_bytes()).expect_err("it is refused").to_string()
}

#[test]
fn the_web_ui_of_llama_cpp_gives_the_same_tree_in_both_formats() {
    for name in ["webui-export.json", "webui-export.jsonl"] {
        let Import { sessions, notes } = imported(&sample_file(name));
        let expected = [
            "*user: file(note.txt: The fair is on Friday.) | Which day is it on?",
            " assistant: Monday. (discarded)",
            " *assistant: Friday.",
        ];
        assert_eq!(sessions.iter().map(outline).collect::<Vec<_>>(), [expected]);
        assert_eq!((header(&sessions[0]), notes), ((Some("Fair"), None, 1, 4), vec![]));
    }
}

#[test]
fn the_web_ui_of_llama_cpp_keeps_tools_images_and_reasoning() {
    let Import { sessions, notes } = imported(&sample_file("llama-cpp.json"));
    let expected = [
        "*user: file(plan.md: Picnic) | image/png(pixels) | Is it dry?",
        " *assistant: think(Look it up.) | call(t1 forecast {})",
        "  *tool: result(t1 sunny)",
        "   *assistant: Yes.",
        " assistant: think(Guess.) | Maybe.",
    ];
    assert_eq!(outline(&sessions[0]), expected);
    let times = (1_760_000_000_000, 1_760_000_009_000);
    assert_eq!(header(&sessions[0]), (Some("Weather"), Some("Be brief."), times.0, times.1));
    let call = &sessions[0].tree.branch()[1];
    assert_eq!((&*call.reply.as_ref().unwrap().model, call.created), ("small", 1_760_000_002_000));
    assert_eq!(sessions[1].label(), "Only the branch \u{fffd}");
    let expected = ["*user: Hi 😀 \\ud83d", " *assistant: think(Greet.) | Hello."];
    assert_eq!(outline(&sessions[1]), expected);
    assert_notes(&notes, &["1 (rain.wav)", "1 (Never used)"]);
}

#[test]
fn chatgpt_keeps_its_tree_and_the_images_that_were_unpacked_with_it() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("conversations.json");
    std::fs::copy(sample_file("chatgpt.json"), &path).unwrap();
    assert!(imported(&path).notes[0].ends_with("2 (sums.pdf, file-Abc123)"));

    std::fs::write(dir.path().join("file-Abc123-sum.png"), "pixels").unwrap();
    let Import { sessions, notes } = imported(&path);
    let expected = [
        "*user: image/png(pixels) | Add these.",
        " *assistant: think(Adding\n\nUse Python.) | call(code python 2 + 2)",
        "  *tool: result(code 4)",
        "   *assistant: Four. ([Sums](https://example.com))",
        " assistant: Four, again.",
    ];
    assert_eq!(outline(&sessions[0]), expected);
    let times = (1_760_000_000_250, 1_760_000_100_500);
    assert_eq!(header(&sessions[0]), (Some("Sums"), Some("Be brief."), times.0, times.1));
    let branch = sessions[0].tree.branch();
    let reply = branch[3].reply.as_ref().unwrap();
    assert_eq!((&*reply.model, reply.reasoning_ms), ("large", Some(3000)));
    assert_eq!(branch[0].created, 1_760_000_001_500);
    assert_eq!(
        (sessions[1].label(), outline(&sessions[1])),
        ("Sums (2)".into(), vec!["*user: Spoken.".into()])
    );
    assert_notes(&notes, &["1 (sums.pdf)", "1 (recordings)", "1 (hologram)"]);
}

#[test]
fn open_webui_keeps_replies_of_both_its_forms() {
    let Import { sessions, notes } = imported(&sample_file("open-webui.json"));
    let expected = [
        "*user: file(note.txt: On Friday.) | image/jpeg(pixels) | When?",
        " *assistant: think(1 < 2\nSo ask.) | call(t1 calendar {\"q\": 1})",
        "  *tool: result(t1 Fri)",
        "   *assistant: Friday. Try `<details type=\"reasoning\">` &amp; see.",
        " assistant: think(Check.) | call(t2 calendar {})",
        "  tool: result(t2 Fri)",
        "   assistant: Friday, surely.",
    ];
    assert_eq!(outline(&sessions[0]), expected);
    let times = (1_760_000_000_000, 1_760_000_100_000);
    assert_eq!(header(&sessions[0]), (Some("Fair"), Some("Be brief."), times.0, times.1));
    assert_notes(&notes, &["1 (Town news)", "1 (temperature)"]);
}

#[test]
fn lm_studio_keeps_every_version_and_the_draft() {
    let Import { sessions, notes } = imported(&sample_file("lm-studio.conversation.json"));
    let expected = [
        "*user: file(sums.txt: 2 and 2. Add them.) | Add them.",
        " *assistant: think(Use the tool.) | call(t1 add {\"a\":2})",
        "  *tool: result(t1 4)",
        "   *assistant: Four.",
        "    *user: Thanks.",
        " assistant: Five.",
    ];
    assert_eq!(outline(&sessions[0]), expected);
    let times = (1_760_000_000_000, 1_760_000_100_000);
    assert_eq!(header(&sessions[0]), (Some("Sums"), Some("Be brief."), times.0, times.1));
    assert_eq!(sessions[0].draft, "And three?");
    assert_eq!(sessions[0].tree.branch()[1].created, 1_760_000_010_000);
    assert_notes(&notes, &["1 (photo.png)"]);
}

#[test]
fn silly_tavern_keeps_every_swipe_and_who_spoke() {
    let Import { sessions, notes } = imported(&sample_file("silly-tavern.jsonl"));
    let expected = [
        "*assistant: Welcome!",
        " *user: file(letter.txt: Admit one.) | A room?",
        "  *assistant: think(One is free.) | Upstairs, then.",
        "   *system: Night falls.",
        "  assistant: think(None is free.) | We are full.",
    ];
    let session = &sessions[0];
    assert_eq!(outline(session), expected);
    assert_eq!(header(session).0.zip(header(session).1), Some(("silly-tavern", "An inn.")));
    let branch = session.tree.branch();
    assert_eq!(
        (&*session.note, &*branch[2].reply.as_ref().unwrap().model),
        ("It rains.", "Innkeeper (small)")
    );
    // The first two times are local, ten seconds apart.
    assert_eq!(branch[0].created - session.created, 10_000);
    assert_eq!((branch[1].created, branch[2].created), (1_749_200_000_000, 1_749_290_400_000));
    assert_notes(&notes, &["2 (the character card, map.png)", "1 (the author's note)"]);
}

#[test]
fn other_shapes_are_refused_by_name() {
    let said = |key: &str| json!({"messages": [{"role": "user", "content": "Hi", key: [1]}]});
    let node = |parent, content| json!({"parent": parent, "message": {"author": {"role": "user"}, "content": content}});
    for (text, cause) in [
        (json!([{"name": "Hi", "chat_messages": []}]).to_string(), "an export from Claude"),
        (json!({"chunkedPrompt": {}}).to_string(), "Google AI Studio"),
        ("PK\u{3}\u{4}".into(), "zip archive; unpack it"),
        ("{\"a\": 1}\n{\"a\": 2}".into(), "JSON Lines from an app"),
        (json!({"turns": []}).to_string(), "ChatGPT, Open WebUI, LM Studio and SillyTavern"),
        (said("children").to_string(), "message 1 has branches"),
        (said("attachments").to_string(), "message 1 has attachments"),
        (
            json!({"mapping": {"a": node("a", json!({"parts": ["Hi"]}))}}).to_string(),
            "do not lead back",
        ),
        (
            json!({"mapping": {"a": node("", json!({"parts": "Hi"}))}}).to_string(),
            "where a list should be",
        ),
        (
            json!([{"mapping": {}}, {"conv": {}}]).to_string(),
            "record 2 of this export from ChatGPT",
        ),
        (
            json!({"conv": {}, "messages": [{"role": "user", "content": 7}]}).to_string(),
            "where text should be",
        ),
        (json!({"conv": {}, "messages": []}).to_string(), "it has no messages"),
    ] {
        assert!(refusal(&text).contains(cause), "{cause}: {}", refusal(&text));
    }
}

#[test]
fn a_question_takes_an_export_only_if_nothing_of_its_branch_is_lost() {
    let messages = |name| parse_messages(&std::fs::read(sample_file(name)).unwrap());
    assert_eq!(messages("webui-export.json").unwrap().0.messages[1].text, "Friday.");
    for (name, cause) in [("chatgpt.json", "2 conversations"), ("open-webui.json", "Town news")] {
        assert!(messages(name).unwrap_err().to_string().contains(cause), "{name}");
    }
}

#[test]
fn a_long_conversation_needs_no_deep_stack() {
    let message = |n: usize| json!({"id": n + 1, "parent": n, "role": "user", "content": "Hi"});
    let export = json!({"conv": {}, "messages": (0..30_000).map(message).collect::<Vec<_>>()});
    let import = parse_sessions(export.to_string().as_bytes()).unwrap();
    assert_eq!(import.sessions[0].tree.branch().len(), 30_000);
}

#[test]
fn the_command_prints_an_id_for_each_conversation_and_says_what_it_left_out() {
    let home = Home::new();
    let import = |name: &str, flags: &[&str]| {
        home.run(&[&["sessions", "import", sample_file(name).to_str().unwrap()], flags].concat())
    };
    import("chatgpt.json", &["--name", "one"]).assert_fails(1, "--name is for one");
    assert!(home.files().is_empty());
    let ran = import("chatgpt.json", &[]).ok();
    assert!(ran.stderr.contains("sums.pdf"), "{}", ran.stderr);
    let show = |id: &str| home.run(&["sessions", "show", id]).ok().stdout;
    let pages: Vec<_> = ran.stdout.lines().map(show).collect();
    assert!(
        pages.len() == 2 && pages[0].contains("[Tool call: python]\n\n```\n2 + 2\n```"),
        "{pages:?}"
    );
    assert!(pages[1].contains("Spoken."));
    let page = show(import("chatgpt-conversations.json", &[]).ok().stdout.trim());
    assert_eq!(page, "# Fair\n\n## You\n\nWhich day?\n\n## Assistant\n\nFriday.\n");
}
