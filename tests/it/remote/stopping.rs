//! A signal ends `ask` whatever it waits for.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::mock::{Answer, Make, Mock, tokens};
use crate::app::stored;
use crate::support::binary::{Home, Ran, interrupt, wait_until};

fn ask(home: &Home, mock: &Mock) -> Command {
    let flags = ["--json", "--session", "s", "-c", "16000000", "-n", "-1", "--server", &mock.url];
    let mut command = home.command(&[&["ask", "Hi"], &flags[..]].concat());
    command.stdin(Stdio::null());
    command
}

#[track_caller]
fn assert_ends_with_one_summary(child: Child) {
    let events = Ran::from(child.wait_with_output().unwrap()).events();
    assert_eq!(events.iter().filter(|event| event["event"] == "done").count(), 1);
    assert_eq!(events.last().unwrap()["stop"], "cancel");
}

#[test]
fn while_nobody_reads_stdout_the_server_waits() {
    let words = tokens(&"word ".repeat(2000));
    let mock = Mock::new(Make::Plain, move |_, _| Answer::Repeat(String::new(), words.clone()));
    let home = Home::new();
    let mut child = ask(&home, &mock).spawn().unwrap();
    // It has surely begun once it prints.
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    wait_until(|| {
        let before = mock.repeats();
        std::thread::sleep(Duration::from_millis(300));
        mock.repeats() == before
    });
    assert_eq!(interrupt(&mut child, "TERM"), Some(130));
    assert!(stored(&home)[0][1].starts_with("word word"));
}

#[test]
fn while_nobody_reads_stderr() {
    let (full, _unread) = UnixStream::pair().unwrap();
    full.set_nonblocking(true).unwrap();
    while (&full).write(&[0]).is_ok() {}
    full.set_nonblocking(false).unwrap();
    // The notices about this server come before any request for a reply is answered.
    let (mock, home) = (Mock::new(Make::Plain, |_, _| Answer::Hold(tokens("a"))), Home::new());
    let mut child = ask(&home, &mock).stderr(OwnedFd::from(full)).spawn().unwrap();
    wait_until(|| !mock.completions().is_empty());
    assert_eq!(interrupt(&mut child, "INT"), Some(130));
    assert_eq!(stored(&home)[0][0], "Hi");
    assert_ends_with_one_summary(child);
}

#[test]
fn while_stdin_stays_open() {
    let (mock, home) = (Mock::sending(Make::Llama, tokens("a")), Home::new());
    let mut child = ask(&home, &mock).stdin(Stdio::piped()).spawn().unwrap();
    let _open = child.stdin.take();
    wait_until(|| !mock.requests().is_empty());
    assert_eq!(interrupt(&mut child, "TERM"), Some(130));
    assert_ends_with_one_summary(child);
}

#[test]
fn while_the_server_is_silent_and_its_text_has_streamed() {
    let (mock, home) = (Mock::new(Make::Plain, |_, _| Answer::Hold(tokens("One"))), Home::new());
    let mut child = ask(&home, &mock).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert!(line.contains("One"), "{line}");
    assert_eq!(interrupt(&mut child, "INT"), Some(130));
    assert_eq!(stored(&home), [["Hi", "One"]]);
    assert_ends_with_one_summary(child);
}
