//! Reads passwords, and keeps them out of messages and of child processes.

use std::{io, path::Path, process::Command};

use crate::file::{KIB, read_text};

/// The only `ZPU_*` variables that a child process inherits.
const INHERITED: [&str; 2] = ["ZPU_CACHE_DIR", "ZPU_LOG_LEVEL"];

/// Keeps this program's settings from a child process. Some are secrets, such as `ZPU_PASSPHRASE`,
/// and others can hold one, such as a URL with a password.
pub fn withhold_settings(child: &mut Command) {
    for (name, _) in std::env::vars_os() {
        // Windows does not tell the cases of a name apart.
        let upper_case = name.to_string_lossy().to_ascii_uppercase();
        if upper_case.starts_with("ZPU_") && !INHERITED.contains(&upper_case.as_str()) {
            child.env_remove(name);
        }
    }
}

/// The token or password that a file holds.
pub fn read_word(path: &Path) -> io::Result<String> {
    let text = read_text(path, 16 * KIB)?;
    let word = text.trim();
    if word.is_empty() || !word.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(io::Error::other("it must hold one word of printable ASCII"));
    }
    Ok(word.into())
}

/// `http://user:secret@host` as `http://user:***@host`. The scheme may be missing.
pub fn hide_password(url: &str) -> String {
    let start = url.find("://").map_or(0, |scheme| scheme + 3);
    let Some((credentials, host)) = url[start..].rsplit_once('@') else { return url.into() };
    // A name alone is often a token.
    let user = credentials.split_once(':').map_or(String::new(), |(user, _)| format!("{user}:"));
    format!("{}{user}***@{host}", &url[..start])
}

/// Hides, wherever `message` quotes it, each URL's password that this process was given in an
/// argument or a `ZPU_*` variable.
pub fn scrub(message: &str) -> String {
    let variables = std::env::vars_os()
        .filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ZPU_"))
        .map(|(_, value)| value);
    let mut message = message.to_owned();
    for given in std::env::args_os().chain(variables) {
        let given = given.to_string_lossy();
        let flag_value = given.strip_prefix("--").and_then(|flag| flag.split_once('='));
        let value = flag_value.map_or(&*given, |(_, value)| value);
        // A comma may part a list of URLs, or belong to a password.
        for url in value.split(',').chain([value]).map(str::trim) {
            if url.contains('@') && url.contains(':') {
                message = message.replace(url, &hide_password(url));
            }
        }
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_secret_goes() {
        for (url, shown) in [
            ("http://user:se@c/r:et@host:1", "http://user:***@host:1"),
            ("user:secret@host", "user:***@host"),
            ("https://token@host/path", "https://***@host/path"),
            ("http://host:1/path", "http://host:1/path"),
        ] {
            assert_eq!(hide_password(url), shown);
        }
    }
}
