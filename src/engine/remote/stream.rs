//! The answer to one request, read a piece at a time.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow, bail, ensure};
use reqwest::Response;
use serde_json::Value;

use super::calls::Calls;
use super::chunk::{Chunk, Piece, TokenCounts};
use super::client::{Client, GiveWay};
use super::lines::{DONE, Lines};
use super::markers::before_end_of_turn;
use crate::chat::ToolCall;

/// Processing a long prompt, or waiting in the server's queue, may take this many stall timeouts.
pub const FIRST_TOKEN_PATIENCE: u32 = 5;
/// More of a refusal than an error quotes.
const KEPT_BYTES: usize = 4096;

pub enum Item {
    Piece(Piece),
    Progress {
        done: usize,
        total: usize,
    },
    /// Content of this kind, which is not text.
    Unreadable(String),
    /// `ran_out` if a length ended it, and not the model.
    End {
        ran_out: bool,
        calls: Vec<ToolCall>,
    },
}

pub struct Stream {
    client: Arc<Client>,
    response: Response,
    not_applied: Vec<&'static str>,
    lines: Lines,
    /// A failure waits here behind the text that came before it.
    ready: VecDeque<Result<Item>>,
    /// Events that had some of the reply.
    contents: usize,
    tokens: usize,
    counts: TokenCounts,
    finish_reason: Option<String>,
    refusal: String,
    calls: Calls,
    unreadable: BTreeSet<String>,
}

impl Stream {
    pub fn new(client: Arc<Client>, response: Response, not_applied: Vec<&'static str>) -> Self {
        Self {
            client,
            response,
            not_applied,
            lines: Lines::default(),
            ready: VecDeque::new(),
            contents: 0,
            tokens: 0,
            counts: TokenCounts::default(),
            finish_reason: None,
            refusal: String::new(),
            calls: Calls::default(),
            unreadable: BTreeSet::new(),
        }
    }

    /// The settings that the request went without.
    pub fn not_applied(&self) -> &[&'static str] {
        &self.not_applied
    }

    /// Pieces handed out, or the server's own count once that has come.
    pub fn tokens(&self) -> usize {
        self.tokens
    }

    pub fn counts(&self) -> TokenCounts {
        self.counts
    }

    /// Nothing is lost if this is interrupted.
    pub fn next(&mut self, give_way: &mut GiveWay) -> Result<Item> {
        // Keep-alive comments and empty events do not move this: a stalled server sends them too.
        let mut last_content = Instant::now();
        loop {
            if let Some(item) = self.next_ready() {
                self.tokens = match item {
                    Ok(Item::Piece(_)) => self.tokens + 1,
                    Ok(Item::End { .. }) => self.tokens.max(self.counts.completion.unwrap_or(0)),
                    _ => self.tokens,
                };
                return item;
            }
            let contents = self.contents;
            let stalls = if contents == 0 { FIRST_TOKEN_PATIENCE } else { 1 };
            let deadline = last_content + self.client.server().stall_timeout * stalls;
            match self.client.wait(self.response.chunk(), deadline, give_way) {
                Ok(Some(bytes)) => self.take(Some(&bytes)),
                // Only the token counts are missing.
                _ if self.finish_reason.is_some() => self.end(),
                Ok(None) => {
                    self.take(None);
                    let server = self.client.server();
                    let cut_off = anyhow!("{server} broke off before the reply's end; try again");
                    match self.finish_reason {
                        Some(_) => self.end(),
                        None => self.ready.push_back(Err(cut_off)),
                    }
                }
                Err(error) => return Err(error),
            }
            if self.contents > contents {
                last_content = Instant::now();
            }
        }
    }

    /// A server that does not know its model's end of turn sends that token last.
    /// Anywhere else it is text, so it waits for what follows.
    fn next_ready(&mut self) -> Option<Result<Item>> {
        let mut items = self.ready.iter_mut();
        if let Ok(Item::Piece(piece)) = items.next()?
            && let Some(length) = before_end_of_turn(&piece.text)
            && matches!(items.next()?, Ok(Item::End { ran_out: false, .. }))
        {
            piece.text.truncate(length);
            if length == 0 {
                self.ready.pop_front();
            }
        }
        self.ready.pop_front()
    }

    /// `None` is the end of the body.
    fn take(&mut self, bytes: Option<&[u8]>) {
        let mut lines = std::mem::take(&mut self.lines);
        let read = match bytes {
            Some(bytes) => lines.push(bytes, |data| self.read(data)),
            None => lines.finish(|data| self.read(data)),
        };
        self.ready.extend(read.err().map(Err));
        self.lines = lines;
    }

    fn read(&mut self, data: &str) -> Result<()> {
        let server = self.client.server();
        if data == DONE {
            self.end();
            return Ok(());
        }
        let Ok(json) = serde_json::from_str::<Value>(data) else {
            bail!("{server} sent a broken event; try again");
        };
        ensure!(
            json["error"].is_null() && json["object"] != "error",
            "{server} failed during the reply ({}); try again",
            self.client.quote(&json).unwrap_or_else(|| "it gave no reason".into())
        );
        let mut chunk = Chunk::read(&json, "delta");
        // After deltas, a whole message only repeats them.
        if self.contents == 0 && !chunk.has_content() {
            chunk = Chunk::read(&json, "message");
        }
        self.contents += usize::from(chunk.has_content() || chunk.is_scored);
        self.counts = chunk.counts.or(self.counts);
        self.finish_reason = chunk.finish_reason.or(self.finish_reason.take());
        let room = chunk.refusal.floor_char_boundary(KEPT_BYTES - self.refusal.len());
        self.refusal.push_str(&chunk.refusal[..room]);
        chunk.tool_calls.into_iter().try_for_each(|delta| self.calls.add(delta))?;
        self.ready.extend(chunk.progress.map(|(done, total)| Ok(Item::Progress { done, total })));
        self.ready.extend(chunk.pieces.into_iter().map(|piece| Ok(Item::Piece(piece))));
        for kind in chunk.unreadable {
            if self.unreadable.insert(kind.clone()) {
                self.ready.push_back(Ok(Item::Unreadable(server.excerpt(&kind))));
            }
        }
        if let Some(reason) = self.finish_reason.as_deref().filter(|reason| is_failure(reason)) {
            bail!("{server} ended the reply early ({reason}); try again");
        }
        Ok(())
    }

    fn end(&mut self) {
        let (server, reason) = (self.client.server(), self.finish_reason.as_deref());
        let calls = self.calls.take();
        self.ready.push_back(if !self.refusal.is_empty() {
            let words = server.excerpt(&self.refusal);
            Err(anyhow!("the model sent a refusal ({words}); reword the message"))
        } else if calls.is_empty() && matches!(reason, Some("tool_calls" | "function_call")) {
            Err(anyhow!("{server} ended the reply for a tool call, but sent none; try again"))
        } else {
            Ok(Item::End { ran_out: matches!(reason, Some("length" | "model_length")), calls })
        });
    }
}

fn is_failure(finish_reason: &str) -> bool {
    matches!(
        finish_reason,
        "abort" | "error" | "content_filter" | "refusal" | "insufficient_system_resource"
    )
}
