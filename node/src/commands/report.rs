//! What a command prints.

use std::{fmt::Display, process::ExitCode, time::Instant};

use serde_json::{Value, json};
use zpu_consensus::Entry;
use zpu_support::output::{Format, print_line};

/// Prints an error, after the log and through its queue.
pub(crate) fn complain(error: impl Display) {
    zpu_support::log::line(zpu_support::secret::scrub(&format!("error: {error}")));
}

/// A command's result, for people and for scripts.
pub(crate) struct Report {
    pub(super) text: String,
    pub(super) json: Value,
    pub(super) passed: bool,
}

impl Report {
    pub(crate) fn text(text: String) -> Self {
        Self { json: json!({ "text": text }), text, passed: true }
    }

    /// A result that ends at a tip.
    pub(super) fn of_tip(headline: &str, tip: &Entry, began: Instant) -> Self {
        let height = tip.height();
        let hash = tip.hash;
        let root = tip.header.state_root;
        let seconds = began.elapsed().as_secs_f64();
        Self {
            text: format!(
                "{headline}\nheight      {height}\nbest hash   {hash}\nstate root  {root}\nelapsed     {seconds:.1} s"
            ),
            json: json!({ "height": height, "best_hash": hash, "state_root": root, "elapsed_s": seconds }),
            passed: true,
        }
    }

    pub(super) fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.json[field] = value.into();
        self
    }

    pub(crate) fn print(self, format: Format) -> ExitCode {
        let output = match format {
            Format::Json => self.json.to_string(),
            Format::Text => self.text,
        };
        let delivered = print_line(output.trim_end()).is_ok();
        if self.passed && delivered { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
