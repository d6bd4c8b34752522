//! Profiles in the real binary: moving between this machine and a server in mid-chat.

use super::mock::{Make, Mock, tokens};
use crate::support::binary::Home;
use crate::support::pty::{self, Pty};
use crate::support::{Kind, fixture};

fn home_with(mock: &Mock) -> Home {
    let (home, url, model) = (Home::new(), &mock.url, fixture(Kind::Plain));
    let config = format!(
        "[profiles.Work]\nserver = {url:?}\nsystem = 'Be formal.'\nAPI_KEY_ENV = 'WORK_KEY'\n\
         [profiles.here]\nmodel = {model:?}\npreset = 'precise'\n"
    );
    home.write("config.toml", config);
    home
}

fn chat(home: &Home, flags: &[&str]) -> Pty {
    let flags = [&["-t", "1", "-n", "4"], flags].concat();
    let mut command = pty::command(env!("CARGO_BIN_EXE_nkeep"), home.path(), &flags);
    command.env("WORK_KEY", "its-own");
    command.env("NKEEP_API_KEY", "for-another");
    Pty::spawn(command, 120, 40)
}

#[test]
fn a_chat_moves_to_a_server_and_only_that_session_goes_there() {
    let mock = Mock::sending(Make::Plain, tokens("From afar"));
    let home = home_with(&mock);
    let mut nkeep = chat(&home, &["--profile", "here", "--session", "first", "-p", "Early words"]);
    nkeep.wait_for("tok/s");
    assert!(mock.requests().is_empty());
    nkeep.send("/profile work\r");
    nkeep.wait_for("This session now goes to 127.0.0.1");
    nkeep.send("Later words\r");
    nkeep.wait_for("From afar");
    let sent = mock.completions()[0]["messages"].to_string();
    assert!(["Be formal.", "Early words", "Later words"].iter().all(|it| sent.contains(it)));
    assert!(mock.requests().iter().all(|it| it.authorization.as_deref() == Some("Bearer its-own")));

    nkeep.send("/new\r");
    nkeep.wait_for_no("From afar");
    nkeep.send("Private words\r");
    nkeep.wait_for("tok/s");
    assert_eq!(mock.completions().len(), 1);

    nkeep.send("/open first\r");
    nkeep.wait_for("From afar");
    nkeep.send("Last words\r");
    nkeep.wait_until("the server is asked again", |_| mock.completions().len() == 2);
    assert!(!mock.completions()[1].to_string().contains("Private"));
}

#[test]
fn a_session_keeps_its_server_but_an_import_brings_none() {
    let mock = Mock::sending(Make::Plain, tokens("From afar"));
    let home = home_with(&mock);
    home.run(&["ask", "--profile", "work", "Hi"]).assert_fails(2, "api-key-env");
    home.run(&["ask", "--profile", "play", "Hi"]).assert_fails(2, "choose from");
    let run = |args: &[&str]| home.command(args).env("WORK_KEY", "k").output().unwrap().stdout;
    run(&["ask", "--profile", "work", "--session", "kept", "Hi"]);
    run(&["ask", "--session", "kept", "Again"]);
    assert_eq!(mock.completions().len(), 2);

    home.write("kept.json", run(&["sessions", "export", "kept", "--format", "json"]));
    let id = String::from_utf8(run(&["sessions", "import", "kept.json"])).unwrap();
    assert!(!id.trim().is_empty());
    run(&["ask", "--session", id.trim(), "Secret"]);
    assert_eq!(mock.completions().len(), 2);
}

#[test]
fn a_comparison_takes_a_profile_and_a_model_and_comes_back() {
    let mock = Mock::sending(Make::Plain, tokens("From afar"));
    let home = home_with(&mock);
    std::fs::copy(fixture(Kind::Sliding), home.path().join("other.gguf")).unwrap();
    let mut nkeep = chat(&home, &["--profile", "here", "-p", "Question"]);
    nkeep.wait_for("tok/s");
    nkeep.send("/compare work other.gguf creative\r");
    nkeep.wait_for("From afar");
    nkeep.wait_until("all three have ended", |it| {
        let screen = it.text();
        screen.matches(" token").count() >= 3
            && !screen.contains("waiting")
            && !screen.contains("writing")
    });
    nkeep.send("1");
    nkeep.wait_for("/profile Work writes the next");
    nkeep.send("Private words\r");
    nkeep.wait_for("Private words");
    nkeep.wait_for("tok/s");
    assert_eq!(mock.completions().len(), 1);
    assert_eq!(mock.completions()[0]["messages"][0]["content"], "Be formal.");
}
