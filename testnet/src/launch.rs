//! How a `zpu-node` process is started: its folder, its chain and its flags.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use zpu_consensus::Params;
use zpu_genesis::{DEV_ACCOUNTS, check_payee, dev_key};

use crate::ChainBuilder;

pub(crate) const FREE_PORT: &str = "127.0.0.1:0";

/// The program `name` beside this one, or above it as for a test; else whichever `PATH` finds.
pub fn binary(name: &str) -> PathBuf {
    let this = env::current_exe().unwrap_or_default();
    let mut places = this.ancestors().skip(1).take(2).map(|folder| folder.join(name));
    places.find(|path| path.is_file()).unwrap_or_else(|| name.into())
}

/// A command for [`binary`] that the user's `ZPU_*` variables do not reach.
pub fn command(name: &str) -> Command {
    without_settings(Command::new(binary(name)))
}

fn without_settings(mut command: Command) -> Command {
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"ZPU_") {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null());
    command
}

/// A node that is not running yet. Unless its flags say otherwise, it listens for peers and
/// serves its API on free loopback ports.
#[derive(Clone)]
pub struct Launch {
    params: Arc<Params>,
    folder: PathBuf,
    program: PathBuf,
    wrapper: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    pub(crate) args: Vec<OsString>,
    /// Removes a temporary folder once the last clone is gone.
    temporary: Option<Arc<TempDir>>,
}

impl Launch {
    /// A node of this chain, in a temporary folder.
    pub fn new(params: &Params) -> Result<Self> {
        let temporary = TempDir::with_prefix("zpu-").context("cannot make a temporary folder")?;
        let mut launch = Self::in_folder(params, temporary.path())?;
        launch.temporary = Some(Arc::new(temporary));
        Ok(launch)
    }

    /// A node of this chain whose `--data-dir` is `folder`. Its spec and log go there too.
    pub fn in_folder(params: &Params, folder: &Path) -> Result<Self> {
        let launch = Self {
            params: Arc::new(params.clone()),
            folder: folder.into(),
            program: binary("zpu-node"),
            wrapper: Vec::new(),
            variables: Vec::new(),
            args: Vec::new(),
            temporary: None,
        };
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(launch.spec_file(), zpu_genesis::to_toml(params)))
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok(launch)
    }

    /// Adds flags.
    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Sets a variable in the node's environment.
    #[must_use]
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Runs this program, such as another release's, in place of the `zpu-node` beside this one.
    #[must_use]
    pub fn program(mut self, program: impl Into<PathBuf>) -> Self {
        self.program = program.into();
        self
    }

    /// Starts the node through a command that ends by executing the words that follow it.
    #[must_use]
    pub fn through(mut self, wrapper: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.wrapper = wrapper.into_iter().map(|word| word.as_ref().into()).collect();
        self
    }

    /// Mines on one CPU thread, for this dev account. Where the chain does not fund that, and so
    /// refuses it, another key of the same family is paid.
    #[must_use]
    pub fn mining(self, dev_account: u32) -> Self {
        let mut coinbase = dev_key(dev_account).address();
        if check_payee(self.params(), &coinbase).is_err() {
            coinbase = dev_key(DEV_ACCOUNTS + dev_account).address();
        }
        let coinbase = coinbase.to_string();
        self.args(["--mine", "--backend", "cpu", "--threads", "1", "--coinbase", &coinbase])
    }

    /// Stores `chain` in the node's database now, with `zpu-node import`.
    pub fn holding(self, chain: &ChainBuilder) -> Result<Self> {
        let file = tempfile::NamedTempFile::new()?;
        chain.write_chain_file(file.path())?;
        let output = self.command().arg("import").arg(file.path()).output();
        let output = output.context("cannot run zpu-node")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(self)
    }

    /// `zpu-node` with only this chain and folder, to which a subcommand can be added.
    pub fn command(&self) -> Command {
        let mut command = match self.wrapper.split_first() {
            None => without_settings(Command::new(&self.program)),
            Some((program, words)) => {
                let mut command = without_settings(Command::new(program));
                command.args(words).arg(&self.program);
                command
            }
        };
        command.envs(self.variables.iter().cloned());
        command.arg("--chain").arg(self.spec_file()).arg("--data-dir").arg(&self.folder);
        command
    }

    /// The node's chain.
    pub fn params(&self) -> &Params {
        &self.params
    }

    /// The `--data-dir`.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The folder with the chain's `db`, `peer.key` and `peers.txt`.
    pub fn chain_folder(&self) -> PathBuf {
        self.folder.join(&self.params.name)
    }

    /// The file that `--chain` names.
    pub fn spec_file(&self) -> PathBuf {
        self.folder.join("spec.toml")
    }

    /// Where the node's stderr goes, over all its runs.
    pub fn log_file(&self) -> PathBuf {
        self.folder.join("node.log")
    }
}
