//! Batches, decoded on a background thread ahead of their use.

use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

use tfcl_core::cancellation::check_cancelled;
use tfcl_core::text::print_diagnostic;
use tfcl_core::{Images, Result};

use crate::Skipped;

/// How many bytes of finished batches may wait for the reader. At least one batch does.
const READ_AHEAD: usize = 8 << 20;
/// How often a reader that waits for a batch checks for cancellation.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Consecutive images of a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// As many images as were asked for. The last batch has fewer, and none if only damaged files were left.
    pub images: Images,
    /// The class of each image, as a position in [`Scenario::classes`](crate::Scenario::classes).
    pub labels: Vec<Option<u32>>,
    /// The damaged files met while filling this batch.
    pub skipped: Vec<Skipped>,
    /// The stream position of each of them.
    pub skipped_positions: Vec<u64>,
    /// The `from` that resumes after this batch.
    pub next: u64,
}

impl Batch {
    /// The images alone. Skipped files are named on standard error.
    pub fn into_images(self) -> Images {
        self.skipped.iter().for_each(|skipped| print_diagnostic(format!("warning: {skipped}")));
        self.images
    }
}

/// An iterator of batches that reads ahead. It ends after its first error, and dropping it stops its thread.
#[derive(Debug)]
pub struct Batches {
    receiver: Receiver<Result<Batch>>,
    worker: Option<JoinHandle<()>>,
}

impl Batches {
    pub(crate) fn spawn(batch_bytes: usize, batches: impl Iterator<Item = Result<Batch>> + Send + 'static) -> Self {
        let (sender, receiver) = sync_channel((READ_AHEAD / batch_bytes.max(1)).clamp(1, 64));
        let worker = std::thread::spawn(move || {
            for batch in batches {
                let failed = batch.is_err();
                if sender.send(batch).is_err() || failed {
                    return;
                }
            }
        });
        Self { receiver, worker: Some(worker) }
    }
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.receiver.recv_timeout(POLL_INTERVAL) {
                Ok(batch) => return Some(batch),
                Err(RecvTimeoutError::Timeout) => {
                    if let Err(error) = check_cancelled() {
                        return Some(Err(error));
                    }
                }
                // A thread that died must not pass for the end of the stream.
                Err(RecvTimeoutError::Disconnected) => std::panic::resume_unwind(self.worker.take()?.join().err()?),
            }
        }
    }
}
