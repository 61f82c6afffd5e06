//! Counting the updates that a learner has made, and estimating those that remain, from its events.

use std::collections::HashMap;

use tfcl_core::{Event, ExpertId, Learner, Phase, Schedule};

/// The total assumes that the mixture does not change again, and grows when a cooldown or a merge starts early.
pub(super) struct WorkEstimate {
    schedule: Schedule,
    /// The images learned.
    position: u64,
    /// The images still to learn.
    remaining_images: u64,
    done_updates: f64,
    active: ExpertId,
    /// The updates of each expert.
    expert_updates: HashMap<ExpertId, f64>,
    /// The updates of the active expert since it took over or last cooled down.
    stint_updates: f64,
    /// The phase of the latest event, with its `done` and `total`.
    phase: Option<(Phase, usize, usize)>,
}

impl WorkEstimate {
    /// Counts one update for each image.
    pub fn for_images(remaining_images: u64) -> Self {
        let schedule = Schedule { batch: 1, student_updates: 0.0, ..Schedule::default() };
        let (position, done_updates, active, expert_updates, stint_updates, phase) = Default::default();
        Self { schedule, position, remaining_images, done_updates, active, expert_updates, stint_updates, phase }
    }

    pub fn for_learner(learner: &Learner, image_count: u64) -> Self {
        let remaining_images = image_count + learner.pushed() - learner.learned();
        let (mut schedule, members) = (learner.get_schedule().clone(), learner.mixture().members().iter());
        if learner.student().is_none() {
            (schedule.student_updates, schedule.final_student_updates) = (0.0, 0);
        }
        Self {
            schedule,
            position: learner.learned(),
            remaining_images,
            active: learner.mixture().active().id(),
            expert_updates: members.map(|member| (member.id(), member.get_update_count() as f64)).collect(),
            stint_updates: learner.get_stint_updates() as f64,
            ..Self::for_images(0)
        }
    }

    pub fn record_event(&mut self, event: &Event) {
        match *event {
            Event::Trained { at, .. } => {
                let count = at.saturating_sub(std::mem::replace(&mut self.position, at));
                self.skip_images(count);
                let updates = self.count_batches(count) * self.schedule.updates;
                *self.expert_updates.entry(self.active).or_default() += updates;
                self.stint_updates += updates;
                self.done_updates += self.count_stream_updates(count);
                self.phase = None;
            }
            Event::Progressed { phase, done, total, .. } => {
                let previous = self.phase.replace((phase, done, total));
                let previous_done = previous.filter(|&(_, done, total)| done < total).map_or(0, |(_, done, _)| done);
                self.done_updates += done.saturating_sub(previous_done) as f64;
                if phase == Phase::Cooling {
                    // This cooldown makes up for any missing updates.
                    let updates = self.expert_updates.entry(self.active).or_default();
                    (*updates, self.stint_updates) = (updates.max(self.schedule.min_updates as f64), 0.0);
                }
            }
            Event::Expanded { expert, .. } | Event::Returned { expert, .. } => {
                (self.active, self.stint_updates) = (expert, 0.0);
            }
            _ => {}
        }
    }

    pub fn skip_images(&mut self, count: u64) {
        self.remaining_images = self.remaining_images.saturating_sub(count);
    }

    /// Returns the updates made, and their estimated total.
    pub fn get_counts(&self) -> (u64, u64) {
        let mut total = self.done_updates + self.phase.map_or(0, |(_, done, total)| total - done) as f64;
        if !matches!(self.phase, Some((Phase::Distilling, ..))) {
            let updates = self.count_batches(self.remaining_images) * self.schedule.updates;
            let expert_updates = self.expert_updates.get(&self.active).copied().unwrap_or(0.0);
            let [stint, overall] = [self.stint_updates, expert_updates].map(|made| (made + updates).ceil() as u64);
            let final_updates =
                self.schedule.count_cooldown_updates(stint, overall) + self.schedule.final_student_updates;
            total += self.count_stream_updates(self.remaining_images) + final_updates as f64;
        }
        (self.done_updates.round() as u64, total.round() as u64)
    }

    fn count_batches(&self, image_count: u64) -> f64 {
        image_count as f64 / self.schedule.batch as f64
    }

    /// A batch of a method without gradient updates counts as one.
    fn count_stream_updates(&self, image_count: u64) -> f64 {
        let per_batch = self.schedule.updates + self.schedule.student_updates;
        self.count_batches(image_count) * if per_batch > 0.0 { per_batch } else { 1.0 }
    }
}
