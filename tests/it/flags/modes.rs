//! `-p`, `-st`, `-no-cnv` and escapes, with and without a terminal.

use super::{run, short_reply};
use crate::support::binary::Home;
use crate::support::pty::{Pty, command};

fn in_terminal(home: &Home, args: &[&str]) -> Pty {
    let mut command = command(env!("CARGO_BIN_EXE_nkeep"), home.path(), args);
    command.args(short_reply());
    command.args(["--grammar", r#"root ::= "Fine" "."*"#]);
    Pty::spawn(command, 100, 24)
}

#[test]
fn single_turn_prints_the_reply_that_ask_does() {
    let asked = run(&["ask", "Hi"], &[]).ok().stdout;
    assert_eq!(run(&["-st", "-p", "Hi"], &[]).ok().stdout, asked);

    let home = Home::new();
    home.write("prompt.txt", "\u{feff}Hi\r\n");
    let flags = short_reply();
    let with = |args: &[&str], stdin| {
        let args: Vec<_> = flags.iter().map(String::as_str).chain(args.iter().copied()).collect();
        home.run_with_stdin(&args, stdin).ok().stdout
    };
    assert_eq!(with(&["-st"], "Hi\n"), asked);
    assert_eq!(with(&["-st", "-f", "prompt.txt"], "not read"), asked);
}

#[test]
fn no_conversation_prints_the_prompt_and_continues_it() {
    let raw = run(&["ask", "--raw", "Once"], &[]).ok().stdout;
    assert_eq!(run(&["-no-cnv", "-p", "Once"], &[]).ok().stdout, format!("Once{raw}"));
    assert_eq!(run(&["-no-cnv", "--no-display-prompt", "-p", "Once"], &[]).ok().stdout, raw);
}

#[test]
fn a_template_written_by_hand_gets_one_warning() {
    let warnings = |flags: &[&str], prompt| {
        run(flags, &["-p", prompt]).ok().stderr.matches("markers are read as text").count()
    };
    for prompt in ["<|im_start|>user", "<｜User｜>Hi", "<start_of_turn>user", "[INST] Hi"] {
        assert_eq!([&["-no-cnv"][..], &["ask", "-no-cnv"]].map(|f| warnings(f, prompt)), [1, 1]);
    }
    assert_eq!([warnings(&["-no-cnv"], "a <| b"), warnings(&["-st"], "<|im_end|>")], [0, 0]);
}

#[test]
fn escapes_are_on_as_in_llama_cli_and_off_in_ask() {
    let typed = r"a\tb\\n";
    for (flags, read) in [
        (&["-no-cnv"][..], "a\tb\\n"),
        (&["-no-cnv", "-e", "--no-escape"], typed),
        (&["ask", "--raw", "--print-prompt"], typed),
        (&["ask", "--raw", "--print-prompt", "-e"], "a\tb\\n"),
    ] {
        let printed = run(flags, &["-p", typed]).ok().stdout;
        assert!(printed.starts_with(read), "{flags:?}: {printed:?}");
    }
}

#[test]
fn the_prompt_is_the_chat_screens_first_message() {
    for mode in [&["-cnv"][..], &["-no-cnv", "-i"]] {
        let home = Home::new();
        let mut terminal = in_terminal(&home, &[mode, &["-p", "How are you"]].concat());
        terminal.wait_for("Fine.");
        assert!(terminal.screen().alternate_screen() && terminal.text().contains("How are you"));
    }
}

#[test]
fn the_chat_screen_names_the_flags_that_it_runs_without() {
    let home = Home::new();
    let mut terminal = in_terminal(&home, &["--special"]);
    terminal.wait_until("the notice on the chat screen", |terminal| {
        terminal.screen().alternate_screen() && terminal.text().contains("--special is unsupported")
    });
}

#[test]
fn single_turn_without_a_prompt_reads_one_line() {
    let home = Home::new();
    let mut terminal = in_terminal(&home, &["-st"]);
    terminal.wait_for(">");
    terminal.send("How are you\r");
    terminal.wait_for("Fine.");
    assert!(terminal.wait_for_exit().success());
}
