//! A server's process, which ends with nkeep however nkeep ends.

use std::ffi::OsStr;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::config::{ServerConfig, expand};

/// A server gets a variable with such a word in its name only through its own `env`, since a tool
/// may show its environment to the model.
const SECRETS: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIAL"];
/// These are the ends of harmless words too, so they count only whole.
const SHORT_SECRETS: [&str; 5] = ["PAT", "PASS", "PASSPHRASE", "PWD", "DSN"];
/// How long a server gets after its stdin is closed, and again after SIGTERM.
const GRACE: Duration = Duration::from_millis(120);
const TAIL_BYTES: usize = 4096;
const TAIL_LINES: usize = 3;
const TAIL_LINE_CHARS: usize = 200;

/// Leads the server's process group, and so reaches the children of a launcher such as npx. One
/// line on its stdin sends SIGTERM and a second SIGKILL. The end of its stdin does both, which
/// works even when nkeep is killed.
#[cfg(unix)]
const WATCHDOG: &str = "trap '' HUP INT TERM TSTP TTIN TTOU
read -r line; kill -s TERM 0; read -r line || sleep 0.5; kill -s KILL 0";

pub struct Process {
    child: Child,
    watchdog: Option<Child>,
    /// The end of what it wrote to stderr.
    tail: Arc<Mutex<Vec<u8>>>,
    tail_reader: JoinHandle<()>,
}

impl Process {
    pub fn spawn(program: &str, config: &ServerConfig) -> Result<(Self, ChildStdout, ChildStdin)> {
        let program = expand(program)?;
        // Only this finds `npx.cmd` for `npx`.
        #[cfg(windows)]
        let mut command = rmcp::transport::which_command(&program)?;
        #[cfg(not(windows))]
        let mut command = Command::new(&program);
        for (name, _) in std::env::vars_os().filter(|(name, value)| is_secret(name, value)) {
            command.env_remove(name);
        }
        for arg in &config.args {
            command.arg(expand(arg)?);
        }
        for (name, value) in &config.env {
            command.env(name, expand(value)?);
        }
        if let Some(folder) = config.cwd.as_deref().map(expand).transpose()? {
            ensure!(std::path::Path::new(&folder).is_dir(), "its cwd, {folder}, is no folder");
            command.current_dir(folder);
        }
        let watchdog = watch(&mut command).context("cannot run /bin/sh")?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(watchdog.is_none()).spawn().with_context(|| {
            format!("cannot run {program} (a program's name or path; its arguments go in args)")
        })?;
        let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
        let ((stdout, stdin), stderr) = pipes.context("it has no pipes")?;
        let tail = Arc::default();
        let tail_reader = tokio::spawn(keep_tail(stderr, Arc::clone(&tail)));
        Ok((Self { child, watchdog, tail, tail_reader }, stdout, stdin))
    }

    /// Call it once the server's stdin is closed. It says how the server ended, if by itself, and
    /// what it last wrote to stderr.
    pub async fn end(mut self) -> Vec<String> {
        let status = timeout(GRACE, self.child.wait()).await;
        // Waiting for a child closes its stdin, so the watchdog's is taken first.
        if let Some(mut signals) = self.watchdog.as_mut().and_then(|dog| dog.stdin.take()) {
            signals.write_all(b"\n").await.ok();
            timeout(GRACE, &mut self.tail_reader).await.ok();
            signals.write_all(b"\n").await.ok();
        }
        for child in self.watchdog.iter_mut().chain([&mut self.child]) {
            timeout(GRACE / 4, child.wait()).await.ok();
        }
        let status = status.ok().and_then(Result::ok).map(|status| status.to_string());
        let tail = self.tail.lock().unwrap_or_else(PoisonError::into_inner);
        status.into_iter().chain(last_words(&String::from_utf8_lossy(&tail))).collect()
    }
}

fn is_secret(variable: &OsStr, value: &OsStr) -> bool {
    let name = variable.to_string_lossy().to_uppercase();
    let is_telling = |word: &str| {
        SHORT_SECRETS.contains(&word)
            || SECRETS.iter().any(|secret| word.trim_end_matches('S').ends_with(secret))
    };
    let url = reqwest::Url::parse(&value.to_string_lossy());
    // Without its proxy, a launcher such as npx could not fetch the server.
    let is_login = url.is_ok_and(|url| url.password().is_some()) && !name.ends_with("_PROXY");
    is_login || (name != "PWD" && name.split('_').any(is_telling))
}

#[cfg(unix)]
fn watch(server: &mut Command) -> std::io::Result<Option<Child>> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", WATCHDOG]).env_clear().env("PATH", "/usr/bin:/bin").current_dir("/");
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let watchdog = command.process_group(0).spawn()?;
    server.process_group(watchdog.id().unwrap_or_default() as i32);
    Ok(Some(watchdog))
}

#[cfg(not(unix))]
fn watch(_: &mut Command) -> std::io::Result<Option<Child>> {
    Ok(None)
}

async fn keep_tail(mut stderr: ChildStderr, tail: Arc<Mutex<Vec<u8>>>) {
    let mut buffer = vec![0; TAIL_BYTES];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
        tail.extend(&buffer[..count]);
        let excess = tail.len().saturating_sub(TAIL_BYTES);
        tail.drain(..excess);
    }
}

/// The last lines, without the indented ones of a stack trace.
fn last_words(stderr: &str) -> Option<String> {
    let says_something =
        |line: &&str| !line.starts_with([' ', '\t']) && line.contains(char::is_alphanumeric);
    let lines = stderr.lines().rev().filter(says_something).take(TAIL_LINES);
    let mut lines =
        Vec::from_iter(lines.map(|line| String::from_iter(line.chars().take(TAIL_LINE_CHARS))));
    lines.reverse();
    (!lines.is_empty()).then(|| format!("its stderr ends: {}", lines.join(" | ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_known_by_their_names_or_a_password_in_an_address() {
        let is_secret = |entry: &str| {
            let (name, value) = entry.split_once('=').unwrap_or((entry, ""));
            is_secret(name.as_ref(), value.as_ref())
        };
        let secret = ["api_keys", "GH_PAT", "MYSQL_PWD", "SMTP_PASS", "DB=postgres://a:b@db/c"];
        let plain = ["PATH", "PWD", "OLDPWD", "DB=postgres://db/c", "https_proxy=http://a:b@c"];
        assert_eq!((secret.map(is_secret), plain.map(is_secret)), ([true; 5], [false; 5]));
    }
}
