//! What the model is given: `--print-window`, recall, excerpts, `--whole` and the files of flags.

use serde_json::json;

use crate::remote::mock::{Make, Mock, reply};
use crate::support::binary::{Home, Ran};
use crate::support::{Kind, fixture};

const FACT: &str = "My parrot is called Zanzibar.";

fn ask(home: &Home, flags: &str, prompt: &str) -> Ran {
    let model = fixture(Kind::Plain);
    let start = ["ask", prompt, "-m", model.to_str().unwrap(), "-t", "1", "-c", "1024", "-n", "4"];
    home.run(&[&start[..], &super::words(flags)].concat())
}

fn filler(lines: usize) -> String {
    String::from_iter((0..lines).map(|n| format!("Shelf {n} holds {} jars of jam.\n", n * 3)))
}

#[test]
fn the_window_is_printed_with_what_a_reply_would_recall_and_nothing_is_saved() {
    let home = Home::new();
    let said = ["Hello.", FACT].map(String::from).into_iter().chain(vec![filler(3); 40]);
    let turn = |text| [("user", text), ("assistant", "Noted.".into())];
    let chat = said.flat_map(turn).map(|(role, text)| json!({"role": role, "content": text}));
    home.write("chat.json", json!(Vec::from_iter(chat)).to_string());
    ask(&home, "--messages chat.json --session pets", "Thanks.").ok();
    let stored = || home.run(&["sessions", "show", "pets"]).ok().stdout;
    let (before, question) = (stored(), "What is my parrot called?");

    let window = ask(&home, "--session pets --print-window", question).ok().stdout;
    assert!(window.contains(FACT) && window.contains(question), "{window}");
    let plain = ask(&home, "--session pets --print-window --no-recall", question).ok().stdout;
    assert!(!plain.contains(FACT) && plain.contains(question), "{plain}");
    assert_eq!(stored(), before);

    let events = ask(&home, "--session pets --json", question).ok().events();
    assert_eq!(events[0]["event"], "recall");
    let passages = events[0]["passages"].as_array().unwrap();
    assert!(passages.iter().any(|passage| passage["text"] == FACT && passage["role"] == "user"));
    assert!(passages.iter().all(|passage| window.contains(passage["text"].as_str().unwrap())));
}

#[test]
fn a_short_window_is_the_prompt() {
    let [window, prompt] =
        ["--print-window", "--print-prompt"].map(|flag| ask(&Home::new(), flag, "Hi").ok().stdout);
    // The fixture's tokenizer adds a BOS, and a space after each marker.
    assert_eq!(window.replace("> ", ">"), format!("<s>{prompt}"));
}

#[test]
fn long_input_is_said_to_be_excerpted_and_can_be_read_whole() {
    let (home, book) = (Home::new(), format!("{}{FACT}\n{}", filler(400), filler(400)));
    home.write("book.txt", &book);
    let ran = ask(&home, "--file book.txt --print-window", "What is my parrot called?").ok();
    assert!(ran.stdout.contains(FACT) && ran.stderr.contains("only excerpts"), "{ran:?}");

    for (flags, stdin) in [(&["--file", "book.txt"][..], ""), (&[], &book)] {
        let mock = Mock::new(Make::Plain, |_, _| reply("Jam."));
        let start = ["ask", "Summarise it", "--server", &mock.url, "-c", "2048", "--whole"];
        let ran = home.run_with_stdin(&[&start, flags].concat(), stdin).ok();
        assert!(ran.stdout == "Jam.\n" && ran.stderr.contains("reading part 2 of"), "{ran:?}");
        assert!(!ran.stderr.contains("excerpts"), "{ran:?}");
        let sent = json!(mock.completions()).to_string();
        assert!(book.lines().all(|line| sent.contains(line)));
    }
}

#[test]
fn file_takes_folders_globs_and_ranges() {
    let home = Home::new();
    std::fs::create_dir(home.path().join("notes")).unwrap();
    home.write("notes/a.md", "first\nsecond\nthird\n");
    home.write("notes/b.txt", "fourth\n");
    for (name, expected) in [
        ("notes", "first second third fourth"),
        ("notes/*.txt", "fourth"),
        ("notes/a.md:2-3", "second third"),
    ] {
        let ran = ask(&home, &format!("--print-prompt --file {name}"), "Hi").ok();
        let words = ["first", "second", "third", "fourth"].into_iter();
        assert_eq!(Vec::from_iter(words.filter(|w| ran.stdout.contains(w))).join(" "), expected);
        assert_eq!(ran.stderr.contains("b.txt"), expected.contains("fourth"), "{ran:?}");
    }

    // llama-cli's -f is the prompt itself, unless it is not one text.
    let mock = Mock::new(Make::Plain, |_, _| reply("Yes"));
    for name in ["notes/b.txt", "notes/*.txt"] {
        home.run(&["-st", "-p", "Why?", "-f", name, "--server", &mock.url]).ok();
    }
    let sent =
        Vec::from_iter(mock.completions().iter().map(|c| c["messages"][0]["content"].clone()));
    assert_eq!(sent, ["fourth", "Attached file notes/b.txt:\n```txt\nfourth\n```\n\nWhy?"]);
}

#[test]
fn a_model_that_cannot_see_says_so_and_a_missing_gguf_names_its_flag() {
    let home = Home::new();
    image::RgbImage::new(8, 8).save(home.path().join("a.png")).unwrap();
    for (flags, status, cause) in [
        ("--image a.png,a.png", 1, "cannot see"),
        ("--image a.png,b.png", 1, "b.png"),
        ("-mm absent.gguf", 1, "--mmproj: cannot read absent.gguf"),
        ("--lora a.png,absent.gguf", 1, "--lora: cannot read absent.gguf"),
        ("--lora-scaled a.png:nan", 2, "FILE:SCALE"),
    ] {
        ask(&home, flags, "Hi").assert_fails(status, cause);
    }
}
