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
    /// Move the timer of periodic work ahead by this much at each new tip
    #[cfg_attr(feature = "test-hooks", arg(long, value_name = "MS", hide = true))]
    #[cfg_attr(not(feature = "test-hooks"), arg(skip))]
    pub(crate) skip_ms_per_block: Option<u64>,
    /// Make this task panic, to see the node stop
    #[cfg_attr(feature = "test-hooks", arg(long, value_name = "NAME", hide = true))]
    #[cfg_attr(not(feature = "test-hooks"), arg(skip))]
    pub(crate) kill_task: Option<String>,
}
