//! Recovering from divergence: back to a checkpoint, and on at a lower learning rate.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tfcl_core::checkpoint::Checkpoint;
use tfcl_core::{Error, Learner, Result, STUDENT_NAME};

use super::{Journal, Run};
use crate::text::print_diagnostic;

/// The factor that each rollback applies to the learning rates of what diverged.
const RATE_FACTOR: f32 = 0.25;
/// The most rollbacks of one run.
const MAX_ROLLBACKS: usize = 10;

/// One return to a checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rollback {
    /// The error that caused it.
    pub cause: String,
    /// The images learned at the checkpoint.
    pub at: u64,
    /// The factor on the configured learning rates of the experts from then on.
    pub expert_rate_scale: f32,
    /// The same for the student.
    pub student_rate_scale: f32,
}

impl fmt::Display for Rollback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cause, at, expert_rate_scale, student_rate_scale } = self;
        write!(f, "{cause}; rolled back to the checkpoint at image {at}, with the learning rate scaled by ")?;
        write!(f, "{expert_rate_scale} for the experts and by {student_rate_scale} for the student")
    }
}

/// What one call of [`Run::learn`] keeps for its rollbacks.
#[derive(Default)]
pub(super) struct Recovery {
    /// The index of the current leg, and the checkpoint from which this call began to learn it. The last checkpoint
    /// can hold weights that are finite but beyond repair.
    leg_start: Option<(usize, Checkpoint)>,
    /// The images learned at the checkpoint of the previous rollback.
    previous_position: Option<u64>,
}

impl Recovery {
    pub fn start_leg(&mut self, directory: &Path, leg: usize) -> Result<()> {
        if self.leg_start.as_ref().is_none_or(|(index, _)| *index != leg) {
            *self = Self { leg_start: Some((leg, Checkpoint::open(directory)?)), previous_position: None };
        }
        Ok(())
    }
}

impl Run {
    /// Restores a checkpoint after the divergence `error`, lowers the learning rate, and saves that decision.
    pub(super) fn roll_back(&mut self, error: &Error, recovery: &mut Recovery) -> Result<()> {
        let (mut expert_rate_scale, mut student_rate_scale) = self.journal.get_rate_scales();
        if self.journal.rollbacks.len() >= MAX_ROLLBACKS {
            let scale = expert_rate_scale.min(student_rate_scale);
            return Err(Error::input(format!(
                "{error}, after {MAX_ROLLBACKS} rollbacks that scaled the learning rate by {scale:.1e}. The last \
                 checkpoint is intact; start a new run with a lower `rate` for that model's optimiser"
            )));
        }
        let diverged_model = if let Error::Diverged { model, .. } = error { Some(model.as_str()) } else { None };
        if diverged_model != Some(STUDENT_NAME) {
            expert_rate_scale *= RATE_FACTOR;
        }
        if diverged_model.is_none_or(|model| model == STUDENT_NAME) {
            student_rate_scale *= RATE_FACTOR;
        }

        let (mut journal, mut learner) = self.load_checkpoint(&Checkpoint::open(&self.folder)?)?;
        // The earlier checkpoint cannot be restored if one of its frozen experts has been replaced since.
        if recovery.previous_position == Some(learner.learned())
            && let Some((_, checkpoint)) = &recovery.leg_start
            && let Ok(earlier) = self.load_checkpoint(checkpoint)
        {
            (journal, learner) = earlier;
        }
        recovery.previous_position = Some(learner.learned());
        let rollback =
            Rollback { cause: error.to_string(), at: learner.learned(), expert_rate_scale, student_rate_scale };
        print_diagnostic(&rollback);
        for (index, _) in self.journal.legs.iter().enumerate().filter(|(_, leg)| leg.abandoned) {
            journal.abandon_leg(index);
        }
        journal.rollbacks = [&self.journal.rollbacks[..], std::slice::from_ref(&rollback)].concat();
        learner.set_learning_rate_scales(expert_rate_scale, student_rate_scale);
        self.replace_state(journal, learner)?;
        self.log.write_rollback(&rollback)?;
        self.save()
    }

    fn load_checkpoint(&self, checkpoint: &Checkpoint) -> Result<(Journal, Learner)> {
        let journal = Journal::read(&self.folder, checkpoint)?;
        let learner = journal.restore_learner(checkpoint, &self.resources)?;
        Ok((journal, learner))
    }
}
