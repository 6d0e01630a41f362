//! Events for thousands of streams.
//!
//! One task writes each event out once, and sends what has gathered a few times a second. So a stream
//! costs one write for each batch, and visitors hear of a block only after the node has passed it on.

use std::{sync::Arc, time::Duration};

use axum::body::Bytes;
use tokio::{
    sync::broadcast::{self, error::RecvError},
    time::{Instant, timeout_at},
};

use super::frames::{Frame, Kind, Kinds};
use crate::chain::{ChainReader, Notice};

/// How long a batch waits for more events.
const BATCH_TIME: Duration = Duration::from_millis(250);
/// Further payments are left out of a batch. At 2,000 streams these fill 25 MB a second.
const MAX_TRANSACTIONS: usize = 8;
/// A batch has at most this many tips. The oldest are left out, as they are during a sync.
const MAX_TIPS: usize = 32;
/// A stream that falls this many batches behind is closed.
const BACKLOG: usize = 64;

/// `None` closes the streams, because they have missed something.
type Batch = Option<Arc<[Frame]>>;

#[derive(Clone)]
pub(super) struct Feed {
    batches: broadcast::Sender<Batch>,
}

/// One stream's end of the feed.
pub(super) struct Subscription {
    batches: broadcast::Receiver<Batch>,
}

impl Feed {
    pub(super) fn new() -> Self {
        Self { batches: broadcast::Sender::new(BACKLOG) }
    }

    pub(super) fn subscribe(&self) -> Subscription {
        Subscription { batches: self.batches.subscribe() }
    }

    pub(super) async fn run(self, chain: ChainReader) {
        let mut notices = chain.notices();
        loop {
            let batch = match gather(&chain, &mut notices).await {
                Ok(frames) => Some(frames.into()),
                Err(RecvError::Lagged(_)) => None,
                Err(RecvError::Closed) => return,
            };
            self.batches.send(batch).ok();
        }
    }
}

async fn gather(
    chain: &ChainReader,
    notices: &mut broadcast::Receiver<Notice>,
) -> Result<Vec<Frame>, RecvError> {
    let mut frames = vec![Frame::of_notice(chain, notices.recv().await?)];
    let deadline = Instant::now() + BATCH_TIME;
    while Instant::now() < deadline
        && let Ok(notice) = timeout_at(deadline, notices.recv()).await
    {
        let notice = notice?;
        let kind = Kind::of(&notice);
        let alike = frames.iter().filter(|frame| frame.kind == kind).count();
        if kind == Kind::Transaction && alike >= MAX_TRANSACTIONS {
            continue;
        }
        if kind == Kind::Tip
            && alike >= MAX_TIPS
            && let Some(oldest) = frames.iter().position(|frame| frame.kind == kind)
        {
            frames.remove(oldest);
        }
        frames.push(Frame::of_notice(chain, notice));
    }
    Ok(frames)
}

impl Subscription {
    /// The wanted events of the next batch that has any, or `None` if the stream must end.
    pub(super) async fn next(&mut self, wanted: &Kinds) -> Option<Bytes> {
        loop {
            let frames = self.batches.recv().await.ok()??;
            let mut text = Vec::new();
            for frame in frames.iter().filter(|frame| wanted.contains(frame.kind)) {
                text.extend_from_slice(&frame.text);
            }
            if !text.is_empty() {
                return Some(text.into());
            }
        }
    }
}
