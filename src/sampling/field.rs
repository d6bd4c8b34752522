//! The logits of the whole vocabulary, edited without copying them and searched without sorting.
//!
//! They are seen in blocks. Only a block with an edit is copied, and each block's peak tells
//! whether a search need look inside.

use std::cmp::Ordering;

use super::kernel::{self, BLOCK, Block};
use super::{SampleError, TokenId};

/// A token that can still be drawn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TokenLogit {
    pub logit: f32,
    pub id: TokenId,
}

impl TokenLogit {
    /// Likeliest first; ties go to the lower id.
    pub fn rank(&self, other: &Self) -> Ordering {
        other.logit.total_cmp(&self.logit).then(self.id.cmp(&other.id))
    }

    /// Its probability relative to that of the logit `top`.
    pub fn weight(&self, top: f32, temperature: f64) -> f64 {
        ((f64::from(self.logit) - f64::from(top)) / temperature).exp()
    }
}

/// Leaves them in no order.
pub fn keep_likeliest(pool: &mut Vec<TokenLogit>, count: usize) {
    if count < pool.len() {
        pool.select_nth_unstable_by(count, TokenLogit::rank);
        pool.truncate(count);
    }
}

/// A floor that only impossible tokens are below.
pub const NO_FLOOR: f64 = f32::MIN as f64;

#[derive(Default)]
pub struct Scratch {
    /// For each block, its index in `copies`, if it has one.
    slots: Vec<Option<u32>>,
    copies: Vec<Block>,
    peaks: Vec<f32>,
    ranked_peaks: Vec<f32>,
}

/// Logits that can still be edited.
pub struct EditedLogits<'a> {
    whole: &'a [Block],
    len: usize,
    scratch: &'a mut Scratch,
}

impl<'a> EditedLogits<'a> {
    pub fn new(logits: &'a [f32], scratch: &'a mut Scratch) -> Self {
        let (whole, last) = kernel::split(logits);
        scratch.slots.clear();
        scratch.slots.resize(whole.len(), None);
        scratch.slots.push(Some(0));
        scratch.copies.clear();
        scratch.copies.reserve(whole.len() + 1);
        scratch.copies.push(last);
        Self { whole, len: logits.len(), scratch }
    }

    fn block(&self, index: usize) -> &Block {
        match self.scratch.slots[index] {
            Some(slot) => &self.scratch.copies[slot as usize],
            None => &self.whole[index],
        }
    }

    fn blocks(&self) -> impl Iterator<Item = &Block> {
        (0..self.scratch.slots.len()).map(|index| self.block(index))
    }

    pub fn finish(self) -> Result<Field<'a>, SampleError> {
        let mut peaks = std::mem::take(&mut self.scratch.peaks);
        peaks.clear();
        peaks.extend(self.blocks().map(kernel::peak));
        let top = peaks.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        self.scratch.peaks = peaks;
        match top {
            f32::INFINITY => Err(SampleError::BrokenLogits),
            f32::NEG_INFINITY => Err(SampleError::NothingLeft),
            _ => Ok(Field { logits: self, top }),
        }
    }
}

/// Logits that penalties can change.
pub trait Editable {
    /// Ignores a token that is not among them.
    fn edit(&mut self, token: TokenId, change: impl FnOnce(f32) -> f32);
}

impl Editable for EditedLogits<'_> {
    fn edit(&mut self, token: TokenId, change: impl FnOnce(f32) -> f32) {
        let token = token as usize;
        if token >= self.len {
            return;
        }
        let Scratch { slots, copies, .. } = self.scratch;
        let slot = *slots[token / BLOCK].get_or_insert_with(|| {
            copies.push(self.whole[token / BLOCK]);
            copies.len() as u32 - 1
        });
        let logit = &mut copies[slot as usize][token % BLOCK];
        *logit = change(*logit);
    }
}

/// A pool in order of id.
impl Editable for [TokenLogit] {
    fn edit(&mut self, token: TokenId, change: impl FnOnce(f32) -> f32) {
        if let Ok(index) = self.binary_search_by_key(&token, |entry| entry.id) {
            self[index].logit = change(self[index].logit).clamp(f32::MIN, f32::MAX);
        }
    }
}

/// Logits with no NaN and a finite maximum.
pub struct Field<'a> {
    logits: EditedLogits<'a>,
    pub top: f32,
}

impl Field<'_> {
    pub fn size(&self) -> usize {
        self.logits.len
    }

    pub fn entry(&self, id: TokenId) -> TokenLogit {
        TokenLogit { logit: self.logits.block(id as usize / BLOCK)[id as usize % BLOCK] + 0.0, id }
    }

    /// Fills `pool` with the tokens at or above `floor`, by id.
    pub fn gather(&self, floor: f64, pool: &mut Vec<TokenLogit>) {
        let floor = floor.max(NO_FLOOR);
        let nearest = floor as f32;
        let floor = if f64::from(nearest) < floor { nearest.next_up() } else { nearest };
        pool.clear();
        for (index, &peak) in self.logits.scratch.peaks.iter().enumerate() {
            if peak >= floor {
                gather_block(self.logits.block(index), (index * BLOCK) as TokenId, floor, pool);
            }
        }
    }

    /// Fills `pool` with the `count` likeliest tokens, in no order.
    pub fn likeliest(&mut self, count: usize, pool: &mut Vec<TokenLogit>) {
        // At least `count` tokens reach the `count`th highest peak.
        let Scratch { peaks, ranked_peaks, .. } = &mut *self.logits.scratch;
        ranked_peaks.clone_from(peaks);
        let floor = match count.checked_sub(1).filter(|&last| last < peaks.len()) {
            Some(last) => *ranked_peaks.select_nth_unstable_by(last, |a, b| b.total_cmp(a)).1,
            None => f32::MIN,
        };
        self.gather(floor.into(), pool);
        keep_likeliest(pool, count);
    }

    /// The sum of all weights, within [`kernel::MASS_ERROR`].
    pub fn rough_mass(&self, temperature: f64) -> f64 {
        let scale = temperature.recip().min(1e30) as f32;
        self.logits.blocks().map(|block| kernel::mass(block, self.top, scale)).sum()
    }

    /// Answers a question about the sum of all weights as the exact sum would. The answer must
    /// move only one way as the sum grows; then the slow sum is needed only in a close call.
    pub fn decide<T: PartialEq>(
        &self,
        temperature: f64,
        rough_mass: f64,
        mut answer: impl FnMut(f64) -> T,
    ) -> T {
        let low = answer(rough_mass * (1.0 - kernel::MASS_ERROR));
        if low == answer(rough_mass * (1.0 + kernel::MASS_ERROR)) {
            return low;
        }
        let logits = self.logits.blocks().flatten();
        answer(logits.map(|&logit| TokenLogit { logit, id: 0 }.weight(self.top, temperature)).sum())
    }

    /// The standard deviation of the possible tokens' logits.
    pub fn deviation(&self) -> f64 {
        deviation(self.logits.blocks().flatten().copied(), self.top)
    }
}

/// The standard deviation of the finite logits, of which `top` is the largest.
pub fn deviation(logits: impl Iterator<Item = f32>, top: f32) -> f64 {
    let (mut count, mut sum, mut squares) = (0.0, 0.0, 0.0);
    for logit in logits.filter(|logit| logit.is_finite()) {
        let gap = f64::from(top) - f64::from(logit);
        (count, sum, squares) = (count + 1.0, sum + gap, squares + gap * gap);
    }
    (squares / count - (sum / count).powi(2)).max(0.0).sqrt()
}

fn gather_block(block: &Block, first: TokenId, floor: f32, pool: &mut Vec<TokenLogit>) {
    const RUN: usize = 8;
    for (index, run) in block.as_chunks::<RUN>().0.iter().enumerate() {
        // One vector comparison dismisses most runs.
        if run.iter().fold(false, |any, &logit| any | (logit >= floor)) {
            let entries = (first + (index * RUN) as TokenId..).zip(run);
            let reaching = entries.filter(|&(_, &logit)| logit >= floor);
            // Adding zero turns -0 into 0, so that the two tie.
            pool.extend(reaching.map(|(id, &logit)| TokenLogit { logit: logit + 0.0, id }));
        }
    }
}
