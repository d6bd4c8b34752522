//! A running `nkeep serve`, and an HTTP client that sends exactly what a test gives it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, ChildStderr};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::binary::Home;
use crate::support::{Kind, fixture};

pub const CHAT: &str = "POST /v1/chat/completions";
pub const TEXT: &str = "POST /v1/completions";

#[derive(Clone, Copy)]
pub struct Client(pub SocketAddr);

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

pub struct Served {
    pub home: Home,
    pub child: Child,
    pub client: Client,
    pub stderr: BufReader<ChildStderr>,
}

impl Served {
    pub fn start(flags: &[&str]) -> Self {
        Self::with_variables(flags, &[])
    }

    pub fn with_variables(flags: &[&str], variables: &[(&str, &str)]) -> Self {
        let (home, model) = (Home::new(), fixture(Kind::Plain).display().to_string());
        let usual = ["serve", "--port", "0", "-m", &model, "-c", "256", "-t", "1"];
        let mut command = home.command(&[&usual, flags].concat());
        let mut child = command.envs(variables.iter().copied()).spawn().unwrap();
        let mut stderr = BufReader::new(child.stderr.take().unwrap());
        let address = stderr.by_ref().lines().map(Result::unwrap).find_map(|line| {
            line.split_once("http://")?.1.split_once("/v1")?.0.parse::<SocketAddr>().ok()
        });
        Self { home, child, client: Client(address.expect("it says where it listens")), stderr }
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// One question, with these fields beside it.
pub fn question(text: &str, mut fields: Value) -> Value {
    fields["messages"] = json!([{"role": "user", "content": text}]);
    fields
}

pub fn content(answer: &Value) -> &str {
    answer["choices"][0]["message"]["content"].as_str().unwrap()
}

impl Client {
    pub fn connect(self, sent: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.0).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        // It may refuse before it has read all.
        stream.write_all(sent.as_bytes()).ok();
        stream
    }

    /// `headers` are whole lines. HTTP/1.0 keeps the answer free of chunks.
    pub fn open(self, request: &str, headers: &str, body: &str) -> TcpStream {
        let host = if headers.contains("Host") { "" } else { "Host: localhost\r\n" };
        let length = body.len();
        self.connect(&format!(
            "{request} HTTP/1.0\r\n{host}{headers}Content-Length: {length}\r\n\r\n{body}"
        ))
    }

    pub fn get(self, path: &str, headers: &str) -> Response {
        Response::read(self.open(&format!("GET {path}"), headers, ""))
    }

    pub fn send(self, request: &str, body: &Value) -> Response {
        Response::read(self.open(request, "", &body.to_string()))
    }
}

impl Response {
    pub fn read(mut stream: TcpStream) -> Self {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).ok();
        let text = String::from_utf8(bytes).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").expect("an answer");
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        Self { status, head: head.to_lowercase(), body: body.into() }
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn chunks(&self) -> Vec<Value> {
        assert!(self.head.contains("text/event-stream"), "{self:?}");
        let mut data: Vec<_> = self.body.lines().filter_map(|l| l.strip_prefix("data: ")).collect();
        assert_eq!(data.pop(), Some("[DONE]"));
        data.into_iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The text that the chunks have at this place of their choice.
    pub fn streamed(&self, pointer: &str) -> String {
        let chunks = self.chunks();
        chunks.iter().filter_map(|chunk| chunk["choices"][0].pointer(pointer)?.as_str()).collect()
    }

    /// Checks that it has OpenAI's shape, and that its code or message holds `cause`.
    #[track_caller]
    pub fn assert_refused(&self, status: u16, cause: &str) {
        let error = &serde_json::from_str::<Value>(&self.body).unwrap()["error"];
        assert!(error["message"].is_string() && error["type"].is_string(), "{self:?}");
        assert!(self.status == status && error.to_string().contains(cause), "{cause}: {self:?}");
    }
}
