//! The crate's error type.

/// Why mining could not start or go on. Each message names the cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The flags or the configuration make no sense. Commands exit with status 2.
    #[error("{0}")]
    Usage(String),
    /// A GPU was asked for and none is usable. Holds what was found and what is needed.
    #[error("no usable GPU: {0}")]
    NoGpu(String),
    /// A driver or a vendor library refused a call, or cannot do what was asked.
    #[error("{0}")]
    Device(String),
    /// A worker process hung, ended or broke the line protocol.
    #[error("{0}")]
    Worker(String),
    /// A back end computed something other than what the CPU does.
    #[error("{0}")]
    Inexact(String),
    /// The operating system refused a file, a thread or a process.
    #[error("{0}")]
    System(String),
}

impl Error {
    /// For `map_err`: a system error that says what was being done.
    pub(crate) fn system<E: std::fmt::Display>(
        action: impl std::fmt::Display,
    ) -> impl FnOnce(E) -> Self {
        move |cause| Self::System(format!("cannot {action}: {cause}"))
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Starts a named thread.
pub(crate) fn spawn(
    name: &str,
    body: impl FnOnce() + Send + 'static,
) -> Result<std::thread::JoinHandle<()>> {
    std::thread::Builder::new()
        .name(name.into())
        .spawn(body)
        .map_err(Error::system(format_args!("start the {name} thread")))
}
