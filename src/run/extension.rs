//! Adding a stream to a run, so that it learns as if the stream had been there from the start.
//!
//! Finishing a stream makes the trigger decide on too little evidence, and cools the active expert down. So the learner
//! is saved just before it finishes, and an extension continues from there.

use serde::{Deserialize, Serialize};
use tfcl_core::checkpoint::{self, Checkpoint};
use tfcl_core::{Error, Learner, Result, State};

use super::streams::adopt_format_1_leg;
use super::{Run, compare_probes};
use crate::text::print_diagnostic;

const DIRECTORY: &str = "continuation";
const KEY: &str = "continuation";

/// Identifies the checkpoint from before the learner finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Continuation {
    pushed_count: u64,
    log_length: u64,
}

impl Run {
    /// Adds the images of `stream` that the run does not have from the same sources, to be learned after the others.
    /// Returns whether there are any.
    pub fn extend(&mut self, stream: &str) -> Result<bool> {
        self.adopt_format_1_legs(stream);
        let scenario = self.opener.add_leg(&mut self.journal, stream)?;
        let is_extended = scenario.is_some();
        if is_extended {
            self.opened = scenario;
            self.restore_continuation()?;
        }
        self.save()?;
        self.opener.save_cache(&self.journal).map(|()| is_extended)
    }

    /// Saves the learner, which has no queued work and is about to finish.
    pub(super) fn save_continuation(&mut self) -> Result<()> {
        self.learner.check_weights_finite()?;
        let continuation = Continuation { pushed_count: self.learner.pushed(), log_length: self.log.sync()? };
        checkpoint::save(&self.folder.join(DIRECTORY), &self.learner, State::new().with_value(KEY, &continuation)?)?;
        self.journal.continuation = Some(continuation);
        Ok(())
    }

    fn restore_continuation(&mut self) -> Result<()> {
        let Some(continuation) = self.journal.continuation.take() else { return Ok(()) };
        let learner = match self.load_continuation(continuation) {
            Ok(learner) => learner,
            Err(error) => {
                print_diagnostic(format!("warning: {error}; continuing from the finished model instead"));
                return Ok(());
            }
        };
        let mut journal = self.journal.clone();
        journal.log_length = continuation.log_length;
        journal.jobs.clear();
        journal.legs.iter_mut().rev().skip(1).for_each(|leg| leg.finished = true);
        self.replace_state(journal, learner)
    }

    fn load_continuation(&self, expected: Continuation) -> Result<Learner> {
        let directory = self.folder.join(DIRECTORY);
        let checkpoint = Checkpoint::open(&directory)?;
        if checkpoint.extra().value::<Continuation>(KEY)? != expected {
            return Err(Error::file(directory, "belongs to another checkpoint"));
        }
        self.journal.restore_learner(&checkpoint, &self.resources)
    }

    /// Hashes the legs of format 1 that are unchanged: the last one, and any that `stream` names again.
    fn adopt_format_1_legs(&mut self, stream: &str) {
        let Some(last) = self.journal.legs.last() else { return };
        // Opening a data set that was not asked for could start a download.
        let stored = (last.digest.is_none() && !last.public).then(|| last.stream.clone());
        for candidate in [stream].into_iter().chain(stored.as_deref()) {
            if self.journal.legs.iter().all(|leg| leg.digest.is_some()) {
                return;
            }
            let Ok(scenario) = self.opener.open_as_format_1(&self.journal, candidate) else { continue };
            for index in 0..self.journal.legs.len() {
                let leg = &self.journal.legs[index];
                let is_named = index + 1 == self.journal.legs.len() || leg.stream == scenario.canonical();
                // The fingerprint covers only file names, and the probes show whether the files were overwritten.
                if leg.digest.is_none()
                    && is_named
                    && leg.matches(&scenario)
                    && compare_probes(&self.folder, index, &scenario) != Some(false)
                {
                    adopt_format_1_leg(&mut self.journal, index, &scenario);
                }
            }
        }
    }
}
