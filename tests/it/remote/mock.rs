//! An OpenAI-compatible server whose answers a test decides.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::binary::{Home, Ran};

pub const WINDOW: usize = 256;
const TEMPLATE: &str = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<eot>\
    {% endfor %}<|im_start|>assistant\n{# </think> #}";

#[derive(Clone, Copy, PartialEq)]
pub enum Make {
    Llama,
    Vllm,
    /// A vLLM whose prompt ends with `<think>`.
    ThinkingVllm,
    Plain,
}

pub enum Answer {
    /// A status with any further header lines, and a body.
    Refuse(String, Value),
    /// Sent in pieces that split lines and characters, and then the connection closes.
    Send(String),
    /// The same, but it stays open and silent until the client hangs up.
    Hold(String),
    /// The first text, and then the second again and again until the client hangs up.
    Repeat(String, String),
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub authorization: Option<String>,
    pub body: Value,
}

type Script = dyn Fn(usize, &Value) -> Answer + Send + Sync;

struct Shared {
    make: Make,
    script: Box<Script>,
    requests: Mutex<Vec<Request>>,
    hang_ups: AtomicUsize,
    repeats: AtomicUsize,
}

pub struct Mock {
    pub url: String,
    shared: Arc<Shared>,
}

pub fn event(json: Value) -> String {
    format!("data: {json}\r\n\r\n")
}

/// One event for each piece between bars, with the alternative " other".
pub fn tokens(text: &str) -> String {
    let token = |text: &str| {
        let top = json!([{"token": text, "logprob": -0.5}, {"token": " other", "logprob": -2.0}]);
        let logprobs = json!({"content": [{"token": text, "logprob": -0.5, "top_logprobs": top}]});
        event(json!({"choices": [{"delta": {"content": text}, "logprobs": logprobs}]}))
    };
    text.split('|').map(token).collect()
}

pub fn thought(text: &str) -> String {
    delta(json!({"reasoning_content": text}))
}

pub fn delta(delta: Value) -> String {
    event(json!({"choices": [{"delta": delta}]}))
}

pub fn finish(reason: &str, usage: Value) -> String {
    event(json!({"choices": [{"delta": {}, "finish_reason": reason}]}))
        + &event(json!({"choices": [], "usage": usage}))
        + "data: [DONE]\n\n"
}

pub fn reply(text: &str) -> Answer {
    Answer::Send(tokens(text) + &finish("stop", Value::Null))
}

pub fn refuse(status: u16, message: &str) -> Answer {
    Answer::Refuse(format!("{status} No"), json!({"error": {"message": message}}))
}

/// The mock's tokens are words.
pub fn words(body: &Value) -> usize {
    let messages = body["messages"].as_array().into_iter().flatten().map(|m| &m["content"]);
    let texts = messages.chain([&body["prompt"], &body["content"]]).filter_map(Value::as_str);
    texts.map(|text| text.split_whitespace().count()).sum()
}

impl Mock {
    /// `script` is given each completion's number, from 0, and its request.
    pub fn new(
        make: Make,
        script: impl Fn(usize, &Value) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let (requests, hang_ups, repeats) = Default::default();
        let shared =
            Arc::new(Shared { make, script: Box::new(script), requests, hang_ups, repeats });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let serving = shared.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = serving.clone();
                std::thread::spawn(move || shared.serve(stream));
            }
        });
        Self { url, shared }
    }

    /// It gives every request these events and then ends the reply.
    pub fn sending(make: Make, events: String) -> Self {
        Self::new(make, move |_, _| Answer::Send(events.clone() + &finish("stop", Value::Null)))
    }

    /// Runs `nkeep ask Hi` on it.
    pub fn ask(&self, home: &Home, flags: &[&str]) -> Ran {
        home.run(&[&["ask", "Hi", "--server", &self.url], flags].concat())
    }

    /// How often `Answer::Repeat` has sent its text.
    pub fn repeats(&self) -> usize {
        self.shared.repeats.load(Ordering::SeqCst)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    pub fn completions(&self) -> Vec<Value> {
        self.shared.completions()
    }

    /// How many held connections the client has closed.
    pub fn hang_ups(&self) -> usize {
        self.shared.hang_ups.load(Ordering::SeqCst)
    }
}

impl Shared {
    fn completions(&self) -> Vec<Value> {
        let requests = self.requests.lock().unwrap();
        requests
            .iter()
            .filter(|r| r.path.ends_with("completions"))
            .map(|r| r.body.clone())
            .collect()
    }

    fn answer(&self, request: Request) -> Answer {
        let number = self.completions().len();
        self.requests.lock().unwrap().push(request.clone());
        let json = match (request.path.as_str(), self.make) {
            ("/v1/chat/completions" | "/v1/completions", _) => {
                return (self.script)(number, &request.body);
            }
            ("/v1/models", Make::Vllm | Make::ThinkingVllm) => {
                json!({"data": [{"id": "org/big", "owned_by": "vllm", "max_model_len": WINDOW}]})
            }
            ("/v1/models", Make::Llama) => json!({"data": [{"id": "/models/big.gguf"}]}),
            ("/v1/models", Make::Plain) => json!({"data": [{"id": "big"}, {"id": "small:latest"}]}),
            ("/props", Make::Llama) => json!({
                "default_generation_settings": {"n_ctx": WINDOW, "params": {"top_p": 0.9_f32}},
                "chat_template": TEMPLATE,
                "modalities": {"vision": false},
            }),
            ("/tokenize", Make::Llama) => json!({"tokens": vec![0; words(&request.body)]}),
            ("/tokenize", Make::ThinkingVllm) => json!({"token_strs": ["?", "<think>", "Ċ"]}),
            ("/apply-template", Make::Llama) => json!({"prompt": "rendered<think>\n"}),
            _ => return refuse(404, "no such page"),
        };
        Answer::Send(json.to_string())
    }

    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(stream.try_clone()?);
        let head =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let head: Vec<_> = head.collect();
        let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("content-length: ").map_or(0, |n| n.parse().unwrap())];
        reader.read_exact(&mut body)?;
        let path = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default();
        let request = Request {
            path: path.into(),
            authorization: header("authorization: ").map(Into::into),
            body: serde_json::from_slice(&body).unwrap_or_default(),
        };
        let (status, text, holds) = match self.answer(request) {
            Answer::Repeat(first, again) => {
                write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{first}")?;
                loop {
                    stream.write_all(again.as_bytes())?;
                    self.repeats.fetch_add(1, Ordering::SeqCst);
                    std::thread::sleep(std::time::Duration::from_millis(1));
                }
            }
            Answer::Refuse(status, json) => (status, json.to_string(), false),
            Answer::Send(text) => ("200 OK".into(), text, false),
            Answer::Hold(text) => ("200 OK".into(), text, true),
        };
        write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n")?;
        stream.set_nodelay(true)?;
        let size = if text.len() < 2000 { 7 } else { 4093 };
        let sent = text.as_bytes().chunks(size).try_for_each(|piece| stream.write_all(piece));
        if holds {
            reader.read_to_end(&mut Vec::new()).ok();
            self.hang_ups.fetch_add(1, Ordering::SeqCst);
        }
        sent
    }
}
