//! Text as editors save it, and errors about it that fit on a screen.

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

/// Why [`decode`] gives nothing.
pub const NOT_TEXT: &str = "the file is not UTF-8 or UTF-16 text: save it as UTF-8";
/// Room for the list of every key that a misspelt one could have been.
const MAX_MESSAGE: usize = 600;
const MAX_QUOTE: usize = 120;
const BACKSLASH: &str = "between double quotes a backslash starts an escape. Put a Windows path in \
    single quotes, as in 'C:\\Users\\me'";
/// The Jaro-Winkler similarity below which a suggestion would only confuse.
const LEAST_LIKENESS: f64 = 0.7;

/// Decodes UTF-8, or UTF-16 with a byte order mark. The mark is dropped, every line ends in
/// `\n`, and the no-break spaces that come with text pasted from a page become spaces.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged || text.contains('\0') {
        return None;
    }
    Some(text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " "))
}

/// Replaces each control character with a space, so that text from a server or a peer cannot steer
/// the terminal that shows it. Line breaks are replaced too.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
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

/// The valid word that `typed` was most likely meant to be, if any is close.
pub fn nearest<'a>(typed: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if typed.len() > MAX_QUOTE {
        return None;
    }
    let typed = typed.to_lowercase();
    let likeness = |word: &str| strsim::jaro_winkler(&typed, &word.to_lowercase());
    let close = valid.into_iter().filter(|word| likeness(word) >= LEAST_LIKENESS);
    close.max_by(|one, other| likeness(one).total_cmp(&likeness(other)))
}

/// Parses TOML. An error gives the place, the cause and the line.
pub fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    if let Some(offset) = misread_backslash(text) {
        return Err(locate(text, offset, BACKSLASH));
    }
    // The library's own message pads and repeats the whole line, however long that is.
    toml::from_str(text).map_err(|error| {
        let mut cause = brief(error.message().trim_end());
        if let Some(meant) = meant_word(error.message()) {
            cause += &format!(". Did you mean `{meant}`?");
        }
        match error.span().filter(|span| span.end > 0) {
            Some(span) => locate(text, span.start, &cause),
            None => cause,
        }
    })
}

/// Where a backslash in double quotes was not meant as an escape, if anywhere. TOML refuses some, as
/// in `"C:\Users"`. It takes others, and makes a tab of the one in `"C:\temp"`.
fn misread_backslash(text: &str) -> Option<usize> {
    if !text.contains('\\') {
        return None;
    }
    let table = match DeTable::parse(text) {
        Ok(table) => table.into_inner(),
        Err(error) => {
            let offset = error.span()?.start;
            let line = text.get(..offset)?.rsplit('\n').next()?;
            let (_, in_quotes) = line.rsplit_once('"')?;
            return in_quotes.contains('\\').then_some(offset);
        }
    };
    let mut values: Vec<_> = table.values().collect();
    while let Some(value) = values.pop() {
        match value.get_ref() {
            DeValue::Table(inner) => values.extend(inner.values()),
            DeValue::Array(items) => values.extend(items.iter()),
            DeValue::String(meant) if meant.contains(char::is_control) => {
                // A command may have a line break on purpose. It has spaces, and no drive.
                let typed = text.get(value.span())?;
                let is_path = typed.contains(":\\") || !typed.contains(char::is_whitespace);
                if typed.starts_with('"') && typed.contains('\\') && is_path {
                    return Some(value.span().start);
                }
            }
            _ => {}
        }
    }
    None
}

/// The valid word that is nearest to the unknown one in an error of serde's. Such an error quotes the
/// unknown key or value in backticks, and then each valid one.
fn meant_word(message: &str) -> Option<&str> {
    let mut words = message.strip_prefix("unknown ")?.split('`').skip(1).step_by(2);
    nearest(words.next()?, words)
}

/// An error's `cause`, with the line and the column of the byte of `text` at `offset`.
pub fn locate(text: &str, offset: usize, cause: &str) -> String {
    let Some(before) = text.get(..offset) else { return cause.into() };
    let line_start = before.rfind('\n').map_or(0, |end| end + 1);
    let line = before.matches('\n').count() + 1;
    let column = before[line_start..].chars().count() + 1;
    let shown = quote(text[line_start..].lines().next().unwrap_or_default().trim());
    format!("line {line}, column {column}: {cause}\n    {shown}")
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
    fn control_characters_become_spaces() {
        assert_eq!(printable("zpu\x1b[2J\r\n\u{9b}é"), "zpu [2J   é");
    }

    #[test]
    fn a_misspelt_key_gets_the_nearest_valid_one() {
        #[derive(Debug, serde::Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "snake_case")]
        enum Key {
            DelayMs(u8),
            Bandwidth(u8),
        }
        assert!(matches!(from_toml("delay_ms = 1"), Ok(Key::DelayMs(1))));
        assert!(matches!(from_toml("bandwidth = 2"), Ok(Key::Bandwidth(2))));
        let error = |text: &str| from_toml::<Key>(text).unwrap_err();
        assert!(error("Delay = 1").contains("Did you mean `delay_ms`?"));
        assert!(error("bandwith = 1").contains("Did you mean `bandwidth`?"));
        assert!(!error("zzz = 1").contains("Did you mean"));
    }

    #[test]
    fn a_windows_path_in_double_quotes_is_refused_with_the_cure() {
        let read = |value: &str| from_toml::<toml::Table>(&format!("[table]\nkey = {value}\n"));
        for wrong in [
            r#""C:\Users\me""#,
            r#""D:\data""#,
            r#""C:\temp\new folder""#,
            r#"["keys\token"]"#,
            r#""\\nas\backup""#,
        ] {
            let error = read(wrong).unwrap_err();
            assert!(error.starts_with("line 2, ") && error.contains("single quotes"), "{error}");
        }
        for right in [r"'C:\temp'", r#""C:\\temp""#, r#""printf 'a\n'""#, r#""caf\u00e9""#] {
            assert!(read(right).is_ok(), "{right}");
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
