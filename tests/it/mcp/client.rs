//! Servers, permissions and one reply's calls.

use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use nkeep::app::{Answer, Calls, Next};
use nkeep::chat::{Content, MessageId, Part, ToolCall};
use nkeep::tools::{Permissions, ServerConfig, ServerState, ToolEvent, Toolbox};
use tempfile::TempDir;

use super::server;
use crate::support::binary::wait_until;

struct Rig {
    toolbox: Toolbox,
    permissions: Permissions,
    events: Receiver<ToolEvent>,
    notices: Vec<String>,
}

impl Rig {
    fn new(servers: &[ServerConfig], allowed: &[&str]) -> Self {
        let (sender, events) = channel();
        let allowed = Vec::from_iter(allowed.iter().map(|rule| rule.to_string()));
        let toolbox = Toolbox::start(servers, &allowed, move |event| drop(sender.send(event)));
        let mut rig =
            Self { toolbox, permissions: Permissions::default(), events, notices: Vec::new() };
        while rig.toolbox.is_starting() {
            rig.step(None);
        }
        rig
    }

    fn step(&mut self, calls: Option<&mut Calls>) {
        match self.events.recv_timeout(Duration::from_secs(60)).unwrap() {
            ToolEvent::Server(event) => self.notices.extend(self.toolbox.handle(event)),
            ToolEvent::Result(id, output) => assert!(calls.unwrap().on_result(id, output)),
        }
    }

    /// Until they are done, or one needs an answer.
    fn drive(&mut self, calls: &mut Calls) {
        calls.advance(&self.toolbox, &self.permissions, true);
        while calls.running().is_some() {
            self.step(Some(calls));
            calls.advance(&self.toolbox, &self.permissions, true);
        }
    }

    fn run(&mut self, written: &[&str]) -> Vec<String> {
        let mut calls = calls(written);
        self.drive(&mut calls);
        assert!(calls.is_done());
        results(&calls.finish().0)
    }

    fn offered(&self) -> Vec<String> {
        self.toolbox.specs(&self.permissions).iter().map(|spec| spec.name.clone()).collect()
    }
}

/// Each is a name, and after a space its arguments.
fn tool_calls(written: &[&str]) -> Vec<ToolCall> {
    let call = |(id, call): (usize, &&str)| {
        let (name, arguments) = call.split_once(' ').unwrap_or((call, ""));
        ToolCall { id: id.to_string(), name: name.into(), arguments: arguments.into() }
    };
    written.iter().enumerate().map(call).collect()
}

fn calls(written: &[&str]) -> Calls {
    Calls::new(MessageId(1), tool_calls(written), 5, false)
}

/// An error starts with `!`.
fn results(content: &Content) -> Vec<String> {
    let text = |part| match part {
        Part::ToolResult(result, text) => {
            format!("{}{text}", if result.is_error { "!" } else { "" })
        }
        _ => "image".into(),
    };
    content.parts().map(text).collect()
}

fn one_server(allowed: &[&str]) -> (Rig, TempDir) {
    let folder = TempDir::new().unwrap();
    (Rig::new(&[server::config("kit", folder.path())], allowed), folder)
}

const ADD: &str = r#"add {"a":1,"b":2}"#;

#[test]
fn nothing_runs_without_leave() {
    let (mut rig, folder) = one_server(&["kit/fail"]);
    let mut calls = calls(&[ADD, ADD, ADD, "fail", ADD, ADD, "env"]);
    let edit = || Answer::Edited(r#"{"a": 5, "b": 2}"#.into());
    for (index, ran, answer) in
        [(0, 0, Answer::Deny), (1, 0, Answer::Once), (2, 1, edit()), (4, 3, Answer::Session)]
    {
        rig.drive(&mut calls);
        let approval = calls.approval().unwrap();
        assert_eq!((approval.index, approval.arguments), (index, "{\n  \"a\": 1,\n  \"b\": 2\n}"));
        assert_eq!(server::calls(folder.path()).len(), ran);
        assert!(calls.answer(Answer::Edited("[1]".into()), &mut rig.permissions).is_err());
        calls.answer(answer, &mut rig.permissions).unwrap();
    }
    rig.drive(&mut calls);
    assert_eq!(calls.approval().unwrap().tool.path(), "kit/env");
    calls.stop();
    let (content, next) = calls.finish();
    let expected = [
        "!Not run: the user denied this call.",
        "3",
        "[The user changed the arguments to {\"a\":5,\"b\":2}]\n7",
        "!no luck",
        "3",
        "3",
        "!Not run: the user stopped the reply.",
    ];
    assert_eq!((results(&content), next), (expected.map(String::from).into(), Next::Stopped));
    assert_eq!(server::calls(folder.path()).len(), 5);
}

#[test]
fn a_call_that_cannot_run_reaches_no_server() {
    let (mut rig, folder) = one_server(&["kit"]);
    rig.permissions.switch("kit/fail", false);
    let refused = rig.run(&["subtract", "add {", "add 3", "fail"]);
    assert!(refused.iter().all(|result| result.starts_with("!Not run")), "{refused:?}");

    let mut past_the_limit = Calls::new(MessageId(1), tool_calls(&[ADD]), 0, false);
    rig.drive(&mut past_the_limit);
    assert_eq!(past_the_limit.finish().1, Next::RoundLimit);
    assert!(server::calls(folder.path()).is_empty());
    assert_eq!(rig.run(&["add {}"]), ["!not a number"]);
}

#[test]
fn clashing_names_get_their_servers_and_keep_their_own_leave() {
    let folder = TempDir::new().unwrap();
    let [mut first, mut second] = ["kit", "kit 2"].map(|name| server::config(name, folder.path()));
    server::only(&mut first, "add,grow");
    server::only(&mut second, "add");
    let mut rig = Rig::new(&[first, second], &["kit", "kit 2/ad"]);
    assert_eq!(rig.offered(), ["kit__add", "grow", "kit_2__add"]);
    assert!(matches!(&rig.notices[..], [only] if only.contains("did you mean kit 2/add?")));

    assert_eq!(rig.run(&[&format!("kit__{ADD}"), "grow"]), ["3", r#"{"grown":true}"#]);
    assert_eq!(rig.offered(), ["kit__add", "grow", "grown", "kit_2__add"]);
    let mut other = calls(&[&format!("kit_2__{ADD}")]);
    rig.drive(&mut other);
    assert_eq!(other.approval().unwrap().tool.server, "kit 2");

    rig.permissions.switch("*", false);
    rig.permissions.switch("kit/grow", true);
    assert_eq!(rig.offered(), ["grow"]);
}

#[test]
fn a_stop_and_a_time_out_cancel_the_call_at_the_server() {
    let (mut rig, folder) = one_server(&["kit"]);
    let mut hanging = calls(&["hang", ADD]);
    hanging.advance(&rig.toolbox, &rig.permissions, false);
    wait_until(|| server::calls(folder.path()) == ["hang {}"]);
    hanging.stop();
    wait_until(|| server::calls(folder.path()) == ["hang {}", "cancelled"]);
    assert!(results(&hanging.finish().0)[0].contains("may have taken effect"));
    assert_eq!(rig.run(&[ADD]), ["3"]);

    let mut hasty = server::config("kit", folder.path());
    hasty.timeout = Duration::from_millis(50);
    assert!(Rig::new(&[hasty], &["kit"]).run(&["hang"])[0].contains("timed out after 50ms"));
}

#[test]
fn a_server_that_dies_says_why_and_comes_back() {
    let (mut rig, _folder) = one_server(&["kit"]);
    assert_eq!(rig.run(&["die", ADD]), ["!The tool's server stopped during the call.", "3"]);
    assert!(matches!(&rig.notices[..], [only] if only.contains("out of cheese")));
    assert_eq!(rig.toolbox.servers()[0].state, ServerState::Ready);
}

#[cfg(unix)]
#[test]
fn a_server_that_does_not_start_is_explained() {
    let shell = |name: &str, script: &str| ServerConfig {
        command: Some("sh".into()),
        args: vec!["-c".into(), script.into()],
        ..ServerConfig::new(name)
    };
    let missing =
        ServerConfig { command: Some("no such program".into()), ..ServerConfig::new("a") };
    let crashing = shell("b", "printf 'Error: no key\n    at main.js:1\n' >&2; exit 7");
    let mute = ServerConfig { start_timeout: Duration::from_millis(50), ..shell("c", "sleep 600") };
    let unset = shell("d", "${NKEEP_TEST_UNSET}");
    let rig = Rig::new(&[missing, crashing, mute, unset], &[]);
    let causes =
        ["cannot run no such program", "ends: Error: no key", "start-timeout", "is not set"];
    for (server, cause) in rig.toolbox.servers().iter().zip(causes) {
        assert!(
            matches!(&server.state, ServerState::Failed(why) if why.contains(cause)),
            "{server:?}"
        );
    }
    assert_eq!(rig.notices.len(), 4);
}

#[test]
fn every_kind_of_result_is_given_or_named() {
    let (mut rig, _folder) = one_server(&["kit"]);
    let text = "[Left out: audio, 3 bytes of audio/wav]\n[note://a]\nfirst note\n\
                [second note](note://b)";
    let mut seen = Calls::new(MessageId(1), tool_calls(&["media"]), 5, true);
    rig.drive(&mut seen);
    assert_eq!(results(&seen.finish().0), [text, "image"]);
    assert!(rig.run(&["media"])[0].ends_with("an image/png, as this model cannot see]"));

    let sizes = rig.run(&[r#"big {"lines":20000}"#, r#"big {"lines":400000}"#, ADD]);
    assert_eq!(sizes[0].lines().count(), 20_000);
    assert_eq!(
        sizes[1..],
        ["!The result is over the limit of 16 MiB. Ask for a smaller part.", "3"]
    );
}

#[test]
fn a_call_over_http_fails_soon_after_its_server_dies() {
    let folder = TempDir::new().unwrap();
    let (url, web) = server::http(folder.path());
    let mut config = ServerConfig { url: Some(url), ..ServerConfig::new("web") };
    config.headers.insert("Authorization".into(), "Bearer sesame".into());
    let (mut rig, mut hanging) = (Rig::new(&[config], &["web"]), calls(&["hang", ADD]));
    hanging.advance(&rig.toolbox, &rig.permissions, false);
    wait_until(|| server::calls(folder.path()) == ["hang {}"]);
    drop(web);
    rig.drive(&mut hanging);
    let results = results(&hanging.finish().0);
    assert_eq!(results[0], "!The tool's server stopped during the call.");
    assert!(results[1].starts_with('!'));
}

#[test]
fn a_server_over_http_gets_its_headers_and_its_url_stays_secret() {
    let folder = TempDir::new().unwrap();
    let (url, _running) = server::http(folder.path());
    let url = Some(url + "?key=secret");
    let keyless = ServerConfig { url, ..ServerConfig::new("keyless") };
    let mut web = ServerConfig { name: "web".into(), ..keyless.clone() };
    web.headers.insert("Authorization".into(), "Bearer ${NKEEP_TEST_UNSET:-sesame}".into());
    let mut rig = Rig::new(&[keyless, web], &["web"]);
    assert_eq!(rig.run(&[ADD]), ["3"]);
    let [notice] = &rig.notices[..] else { panic!("{:?}", rig.notices) };
    assert!(notice.contains("asks for a key") && !notice.contains("secret"), "{notice}");
}

#[cfg(unix)]
#[test]
fn a_result_that_is_cut_inside_a_character_still_arrives() {
    let script = r#"while read -r line; do
        case $line in
            *'"initialize"'*) result='"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"a","version":"1"}';;
            *tools/list*) result='"tools":[{"name":"cut","inputSchema":{"type":"object"}}]';;
            *tools/call*) result='"content":[{"type":"text","text":"a\\ud83d b\351"}]';;
            *) continue;;
        esac
        id=${line#*'"id":'}
        printf '{"jsonrpc":"2.0","id":%s,"result":{'"$result"'}}\n' "${id%%[,\}]*}"
    done"#;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script).unwrap();
    let (command, args) = (Some("sh".into()), vec![file.path().display().to_string()]);
    let mut rig = Rig::new(&[ServerConfig { command, args, ..ServerConfig::new("kit") }], &["kit"]);
    assert_eq!(rig.run(&["cut {}"]), ["a\u{fffd} b\u{fffd}"]);
}
