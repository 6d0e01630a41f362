//! Small text files as editors save them.

/// Bytes that are not text.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", zpu_plumbing::text::NOT_TEXT)]
pub struct NotText;

/// Decodes UTF-8, or UTF-16 with a byte order mark. The mark is dropped, every line ends in
/// `\n`, and the no-break spaces that come with text pasted from a page become spaces.
pub fn decode(bytes: &[u8]) -> Result<String, NotText> {
    zpu_plumbing::text::decode(bytes).ok_or(NotText)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_and_line_ends_are_normalised() {
        let wide = |unit: fn(u16) -> [u8; 2]| {
            "\u{feff}a b\r\n".encode_utf16().flat_map(unit).collect::<Vec<u8>>()
        };
        let forms = [
            b"\xef\xbb\xbfa b\r\n".to_vec(),
            b"a\xc2\xa0b\r".to_vec(),
            wide(u16::to_le_bytes),
            wide(u16::to_be_bytes),
        ];
        for bytes in forms {
            assert_eq!(decode(&bytes).as_deref(), Ok("a b\n"));
        }
        for bytes in [&b"caf\xe9"[..], b"a\0b\0", b"\xff\xfea"] {
            assert_eq!(decode(bytes), Err(NotText));
        }
    }
}
