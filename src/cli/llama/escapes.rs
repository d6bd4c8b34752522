//! The escapes of llama.cpp's `--escape`.

/// Replaces `\n`, `\r`, `\t`, `\'`, `\"`, `\\` and `\xHH`. Any other backslash stays.
pub fn unescape(text: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
    while let [first, ..] = rest {
        let (byte, length) = match rest {
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', same @ (b'\'' | b'"' | b'\\'), ..] => (*same, 2),
            [b'\\', b'x', high, low, ..] => {
                hex(high).zip(hex(low)).map_or((b'\\', 1), |(high, low)| (high << 4 | low, 4))
            }
            _ => (*first, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_escapes_are_replaced_and_the_rest_stays() {
        assert_eq!(unescape(r#"a\n\t\"\'\\n \xc3\xA9"#), "a\n\t\"'\\n é");
        for text in [r"\d+ \xZZ é\é", r"\x4", "ends in \\"] {
            assert_eq!(unescape(text), text);
        }
    }
}
