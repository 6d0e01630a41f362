//! Owns every task, so that none can die unnoticed.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use tokio::{runtime::Handle, sync::watch};

/// A task that panics closes its queues, and the tasks that read those end too. A task's end is
/// reported this much later, so that the panic is the failure that is named.
const END_REPORT_DELAY: Duration = Duration::from_secs(1);
/// How long a task named by `--kill-task` runs.
const KILL_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(crate) struct Supervisor {
    runtime: Handle,
    /// What went wrong first.
    failure: watch::Sender<Option<String>>,
    is_cancelled: watch::Sender<bool>,
    task_to_kill: Option<String>,
}

impl Supervisor {
    /// It spawns on the current runtime. A task with the name `task_to_kill` is made to panic.
    pub(crate) fn new(task_to_kill: Option<String>) -> Self {
        Self {
            runtime: Handle::current(),
            failure: watch::Sender::new(None),
            is_cancelled: watch::Sender::new(false),
            task_to_kill,
        }
    }

    /// The same supervisor, for tasks of another runtime.
    pub(crate) fn on(&self, runtime: Handle) -> Self {
        Self { runtime, ..self.clone() }
    }

    /// Starts a task that must run for as long as the node does.
    pub(crate) fn task(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        tracing::debug!("started the task {name}");
        let supervisor = self.clone();
        let must_kill = self.must_kill(name);
        self.short_task(name, async move {
            // While the task still holds its queues, as in a panic of its own.
            let kill = async {
                tokio::time::sleep(KILL_DELAY).await;
                panic!("--kill-task names it");
            };
            tokio::select! {
                () = task => {}
                () = kill, if must_kill => {}
            }
            tokio::time::sleep(END_REPORT_DELAY).await;
            supervisor.fail(format!("the task {name} ended"));
        });
    }

    /// Whether `--kill-task` names this task or thread.
    pub(crate) fn must_kill(&self, name: &str) -> bool {
        cfg!(feature = "test-hooks") && self.task_to_kill.as_deref() == Some(name)
    }

    /// Starts a task that may end, but must not panic.
    pub(crate) fn short_task(
        &self,
        name: &'static str,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        let supervisor = self.clone();
        let mut is_cancelled = self.is_cancelled.subscribe();
        self.runtime.spawn(async move {
            tokio::select! {
                // Nothing that it has touched is trusted afterwards: the node stops.
                ending = AssertUnwindSafe(task).catch_unwind() => {
                    if ending.is_err() {
                        supervisor.fail(format!("the task {name} panicked"));
                    }
                }
                _ = is_cancelled.wait_for(|&is_cancelled| is_cancelled) => {}
            }
        });
    }

    /// Has the node stop for this reason, unless there is an earlier one.
    pub(crate) fn fail(&self, reason: String) {
        self.failure.send_modify(|first| {
            first.get_or_insert(reason);
        });
    }

    /// Waits for the first failure.
    pub(crate) async fn failure(&self) -> anyhow::Error {
        self.failure.subscribe().wait_for(Option::is_some).await.ok();
        anyhow::anyhow!(self.failure.borrow().clone().unwrap_or_default())
    }

    /// Ends every task at its next wait.
    pub(crate) fn cancel_all(&self) {
        self.is_cancelled.send_replace(true);
    }
}

/// Runs work that blocks, off the async threads. Its panic is the caller's.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down.
        Err(_) => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_returns_is_a_failure_and_a_short_task_that_returns_is_not() {
        let supervisor = Supervisor::new(None);
        supervisor.short_task("short", async {});
        supervisor.task("idle", async {});
        assert_eq!(supervisor.failure().await.to_string(), "the task idle ended");
    }

    #[tokio::test]
    async fn a_panic_on_a_blocking_thread_is_named_before_the_tasks_that_it_takes_along() {
        let supervisor = Supervisor::new(None);
        let (sender, receiver) = tokio::sync::oneshot::channel::<()>();
        supervisor.task("reader", receiver.map(drop));
        supervisor.short_task("writer", async move {
            drop(sender);
            blocking(|| panic!("planted")).await
        });
        assert_eq!(supervisor.failure().await.to_string(), "the task writer panicked");
    }
}
