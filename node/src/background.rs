//! Threads that give way to the tip.

use rayon::{ThreadPool, ThreadPoolBuilder};

pub(crate) struct Background(Option<ThreadPool>);

impl Background {
    /// At a `niceness` of 10 they get a tenth of a core that is wanted, and at 19 a seventieth.
    pub(crate) fn new(name: &'static str, niceness: i32) -> Self {
        // Only Linux gives each thread a priority of its own.
        let lower = move |_| _ = cfg!(target_os = "linux").then(|| rustix::process::nice(niceness));
        Self(
            ThreadPoolBuilder::new().thread_name(|_| name.into()).start_handler(lower).build().ok(),
        )
    }

    pub(crate) fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match &self.0 {
            Some(threads) => threads.install(work),
            None => work(),
        }
    }
}
