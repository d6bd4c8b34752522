//! A copy of one sequence of the KV cache, laid out the same in RAM and in its file.
//!
//! All numbers are little-endian: the magic, a 128-bit fingerprint, then 64-bit counts of tokens
//! and checkpoints, three for each checkpoint (tokens, state bytes and logits), the 32-bit tokens,
//! each checkpoint's state and logits, and the whole state. A file adds an XXH3-128 checksum of all that.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use memmap2::{Mmap, MmapMut, MmapOptions};
use xxhash_rust::xxh3::xxh3_128;

use crate::sampling::TokenId;

const MAGIC: &[u8; 8] = b"nkeepKV1";
const CHECKSUM_BYTES: usize = 16;

/// The part of a sequence that cannot rewind, as it was at `length` tokens.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub length: usize,
    pub state: Arc<Vec<u8>>,
    /// Those that followed, if they were at hand: getting them again would mean going back further.
    pub logits: Vec<f32>,
}

pub struct Snapshot {
    bytes: Mmap,
    layout: Layout,
}

#[derive(Debug, PartialEq)]
struct Layout {
    fingerprint: u128,
    tokens: Vec<TokenId>,
    /// Each one's length, state and logits.
    checkpoints: Vec<(usize, Range<usize>, Range<usize>)>,
    state: Range<usize>,
}

impl Snapshot {
    /// `write_state` fills `state_size` bytes.
    pub fn build(
        fingerprint: u128,
        tokens: &[TokenId],
        checkpoints: &[Checkpoint],
        state_size: usize,
        write_state: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let mut header = [&MAGIC[..], &fingerprint.to_le_bytes()].concat();
        let sizes = checkpoints.iter().flat_map(|c| [c.length, c.state.len(), c.logits.len()]);
        let counts = [tokens.len(), checkpoints.len()].into_iter().chain(sizes);
        header.extend(counts.flat_map(|count| (count as u64).to_le_bytes()));
        header.extend(tokens.iter().flat_map(|token| token.to_le_bytes()));

        let encode =
            |c: &Checkpoint| c.logits.iter().flat_map(|logit| logit.to_le_bytes()).collect();
        let logits: Vec<Vec<u8>> = checkpoints.iter().map(encode).collect();
        let parts = || {
            std::iter::once(&header[..]).chain(
                checkpoints.iter().zip(&logits).flat_map(|(c, logits)| [&c.state[..], logits]),
            )
        };
        let mut bytes = MmapMut::map_anon(parts().map(<[u8]>::len).sum::<usize>() + state_size)?;
        // Faulting in small pages takes longer than the copy itself. It is only advice.
        #[cfg(target_os = "linux")]
        let _ = bytes.advise(memmap2::Advice::HugePage);
        let mut rest = &mut bytes[..];
        parts().try_for_each(|part| rest.write_all(part))?;
        write_state(rest)?;
        let layout = Layout::parse(&bytes).ok_or(io::Error::from(io::ErrorKind::InvalidData))?;
        Ok(Self { bytes: bytes.make_read_only()?, layout })
    }

    /// `None` unless the file is whole and was made under `fingerprint`. Drop the result soon: it
    /// reads straight from the file.
    pub fn read(file: &File, fingerprint: u128) -> Option<Self> {
        // SAFETY: nkeep replaces snapshot files and never writes into one.
        #[allow(unsafe_code)]
        let bytes = unsafe { MmapOptions::new().populate().map(file) }.ok()?;
        let (body, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>()?;
        let layout = Layout::parse(body).filter(|layout| layout.fingerprint == fingerprint)?;
        (xxh3_128(body).to_le_bytes() == *checksum).then_some(Self { bytes, layout })
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let body = &self.bytes[..self.size()];
        out.write_all(body)?;
        out.write_all(&xxh3_128(body).to_le_bytes())
    }

    pub fn size(&self) -> usize {
        self.layout.state.end
    }

    pub fn fingerprint(&self) -> u128 {
        self.layout.fingerprint
    }

    pub fn tokens(&self) -> &[TokenId] {
        &self.layout.tokens
    }

    pub fn checkpoint_lengths(&self) -> impl Iterator<Item = usize> {
        self.layout.checkpoints.iter().map(|&(length, ..)| length)
    }

    pub fn checkpoints(&self) -> impl Iterator<Item = Checkpoint> {
        self.layout.checkpoints.iter().cloned().map(|(length, state, logits)| Checkpoint {
            length,
            state: self.bytes[state].to_vec().into(),
            logits: self.bytes[logits]
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(f32::from_le_bytes)
                .collect(),
        })
    }

    pub fn state(&self) -> &[u8] {
        &self.bytes[self.layout.state.clone()]
    }
}

impl Layout {
    fn parse(body: &[u8]) -> Option<Self> {
        let (fingerprint, mut rest) = body.strip_prefix(MAGIC)?.split_first_chunk()?;
        let mut number = || {
            let bytes = rest.split_off(..8)?.try_into().ok()?;
            usize::try_from(u64::from_le_bytes(bytes)).ok()
        };
        let (token_count, checkpoint_count) = (number()?, number()?);
        let sizes: Vec<_> = (0..checkpoint_count)
            .map(|_| Some((number()?, number()?, number()?)))
            .collect::<Option<_>>()?;
        let (tokens, _) = rest.split_off(..token_count.checked_mul(4)?)?.as_chunks();

        let mut at = body.len() - rest.len();
        let mut checkpoints = Vec::new();
        for (length, state_size, logit_count) in sizes {
            let middle = at.checked_add(state_size)?;
            let end = middle
                .checked_add(logit_count.checked_mul(4)?)
                .filter(|&end| end <= body.len() && length <= token_count)?;
            checkpoints.push((length, at..middle, middle..end));
            at = end;
        }
        Some(Self {
            fingerprint: u128::from_le_bytes(*fingerprint),
            tokens: tokens.iter().copied().map(TokenId::from_le_bytes).collect(),
            checkpoints,
            state: at..body.len(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checkpoints() -> [Checkpoint; 2] {
        [
            Checkpoint { length: 1, state: b"a".to_vec().into(), logits: vec![] },
            Checkpoint { length: 2, state: b"bc".to_vec().into(), logits: vec![0.5, -1.0] },
        ]
    }

    fn file_bytes() -> Vec<u8> {
        let fill = |mut out: &mut [u8]| Ok(out.write_all(b"state")?);
        let mut bytes = Vec::new();
        let snapshot = Snapshot::build(7, &[1, 2, 3], &checkpoints(), 5, fill).unwrap();
        snapshot.write(&mut bytes).unwrap();
        bytes
    }

    fn read(bytes: &[u8], fingerprint: u128) -> Option<Snapshot> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        Snapshot::read(&file, fingerprint)
    }

    #[test]
    fn a_file_reads_back_under_its_own_fingerprint_only() {
        let snapshot = read(&file_bytes(), 7).unwrap();
        assert_eq!((snapshot.tokens(), snapshot.state()), (&[1, 2, 3][..], &b"state"[..]));
        assert!(snapshot.checkpoints().eq(checkpoints()));
        assert!(read(&file_bytes(), 8).is_none());
    }

    #[test]
    fn every_truncation_and_every_flipped_bit_is_refused() {
        let whole = file_bytes();
        for at in 0..whole.len() {
            assert!(read(&whole[..at], 7).is_none(), "cut at {at}");
            for bit in 0..8 {
                let mut altered = whole.clone();
                altered[at] ^= 1 << bit;
                assert!(read(&altered, 7).is_none(), "bit {bit} of byte {at}");
            }
        }
    }

    #[test]
    fn a_damaged_header_never_points_outside_the_file() {
        let (whole, mut rng, mut parsed) = (file_bytes(), crate::fuzz::rng(), 0);
        for _ in crate::fuzz::rounds(5000) {
            let bytes = crate::fuzz::damaged(&mut rng, &whole);
            let Some(layout) = Layout::parse(&bytes) else { continue };
            for (length, state, logits) in layout.checkpoints {
                assert!(length <= layout.tokens.len());
                assert!(bytes.get(state).is_some() && bytes.get(logits).is_some());
            }
            assert!(bytes.get(layout.state).is_some());
            parsed += 1;
        }
        assert!(parsed > 100);
    }
}
