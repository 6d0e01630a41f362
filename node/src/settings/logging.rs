//! Starts the log, which goes to stderr as text or as JSON.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;
use zpu_support::{flags::variable, log::Log};

use super::values::{LogFormat, Settings, Usage};

pub(crate) fn start(settings: &Settings) -> Result<(), Usage> {
    let level = settings.log_level.as_deref().unwrap_or("info");
    let wrong = || {
        Usage(format!(
            "--log-level is {level:?}: use error, warn, info, debug or trace, or a filter such as zpu=info,libp2p=debug"
        ))
    };
    // A plain level is for our own crates. Libraries warn of much that is routine.
    let filter = match level.parse::<tracing::level_filters::LevelFilter>() {
        Ok(level) => format!("zpu={level}"),
        Err(_) if level.contains('=') => level.into(),
        Err(_) => return Err(wrong()),
    };
    let logger = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_new(filter).map_err(|_| wrong())?)
        .with_writer(|| Log);
    zpu_support::log::report_panics();
    match settings.log_format.unwrap_or_default() {
        LogFormat::Json => logger.json().flatten_event(true).init(),
        LogFormat::Text => {
            let colour = std::io::stderr().is_terminal() && variable("NO_COLOR").is_none();
            logger.with_target(level.contains('=')).with_ansi(colour).init();
        }
    }
    Ok(())
}
