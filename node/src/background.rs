//! Threads of low priority, for work that must not delay a block at the tip.

use rayon::{ThreadPool, ThreadPoolBuilder};

pub(crate) struct Background {
    /// If the system gives no threads, the work runs on that of the caller.
    threads: Option<ThreadPool>,
}

impl Background {
    /// At a `niceness` of 10 they get a tenth of a core that is wanted, and at 19 a seventieth.
    pub(crate) fn new(name: &'static str, niceness: i32) -> Self {
        // Only Linux gives each thread a priority of its own.
        let lower_priority = move |_| {
            if cfg!(target_os = "linux") {
                rustix::process::nice(niceness).ok();
            }
        };
        let builder = ThreadPoolBuilder::new().thread_name(|_| name.into());
        Self { threads: builder.start_handler(lower_priority).build().ok() }
    }

    pub(crate) fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match &self.threads {
            Some(threads) => threads.install(work),
            None => work(),
        }
    }
}
