//! Several processes in one session.

use super::{ask_args, exchange, home_with, open_tui, quit, reply_to, stored, tui_args};
use crate::support::Kind;

#[test]
fn two_tuis_and_a_stream_of_questions_share_a_new_session_and_lose_no_turn() {
    let home = &home_with(Kind::Plain);
    let questions = |who| (0..5).map(move |number| format!("From {who}, number {number}."));
    let by_ask = |who| -> Vec<_> {
        let reply = |question: &str| home.run(&ask_args("shared", "300", question)).ok().stdout;
        questions(who).map(|question| (reply(&question), question)).collect()
    };
    let by_tui = |who, length: usize| {
        let mut tui = open_tui(home, &tui_args("shared", &length.to_string()));
        tui.wait_for("tok/s");
        let turns: Vec<_> = questions(who)
            .map(|question| (exchange(&mut tui, &question, length), question))
            .collect();
        quit(tui);
        turns
    };
    let turns = std::thread::scope(|scope| {
        let users = [
            scope.spawn(|| by_ask("A")),
            scope.spawn(|| by_ask("B")),
            // The length tells a TUI's own replies from those that it takes in.
            scope.spawn(|| by_tui("C", 31)),
            scope.spawn(|| by_tui("D", 32)),
        ];
        users.map(|user| user.join().unwrap()).concat()
    });

    let tree = stored(home, "shared");
    assert_eq!(tree.len(), 2 * turns.len());
    for (reply, question) in turns {
        assert_eq!(reply_to(&tree, &question).as_deref(), Some(reply.trim()), "{question}");
    }
}
