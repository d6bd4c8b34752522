//! `nkeep ask`, through the binary.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command};

use nkeep::sampling::{TokenId, is_looping};
use serde_json::Value;

use crate::app::stored;
use crate::support::binary::{Home, Ran};
use crate::support::{Kind, fixture, real_model};

/// Shows exactly which messages the model is given.
const TEMPLATE: &str = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}\
                        {% if add_generation_prompt %}[assistant]{% endif %}";

/// A home whose config names a tiny model and one thread.
fn home_with(kind: Kind) -> Home {
    let home = Home::new();
    home.write("config.toml", format!("model = {:?}\n[engine]\nthreads = 1\n", fixture(kind)));
    home
}

fn home() -> Home {
    home_with(Kind::Plain)
}

/// `flags` are split at spaces, and `rest` are not.
fn words<'a>(flags: &'a str, rest: &[&'a str]) -> Vec<&'a str> {
    ["ask"].into_iter().chain(flags.split_whitespace()).chain(rest.iter().copied()).collect()
}

fn ask(home: &Home, flags: &str, rest: &[&str]) -> Ran {
    home.run(&words(flags, rest))
}

fn of_kind<'a>(events: &'a [Value], kind: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event["event"] == kind).collect()
}

fn count(event: &Value, field: &str) -> u64 {
    event[field].as_u64().unwrap_or_else(|| panic!("no {field} in {event}"))
}

fn answer_text(events: &[Value]) -> String {
    let answer = of_kind(events, "token").into_iter().filter(|token| token["reasoning"].is_null());
    answer.filter_map(|token| token["text"].as_str()).collect()
}

fn done(ran: Ran) -> Value {
    ran.ok().events().pop().expect("a last line")
}

#[test]
fn json_has_a_line_for_each_token_and_swap_and_then_a_summary() {
    let flags = "--raw -c 64 -b 8 -n 200 --ignore-eos -s 7";
    let home = home();
    let ran = ask(&home, flags, &["--json", "Once"]).ok();
    let events = ran.events();
    let (done, swaps) = (events.last().unwrap(), of_kind(&events, "swap"));
    let fields: Vec<_> = done.as_object().unwrap().keys().map(String::as_str).collect();
    assert_eq!(
        fields.join(" "),
        "event text stop seed prompt_tokens reused_tokens evaluated_tokens generated_tokens swaps \
         first_token_ms tokens_per_second"
    );
    assert_eq!((&done["stop"], count(done, "seed")), (&"limit".into(), 7));
    assert_eq!((of_kind(&events, "token").len(), count(done, "generated_tokens")), (200, 200));
    assert_eq!(done["text"], answer_text(&events));
    assert!(!swaps.is_empty() && swaps.len() as u64 == count(done, "swaps"));
    assert!(swaps.iter().all(|swap| count(swap, "max_batch") <= 8));
    assert_eq!(ran.stderr.matches("swapped out").count(), swaps.len());

    let plain = ask(&home, flags, &["Once"]).ok();
    assert_eq!(plain.stdout.trim_end_matches('\n'), answer_text(&events).trim_end_matches('\n'));
}

#[test]
fn a_one_off_question_remembers_only_the_model() {
    let home = Home::new();
    ask(&home, "", &["Hi"]).assert_fails(1, "pass -m");
    let model = fixture(Kind::Plain);
    ask(&home, "-t 1 -n 2 --no-save --session secret -m", &[model.to_str().unwrap(), "Hi"]).ok();
    assert!(home.files().is_empty());
    ask(&home, "-t 1 -n 2 -m", &[model.to_str().unwrap(), "Hi"]).ok();
    assert_eq!(ask(&home, "-t 1 -n 2", &["Hi"]).ok().stderr, "");
    assert_eq!(home.files(), [home.path().join("data/last-ask-model")]);
}

#[test]
fn a_session_resumes_with_its_settings_and_without_evaluating_again() {
    for kind in Kind::ALL {
        let home = home_with(kind);
        let question = "Tell me all about it. ".repeat(4);
        let first = done(ask(&home, "--json --session s -s 5 -n 9 --ignore-eos", &[&question]));
        let second = done(ask(&home, "--json --continue -n 3 --ignore-eos", &["More"]));
        assert_eq!(count(&second, "seed"), 5);
        assert!(count(&second, "reused_tokens") >= count(&first, "prompt_tokens"), "{kind:?}");
        let text = |done: &Value| done["text"].as_str().unwrap().to_owned();
        assert_eq!(stored(&home), [[question, text(&first), "More".into(), text(&second)]]);
    }
}

#[test]
fn continue_names_the_session_that_it_joins() {
    let home = home();
    let told = |question| ask(&home, "--continue -n 1 --ignore-eos", &[question]).ok().stderr;
    assert!(told("About rivers").contains("no session to continue"));
    assert!(told("More").contains("continuing the session \"About rivers\""));
}

#[test]
fn a_refused_question_leaves_its_session_as_it_was() {
    let home = home();
    ask(&home, "--session s -n 2 --ignore-eos", &["Hi"]).ok();
    let before = stored(&home);
    let long = "word ".repeat(300);
    ask(&home, "--session s -c 64", &[&long]).assert_fails(1, "does not fit");
    ask(&home, "--session s -c 256 --system", &[&long, "Hi"]).assert_fails(1, "system prompt");
    home.write("bad.gguf", "not a model");
    ask(&home, "--session s -m bad.gguf", &["Hi"]).assert_fails(1, "bad.gguf");
    assert_eq!(stored(&home), before);
    let prompt = ask(&home, "--session s --print-prompt", &["Hi"]).ok().stdout;
    assert!(!prompt.contains("word word"));
}

#[test]
fn a_failed_question_creates_no_session() {
    let home = home();
    home.write("broken.gguf", "GGUF");
    ask(&home, "--session new -c 64", &[&"word ".repeat(200)]).assert_fails(1, "64");
    ask(&home, "--session new -m broken.gguf hi", &[]).assert_fails(1, "broken.gguf");
    assert_eq!(home.run(&["sessions", "list", "--json"]).ok().stdout.trim(), "[]");
}

#[test]
fn the_prompt_is_made_of_messages_argument_files_and_stdin() {
    let home = home();
    home.write("chat.jinja", TEMPLATE);
    home.write("a.md", "\u{feff}```\r\ncode\r\n```\r\n");
    home.write(
        "chat.json",
        r#"[{"role":"system","content":"S"},{"role":"user","content":"U"},
            {"role":"assistant","content":"A"}]"#,
    );
    let prompt = |flags: &str, stdin: &str| {
        let args = words(flags, &["--print-prompt", "--chat-template-file", "chat.jinja"]);
        home.run_with_stdin(&args, stdin).ok().stdout
    };
    assert_eq!(prompt("", "piped\n"), "[user]piped[assistant]");
    assert_eq!(prompt("-sys S Q", "piped"), "[system]S[user]Q\n\npiped[assistant]");
    assert_eq!(prompt("--raw", "piped\n"), "piped\n");
    assert_eq!(prompt("--messages chat.json", ""), "[system]S[user]U[assistant]A");
    assert_eq!(
        prompt("--messages chat.json --file a.md Q", ""),
        "[system]S[user]U[assistant]A[user]\
         Attached file a.md:\n````md\n```\ncode\n```\n````\n\nQ[assistant]"
    );
}

#[test]
fn reasoning_is_marked_in_json_and_kept_out_of_plain_output() {
    let home = home();
    let says = |text: &str, flags: &str| {
        ask(&home, flags, &["--grammar", &format!("root ::= {text:?}"), "Hi"]).ok()
    };
    let thoughtful = "[THINK]hm[/THINK] Yes";
    assert_eq!(says(thoughtful, "").stdout, "Yes\n");
    assert_eq!(says(thoughtful, "--raw").stdout, format!("{thoughtful}\n"));
    assert_eq!(says("[THI", "").stdout, "[THI\n");
    let events = says(thoughtful, "--json").events();
    assert_eq!((&events[0]["reasoning"], answer_text(&events)), (&true.into(), "Yes".into()));
    assert_eq!(events.last().unwrap()["text"], "Yes");
}

#[test]
fn mistakes_get_one_line_and_their_status() {
    let home = home();
    home.write("bad.gguf", "not a model");
    home.write("bad.toml", "\ntreads = 1");
    home.write("picture.png", b"\x89PNG\0");
    for (flags, status, cause) in [
        ("", 2, "nothing to ask"),
        ("Hi --temp nan", 2, "from 0 to"),
        ("Hi --repeat-penalty 0", 2, "1 turns it off"),
        ("Hi --top-p -1", 2, "from 0 to 1"),
        ("Hi --tmep 1", 2, "--temp"),
        ("Hi -c 3", 2, "from 64"),
        ("Hi -b 0", 2, "--batch-size"),
        ("Hi -n -2", 2, "-1 for no limit"),
        ("Hi --preset wild", 2, "choose from precise"),
        ("Hi --grammar root::=(", 2, "--grammar"),
        ("Hi --json-schema {", 2, "--json-schema"),
        ("Hi --session a --continue", 2, "cannot be used with"),
        ("Hi -m bad.gguf", 1, "bad.gguf"),
        ("Hi -m absent.gguf", 1, "absent.gguf"),
        ("Hi --config bad.toml", 1, "line 2: unknown key \"treads\"; did you mean threads"),
        ("Hi --config absent.toml", 1, "absent.toml"),
        ("Hi --file picture.png", 1, "is binary"),
        ("Hi --messages bad.toml", 1, "bad.toml"),
    ] {
        let ran = ask(&home, flags, &[]);
        ran.assert_fails(status, cause);
        assert_eq!(ran.stdout, "");
        let events = ask(&home, flags, &["--json"]).events();
        assert!(matches!(&events[..], [last] if last["event"] == "error"), "{flags}: {events:?}");
    }
    home.run(&["--temp", "0", "ask", "Hi"]).assert_fails(2, "put --temperature after the command");
}

/// A reply without end, once it has some text.
fn endless(home: &Home) -> (Child, BufReader<ChildStdout>, String) {
    let mut command = home.command(&words("--json --session s -n -1 --ignore-eos", &["Hi"]));
    let mut child = command.stderr(std::process::Stdio::null()).spawn().expect("nkeep starts");
    drop(child.stdin.take());
    let mut stdout = BufReader::new(child.stdout.take().expect("a pipe"));
    let mut seen = String::new();
    for _ in 0..20 {
        stdout.read_line(&mut seen).expect("a line");
    }
    (child, stdout, seen)
}

#[test]
fn ctrl_c_saves_the_reply_so_far() {
    let home = home();
    let (mut child, mut rest, mut stdout) = endless(&home);
    assert!(
        Command::new("sh")
            .arg("-c")
            .arg(format!("kill -INT {}", child.id()))
            .status()
            .unwrap()
            .success()
    );
    rest.read_to_string(&mut stdout).unwrap();
    let ran = Ran { status: child.wait().unwrap().code(), stdout, stderr: String::new() };
    let done = ran.events().pop().unwrap();
    assert_eq!((ran.status, &done["stop"]), (Some(130), &"cancel".into()));
    assert_eq!(done["text"], stored(&home)[0][1]);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let home = home();
    let (mut child, stdout, _) = endless(&home);
    drop(stdout);
    assert_eq!(child.wait().unwrap().code(), Some(0));
    assert!(!stored(&home)[0][1].is_empty());
}

fn ask_real_model(flags: &str, prompt: &str) -> Ran {
    let model = real_model();
    ask(&Home::new(), flags, &["-m", model.to_str().expect("a UTF-8 path"), prompt]).ok()
}

#[test]
fn a_seed_repeats_on_the_real_model() {
    let story = |seed| ask_real_model(&format!("--seed {seed} -n 48"), "Tell me a story").stdout;
    let first = story(7);
    assert!(first.split_whitespace().count() > 10, "{first}");
    assert_eq!(first, story(7));
    assert_ne!(first, story(8));
}

#[test]
fn the_real_model_still_writes_english_after_many_swaps() {
    let flags = "--raw -c 256 -b 32 -n 3000 --ignore-eos --json --seed 1";
    // It is kept through every swap, and so small a model needs the reminder.
    let premise = "The Lighthouse Keeper: A Novel\n\nChapter One\n\nOnce upon a time there was an old \
        man who lived by the sea with his daughter. This is the long story of their life together. One morning";
    let events = ask_real_model(flags, premise).events();
    let (tokens, swaps) = (of_kind(&events, "token"), of_kind(&events, "swap"));
    assert_eq!(tokens.len(), 3000);
    assert!(swaps.len() >= 20 && swaps.iter().all(|swap| count(swap, "max_batch") <= 32));
    let ids: Vec<_> = tokens.iter().map(|token| count(token, "id") as TokenId).collect();
    assert_eq!((0..=ids.len()).find(|&end| is_looping(&ids[..end])), None, "it loops");

    // These make up a quarter or more of English prose, and next to none of a broken model's text.
    let common = "the a an and of to in is was it that for with as on you we they he she are be";
    let mut prose = 0;
    for stretch in tokens.chunks(500) {
        let text: String = stretch.iter().filter_map(|token| token["text"].as_str()).collect();
        let text = text.to_lowercase();
        let words: Vec<_> =
            text.split(|c: char| !c.is_alphabetic()).filter(|w| !w.is_empty()).collect();
        let plain = words.iter().filter(|&word| common.split(' ').any(|c| c == *word)).count();
        let distinct = words.iter().collect::<std::collections::HashSet<_>>().len();
        prose += usize::from(words.len() > 200 && distinct > 30 && plain * 100 > words.len() * 12);
    }
    // The text differs by CPU, and so small a model may wander into a list of links for a while.
    assert!(prose >= 4, "only {prose} of 6 stretches are prose");
}

#[test]
fn the_sessions_command_reads_what_ask_saved() {
    let home = home();
    let reply = done(ask(&home, "--json --session trip -n 3 --ignore-eos -s 1", &["Where to?"]));
    let shown = home.run(&["sessions", "show", "trip", "--json"]).ok().stdout;
    let expected = serde_json::json!([
        {"role": "user", "content": "Where to?"},
        {"role": "assistant", "content": reply["text"]},
    ]);
    assert_eq!(serde_json::from_str::<Value>(&shown).unwrap(), expected);
    home.run(&["sessions", "show", "trap"]).assert_fails(1, "did you mean \"trip\"");
}

#[cfg(unix)]
#[test]
fn escapes_reach_a_pipe_but_not_a_terminal() {
    use crate::support::pty::{Pty, command};

    let home = home();
    let args = ["ask", "--grammar", r#"root ::= "a\x1B[2Jb""#, "Hi"];
    assert_eq!(home.run(&args).ok().stdout, "a\x1b[2Jb\n");
    let mut terminal = Pty::spawn(command(env!("CARGO_BIN_EXE_nkeep"), home.path(), &args), 80, 24);
    terminal.wait_for("a[2Jb");
    assert!(terminal.wait_for_exit().success() && !terminal.output().contains(&0x1b));
}

#[test]
fn the_prompt_may_follow_llama_cpps_flag() {
    let home = home();
    let rendered = |prompt| ask(&home, "--raw --print-prompt", prompt).ok().stdout;
    assert_eq!(rendered(&["-p", "- one"]), "- one");
    assert_eq!(rendered(&["--", "- one"]), "- one");
}
