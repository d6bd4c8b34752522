//! Servers as people write them down.

use std::path::Path;
use std::time::Duration;

use nkeep::config::Config;
use nkeep::tools::parse_servers;

use crate::support::binary::Home;

#[test]
fn the_files_of_other_apps_are_read() {
    let text = r#"{
        // As an editor saves it: "é", }
        "inputs": [],
        "servers": {
            "files": {"type": "stdio", "command": "bin/files", "args": ["a//b,]", "\"/*", 8,],
                      "env": {"PORT": 80}, "cwd": null, "timeout": 90000, "autoApprove": ["read"]},
            "web": {"serverUrl": "http://localhost:1/mcp", /* later */ "disabled": true, "timeout": 5},
        },
    }"#;
    let [files, web] = &parse_servers(text, Path::new("home")).unwrap()[..] else { panic!() };
    assert_eq!(Path::new(files.command.as_ref().unwrap()), Path::new("home/bin/files"));
    assert_eq!(files.args, ["a//b,]", "\"/*", "8"]);
    assert_eq!((files.env["PORT"].as_str(), files.timeout), ("80", Duration::from_secs(90)));
    assert_eq!(web.url.as_deref(), Some("http://localhost:1/mcp"));
    assert_eq!((web.enabled, web.timeout), (false, Duration::from_secs(5)));
}

#[test]
fn a_json_file_replaces_the_config_files_server_of_that_name() {
    let home = Home::new();
    home.write("config.toml", "[mcp.a]\ncommand = 'old'\n[mcp.b]\nCommand = 'kept'\n");
    home.write("mcp.json", "\u{feff}{\"mcpServers\":\r\n{\"a\": {\"command\": \"new\"}}}\r\n");
    let mut config = Config::load(&home.path().join("config.toml")).unwrap();
    config.add_servers(&home.path().join("mcp.json")).unwrap();
    let commands = Vec::from_iter(config.mcp.iter().filter_map(|server| server.command.as_deref()));
    assert_eq!(commands, ["kept", "new"]);
}

#[test]
fn mistakes_are_named_before_anything_starts() {
    let home = Home::new();
    let ask = |flags: &[&str]| home.run(&[&["ask", "Hi"], flags].concat());
    for (text, cause) in [
        ("{\n\"mcpServers\": {]", "line 2"),
        ("{}", "names no servers"),
        (r#"{"mcpServers": {"a": {}}}"#, "the server a: it needs a command"),
        (r#"{"mcpServers": {"a": {"command": "x", "args": "-y"}}}"#, "args: expected a list"),
    ] {
        home.write("mcp.json", text);
        ask(&["--mcp-config", "mcp.json"]).assert_fails(1, cause);
    }
    ask(&["--allow-tool", "kit"]).assert_fails(2, "pass --mcp-config");
    home.write("config.toml", "[mcp.kit]\ncommand = 'x'\n");
    ask(&["--allow-tool", "kits/add"]).assert_fails(2, "SERVER/TOOL with kit");
    home.write("config.toml", "[mcp.kit]\ncommand = 'x'\narg = []\n");
    ask(&[]).assert_fails(1, "line 3: mcp.kit.arg: there is no such key; did you mean args?");
}
