//! Text for the commands that messages suggest.

/// A word as a shell should get it.
pub(crate) fn quote(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.into(), Into::into)
}
