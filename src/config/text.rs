//! Reads text as people save it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};

/// The most that a prompt, attachment, template, grammar or config file may hold.
pub const TEXT_LIMIT: u64 = 16 << 20;

/// `name` is the text in the error.
pub fn check_size(bytes: usize, name: &str, limit: u64) -> Result<()> {
    if bytes as u64 > limit {
        bail!("{name} is over the limit of {} MiB; use a smaller part of it", limit >> 20);
    }
    Ok(())
}

/// Reads a text file of at most `limit` bytes; see [`read_text`].
pub fn read_text_file(path: &Path, limit: u64) -> Result<String> {
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    read_text(file, &name, limit)
}

/// As in llama.cpp, the line end that closes the file is no part of the prompt.
pub fn read_prompt_file(path: &Path) -> Result<String> {
    let text = read_text_file(path, TEXT_LIMIT)?;
    Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned())
}

/// Reads UTF-8, or UTF-16 with a BOM, and turns CRLF into LF. `name` is the source in errors.
pub fn read_text(source: impl Read, name: &str, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    source
        .take(limit + 1)
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {name}"))?;
    check_size(bytes.len(), name, limit)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        bail!("{name} is binary or in another encoding; save it as UTF-8 text");
    }
    Ok(text.replace("\r\n", "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<String> {
        read_text(bytes, "notes", 1 << 20)
    }

    #[test]
    fn saved_forms_read_alike() {
        let units = || "\u{feff}é\r\n你".encode_utf16();
        let little: Vec<u8> = units().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = units().flat_map(u16::to_be_bytes).collect();
        for bytes in ["é\n你".as_bytes(), "\u{feff}é\r\n你".as_bytes(), &little, &big] {
            assert_eq!(read(bytes).unwrap(), "é\n你");
        }
    }

    #[test]
    fn binary_and_endless_input_is_refused() {
        for bytes in [&b"a\0b"[..], b"caf\xe9 au lait"] {
            assert!(read(bytes).unwrap_err().to_string().contains("save it as UTF-8"));
        }
        let endless = read_text(std::io::repeat(b'a'), "notes", 1 << 20).unwrap_err();
        assert!(endless.to_string().contains("limit of 1 MiB"));
    }
}
