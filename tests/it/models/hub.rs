//! A hub on the loopback interface that serves one repository, and misbehaves on request.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use ring::digest;
use serde_json::json;

pub const REPO: &str = "owner/repo";
const PAGE: usize = 3;

#[derive(Clone)]
pub enum Fault {
    /// A status with these header lines, and no body.
    Status(u16, String),
    Body(String),
    /// Closes the connection after this many bytes of the body.
    Cut(usize),
    /// Falls silent after this many bytes of the body.
    Stall(usize),
    IgnoreRange,
    Corrupt,
}

#[derive(Clone, Debug)]
pub struct HubRequest {
    pub path: String,
    pub offset: usize,
    pub authorization: Option<String>,
}

#[derive(Default)]
pub struct State {
    pub commit: String,
    pub files: BTreeMap<String, Vec<u8>>,
    /// As `list_models` in huggingface_hub reads them.
    pub search_results: Vec<serde_json::Value>,
    pub requests: Vec<HubRequest>,
    faults: Vec<(String, Fault)>,
}

pub struct Hub {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Hub {
    pub fn serving<N: Into<String>>(files: impl IntoIterator<Item = (N, Vec<u8>)>) -> Self {
        let files = files.into_iter().map(|(name, bytes)| (name.into(), bytes)).collect();
        let state =
            Arc::new(Mutex::new(State { commit: "a".repeat(40), files, ..State::default() }));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::downgrade(&state);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(state) = Weak::upgrade(&shared) else { return };
                std::thread::spawn(move || serve(stream, &state));
            }
        });
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Spoils one reply: the next whose path contains `part`.
    pub fn fail(&self, part: &str, fault: Fault) {
        self.state().faults.push((part.into(), fault));
    }

    /// The offsets at which a file was asked for.
    pub fn fetches(&self, name: &str) -> Vec<usize> {
        let requests = &self.state().requests;
        requests
            .iter()
            .filter(|request| request.path.ends_with(name))
            .map(|request| request.offset)
            .collect()
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        // The listener ends at the first connection after its state is gone.
        self.state = Arc::default();
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    hex(&digest::SHA256, bytes)
}

fn hex(algorithm: &'static digest::Algorithm, bytes: &[u8]) -> String {
    digest::digest(algorithm, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let header = |prefix: &str| head.iter().find_map(|line| line.strip_prefix(prefix));
    let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    let offset =
        header("range: bytes=").map_or(0, |range| range.trim_end_matches('-').parse().unwrap());

    let mut state = state.lock().unwrap();
    let authorization = header("authorization: ").map(String::from);
    state.requests.push(HubRequest { path: path.into(), offset, authorization });
    let fault = state.faults.iter().position(|(part, _)| path.contains(part));
    let fault = fault.map(|at| state.faults.remove(at).1);
    let (status, headers, mut body) = match &fault {
        Some(Fault::Status(status, headers)) => (*status, headers.clone(), Vec::new()),
        Some(Fault::Body(body)) => (200, String::new(), body.clone().into()),
        Some(Fault::IgnoreRange) => state.reply(path, 0),
        _ => state.reply(path, offset),
    };
    drop(state);

    let headers: String = headers.lines().map(|line| format!("{line}\r\n")).collect();
    write!(
        stream,
        "HTTP/1.1 {status} -\r\nconnection: close\r\n{headers}content-length: {}\r\n\r\n",
        body.len()
    )?;
    match fault {
        Some(Fault::Corrupt) => body[0] ^= 1,
        Some(Fault::Cut(len) | Fault::Stall(len)) => body.truncate(len),
        _ => {}
    }
    stream.write_all(&body)?;
    if matches!(fault, Some(Fault::Stall(_))) {
        stream.read_to_end(&mut Vec::new())?;
    }
    Ok(())
}

impl State {
    fn reply(&self, path: &str, offset: usize) -> (u16, String, Vec<u8>) {
        let (commit, path) = (&self.commit, path.replace("%20", " "));
        let tree = format!("/api/models/{REPO}/tree/{commit}?recursive=true");
        let file = path
            .strip_prefix(&format!("/{REPO}/resolve/{commit}/"))
            .and_then(|name| self.files.get(name));
        if path.starts_with("/api/models?") {
            (200, String::new(), json!(self.search_results).to_string().into())
        } else if path == format!("/api/models/{REPO}/revision/main") {
            (200, String::new(), json!({ "sha": commit }).to_string().into())
        } else if let Some(cursor) = path.strip_prefix(&tree) {
            let start = cursor.trim_start_matches("&cursor=").parse().unwrap_or(0);
            let entries: Vec<_> = self.files.iter().skip(start).take(PAGE).map(entry).collect();
            let next = start + PAGE;
            let link = (next < self.files.len())
                .then(|| format!("link: <{tree}&cursor={next}>; rel=\"next\""));
            (200, link.unwrap_or_default(), json!(entries).to_string().into())
        } else if let Some(bytes) = file {
            let range =
                format!("content-range: bytes {offset}-{}/{}", bytes.len() - 1, bytes.len());
            (if offset > 0 { 206 } else { 200 }, range, bytes[offset..].to_vec())
        } else {
            (401, "x-error-code: RepoNotFound".into(), Vec::new())
        }
    }
}

fn entry((name, bytes): (&String, &Vec<u8>)) -> serde_json::Value {
    let size = bytes.len();
    let oid = hex(
        &digest::SHA1_FOR_LEGACY_USE_ONLY,
        &[format!("blob {size}\0").as_bytes(), bytes].concat(),
    );
    let lfs = (!name.ends_with(".json")).then(|| json!({ "oid": sha256(bytes), "size": size }));
    json!({ "type": "file", "path": name, "size": size, "oid": oid, "lfs": lfs })
}
