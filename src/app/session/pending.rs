//! Stands in for `chat`'s summaries and readings until those land.
#![allow(dead_code, clippy::all)]

use crate::chat::{Conversation, Message, MessageId, Summary, Usage};

pub struct SummaryRequest {
    pub conversation: Conversation,
    pub covers: MessageId,
    pub limit: usize,
}

impl SummaryRequest {
    pub fn due(_: &Conversation, _: &Usage) -> Option<Self> {
        None
    }
    pub fn now(_: &Conversation, _: &Usage) -> Option<Self> {
        None
    }
}

pub fn written(_: &Message) -> Option<Summary> {
    None
}

pub struct Reading;

impl Reading {
    pub fn new(_: &Conversation, _: usize) -> Option<Self> {
        None
    }
    pub fn progress(&self) -> (usize, usize) {
        (0, 0)
    }
    pub fn next_part(&mut self) -> Option<(Conversation, usize)> {
        None
    }
    pub fn take_notes(&mut self, _: &Message) {}
    pub fn answer(&self) -> Conversation {
        Conversation::default()
    }
}
