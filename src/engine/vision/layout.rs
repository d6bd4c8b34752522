//! What an image takes of the window, found from its size alone.

use std::rc::Rc;

use anyhow::{Result, ensure};

use crate::chat::Image;
use crate::engine::cells::{self, PieceKey};
use crate::engine::llama::projector::{Chunk, Piece, Projector};
use crate::engine::llama::setup::ContextSetup;
use crate::picture;
use crate::sampling::TokenId;

/// An image is scaled down to this share of the window, so that there is room to talk about it.
const SHARE: usize = 3;
/// A projector that cuts tiles takes fewer only at certain sizes, and some never do.
const MOST_TRIES: usize = 6;

pub struct Layout {
    /// In pixels, as the projector gets it.
    pub size: (u32, u32),
    pub tokens: Vec<TokenId>,
    pub pieces: Vec<(PieceKey, Rc<Piece>)>,
}

impl Layout {
    /// `fingerprint` stands for the projector and its settings.
    pub fn new(
        image: &Image,
        projector: &Projector,
        fingerprint: u128,
        setup: &ContextSetup,
    ) -> Result<Self> {
        let at = |size| Self::at(size, image, projector, fingerprint);
        let mut best = at(picture::dimensions(image.bytes())?)?;
        let (mut size, mut tokens) = (best.size, best.tokens.len());
        let wanted = setup.window / SHARE;
        for _ in 0..MOST_TRIES {
            if tokens <= wanted {
                break;
            }
            // A projector scales a large photo down by itself, so this can take several steps.
            size = picture::scaled(size, (wanted as f64 / tokens as f64).sqrt().min(0.9));
            let smaller = at(size)?;
            tokens = smaller.tokens.len();
            if tokens < best.tokens.len() {
                best = smaller;
            }
        }
        ensure!(
            best.tokens.len() < setup.window,
            "it takes {} tokens, and the window holds {}; raise --ctx-size or /ctx-size, or set \
             --image-max-tokens",
            best.tokens.len(),
            setup.window
        );
        let whole = best.pieces.iter().filter(|(_, piece)| !piece.is_causal());
        let needed = whole.map(|(_, piece)| piece.cells()).max().unwrap_or(0);
        ensure!(
            needed <= setup.largest_batch,
            "the model reads its {needed} tokens in one batch; raise --ctx-size and --batch-size"
        );
        Ok(best)
    }

    fn at(
        size: (u32, u32),
        image: &Image,
        projector: &Projector,
        fingerprint: u128,
    ) -> Result<Self> {
        let mut layout = Self { size, tokens: Vec::new(), pieces: Vec::new() };
        for chunk in projector.cut(size, None)? {
            match chunk {
                Chunk::Markers(markers) => layout.tokens.extend(markers),
                Chunk::Piece(piece) => {
                    let (start, index) = (layout.tokens.len(), layout.pieces.len());
                    let content = format!("{} {fingerprint} {size:?} {index}", image.digest());
                    let ids = cells::of_piece(content.as_bytes(), piece.cells(), piece.positions());
                    layout.tokens.extend(ids);
                    layout.pieces.push((PieceKey::of(&layout.tokens[start..]), Rc::new(piece)));
                }
            }
        }
        Ok(layout)
    }
}
