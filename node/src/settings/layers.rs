//! Joins the three sources of settings. A flag beats a variable, which beats the config file.

use std::path::Path;

use anyhow::Context;
use clap::{ArgMatches, parser::ValueSource};
use serde::Deserialize;
use zpu_support::{
    file::{KIB, expand_home, read_text},
    flags::layer,
    text::from_toml,
};

use super::values::{Settings, Usage};

/// Room for some thousands of bootnodes.
const MAX_CONFIG_SIZE: u64 = 256 * KIB;

/// The switches that `--dev` turns on, as a config file has them.
#[derive(Default, Deserialize)]
struct Implied {
    mine: Option<bool>,
    bootstrap: Option<bool>,
}

fn read_config(path: &Path) -> anyhow::Result<(Settings, Implied)> {
    let text = read_text(path, MAX_CONFIG_SIZE)?;
    let mut file: Settings = from_toml(&text).map_err(anyhow::Error::msg)?;
    for path in [
        &mut file.data_dir,
        &mut file.ca_file,
        &mut file.api_token_file,
        &mut file.stratum_password_file,
        &mut file.mining.gpu_samples,
    ] {
        *path = path.take().map(expand_home);
    }
    let implied: Implied = from_toml(&text).map_err(anyhow::Error::msg)?;
    // For a dev node that mined, `--print-config` of 0.1.0 wrote both switches as false. Such a file
    // does not turn them off.
    let is_printed = file.dev && implied.mine == Some(false) && implied.bootstrap == Some(false);
    Ok((file, if is_printed { Implied::default() } else { implied }))
}

impl Settings {
    /// Fills what `matches` did not give from a config file, and then from what `--dev` implies.
    pub(crate) fn resolve(
        mut self,
        matches: &ArgMatches,
        config: Option<&Path>,
    ) -> anyhow::Result<Self> {
        // A variable that says no is given too, and so beats a file that says yes.
        let is_given = |key: &str| {
            let id = key.replace('-', "_");
            matches.ids().any(|known| *known == *id)
                && matches.value_source(&id) != Some(ValueSource::DefaultValue)
        };
        let mut implied = Implied::default();
        if let Some(path) = config {
            let (file, implied_by_file) = read_config(path).with_context(|| {
                Usage(format!("cannot read the config file {}", path.display()))
            })?;
            implied = implied_by_file;
            self = self.over(file, is_given)?;
        }
        self.is_token_file_a_flag =
            matches.value_source("api_token_file") == Some(ValueSource::CommandLine);
        if self.dev && !is_given("mine") && implied.mine.is_none() {
            self.mine = true;
        }
        if self.dev && !is_given("bootstrap") && implied.bootstrap.is_none() {
            self.bootstrap = true;
        }
        Ok(self)
    }

    /// These settings where `is_given` says that the user gave them, and otherwise those of `file`.
    fn over(mut self, mut file: Self, is_given: impl Fn(&str) -> bool) -> anyhow::Result<Self> {
        // Paths stay out of the layers, as they need not be Unicode.
        let data_dir = self.data_dir.take().or(file.data_dir.take());
        let ca_file = self.ca_file.take().or(file.ca_file.take());
        let api_token_file = self.api_token_file.take().or(file.api_token_file.take());
        let stratum_password_file =
            self.stratum_password_file.take().or(file.stratum_password_file.take());
        if is_given("allow-software") {
            file.mining.allow_software = false;
        }
        let mining = std::mem::take(&mut self.mining).or(std::mem::take(&mut file.mining));
        let layered = layer(&self, &file, is_given).map_err(anyhow::Error::msg)?;

        Ok(Self {
            data_dir,
            ca_file,
            api_token_file,
            stratum_password_file,
            mining,
            test_hooks: self.test_hooks,
            ..layered
        })
    }
}
