//! The answer to one request, read a piece at a time.

use std::collections::VecDeque;
use std::time::Instant;

use anyhow::{Result, anyhow, bail, ensure};
use reqwest::Response;
use serde_json::Value;

use super::chunk::{Chunk, Piece};
use super::client::{Client, Watch};
use super::lines::Lines;

/// Reading a long prompt, or waiting in the server's queue, may take this many stall timeouts.
pub const FIRST_TOKEN_PATIENCE: u32 = 5;

pub enum Item {
    Piece(Piece),
    Progress {
        done: usize,
        total: usize,
    },
    /// `ran_out` if a length ended it, and not the model.
    End {
        ran_out: bool,
    },
}

pub struct Stream {
    response: Response,
    lines: Lines,
    /// A failure waits here behind the text that came before it.
    ready: VecDeque<Result<Item>>,
    finish_reason: Option<String>,
    last_heard: Instant,
    /// Pieces handed out, or the server's own count once that has come.
    pub tokens: usize,
    pub prompt_tokens: Option<usize>,
    pub cached_tokens: usize,
    completion_tokens: usize,
}

impl Stream {
    pub fn new(response: Response) -> Self {
        Self {
            response,
            lines: Lines::default(),
            ready: VecDeque::new(),
            finish_reason: None,
            last_heard: Instant::now(),
            tokens: 0,
            prompt_tokens: None,
            cached_tokens: 0,
            completion_tokens: 0,
        }
    }

    /// Keeps a pause from counting as a stall.
    pub fn wake(&mut self) {
        self.last_heard = Instant::now();
    }

    /// Nothing is lost if this is interrupted.
    pub fn next(&mut self, client: &Client, watch: &mut Watch) -> Result<Item> {
        loop {
            if let Some(item) = self.ready.pop_front() {
                match item {
                    Ok(Item::Piece(_)) => self.tokens += 1,
                    Ok(Item::End { .. }) => self.tokens = self.tokens.max(self.completion_tokens),
                    _ => {}
                }
                return item;
            }
            let stalls = if self.tokens == 0 { FIRST_TOKEN_PATIENCE } else { 1 };
            let deadline = self.last_heard + client.server.stall_timeout * stalls;
            match client.wait(self.response.chunk(), deadline, watch) {
                Ok(Some(bytes)) => self.take(&bytes, client),
                // Only the token counts are missing.
                _ if self.finish_reason.is_some() => self.end(),
                Ok(None) => {
                    self.take(b"\n", client);
                    let cut_off =
                        anyhow!("{} broke off before the reply's end; try again", client.server);
                    match self.finish_reason {
                        Some(_) => self.end(),
                        None => self.ready.push_back(Err(cut_off)),
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn take(&mut self, bytes: &[u8], client: &Client) {
        self.wake();
        let mut lines = std::mem::take(&mut self.lines);
        if let Err(error) = lines.push(bytes, |data| self.read(data, client)) {
            self.ready.push_back(Err(error));
        }
        self.lines = lines;
    }

    fn read(&mut self, data: &str, client: &Client) -> Result<()> {
        let server = &client.server;
        if data == "[DONE]" {
            self.end();
            return Ok(());
        }
        let Ok(json) = serde_json::from_str::<Value>(data) else {
            bail!("{server} sent a broken event; try again");
        };
        ensure!(
            json["error"].is_null() && json["object"] != "error",
            "{server} failed during the reply ({}); try again",
            client.quote(&json).unwrap_or_else(|| "it gave no reason".into())
        );
        let chunk = Chunk::read(&json);
        self.prompt_tokens = chunk.prompt_tokens.filter(|&n| n > 0).or(self.prompt_tokens);
        self.cached_tokens = chunk.cached_tokens.unwrap_or(self.cached_tokens);
        self.completion_tokens = chunk.completion_tokens.unwrap_or(self.completion_tokens);
        self.ready.extend(chunk.progress.map(|(done, total)| Ok(Item::Progress { done, total })));
        self.ready.extend(chunk.pieces.into_iter().map(|piece| Ok(Item::Piece(piece))));
        if let Some(reason @ ("abort" | "error" | "content_filter")) =
            chunk.finish_reason.as_deref()
        {
            bail!("{server} ended the reply early ({reason}); try again");
        }
        self.finish_reason = chunk.finish_reason.or(self.finish_reason.take());
        Ok(())
    }

    fn end(&mut self) {
        let ran_out = self.finish_reason.as_deref() == Some("length");
        self.ready.push_back(Ok(Item::End { ran_out }));
    }
}
