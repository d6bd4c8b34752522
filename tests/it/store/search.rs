use super::*;

/// The session's name and the highlighted text of each hit.
fn found(store: &Store, query: &str) -> Vec<(String, String)> {
    let hits = store.search(query, 20).expect("any text is a valid query").into_iter();
    hits.map(|hit| (hit.session.label().into(), hit.snippet[hit.highlight].into())).collect()
}

#[test]
fn finished_and_unfinished_replies_are_searched_alike() {
    let texts = [
        ("cpp", "In C++ use a->b, not \"quotes\" OR 100% of (NEAR) foo_bar*"),
        ("c", "In C use a struct"),
        ("zh", "我想去北京吃烤鸭，然后看猫"),
        ("ja", "明日は東京でラーメンを食べます"),
        ("de", "Die GRÖSSTE Straße isn’t ΟΔΟΣ"),
    ];
    let queries = [
        ("c++", "cpp", "C++"),
        ("->", "cpp", "->"),
        ("\"quotes", "cpp", "\"quotes"),
        ("OR", "cpp", "OR"),
        ("%", "cpp", "%"),
        ("(near)", "cpp", "(NEAR)"),
        ("bar*", "cpp", "bar*"),
        ("STRU in", "c", "struct"),
        ("北京", "zh", "北京"),
        ("猫", "zh", "猫"),
        ("東京", "ja", "東京"),
        ("ラーメン 明日", "ja", "ラーメン"),
        ("größte", "de", "GRÖSSTE"),
        ("isn't", "de", "isn’t"),
        ("οδος", "de", "ΟΔΟΣ"),
    ];
    for finished in [true, false] {
        let folder = Folder::new();
        let store = folder.open();
        for (name, text) in texts {
            let mut session = stored(&store, name, &["?", ""]);
            let reply = session.tree.leaf().unwrap();
            stream(&mut session.tree, reply, text);
            if finished {
                finish(&mut session.tree, reply);
            }
            store.save(&mut session).unwrap();
        }
        for (query, name, highlight) in queries {
            assert_eq!(found(&store, query), [(name.into(), highlight.into())], "{query}");
        }
        for query in
            ["", " \0 ", "京北", "struct quotes", "st", "terms:use", "^use", "{a}", "'; --"]
        {
            assert_eq!(found(&store, query), [], "{query}");
        }
    }
}

#[test]
fn a_word_is_found_wherever_a_long_reply_was_split() {
    let folder = Folder::new();
    let store = folder.open();
    for padding in 0..8 {
        let text =
            format!("{} 烤鸭 needle {}", "x".repeat((16 << 10) - 2 * padding), "y ".repeat(99));
        stored(&store, &padding.to_string(), &[&text]);
    }
    assert_eq!((found(&store, "烤鸭").len(), found(&store, "needle").len()), (8, 8));

    let mut session = stored(&store, "continued", &["?", "a thim"]);
    let reply = session.tree.leaf().unwrap();
    stream(&mut session.tree, reply, "ble");
    store.save(&mut session).unwrap();
    assert_eq!(found(&store, "thimble").len(), 1);
}

#[test]
fn each_session_is_one_hit_with_a_short_snippet() {
    let folder = Folder::new();
    let store = folder.open();
    let long = format!("{}the\n\tLisbon\u{1b} tram {}", "before ".repeat(50), "after ".repeat(50));
    stored(&store, "Lisbon notes", &["nothing here"]);
    let session = stored(&store, "trip", &["Lisbon?", &long]);
    let hits = store.search("lisbon", 9).unwrap();
    let messages: Vec<_> = hits.iter().map(|hit| hit.message).collect();
    assert_eq!(messages, [session.tree.leaf(), None]);
    let snippet = &hits[0].snippet;
    assert!(snippet.starts_with("…before") && snippet.ends_with("after…"), "{snippet}");
    assert!(snippet.contains("the Lisbon tram") && snippet.len() < 160, "{snippet}");
    assert_eq!(store.search("lisbon", 1).unwrap(), hits[..1]);
    assert!(store.search(&"a ".repeat(501), 9).unwrap_err().to_string().contains("fewer words"));
}

#[test]
fn a_deleted_branch_is_not_found() {
    let folder = Folder::new();
    let store = folder.open();
    let mut session = stored(&store, "trip", &["Lisbon", "Porto"]);
    session.tree.remove(session.tree.leaf().unwrap());
    say(&mut session.tree, "Faro");
    store.save(&mut session).unwrap();
    assert_eq!(["porto", "faro"].map(|query| found(&store, query).len()), [0, 1]);
}

#[test]
fn summaries_notes_calls_results_and_attachments_are_searched() {
    let folder = Folder::new();
    let store = folder.open();
    store.save(&mut typed_sample()).unwrap();
    for word in ["hungry", "raining", "book", "Full", "tram.png", "Sardines"] {
        assert_eq!(found(&store, word).pop().map(|(_, text)| text).as_deref(), Some(word));
    }
}
