//! Adds a server's pieces to the reply as tokens.

use std::sync::Arc;

use super::chunk::Piece;
use super::estimate::Numbering;
use super::prompt::{END_THINK, THINK};
use crate::chat::Message;
use crate::engine::output::Output;
use crate::engine::{Event, TurnEvent, TurnId};
use crate::sampling::{ALTERNATIVES, Odds};

pub struct Writer {
    pub output: Output,
    emit: Arc<dyn Fn(Event) + Send + Sync>,
    id: TurnId,
    /// The reply's `pieces`, as the front end has them.
    pieces: Numbering,
    /// The server is sending reasoning apart from the answer, so the markers are nkeep's to add.
    pub marking: bool,
}

impl Writer {
    pub fn new(emit: Arc<dyn Fn(Event) + Send + Sync>, id: TurnId, reply: &Message) -> Self {
        let output = Output::new(emit.clone(), id, std::time::Instant::now(), reply.text.len());
        let pieces = Numbering::of(reply.reply.as_ref().map_or(&[], |reply| &reply.pieces));
        Self { output, emit, id, pieces, marking: false }
    }

    pub fn emit(&self, event: TurnEvent) {
        (self.emit)(Event::Turn(self.id, event));
    }

    /// Returns whether the piece completed a stop string.
    pub fn write(
        &mut self,
        piece: &Piece,
        stops: &[String],
        reply: &mut Message,
        used: usize,
    ) -> bool {
        if piece.reasoning && !self.marking && reply.text.trim_start().is_empty() {
            self.marking = true;
            self.mark(format!("{THINK}\n"), reply, used);
        } else if !piece.reasoning && self.marking {
            self.close_reasoning(reply, used);
        }
        self.push(piece, stops, reply, used)
    }

    pub fn close_reasoning(&mut self, reply: &mut Message, used: usize) {
        self.marking = false;
        self.mark(format!("{END_THINK}\n\n"), reply, used);
    }

    fn mark(&mut self, text: String, reply: &mut Message, used: usize) {
        self.push(&Piece { text, p: Some(1.0), ..Piece::default() }, &[], reply, used);
    }

    fn push(&mut self, piece: &Piece, stops: &[String], reply: &mut Message, used: usize) -> bool {
        let known = self.pieces.texts.len();
        let odds = Odds { id: self.pieces.number(&piece.text), p: piece.p.unwrap_or(0.0) };
        let mut alternatives = [Odds::default(); ALTERNATIVES];
        for (place, (text, p)) in alternatives.iter_mut().zip(&piece.alternatives) {
            *place = Odds { id: self.pieces.number(text), p: *p };
        }
        if self.pieces.texts.len() > known {
            self.emit(TurnEvent::Pieces(self.pieces.texts[known..].to_vec()));
        }
        self.output.push((odds, alternatives), piece.text.as_bytes(), stops, reply, used)
    }
}
