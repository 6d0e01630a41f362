//! Command lines and variables, and the layers of settings.

use std::{ffi::OsString, io::Write, path::PathBuf};

use clap::{
    Arg, ArgMatches, Command, Parser,
    builder::{PathBufValueParser, TypedValueParser},
    value_parser,
};
use figment::{Figment, providers::Serialized, value::Value};
use serde::{Serialize, de::DeserializeOwned};

use crate::{file::expand_home, secret::scrub};

/// A variable's value. An empty one counts as unset, as compose files write those.
pub fn variable(name: impl AsRef<std::ffi::OsStr>) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Parses the process's arguments, or exits as clap does.
///
/// Empty variables count as unset, a path may start with `~`, and no password is printed.
pub fn parse<T: Parser>() -> T {
    parse_with(T::command()).0
}

/// Like [`parse`], for a changed `T::command()`. The matches say where each value came from.
pub fn parse_with<T: Parser>(command: Command) -> (T, ArgMatches) {
    let parsed = adapt(command)
        .try_get_matches()
        .and_then(|matches| Ok((T::from_arg_matches(&matches)?, matches)));
    parsed.unwrap_or_else(|error| {
        let text = error.render().to_string();
        let scrubbed = scrub(&text);
        if scrubbed == text {
            error.exit();
        }
        if error.use_stderr() {
            write!(std::io::stderr(), "{scrubbed}").ok();
        } else {
            write!(std::io::stdout(), "{scrubbed}").ok();
        }
        std::process::exit(error.exit_code())
    })
}

fn adapt(command: Command) -> Command {
    command.mut_args(adapt_argument).mut_subcommands(adapt)
}

fn adapt_argument(mut argument: Arg) -> Arg {
    if argument.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty()) {
        argument = argument.env(None);
    }
    if argument.get_value_parser().type_id() == value_parser!(PathBuf).type_id() {
        argument = argument.value_parser(PathBufValueParser::new().map(expand_home));
    }
    argument
}

/// The fields of `upper` that are set and that `is_given` by their serialised name, and the rest
/// from `lower`. A list is replaced whole, and an empty one is not set.
///
/// # Errors
/// If a value cannot be serialised, as a path that is not Unicode.
pub fn layer<T: Serialize + DeserializeOwned>(
    upper: &T,
    lower: &T,
    is_given: impl Fn(&str) -> bool,
) -> Result<T, String> {
    let upper = Value::serialize(upper).map_err(|error| error.to_string())?;
    let mut given = upper.into_dict().unwrap_or_default();
    given.retain(|name, value| {
        let is_unset = value.to_empty().is_some() || value.as_array().is_some_and(<[_]>::is_empty);
        !is_unset && is_given(name)
    });
    let layers = Figment::from(Serialized::defaults(lower)).merge(Serialized::defaults(given));
    layers.extract().map_err(|error| error.to_string())
}
