//! Threads of low priority, for work that must not delay a block at the tip.

use rayon::{ThreadPool, ThreadPoolBuilder};

/// Makes the calling thread give way to others. Only Linux gives each thread a priority of its own.
pub(crate) fn lower_priority(niceness: i32) {
    if cfg!(target_os = "linux") {
        rustix::process::nice(niceness).ok();
    }
}

pub(crate) struct Background {
    /// If the system gives no threads, the work runs on that of the caller.
    threads: Option<ThreadPool>,
}

impl Background {
    /// At a `niceness` of 10 they get a tenth of a core that is wanted, and at 19 a seventieth.
    pub(crate) fn new(name: &'static str, niceness: i32) -> Self {
        let builder = ThreadPoolBuilder::new().thread_name(|_| name.into());
        Self { threads: builder.start_handler(move |_| lower_priority(niceness)).build().ok() }
    }

    pub(crate) fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match &self.threads {
            Some(threads) => threads.install(work),
            None => work(),
        }
    }
}
