//! The recent tokens: a ring buffer, with running counts over its newest part.

use std::collections::VecDeque;

use super::TokenId;

pub struct History {
    /// Newest first. It never grows past `capacity`, so it never moves.
    ring: VecDeque<TokenId>,
    capacity: usize,
    /// How many of the newest tokens are counted.
    window: usize,
    counts: Vec<(TokenId, u32)>,
    /// For each id, one more than its index in `counts`, or zero.
    slots: Vec<u32>,
}

impl History {
    pub fn new(n_vocab: usize, capacity: usize) -> Self {
        Self {
            ring: VecDeque::with_capacity(capacity),
            capacity,
            window: 0,
            counts: Vec::with_capacity(capacity),
            slots: vec![0; n_vocab],
        }
    }

    pub fn newest_first(&self) -> &VecDeque<TokenId> {
        &self.ring
    }

    /// Each token in the window, with how often it occurs there.
    pub fn counts(&self) -> &[(TokenId, u32)] {
        &self.counts
    }

    pub fn push(&mut self, token: TokenId) {
        if self.window > 0 {
            if let Some(&leaving) = self.ring.get(self.window - 1) {
                self.uncount(leaving);
            }
            self.count(token);
        }
        self.ring.truncate(self.capacity - 1);
        self.ring.push_front(token);
    }

    /// Takes the tokens oldest first.
    pub fn replace(&mut self, tokens: &[TokenId]) {
        let window = self.window;
        self.set_window(0);
        self.ring.clear();
        self.ring.extend(tokens.iter().rev().take(self.capacity));
        self.set_window(window);
    }

    pub fn set_window(&mut self, window: usize) {
        let (old, new) = (self.window.min(self.ring.len()), window.min(self.ring.len()));
        (old..new).for_each(|age| self.count(self.ring[age]));
        (new..old).for_each(|age| self.uncount(self.ring[age]));
        self.window = window.min(self.capacity);
    }

    fn count(&mut self, token: TokenId) {
        let Some(slot) = self.slots.get_mut(token as usize) else { return };
        if *slot == 0 {
            self.counts.push((token, 0));
            *slot = self.counts.len() as u32;
        }
        self.counts[*slot as usize - 1].1 += 1;
    }

    fn uncount(&mut self, token: TokenId) {
        let Some(&slot) = self.slots.get(token as usize) else { return };
        let index = slot as usize - 1;
        self.counts[index].1 -= 1;
        if self.counts[index].1 == 0 {
            self.counts.swap_remove(index);
            self.slots[token as usize] = 0;
            if let Some(&(moved, _)) = self.counts.get(index) {
                self.slots[moved as usize] = slot;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn matches_a_recount_under_pushes_rewinds_and_resizes() {
        const N_VOCAB: u32 = 12;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        for capacity in [1, 2, 16, 50] {
            let mut history = History::new(N_VOCAB as usize, capacity);
            let allocated = (history.ring.capacity(), history.counts.capacity());
            let (mut all, mut window) = (Vec::new(), 0);
            for _ in 0..3000 {
                match rng.random_range(0..20) {
                    0 => {
                        all.truncate(all.len().saturating_sub(rng.random_range(0..25)));
                        history.replace(&all);
                    }
                    1 | 2 => {
                        window = rng.random_range(0..capacity + 3);
                        history.set_window(window);
                    }
                    _ => {
                        let perhaps_out_of_range = rng.random_range(0..N_VOCAB + 2);
                        all.push(perhaps_out_of_range);
                        history.push(perhaps_out_of_range);
                    }
                }
                let kept = all.iter().rev().take(capacity);
                assert!(history.newest_first().iter().eq(kept.clone()));
                let mut recount = BTreeMap::new();
                for &token in kept.take(window).filter(|&&token| token < N_VOCAB) {
                    *recount.entry(token).or_insert(0) += 1;
                }
                let mut counts = history.counts().to_vec();
                counts.sort();
                assert_eq!(counts, Vec::from_iter(recount));
            }
            assert_eq!((history.ring.capacity(), history.counts.capacity()), allocated);
        }
    }
}
