//! llama-server, ollama and llama-completion, each with its own defaults, on loopback only.

use std::io::Read;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use crate::{Ask, Contender, Setup, Timing};

const OLLAMA_MODEL: &str = "bench";

pub struct Server {
    name: &'static str,
    child: Child,
    url: String,
    request: Box<dyn Fn(Ask) -> Value>,
    /// Where a streamed object holds its text.
    text_at: &'static str,
    client: reqwest::Client,
    runtime: Runtime,
}

fn free_address() -> std::net::SocketAddr {
    TcpListener::bind("127.0.0.1:0")
        .and_then(|listener| listener.local_addr())
        .expect("a free port")
}

fn quiet(program: &str) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

fn llama_cpp(program: &str, setup: &Setup, window: usize) -> Command {
    let mut command = quiet(program);
    command.arg("-m").arg(&setup.model).args([
        "-c",
        &window.to_string(),
        "-t",
        &setup.threads.to_string(),
    ]);
    command
}

impl Server {
    /// `None` if it is not installed. One slot, as several share the window and decode slower.
    pub fn llama(setup: &Setup) -> Option<Self> {
        Self::llama_with_slots(setup, 1, setup.window())
    }

    pub fn llama_with_slots(setup: &Setup, slots: usize, window: usize) -> Option<Self> {
        let mut command = llama_cpp("llama-server", setup, slots * window);
        command.args(["-np", &slots.to_string()]);
        Self::openai("llama-server", command)
    }

    pub fn nkeep(setup: &Setup, scratch: &Path, window: usize) -> Self {
        let mut command = quiet(&setup.nkeep.to_string_lossy());
        command.arg("serve").arg("-m").arg(&setup.model);
        command.args(["-c", &window.to_string(), "-t", &setup.threads.to_string()]);
        command.env("NKEEP_HOME", scratch.join("serve")).env_remove("NKEEP_API_KEY");
        Self::openai("nkeep serve", command).expect("nkeep starts")
    }

    fn openai(name: &'static str, mut command: Command) -> Option<Self> {
        let address = free_address();
        command.args(["--host", "127.0.0.1", "--port", &address.port().to_string()]);
        let child = command.spawn().ok()?;
        let request = |ask: Ask| json!({"messages": ask.chat.messages(ask.question), "max_tokens": ask.tokens, "seed": ask.seed, "ignore_eos": true, "stream": true});
        let url = format!("http://{address}/v1/chat/completions");
        let server = Self::new(name, child, url, Box::new(request), "/choices/0/delta/content");
        server.wait_for(&format!("http://{address}/health"));
        Some(server)
    }

    pub fn ollama(setup: &Setup, scratch: &Path) -> Option<Self> {
        let address = free_address();
        let ollama = |args: &[&str]| {
            let mut command = quiet("ollama");
            command
                .args(args)
                .current_dir(scratch)
                .env("HOME", scratch)
                .env_remove("OLLAMA_MODELS");
            command.envs([
                ("OLLAMA_HOST", &*address.to_string()),
                ("OLLAMA_NO_CLOUD", "1"),
                ("OLLAMA_KEEP_ALIVE", "-1"),
            ]);
            command
        };
        let child = ollama(&["serve"]).spawn().ok()?;
        let (window, threads) = (setup.window(), setup.threads);
        let request = move |ask: Ask| {
            let options = json!({"num_ctx": window, "num_thread": threads, "num_predict": ask.tokens, "seed": ask.seed});
            json!({"model": OLLAMA_MODEL, "messages": ask.chat.messages(ask.question), "options": options})
        };
        let server = Self::new(
            "ollama",
            child,
            format!("http://{address}/api/chat"),
            Box::new(request),
            "/message/content",
        );
        server.wait_for(&format!("http://{address}/"));
        std::fs::write(scratch.join("Modelfile"), format!("FROM {}", setup.model.display()))
            .expect("a scratch file");
        assert!(
            ollama(&["create", OLLAMA_MODEL]).status().is_ok_and(|status| status.success()),
            "ollama takes the model"
        );
        Some(server)
    }

    fn new(
        name: &'static str,
        child: Child,
        url: String,
        request: Box<dyn Fn(Ask) -> Value>,
        text_at: &'static str,
    ) -> Self {
        #[allow(deprecated, reason = "the provider that nkeep itself uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // A kept connection may have been closed during a long measurement.
        let client = reqwest::Client::builder()
            .pool_max_idle_per_host(0)
            .no_proxy()
            .build()
            .expect("an HTTP client");
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        Self { name, child, url, request, text_at, client, runtime }
    }

    /// Sends the requests at once, and returns the tokens of all their replies.
    pub fn ask_together(&self, requests: Vec<Value>) -> usize {
        let send = |request| {
            let request = self.client.post(&self.url).json(&request);
            self.runtime.spawn(async { request.send().await?.json::<Value>().await })
        };
        let answers: Vec<_> = requests.into_iter().map(send).collect();
        let tokens = |answer: JoinHandle<reqwest::Result<Value>>| {
            let answer = self.runtime.block_on(answer).ok()?;
            answer.ok()?["usage"]["completion_tokens"].as_u64()
        };
        answers.into_iter().map(tokens).sum::<Option<u64>>().expect("the server answers") as usize
    }

    fn wait_for(&self, url: &str) {
        let is_up = || {
            self.runtime
                .block_on(async { self.client.get(url).send().await })
                .is_ok_and(|reply| reply.status().is_success())
        };
        let started = Instant::now();
        while !is_up() {
            assert!(started.elapsed() < Duration::from_secs(120), "{} did not start", self.name);
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Unlike a kill, this lets ollama end the process that runs its model.
        drop(Command::new("kill").arg(self.child.id().to_string()).status());
        drop(self.child.wait());
    }
}

impl Contender for Server {
    fn name(&self) -> String {
        self.name.into()
    }

    fn ask(&mut self, ask: Ask) -> Timing {
        let asked = Instant::now();
        let mut tokens = Vec::new();
        self.runtime.block_on(async {
            let reply = self.client.post(&self.url).json(&(self.request)(ask)).send().await;
            let mut reply =
                reply.and_then(reqwest::Response::error_for_status).expect("the server answers");
            let mut unread = Vec::new();
            while let Some(chunk) = reply.chunk().await.expect("the stream goes on") {
                unread.extend(chunk);
                while let Some(end) = unread.iter().position(|&byte| byte == b'\n') {
                    let line: Vec<_> = unread.drain(..=end).collect();
                    let event: Value =
                        serde_json::from_slice(line.strip_prefix(b"data: ").unwrap_or(&line))
                            .unwrap_or_default();
                    if event
                        .pointer(self.text_at)
                        .and_then(Value::as_str)
                        .is_some_and(|text| !text.is_empty())
                    {
                        tokens.push(Instant::now());
                    }
                }
            }
        });
        // A model may end its turn at once.
        tokens.extend(tokens.is_empty().then(Instant::now));
        Timing::of(asked, &tokens)
    }
}

/// From launch to the first byte of the reply, or `None` if it is not installed. The first call
/// fills the cache, and later ones only read it.
pub fn llama_completion(setup: &Setup, cache: &Path, prompt: &str) -> Option<Duration> {
    let mut command = llama_cpp("llama-completion", setup, setup.window());
    command.args([
        "-no-cnv",
        "--no-warmup",
        "--no-display-prompt",
        "--no-escape",
        "--ignore-eos",
        "-n",
        "1",
        "-p",
        prompt,
    ]);
    command.arg("--prompt-cache").arg(cache).args(cache.exists().then_some("--prompt-cache-ro"));
    let launched = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn().ok()?;
    child.stdout.as_mut()?.read_exact(&mut [0]).expect("llama-completion answers");
    let waited = launched.elapsed();
    child.wait().ok().map(|_| waited)
}
