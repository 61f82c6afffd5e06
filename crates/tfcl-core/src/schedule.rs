//! How much the learner trains, and when.

use serde::{Deserialize, Serialize};

use crate::check::within;
use crate::{Error, Result, Weighting};

/// The learner's own settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    /// Images per incoming batch. Whatever is pushed is cut and joined to this size.
    pub batch: usize,
    /// Updates of the active expert per incoming batch. Fractions add up.
    pub updates: f64,
    /// Updates at a falling learning rate before an expert is frozen, but no more than it made since it took over.
    pub cooldown: usize,
    /// An expert that has made fewer updates than this makes up the rest as it cools down.
    pub min_updates: usize,
    /// Real images that each expert keeps for good.
    pub tiny_memory: usize,
    /// Samples drawn once from each expert as it is frozen, for distilling and merging.
    pub replay: usize,
    /// Generative replay: after every so many images the active expert draws `replay` samples, and they stand in its
    /// training for all that has left the memory. 0 is never.
    pub rehearse: usize,
    /// Updates of the student per incoming batch.
    pub student_updates: f64,
    /// Updates of the student, at a falling learning rate, after the stream has ended.
    pub final_student_updates: usize,
    /// How often each expert is sampled.
    pub weighting: Weighting,
}

impl Default for Schedule {
    fn default() -> Self {
        Self {
            batch: 64,
            updates: 1.0,
            cooldown: 0,
            min_updates: 0,
            tiny_memory: 64,
            replay: 0,
            rehearse: 0,
            student_updates: 1.0,
            final_student_updates: 0,
            weighting: Weighting::Seen,
        }
    }
}

impl Schedule {
    /// Refuses values out of range.
    pub fn validate(&self) -> Result<()> {
        within("schedule.batch", self.batch, 1..=4096)?;
        within("schedule.updates", self.updates, 0.0..=1e5)?;
        within("schedule.cooldown", self.cooldown, 0..=10_000_000)?;
        within("schedule.min_updates", self.min_updates, 0..=10_000_000)?;
        within("schedule.tiny_memory", self.tiny_memory, 2..=100_000)?;
        within("schedule.replay", self.replay, 0..=1_000_000)?;
        if self.rehearse > 0 && self.replay == 0 {
            return Err(Error::setting("schedule.replay", "must be at least 1 while `schedule.rehearse` is set"));
        }
        within("schedule.student_updates", self.student_updates, 0.0..=1e5)?;
        within("schedule.final_student_updates", self.final_student_updates, 0..=10_000_000)
    }

    /// Returns the length of the cooldown of an expert that has made `stint_updates` since it took over or last cooled
    /// down, and `total_updates` towards `min_updates`.
    pub fn count_cooldown_updates(&self, stint_updates: u64, total_updates: u64) -> usize {
        let missing_updates = (self.min_updates as u64).saturating_sub(total_updates);
        stint_updates.min(self.cooldown as u64).max(missing_updates) as usize
    }

    /// The updates, at `per_batch` a batch, that `count` images earn after `before` others.
    pub(crate) fn earned(&self, per_batch: f64, before: u64, count: usize) -> usize {
        let due = |images: u64| (images as f64 * per_batch / self.batch as f64).ceil() as usize;
        due(before + count as u64) - due(before)
    }
}
