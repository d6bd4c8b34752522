//! How to reach one MCP server, as the config file or `--mcp-config` says it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

/// The keys of `[mcp.NAME]`.
pub const SERVER_KEYS: [&str; 9] =
    ["command", "args", "env", "cwd", "url", "headers", "timeout", "start-timeout", "enabled"];

const LONGEST_TIMEOUT_SECS: f64 = 7.0 * 24.0 * 3600.0;

/// It has either a command or a URL. Variables in its texts are expanded when the server starts.
#[derive(Clone, PartialEq, Eq)]
pub struct ServerConfig {
    pub name: String,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// For one call.
    pub timeout: Duration,
    /// For the handshake and the list of tools.
    pub start_timeout: Duration,
    pub enabled: bool,
}

/// Only the name, since the rest may hold keys.
impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ServerConfig({:?})", self.name)
    }
}

impl ServerConfig {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            cwd: None,
            url: None,
            headers: BTreeMap::new(),
            timeout: Duration::from_secs(60),
            start_timeout: Duration::from_secs(30),
            enabled: true,
        }
    }

    /// Sets one of [`SERVER_KEYS`]. A relative path starts at `folder`, so that what runs never
    /// depends on the working folder.
    pub fn set(&mut self, key: &str, value: &Value, folder: &Path) -> Result<(), String> {
        let anchored = |path: String| match path.starts_with(['~', '$']) {
            true => path,
            false => folder.join(path).display().to_string(),
        };
        match key {
            "command" => {
                let command = text(value)?;
                let is_path = command.contains(std::path::is_separator);
                self.command = Some(if is_path { anchored(command) } else { command });
            }
            "args" => {
                let words =
                    value.as_array().ok_or("expected a list, such as [\"-y\", \"name\"]")?;
                self.args = words.iter().map(text).collect::<Result<_, _>>()?;
            }
            "env" => self.env = texts_by_name(value)?,
            "cwd" => self.cwd = Some(anchored(text(value)?)),
            "url" => self.url = Some(text(value)?),
            "headers" => self.headers = texts_by_name(value)?,
            "timeout" => self.timeout = seconds(value)?,
            "start-timeout" => self.start_timeout = seconds(value)?,
            "enabled" => self.enabled = value.as_bool().ok_or("expected true or false")?,
            _ => {
                let nearest = crate::names::nearest(key, SERVER_KEYS).unwrap_or_default();
                return Err(format!("there is no such key; did you mean {nearest}?"));
            }
        }
        Ok(())
    }

    /// Call it once all keys are set.
    pub fn check(&self) -> Result<(), &'static str> {
        match (&self.command, &self.url) {
            (Some(_), Some(_)) => Err("it has both a command and a url; remove one"),
            (None, None) if self.enabled => Err("it needs a command to run, or a url"),
            _ => Ok(()),
        }
    }
}

fn text(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err("expected text in quotes".into()),
    }
}

fn texts_by_name(value: &Value) -> Result<BTreeMap<String, String>, String> {
    let entries = value.as_object().ok_or("expected names, each with its text")?;
    let given = entries.iter().filter(|(_, value)| !value.is_null());
    given.map(|(name, value)| Ok((name.clone(), text(value)?))).collect()
}

/// It may be in quotes.
pub(super) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn seconds(value: &Value) -> Result<Duration, String> {
    let seconds = number(value).filter(|&seconds| seconds > 0.0);
    let seconds = seconds.ok_or("expected a number of seconds above 0")?;
    Ok(Duration::from_secs_f64(seconds.min(LONGEST_TIMEOUT_SECS)))
}

/// Expands a leading `~`, and `${NAME}`, `${env:NAME}` and `${NAME:-default}` from the environment.
pub(super) fn expand(text: &str) -> Result<String> {
    let home = || std::env::home_dir().map(|home| home.display().to_string());
    let (mut expanded, mut rest) = match (text.strip_prefix('~'), home()) {
        (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with('/') => (home, rest),
        _ => (String::new(), text),
    };
    while let Some((before, after)) = rest.split_once("${")
        && let Some((variable, after)) = after.split_once('}')
    {
        let (name, default) = variable.split_once(":-").unzip();
        let name = name.unwrap_or(variable);
        let value = match name.strip_prefix("env:").unwrap_or(name) {
            "userHome" => home(),
            "workspaceFolder" => Some(std::env::current_dir()?.display().to_string()),
            name => std::env::var(name).ok(),
        };
        let value = value.or(default.map(String::from));
        expanded += before;
        expanded += &value.with_context(|| format!("${{{name}}} is not set; export it first"))?;
        rest = after;
    }
    Ok(expanded + rest)
}
