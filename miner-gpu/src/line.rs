//! Reads and writes one JSON value a line, and makes text from another process safe to print.

use std::io::{self, BufRead, Read, Write};

use serde::{Serialize, de::DeserializeOwned};

/// The longest line that is read, so that a faulty worker cannot fill the memory. A `digests` reply
/// takes 67 bytes a nonce, so this holds 60,000 of them.
pub(crate) const MAX_LINE: u64 = 4 << 20;

/// Reads the next line that is not blank: `None` at the end of the input, and an error that quotes
/// the line if it cannot be read as a `T`.
pub(crate) fn read<T: DeserializeOwned>(input: &mut impl BufRead) -> Option<Result<T, String>> {
    let mut line = Vec::new();
    loop {
        line.clear();
        let length = input.by_ref().take(MAX_LINE).read_until(b'\n', &mut line).ok()?;
        if length == 0 {
            return None;
        }
        if length as u64 == MAX_LINE && !line.ends_with(b"\n") {
            input.skip_until(b'\n').ok()?;
            return Some(Err(format!("a line of more than {MAX_LINE} bytes")));
        }
        let Some(text) = zpu_support::text::decode(&line) else {
            let start = excerpt(&String::from_utf8_lossy(&line), 80);
            return Some(Err(format!("`{start}` (it is not UTF-8 text)")));
        };
        if !text.trim().is_empty() {
            let value = serde_json::from_str(text.trim()).map_err(|error| {
                let start = excerpt(&text, 80);
                // The parser's message may quote the line too.
                excerpt(&format!("`{start}` ({error})"), 300)
            });
            return Some(value);
        }
    }
}

pub(crate) fn write(output: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    output.write_all(&line)?;
    output.flush()
}

/// The start of a text from another process, made safe for a log or a terminal.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    let mut chars = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut start: String = chars.by_ref().take(limit).collect();
    if chars.next().is_some() {
        start.push('…');
    }
    start
}
