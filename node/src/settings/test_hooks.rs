//! Flags that only tests need. They exist only in a build with the feature `test-hooks`.

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct TestHooks {
    /// Bytes of writes that the database holds in memory between two flushes
    #[cfg_attr(
        feature = "test-hooks",
        arg(long, value_name = "BYTES", global = true, hide = true)
    )]
    #[cfg_attr(not(feature = "test-hooks"), arg(skip))]
    pub(crate) write_buffers: Option<usize>,
    /// Make this task panic, to see the node stop
    #[cfg_attr(feature = "test-hooks", arg(long, value_name = "NAME", hide = true))]
    #[cfg_attr(not(feature = "test-hooks"), arg(skip))]
    pub(crate) kill_task: Option<String>,
}
