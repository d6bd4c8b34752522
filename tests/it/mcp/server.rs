//! A real MCP server for the tests. Over stdio it is this test program, started again.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use nkeep::tools::{ServerConfig, parse_servers};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Map, Value, json};

/// The folder in which it notes each call.
const FOLDER: &str = "TEST_SERVER_FOLDER";
/// The tools that it lists, between commas; all of them if it is empty.
const ONLY: &str = "TEST_SERVER_ONLY";

/// Each with its type.
type Parameters = &'static [(&'static str, &'static str)];

/// Name, description and parameters.
const TOOLS: [(&str, &str, Parameters); 10] = [
    ("add", "Add two numbers", &[("a", "integer"), ("b", "integer")]),
    ("get_weather", "Get the current weather in a city", &[("city", "string")]),
    ("fail", "Report an error", &[]),
    ("hang", "Never answer", &[]),
    ("die", "End the server", &[]),
    ("big", "Return many lines", &[("lines", "integer")]),
    ("media", "Return an image, a sound and resources", &[]),
    ("env", "Read an environment variable", &[("name", "string")]),
    ("grow", "List one more tool", &[]),
    ("grown", "Listed after grow", &[]),
];

/// For `--mcp-config`: one such server under each name.
pub fn json(names: &[&str], folder: &Path) -> String {
    json_with(names, folder, "")
}

/// The same, listing `only` these tools.
pub fn json_with(names: &[&str], folder: &Path, only: &str) -> String {
    let server = json!({
        "command": std::env::current_exe().unwrap(),
        "args": ["--exact", "mcp::server::stdio", "--ignored", "--nocapture"],
        "env": {FOLDER: folder, ONLY: only},
    });
    let servers = Map::from_iter(names.iter().map(|name| (name.to_string(), server.clone())));
    json!({"mcpServers": servers}).to_string()
}

pub fn config(name: &str, folder: &Path) -> ServerConfig {
    parse_servers(&json(&[name], folder), folder).unwrap().remove(0)
}

pub fn only(config: &mut ServerConfig, tools: &str) {
    config.env.insert(ONLY.into(), tools.into());
}

/// Each call that reached a server, such as `add {"a":1,"b":2}`, and `cancelled` for each of those.
pub fn calls(folder: &Path) -> Vec<String> {
    let log = std::fs::read_to_string(folder.join("calls")).unwrap_or_default();
    log.lines().map(String::from).collect()
}

#[test]
#[ignore = "not a test: the other tests start it as their server"]
fn stdio() {
    let Some(folder) = std::env::var_os(FOLDER) else { return };
    // It ends the test harness's line, which a client skips as it does any server's chatter.
    println!();
    eprintln!("chatter on stderr");
    let server = Server::new(folder.as_ref(), &std::env::var(ONLY).unwrap_or_default());
    runtime().block_on(async {
        server.serve(rmcp::transport::stdio()).await.unwrap().waiting().await.unwrap();
    });
    std::process::exit(0);
}

/// Serves on the loopback interface, to those who bring the key `sesame`. Returns the URL, and what
/// ends the server when it is dropped.
pub fn http(folder: &Path) -> (String, impl Sized + use<>) {
    let (server, runtime) = (Server::new(folder, ""), runtime());
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    // By default it asks a client to wait 3 s before each attempt to reconnect.
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.sse_retry = Some(Duration::from_millis(10));
    let service = StreamableHttpService::new(
        move || Ok(server.clone()),
        Arc::new(sessions),
        StreamableHttpServerConfig::default(),
    );
    let guard = async |request: axum::extract::Request, next: axum::middleware::Next| match request
        .headers()
        .get("authorization")
        .is_some_and(|key| key == "Bearer sesame")
    {
        true => Ok(next.run(request).await),
        false => Err((axum::http::StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")])),
    };
    let router = axum::Router::new()
        .route_service("/mcp/", service)
        .route("/mcp", axum::routing::any(async || axum::response::Redirect::temporary("/mcp/")))
        .layer(axum::middleware::from_fn(guard));
    let (running, dropped) = tokio::sync::oneshot::channel::<()>();
    runtime.spawn(async { axum::serve(listener, router).await });
    std::thread::spawn(move || runtime.block_on(dropped));
    (url, running)
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

#[derive(Clone)]
struct Server {
    log: PathBuf,
    only: String,
    has_grown: Arc<AtomicBool>,
}

impl Server {
    fn new(folder: &Path, only: &str) -> Self {
        Self { log: folder.join("calls"), only: only.into(), has_grown: Arc::default() }
    }

    fn note(&self, line: &str) {
        let mut log = std::fs::File::options().create(true).append(true).open(&self.log).unwrap();
        log.write_all(format!("{line}\n").as_bytes()).unwrap();
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> rmcp::model::ServerConfig {
        let tools = ServerCapabilities::builder().enable_tools().enable_tool_list_changed();
        rmcp::model::ServerConfig::new(tools.build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let is_listed = |name: &str| match name {
            "grown" => self.has_grown.load(Ordering::SeqCst),
            _ => self.only.is_empty() || self.only.split(',').any(|only| only == name),
        };
        let tools = TOOLS.iter().filter(|tool| is_listed(tool.0)).map(|&(name, about, takes)| {
            let types = takes.iter().map(|&(name, kind)| (name.to_owned(), json!({"type": kind})));
            let required = Vec::from_iter(takes.iter().map(|(name, _)| name));
            let schema =
                json!({"type": "object", "properties": Map::from_iter(types), "required": required});
            json!({"name": name, "description": about, "inputSchema": schema})
        });
        Ok(serde_json::from_value(json!({"tools": Vec::from_iter(tools)})).unwrap())
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let given = Value::from(request.arguments.unwrap_or_default());
        self.note(&format!("{} {given}", request.name));
        let number = |name| {
            given[name].as_i64().ok_or_else(|| ErrorData::invalid_params("not a number", None))
        };
        let text = |text: &str| json!({"content": [{"type": "text", "text": text}]});
        let result = match &*request.name {
            "add" => text(&(number("a")? + number("b")?).to_string()),
            "get_weather" => text("It is 17 degrees Celsius and foggy."),
            "fail" => json!({"content": [{"type": "text", "text": "no luck"}], "isError": true}),
            "hang" => {
                context.ct.cancelled().await;
                self.note("cancelled");
                text("too late")
            }
            "die" => {
                eprintln!("out of cheese");
                std::process::exit(3)
            }
            "big" => {
                let line = |n| format!("Entry {n} of the ledger lists {} crates.\n", n * 7);
                text(&String::from_iter((0..number("lines")?).map(line)))
            }
            "media" => media(),
            "env" => {
                let name = given["name"].as_str().unwrap_or_default();
                text(&std::env::var(name).unwrap_or("unset".into()))
            }
            "grow" => {
                self.has_grown.store(true, Ordering::SeqCst);
                context.peer.notify_tool_list_changed().await.unwrap();
                json!({"content": [], "structuredContent": {"grown": true}})
            }
            _ => return Err(ErrorData::invalid_params("no such tool", None)),
        };
        Ok(CallToolResponse::Complete(serde_json::from_value(result).unwrap()))
    }
}

fn media() -> Value {
    let mut png = std::io::Cursor::new(Vec::new());
    image::RgbImage::new(4, 4).write_to(&mut png, image::ImageFormat::Png).unwrap();
    json!({"content": [
        {"type": "image", "mimeType": "image/png", "data": BASE64_STANDARD.encode(png.get_ref())},
        {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
        {"type": "resource", "resource": {"uri": "note://a", "text": "first note"}},
        {"type": "resource_link", "uri": "note://b", "name": "second note"},
    ]})
}
