use nkeep::store::{
    MAX_IMPORT_BYTES, MAX_IMPORT_MESSAGES, parse_messages, parse_session, read_messages,
    to_markdown, to_messages_json,
};
use rand::RngExt;
use serde_json::{Value, json};

use super::*;
use crate::support::binary::Home;
use crate::support::{Kind, fixture, fuzz};

const MESSAGES: &str = include_str!("../../fixtures/store/messages.json");

fn refusal(json: &str) -> String {
    parse_session(json.as_bytes()).expect_err("it is refused").to_string()
}

#[test]
fn an_export_comes_back_whole() {
    let json = to_json(&typed_sample());
    assert_eq!(json.matches("iVBORwD/").count(), 1, "the image is there once");
    let folder = Folder::new();
    let store = folder.open();
    let [first, second] = [(); 2].map(|()| {
        let imported = store.import_all(vec![parse_session(json.as_bytes()).unwrap()]).unwrap();
        store.load(imported[0].id).unwrap()
    });
    assert_eq!(to_json(&first), json);
    assert_eq!(second.name.as_deref(), Some("Trip to Lisbon (2)"));
    assert!(second.id != first.id && second.tree.messages().eq(first.tree.messages()));
}

#[test]
fn a_message_array_reads_alike_however_it_was_saved() {
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{MESSAGES}").encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    for bytes in [
        MESSAGES.into(),
        format!("\u{feff}\r\n{}", MESSAGES.replace('\n', "\r\n")).into(),
        format!(r#"{{"model": "a/b", "format": {{}}, "messages": {MESSAGES}}}"#).into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        let session = parse_session(&bytes).unwrap();
        assert_eq!(session.settings.system.as_deref(), Some("Be brief.\n\nUse metric units."));
        assert_eq!(branch(&session.tree), ["Where is the café?", "In 東京.", "How far?\nOn foot."]);
        assert_eq!((session.tree.branch()[1].role, session.model), (Role::Assistant, None));
    }
}

#[test]
fn the_branch_as_messages_reads_back_with_its_reasoning() {
    let session = sample();
    for json in [to_messages_json(&session), to_json(&session)] {
        let (transcript, _) = parse_messages(json.as_bytes()).unwrap();
        assert_eq!(transcript.system, session.settings.system);
        let parts = session.tree.branch().iter().map(|message| message.split_reasoning());
        assert!(transcript.messages.iter().map(Message::split_reasoning).eq(parts));
    }
}

#[test]
fn a_refusal_names_the_cause() {
    for (json, cause) in [
        ("", "it is empty"),
        ("# Notes", "not a JSON array"),
        ("[]", "no user or assistant message"),
        ("{}", r#"no "messages""#),
        ("[\n{\"role\": \"user\",}]", "line 2"),
        ("[7]", r#"a message with a "role""#),
        (r#"[{"role": "user"}]"#, r#"message 1 has no "content""#),
        (r#"[{"role": "user", "content": 7}]"#, "a string or a list of text parts"),
        (r#"[{"role": "tool", "content": ""}]"#, r#"message 1 has the role "tool""#),
        (r#"[{"role": "assistant", "content": null, "tool_calls": [{}]}]"#, "tool calls"),
        (r#"[{"role": "user", "content": [{"type": "image_url"}]}]"#, r#""image_url" part"#),
        (r#"{"format": "nkeep-session", "version": 3, "messages": []}"#, "upgrade nkeep"),
        (&"[".repeat(100_000), "line 1"),
        (&format!("[{}0]", "0,".repeat(MAX_IMPORT_MESSAGES)), "more than 500000 messages"),
    ] {
        assert!(refusal(json).contains(cause), "{cause}: {}", refusal(json));
    }
    assert!(parse_session(b"[\"caf\xe9\"]").unwrap_err().to_string().contains("save it as UTF-8"));
}

#[test]
fn an_inconsistent_export_is_refused() {
    let export: Value = serde_json::from_str(&to_json(&sample())).unwrap();
    let id = |index: usize| export["messages"][index]["id"].clone();
    for (pointer, value, cause) in [
        ("/messages/0/parent", id(1), "do not lead back"),
        ("/messages/3/parent", json!(5), "do not lead back"),
        ("/messages/2/id", id(1), "two messages"),
        ("/messages/2/reply/tokens/0/1", json!(4), "do not fit its text"),
        ("/messages/2/reply/tokens/1/0", json!(0), "do not fit its text"),
        ("/id", json!("../../secret"), "12 hex digits"),
    ] {
        let mut export = export.clone();
        *export.pointer_mut(pointer).unwrap() = value;
        assert!(refusal(&export.to_string()).contains(cause), "{pointer}");
    }
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_IMPORT_BYTES + 1).unwrap();
    assert!(read_messages(file.path()).unwrap_err().to_string().contains("limit of 512 MiB"));
}

#[test]
fn what_a_request_holds_beside_its_messages_is_named() {
    let messages = json!([
        {"role": "user", "name": "Bob", "content": "Hi", "weight": 2, "tags": []},
        {"role": "assistant", "reasoning": "Hm", "tool_calls": [{"function": {"name": "add"}}]},
        {"role": "tool", "name": "add", "content": "3"},
    ]);
    let request = json!({
        "temperature": 0, "max_tokens": 5, "think": false, "stream": true, "tools": null,
        "messages": messages,
    });
    let note = "Settings that were left out: 5 (temperature, max_tokens, think, a message's name, \
                a message's weight)";
    let request = request.to_string();
    assert_eq!(nkeep::store::parse_sessions(request.as_bytes()).unwrap().notes, [note]);

    let (home, model) = (Home::new(), fixture(Kind::Plain));
    let ask = |file: &str| {
        home.write("a.json", file);
        let model = model.to_str().unwrap();
        home.run(&["ask", "-m", model, "--print-prompt", "--messages", "a.json"]).ok().stderr
    };
    assert!(ask(&request).contains(note));
    assert!(ask(&to_json(&sample())).contains("sampling"));
    assert_eq!(ask(&to_messages_json(&sample())), "");
}

#[test]
fn random_damage_is_refused_on_one_line_or_imports_soundly() {
    let folder = Folder::new();
    let store = folder.open();
    let mut random = fuzz::rng();
    let originals = [include_str!("../../fixtures/store/export-1.json"), MESSAGES];
    let mut accepted = 0;
    for round in fuzz::rounds(1500) {
        let mut value: Value =
            serde_json::from_str(originals[usize::from(round % 5 == 4)]).unwrap();
        let target =
            if value.is_object() && round % 4 > 0 { &mut value["messages"] } else { &mut value };
        *target = fuzz::damaged_json(&mut random, target);
        let mut bytes = value.to_string().into_bytes();
        if round % 7 == 0 {
            let index = random.random_range(0..bytes.len());
            bytes[index] = random.random();
        }
        match parse_session(&bytes) {
            Err(error) => assert!(!error.to_string().contains(char::is_control), "{error}"),
            Ok(session) => {
                let session = store.import_all(vec![session]).unwrap().remove(0);
                assert_stored(&store, &session);
                for message in session.tree.messages() {
                    assert!(message.tokens().iter().all(|r| message.text.get(r.range()).is_some()));
                    let mut changes = message.reply.iter().flat_map(|reply| &reply.changes);
                    assert!(changes.all(|change| message.text.is_char_boundary(change.offset)));
                    assert!(jiff::Timestamp::from_millisecond(message.created).is_ok());
                }
                assert!(to_markdown(&session).starts_with("# "));
                accepted += 1;
            }
        }
    }
    assert!((fuzz::rounds(100).end..fuzz::rounds(1400).end).contains(&accepted), "{accepted}");
}

#[test]
fn markdown_shows_the_branch_and_closes_a_cut_off_code_block() {
    let mut session = sample();
    session.tree.remove(session.tree.leaf().unwrap());
    say(&mut session.tree, "```\nclosed\n```");
    say(&mut session.tree, "~~~~rust\nfn cut(");
    let page = to_markdown(&session);
    assert!(page.starts_with("# Trip to Lisbon\n\n## System\n\nBe brief.\n\n## You\n\nWhere"));
    let end = "\n## Tiny\n\n> Hmm.\n\nTry a café in Alfama.\n\n## You\n\n```\nclosed\n```\n\n\
               ## Assistant\n\n~~~~rust\nfn cut(\n~~~~\n";
    assert!(page.ends_with(end), "{page}");
}

#[test]
fn random_damage_to_any_other_export_is_refused_on_one_line_or_imports_soundly() {
    let folder = Folder::new();
    let store = folder.open();
    let mut random = fuzz::rng();
    let tavern = include_str!("../../fixtures/store/apps/silly-tavern.jsonl").lines();
    let originals = [
        include_str!("../../fixtures/store/export-2.json"),
        include_str!("../../fixtures/store/apps/webui-export.json"),
        include_str!("../../fixtures/store/apps/chatgpt.json"),
        include_str!("../../fixtures/store/apps/open-webui.json"),
        include_str!("../../fixtures/store/apps/lm-studio.conversation.json"),
        &format!("[{}]", tavern.collect::<Vec<_>>().join(",")),
    ];
    let mut accepted = 0;
    for original in originals.iter().cycle().take(fuzz::rounds(600).end) {
        let value = fuzz::damaged_json(&mut random, &serde_json::from_str(original).unwrap());
        match nkeep::store::parse_sessions(value.to_string().as_bytes()) {
            Err(error) => assert!(!error.to_string().contains(char::is_control), "{error}"),
            Ok(import) => {
                assert!(!import.notes.concat().contains(char::is_control));
                store
                    .import_all(import.sessions)
                    .unwrap()
                    .iter()
                    .for_each(|s| assert_stored(&store, s));
                accepted += 1;
            }
        }
    }
    assert!((fuzz::rounds(100).end..fuzz::rounds(590).end).contains(&accepted), "{accepted}");
}
