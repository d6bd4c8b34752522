use nkeep::store::Fault;

use super::*;

#[test]
fn the_latest_is_the_one_last_written_in() {
    let folder = Folder::new();
    let store = folder.open();
    assert_eq!(store.latest().unwrap(), None);
    let [mut first, mut second] = ["first", "second"].map(|name| stored(&store, name, &["hi"]));
    say(&mut first.tree, "again");
    store.save(&mut first).unwrap();
    second.scroll = Scroll::At { message: second.tree.leaf().unwrap(), line: 0 };
    store.save(&mut second).unwrap();
    assert_eq!(store.latest().unwrap(), Some(first.id));
    let listed = store.list().unwrap();
    let listed: Vec<_> = listed.iter().map(|session| (session.label(), session.messages)).collect();
    assert_eq!(listed, [("first", 2), ("second", 1)]);
}

#[test]
fn a_title_is_the_start_of_the_first_message_on_one_line() {
    let mut session = Session::new(None);
    assert_eq!(session.label(), "New session");
    say(&mut session.tree, &format!("\n  Plan\ta\u{1b}\r\ntrip {}", "to Lisboa ".repeat(9)));
    assert_eq!(session.label(), "Plan a trip to Lisboa to Lisboa to Lisboa to Lisboa to…");
}

#[test]
fn sessions_are_found_by_name_in_any_case_or_by_id() {
    let folder = Folder::new();
    let store = folder.open();
    let id = stored(&store, "Große Reise", &["hi"]).id;
    for name in ["große reise", " GROSSE REISE ", &id.to_string().to_uppercase()] {
        assert_eq!(store.open_or_create(name).unwrap().id, id, "{name}");
    }
    for name in ["%", "' OR 1 --", "000000000000"] {
        assert_eq!(store.find(name).unwrap(), None);
    }
    let message = |name| store.resolve(name).unwrap_err().to_string();
    assert_eq!(
        message("grose riese"),
        r#"no session is called "grose riese"; did you mean "Große Reise"?"#
    );
    assert!(message("budget").contains("nkeep sessions list"));
}

#[test]
fn a_title_finds_a_session_that_has_no_name_unless_two_share_it() {
    let folder = Folder::new();
    let store = folder.open();
    let unnamed = || {
        let mut session = Session::new(None);
        say(&mut session.tree, "Plan a trip");
        store.save(&mut session).unwrap();
        session.id
    };
    stored(&store, "named", &["Plan a trip"]);
    let id = unnamed();
    assert_eq!(store.open_or_create("plan a TRIP").unwrap().id, id);
    unnamed();
    assert!(store.open_or_create("Plan a trip").unwrap_err().to_string().contains("give the id"));
}

#[test]
fn a_rename_refuses_a_taken_or_unusable_name() {
    let folder = Folder::new();
    let store = folder.open();
    let [id, _] = ["one", "two"].map(|name| stored(&store, name, &["hi"]).id);
    assert_eq!(store.rename(id, "TWO").unwrap_err().fault, Fault::NameTaken("TWO".into()));
    for name in [" ", "a\nb", &"x".repeat(201)] {
        assert!(matches!(store.rename(id, name).unwrap_err().fault, Fault::Invalid(_)));
    }
    assert_eq!(store.rename(id, " One ").unwrap(), "One");
    assert_eq!(store.load(id).unwrap().name.as_deref(), Some("One"));
}

#[test]
fn a_deleted_session_leaves_no_trace_in_the_files() {
    // Short and long sessions leave the index by different routes.
    [5, 20].into_iter().for_each(delete_and_look_for_traces);
}

#[cfg(test)]
fn delete_and_look_for_traces(saves: usize) {
    let folder = Folder::new();
    let store = folder.open();
    stored(&store, "kept", &["an ordinary question"]);
    let mut secret = stored(&store, "zqxname", &["zqxword is the password", ""]);
    let reply = secret.tree.leaf().unwrap();
    for _ in 0..saves {
        stream(&mut secret.tree, reply, &"zqxreply ".repeat(900));
        secret.draft.push_text("zqxdraft");
        store.save(&mut secret).unwrap();
    }
    store.delete(secret.id).unwrap();
    assert!(store.search("zqxword", 9).unwrap().is_empty());
    assert_eq!(store.search("ordinary", 9).unwrap().len(), 1);
    for file in std::fs::read_dir(folder.0.path()).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        for trace in ["zqxname", "word", "zqxreply", "zqxdraft"] {
            assert!(!String::from_utf8_lossy(&bytes).contains(trace), "{trace}");
        }
    }
}

#[test]
fn recent_prompts_are_newest_first_without_repeats() {
    let folder = Folder::new();
    let store = folder.open();
    stored(&store, "old", &["one", "a", "two", "a"]);
    stored(&store, "new", &["one", "a", &"huge ".repeat(9000), "a", "", "a", "three"]);
    assert_eq!(store.recent_prompts(9).unwrap(), ["three", "one", "two"]);
    assert_eq!(store.recent_prompts(1).unwrap(), ["three"]);
}

#[test]
fn only_a_session_with_no_message_or_draft_is_deleted_as_empty() {
    let folder = Folder::new();
    let store = folder.open();
    let [empty, _, mut drafted] = [("empty", &[][..]), ("used", &[""]), ("drafted", &[])]
        .map(|(name, texts)| stored(&store, name, texts));
    drafted.draft = "typing".into();
    store.save(&mut drafted).unwrap();
    store.list().unwrap().iter().for_each(|session| store.delete_if_empty(session.id).unwrap());
    let left = store.list().unwrap();
    assert!(left.len() == 2 && left.iter().all(|session| session.id != empty.id));
}

#[test]
fn each_fork_has_a_title_of_its_own() {
    let folder = Folder::new();
    let store = folder.open();
    let parent = stored(&store, "parent", &["Plan a trip"]);
    let fork = |session: &Session| {
        let mut fork = session.fork(session.tree.leaf().unwrap());
        assert_ne!(fork.title(), session.title());
        store.save(&mut fork).unwrap();
        store.load(fork.id).unwrap()
    };
    let (first, second) = (fork(&parent), fork(&parent));
    let labels = [fork(&first), second, first].map(|session| session.label());
    assert_eq!(labels, ["Fork 3: Plan a trip", "Fork 2: Plan a trip", "Fork: Plan a trip"]);
    assert!(store.list().unwrap().iter().map(|session| session.label()).take(3).eq(&labels));
}

#[test]
fn a_fork_recalls_from_its_own_messages() {
    let session = typed_sample();
    let fork = session.fork(session.tree.leaf().unwrap());
    let recalled = fork.tree.messages().flat_map(|m| &m.reply).flat_map(|reply| &reply.recalled);
    assert!(recalled.map(|passage| passage.message).eq([fork.tree.branch()[0].id]));
}

#[test]
fn imports_of_one_name_are_numbered_in_order() {
    let folder = Folder::new();
    let sessions = folder.open().import_all((0..11).map(|_| named("Chat")).collect()).unwrap();
    let numbered = (2..=11).map(|number| format!("Chat ({number})"));
    assert!(sessions.iter().map(Session::label).eq(["Chat".into()].into_iter().chain(numbered)));
}
