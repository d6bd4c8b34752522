//! Splits a stream of server-sent events into their payloads.

use anyhow::{Result, ensure};

/// The payload that ends a stream.
pub const DONE: &str = "[DONE]";
const MAX_LINE: usize = 1 << 20;
const MAX_DOCUMENT: usize = 16 << 20;

#[derive(Default)]
pub struct Lines {
    unfinished: Vec<u8>,
    /// Whether the body is one JSON document, as from a server that does not stream. Its first
    /// visible byte tells.
    is_document: Option<bool>,
}

impl Lines {
    /// Hands `take` what is left at the end of the body.
    pub fn finish(&mut self, mut take: impl FnMut(&str) -> Result<()>) -> Result<()> {
        if self.is_document != Some(true) {
            return self.push(b"\n", take);
        }
        take(&String::from_utf8_lossy(&self.unfinished))?;
        take(DONE)
    }

    /// Hands `take` each payload that `bytes` completes. Comments and other fields are skipped.
    pub fn push(&mut self, bytes: &[u8], mut take: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let opens_document = bytes.trim_ascii_start().first().map(|&first| first == b'{');
        self.is_document = self.is_document.or(opens_document);
        if self.is_document == Some(true) {
            self.unfinished.extend_from_slice(bytes);
            ensure!(
                self.unfinished.len() <= MAX_DOCUMENT,
                "the server sent an answer of over 16 MiB; check --server"
            );
            return Ok(());
        }
        let ends_line = |byte: &u8| matches!(byte, b'\n' | b'\r');
        for part in bytes.split_inclusive(ends_line) {
            ensure!(
                self.unfinished.len() + part.len() <= MAX_LINE,
                "the server sent a line of over 1 MiB; check that --server names an \
                 OpenAI-compatible server"
            );
            self.unfinished.extend_from_slice(part);
            if part.last().is_some_and(ends_line) {
                let line = String::from_utf8_lossy(&self.unfinished);
                match line.trim_start_matches('\u{FEFF}').split_once(':') {
                    Some(("data", data)) if !data.trim().is_empty() => take(data.trim())?,
                    // Older builds of llama-server.
                    Some(("error", error)) => take(&format!("{{\"error\":{error}}}"))?,
                    _ => {}
                }
                self.unfinished.clear();
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;
    use crate::engine::remote::chunk::Chunk;

    fn payloads(bytes: &[u8], size: usize) -> Result<Vec<String>> {
        let (mut lines, mut found) = (Lines::default(), Vec::new());
        for piece in bytes.chunks(size) {
            lines.push(piece, |data| {
                found.push(data.to_owned());
                Ok(())
            })?;
        }
        Ok(found)
    }

    #[test]
    fn any_split_and_any_line_end_gives_the_same_payloads() {
        for end in ["\n", "\r\n", "\r"] {
            let stream =
                "\u{FEFF}data: é😀\n\n: ping\nevent: x\ndata:\ndata:b\n\n".replace('\n', end);
            for size in 1..stream.len() {
                assert_eq!(payloads(stream.as_bytes(), size).unwrap(), ["é😀", "b"]);
            }
        }
    }

    #[test]
    fn the_limit_is_on_a_line_and_not_on_the_stream() {
        assert!(payloads(&vec![b'x'; MAX_LINE + 1], 4096).is_err());
        assert_eq!(payloads(&b"data: 123456789\n".repeat(70_000), 4096).unwrap().len(), 70_000);
    }

    #[test]
    fn damaged_streams_keep_their_text_and_give_true_probabilities() {
        let good = br#"data: {"choices":[{"delta":{"content":"ab"},"logprobs":{"content":[{"token":"a","logprob":-1.5,"top_logprobs":[{"token":"c","bytes":[99],"logprob":-0.5}]},{"token":"b","logprob":-2}]}}],"usage":{"prompt_tokens":12}}
"#;
        let alphabet = b"\n\r\xff\"\\{}[],:-e919 ";
        let (mut rng, mut parsed) = (Xoshiro256PlusPlus::seed_from_u64(3), 0);
        for _ in crate::fuzz::rounds(3000) {
            let mut bytes = good.to_vec();
            for _ in 0..rng.random_range(1..4) {
                bytes[rng.random_range(0..good.len())] =
                    alphabet[rng.random_range(0..alphabet.len())];
            }
            let found = payloads(&bytes, rng.random_range(1..40)).unwrap();
            assert_eq!(found, payloads(&bytes, bytes.len()).unwrap());
            for json in found.iter().filter_map(|data| serde_json::from_str(data).ok()) {
                let pieces = Chunk::read(&json, "delta").pieces;
                let text: String = pieces.iter().map(|piece| piece.text.as_str()).collect();
                assert_eq!(text, json["choices"][0]["delta"]["content"].as_str().unwrap_or(""));
                let all = pieces.iter().flat_map(|piece| &piece.alternatives).map(|(_, p)| *p);
                assert!(
                    all.chain(pieces.iter().filter_map(|p| p.p)).all(|p| (0.0..=1.0).contains(&p))
                );
                parsed += 1;
            }
        }
        assert!(parsed > 300);
    }
}
