//! The real llama-server, on the loopback interface.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nkeep::app::Pick;
use nkeep::chat::StopReason;
use serde_json::Value;

use super::constraints::DIGITS;
use super::rig::Rig;
use crate::support::binary::Home;
use crate::support::real_model;

struct LlamaServer {
    process: Child,
    url: String,
}

impl LlamaServer {
    fn start() -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = Command::new("llama-server");
        command.args(["--host", "127.0.0.1", "--port", &address.port().to_string()]);
        command.args(["-c", "256", "-np", "1", "-t", "1", "-m"]).arg(real_model());
        let process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let server = Self {
            process: process.expect("llama-server on PATH"),
            url: format!("http://{address}"),
        };
        let health = || -> std::io::Result<String> {
            let (mut stream, mut answer) = (TcpStream::connect(address)?, String::new());
            stream.write_all(b"GET /health HTTP/1.0\r\n\r\n")?;
            stream.read_to_string(&mut answer).map(|_| answer)
        };
        let deadline = Instant::now() + Duration::from_secs(60);
        while !health().is_ok_and(|answer| answer.contains("200 OK")) {
            assert!(Instant::now() < deadline, "llama-server did not start");
            std::thread::sleep(Duration::from_millis(50));
        }
        server
    }

    /// The summary of a reply, which must come without any notice but of swaps.
    fn ask(&self, prompt: &str, flags: &[&str]) -> Value {
        let ran = Home::new()
            .run(&[&["ask", prompt, "--json", "--server", &self.url], flags].concat())
            .ok();
        assert!(ran.stderr.lines().all(|line| line.contains("swapped out")), "{}", ran.stderr);
        ran.events().pop().unwrap()
    }
}

impl Drop for LlamaServer {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

#[test]
#[ignore = "needs llama-server on PATH"]
fn a_real_server_answers_swaps_and_is_steered() {
    let server = LlamaServer::start();
    let question = "What is the capital of France?";
    let done = server.ask(question, &["--temp", "0", "-n", "12"]);
    assert!(done["text"].as_str().unwrap().contains("Paris"), "{done}");
    assert_eq!(server.ask(question, &["--grammar", r#"root ::= "Lyon""#])["text"], "Lyon");
    let digits = ["--temp", "0", "-j", DIGITS];
    for flags in [&digits[..], &[&digits[..], &["--raw"]].concat()] {
        let answer = server.ask("Name a colour.", flags)["text"].as_str().unwrap().to_owned();
        let zip = serde_json::from_str::<Value>(&answer).unwrap()["zip"].to_string();
        assert_eq!(zip.matches(|c: char| c.is_ascii_digit()).count(), 5, "{answer}");
    }
    assert_eq!(server.ask("1, 2, 3,", &["--raw", "--temp", "0", "--stop", "6"])["text"], " 4, 5, ");

    let length = |prompt| server.ask(prompt, &["-n", "1"])["prompt_tokens"].as_u64().unwrap();
    assert!(length("Hi<|im_end|>") > length("Hi") + 1, "the marker is one token");

    let long = server.ask("Tell a long story.", &["-n", "280", "--ignore-eos", "-s", "1"]);
    assert!(long["swaps"].as_u64().unwrap() > 0 && long["stop"] == "limit", "{long}");

    let home = Home::new();
    let mut rig = Rig::new(&home, &server.url);
    for (name, value) in [("temperature", "0"), ("n-predict", "30")] {
        rig.app.tune().set(name, value).unwrap();
    }
    rig.app.replies().send("Count from 1 to 50, with commas.").unwrap();
    let straight = rig.finish().clone();

    // Greedy text is the same however many requests it is written in.
    rig.app.replies().regenerate(straight.id).unwrap();
    rig.until(|rig| rig.last().tokens().len() >= 3);
    rig.app.replies().step();
    rig.app.tune().set("top-k", "1").unwrap();
    rig.app.replies().resume();
    let steered = rig.finish().clone();
    let record = steered.reply.as_ref().unwrap();
    assert_eq!((&steered.text, record.changes.len()), (&straight.text, 1));
    assert_eq!(record.stop, Some(StopReason::Limit));

    let second = steered.tokens()[0].token.alternatives[1].id;
    rig.app.replies().branch_at_token(steered.id, 0, Pick::Token(second)).unwrap();
    let picked = record.token_text(second, None).unwrap();
    assert!(rig.finish().text.strip_prefix(&*picked).is_some_and(|rest| !rest.is_empty()));
    assert_eq!(rig.told, "");
}

#[cfg(unix)]
#[test]
#[ignore = "needs llama-server on PATH"]
fn the_chat_screen_runs_on_a_real_server() {
    use crate::support::pty::{self, ESC, Pty};

    let (server, home) = (LlamaServer::start(), Home::new());
    let flags = ["--server", &server.url, "--temp", "0", "--ignore-eos"];
    let command = pty::command(env!("CARGO_BIN_EXE_nkeep"), home.path(), &flags);
    let mut nkeep = Pty::spawn(command, 130, 36);
    nkeep.wait_for("server 127.0.0.1");
    nkeep.send("What is the capital of France?\r");
    nkeep.wait_for("Paris");
    nkeep.send("/set temperature 0.5\r");
    nkeep.wait_for("→ 0.50");
    nkeep.send(ESC);
    nkeep.wait_for_no("Esc stop");
    nkeep.send("/inspect\r");
    nkeep.wait_for("Alternatives");
    nkeep.wait_for("%");
    assert!(!nkeep.text().contains("alternatives need"), "{}", nkeep.text());
    nkeep.send(ESC);
    nkeep.wait_for_no("Alternatives");
    nkeep.send("/quit\r");
    assert!(nkeep.wait_for_exit().success());
}
