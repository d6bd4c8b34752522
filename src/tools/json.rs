//! The `{"mcpServers": {…}}` file of other apps.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::config::{SERVER_KEYS, ServerConfig, number};
use crate::names::normal_key;

/// Some apps count `timeout` in seconds and others in milliseconds.
const LEAST_MILLISECONDS: f64 = 1000.0;

/// Keys that only other apps know are skipped. That includes their lists of tools that run
/// without asking: only `--allow-tool` names those. Relative paths start at `folder`.
pub fn parse_servers(text: &str, folder: &Path) -> Result<Vec<ServerConfig>> {
    let root: Value = serde_json::from_slice(&strict_json(text)).context("it is not JSON")?;
    let servers = ["/mcpServers", "/servers", "/mcp/servers", "/mcp_servers"];
    let servers = servers.iter().find_map(|place| root.pointer(place)?.as_object());
    let servers = servers
        .context(r#"it names no servers; expected {"mcpServers": {"NAME": {"command": …}}}"#)?;
    let read = |(name, keys): (&String, &Value)| {
        server(name, keys, folder).with_context(|| format!("the server {name}"))
    };
    servers.iter().map(read).collect()
}

fn server(name: &str, keys: &Value, folder: &Path) -> Result<ServerConfig> {
    let mut server = ServerConfig::new(name);
    let keys = keys.as_object().context(r#"expected {"command": …} or {"url": …}"#)?;
    for (typed, value) in keys.iter().filter(|(_, value)| !value.is_null()) {
        let key = normal_key(typed);
        let (key, value) = match (key.as_str(), number(value)) {
            ("serverurl" | "httpurl", _) => ("url", value.clone()),
            ("disabled", _) => ("enabled", value.as_bool().map(|off| !off).into()),
            ("timeout-ms", Some(number)) => ("timeout", (number / 1000.0).into()),
            ("timeout", Some(number @ LEAST_MILLISECONDS..)) => {
                ("timeout", (number / 1000.0).into())
            }
            (key, _) if SERVER_KEYS.contains(&key) => (key, value.clone()),
            _ => continue,
        };
        server.set(key, &value, folder).map_err(|why| anyhow!("{typed}: {why}"))?;
    }
    server.check().map_err(|why| anyhow!(why))?;
    Ok(server)
}

/// Blanks the comments and trailing commas that editors allow. Errors keep their line and column.
fn strict_json(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    let (mut at, mut in_string, mut last_comma) = (0, false, None);
    while at < bytes.len() {
        let comment = |close: &str| {
            text[at + 2..].find(close).map_or(text.len(), |end| at + 2 + end + close.len())
        };
        let comment_end = match (in_string, &bytes[at..]) {
            (false, [b'/', b'/', ..]) => comment("\n"),
            (false, [b'/', b'*', ..]) => comment("*/"),
            _ => at,
        };
        if comment_end > at {
            bytes[at..comment_end].iter_mut().filter(|b| **b != b'\n').for_each(|b| *b = b' ');
            at = comment_end;
            continue;
        }
        match bytes[at] {
            b'\\' if in_string => at += 1,
            b',' if !in_string => last_comma = Some(at),
            b'}' | b']' => last_comma.take().into_iter().for_each(|comma| bytes[comma] = b' '),
            byte if byte.is_ascii_whitespace() => {}
            byte => (in_string, last_comma) = (in_string ^ (byte == b'"'), None),
        }
        at += 1;
    }
    bytes
}
