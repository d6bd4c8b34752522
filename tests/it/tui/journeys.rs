//! Sessions, attachments and templates, in the real binary on the real engine.

use super::terminal::{command, on_fixture, start, stored, wait_for_reply};
use crate::support::binary::Home;
use crate::support::{Kind, fixture, pty};

const CTRL_O: &str = "\x0f";
const F4: &str = "\x1bOS";

#[test]
fn an_attachment_reaches_the_window_and_its_session_is_warm_after_a_restart() {
    let (mut nkeep, home) = on_fixture(&["-n", "4", "--system", "Be kind"]);
    std::fs::write(home.path().join("my list.txt"), "\u{feff}quinces\r\n").unwrap();
    nkeep.send("Price @~/my li\t");
    nkeep.wait_for("[@~/my list.txt · 1 line]");
    nkeep.send("\r");
    wait_for_reply(&mut nkeep, home.path(), 2);
    nkeep.send(F4);
    nkeep.wait_for("│ quinces↵");
    assert!(nkeep.text().contains("┃ Be kind"), "{}", nkeep.text());
    nkeep.send(F4);
    nkeep.send("an unsent draft\x11");
    assert!(nkeep.wait_for_exit().success());

    let mut nkeep = start(command(home.path(), &fixture(Kind::ALL[0]), &[]));
    nkeep.resize(200, 30);
    nkeep.wait_for("● Price @~/my list.txt");
    nkeep.send(CTRL_O);
    nkeep.send("quinces\r");
    nkeep.wait_for("Search every session");
    nkeep.send("\r");
    nkeep.wait_for("▶ │ quinces");
    nkeep.wait_for("an unsent draft");
}

#[test]
fn a_template_is_chosen_once_for_a_model_that_has_none() {
    let home = Home::new();
    let mut model = std::fs::read(fixture(Kind::ALL[0])).unwrap();
    let key = model.windows(13).position(|bytes| bytes == b"chat_template").unwrap();
    model[key] = b'_';
    home.write("base.gguf", model);
    let ask = |flags: &[&str]| {
        home.run(&[&["ask", "-m", "base.gguf", "--print-prompt", "Hi"], flags].concat())
    };
    ask(&[]).assert_fails(1, "--chat-template");
    ask(&["--chat-template", "vicuna"]).assert_fails(2, "chatml, llama3");

    let mut nkeep = start(command(home.path(), &home.path().join("base.gguf"), &["-n", "4"]));
    nkeep.wait_for("no chat template");
    nkeep.send("phi\rHello\r");
    wait_for_reply(&mut nkeep, home.path(), 2);
    assert_eq!(stored(home.path())[0].text, "Hello");
    assert_eq!(ask(&[]).ok().stdout, "<|user|>\nHi<|end|>\n<|assistant|>\n");
    assert!(ask(&["--chat-template", "Mistral"]).ok().stdout.ends_with("[INST] Hi [/INST]"));
}

#[test]
fn a_part_of_a_models_name_filters_the_list() {
    let home = Home::new();
    std::fs::create_dir_all(home.path().join(".lmstudio/models")).unwrap();
    for name in ["alpha-135m", "beta-360m"] {
        home.write(
            &format!(".lmstudio/models/{name}.gguf"),
            std::fs::read(fixture(Kind::Plain)).unwrap(),
        );
    }
    let mut nkeep =
        start(pty::command(env!("CARGO_BIN_EXE_nkeep"), home.path(), &["-m", "beta-360m"]));
    nkeep.send("/model 135\r");
    nkeep.wait_for("alpha-135m");
    assert!(!nkeep.text().contains("beta-360m") && !nkeep.text().contains("no model named"));
}
