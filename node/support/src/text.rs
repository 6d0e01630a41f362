//! Text as editors save it, and errors about it that fit on a screen.

use serde::de::DeserializeOwned;

/// Why [`decode`] gives nothing.
pub const NOT_TEXT: &str = "the file is not UTF-8 or UTF-16 text: save it as UTF-8";
/// Room for the list of every key that a misspelt one could have been.
const MAX_MESSAGE: usize = 600;
const MAX_QUOTE: usize = 120;

/// Decodes UTF-8, or UTF-16 with a byte order mark. The mark is dropped, every line ends in
/// `\n`, and the no-break spaces that come with text pasted from a page become spaces.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged || text.contains('\0') {
        return None;
    }
    Some(text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " "))
}

/// The start and the end of a text that is too long to quote.
pub fn quote(text: &str) -> String {
    shorten(text, MAX_QUOTE)
}

/// The start and the end of an error's text, if what it quotes has made it too long.
pub fn brief(message: &str) -> String {
    shorten(message, MAX_MESSAGE)
}

fn shorten(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.into();
    }
    let head = text.floor_char_boundary(most / 2);
    let tail = text.ceil_char_boundary(text.len() - most / 2);
    format!("{}…{}", &text[..head], &text[tail..])
}

/// Parses TOML. An error gives the place, the cause and the line.
pub fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    // The library's own message pads and repeats the whole line, however long that is.
    toml::from_str(text).map_err(|error| {
        let cause = brief(error.message().trim_end());
        let start = error.span().filter(|span| span.end > 0).map(|span| span.start);
        let Some(before) = start.and_then(|start| text.get(..start)) else { return cause };
        let line_start = before.rfind('\n').map_or(0, |end| end + 1);
        let line = before.matches('\n').count() + 1;
        let column = before[line_start..].chars().count() + 1;
        let shown = quote(text[line_start..].lines().next().unwrap_or_default().trim());
        format!("line {line}, column {column}: {cause}\n    {shown}")
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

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
            assert_eq!(decode(&bytes).as_deref(), Some("a b\n"));
        }
        for bytes in [&b"caf\xe9"[..], b"a\0b\0", b"\xff\xfea"] {
            assert_eq!(decode(bytes), None);
        }
    }

    #[test]
    fn an_error_shows_its_place_and_stays_short() {
        let error = |text: &str| from_toml::<HashMap<String, u8>>(text).unwrap_err();
        assert!(error("a = 1\nb = 300\n").starts_with("line 2, column 5: "));
        assert!(error("a = 1\nb = 300\n").ends_with("\n    b = 300"));
        let long = error(&format!("a = \"{}\"", "é".repeat(100_000)));
        assert!(long.len() < 800 && long.contains("expected u8"), "{long}");
    }
}
