//! The commands that do one thing and exit.

mod db;
mod files;
mod genesis;
mod resync;

use std::{fmt::Display, io::Write, process::ExitCode, time::Instant};

use serde_json::{Value, json};
use zpu_consensus::Entry;

pub(crate) use self::{
    db::Db,
    files::{export, import},
    genesis::Genesis,
    resync::resync,
};

/// Prints an error, after the log and through its queue.
pub(crate) fn complain(error: impl Display) {
    zpu_plumbing::log::line(zpu_plumbing::secret::scrub(&format!("error: {error}")));
}

/// A command's result, for people and for scripts.
pub(crate) struct Report {
    text: String,
    json: Value,
    passed: bool,
}

impl Report {
    pub(crate) fn text(text: String) -> Self {
        Self { json: json!({ "text": text }), text, passed: true }
    }

    /// A result that ends at a tip.
    fn of_tip(headline: &str, tip: &Entry, began: Instant) -> Self {
        let (height, hash, root) = (tip.height(), tip.hash, tip.header.state_root);
        let seconds = began.elapsed().as_secs_f64();
        Self {
            text: format!(
                "{headline}\nheight      {height}\nbest hash   {hash}\nstate root  {root}\nelapsed     {seconds:.1} s"
            ),
            json: json!({ "height": height, "best_hash": hash, "state_root": root, "elapsed_s": seconds }),
            passed: true,
        }
    }

    fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.json[field] = value.into();
        self
    }

    pub(crate) fn print(self, json: bool) -> ExitCode {
        let output = if json { self.json.to_string() } else { self.text };
        let written = writeln!(std::io::stdout(), "{}", output.trim_end());
        let delivered =
            written.err().is_none_or(|error| error.kind() == std::io::ErrorKind::BrokenPipe);
        if self.passed && delivered { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
