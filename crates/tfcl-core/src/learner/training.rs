//! The learner's training tasks: on each batch, before freezing, and after the stream.

use std::borrow::Cow;

use super::Learner;
use super::task::{PhaseKind, Task};
use crate::{Error, Event, ExpertId, Images, Listener, Losses, Member, Memory, Phase, Pool, Result, Seed, Step, View};

/// Updates between two progress events.
const UPDATES_PER_EVENT: usize = 32;
/// Samples drawn from an expert whose replay set is needed although the schedule stores none.
const FALLBACK_REPLAY: usize = 2000;
/// The student's name in an [`Error::Diverged`].
pub const STUDENT_NAME: &str = "the student";

impl Learner {
    /// Counts the oldest released batch as `expert`'s, and offers it to the memories. A frozen expert trains on that
    /// batch alone. Returns the training that remains.
    pub(super) fn admit_batch(&mut self, expert: ExpertId, routed: bool) -> Result<Task> {
        let batch = self.agenda.released.pop_front().ok_or_else(|| Error::state("released", "is missing"))?;
        let (seed, is_active) = (self.seed_for("learn"), expert == self.mixture.active);
        let [updates, student_updates] = [self.schedule.updates, self.schedule.student_updates]
            .map(|per_batch| self.schedule.earned(per_batch, self.learned(), batch.len()));
        if is_active {
            self.parts.memory.offer(&batch, seed.derive("memory"))?;
            self.counters.stint_images += batch.len() as u64;
        }
        let member = self.mixture.get_mut(expert)?;
        member.expert.observe(&batch)?;
        member.tiny.offer(&batch, seed.derive("tiny"))?;
        member.record.seen += batch.len() as u64;
        self.counters.learned += batch.len() as u64;
        if !routed {
            return Ok(Task::TrainExpert { seed, updates, student_updates });
        }
        let mut losses = Losses::new();
        if !is_active {
            let (name, steps) = (format!("expert {expert}"), Step::steady(updates, seed.derive("expert")));
            let (model, at) = (member.expert.as_mut(), self.counters.learned);
            losses = self.expert_updater.train(model, &name, &Pool::of(&batch), &steps, at)?;
            member.record.updates += updates as u64;
            member.record.routed = true;
            member.checksum.take();
        }
        Ok(Task::TrainStudent { seed, updates: student_updates, expert, losses })
    }

    /// Generative replay: when it is due, the active expert draws the samples that will stand for its past.
    pub(super) fn plan_rehearsal(&mut self) -> Option<Task> {
        let (since, interval) = (self.learned() - self.counters.rehearsed, self.schedule.rehearse as u64);
        (interval > 0 && since.min(self.counters.stint_images) >= interval).then(|| {
            self.counters.rehearsed = self.learned();
            let (expert, count) = (self.mixture.active, self.schedule.replay);
            Task::DrawReplay { expert, count, seed: self.seed_for("rehearse") }
        })
    }

    /// Lets the active expert's learning rate fall to zero on the memory, which holds only its own images.
    pub(super) fn plan_cooldown(&self, per_task: bool) -> Task {
        let stint_updates = self.counters.stint_updates;
        let total_updates = if per_task { stint_updates } else { self.mixture.active().record.updates };
        let total = self.schedule.count_cooldown_updates(stint_updates, total_updates);
        Task::TrainPhase { kind: PhaseKind::Cooldown, done: 0, total }
    }

    /// Makes the next updates of a phase, and returns the task that continues it, unless it has ended.
    pub(super) fn train_phase(
        &mut self,
        kind: PhaseKind,
        done: usize,
        total: usize,
        listener: &mut Listener,
    ) -> Result<Option<Task>> {
        let end = total.min(done + UPDATES_PER_EVENT);
        if done < end {
            let make_steps = |seed| Vec::from_iter((done..end).map(|index| Step::cooling_at(index, total, seed)));
            let (phase, losses) = match kind {
                PhaseKind::Cooldown => (Phase::Cooling, self.train_active(&make_steps(self.seed_for("cool")))?),
                PhaseKind::Merge(merge) => {
                    let steps = make_steps(self.get_merge_seed(merge).derive("updates"));
                    (Phase::Merging, self.train_merged(merge, &steps)?)
                }
                PhaseKind::Distillation => {
                    (Phase::Distilling, self.train_student(&make_steps(self.seed_for("distil")), true)?)
                }
            };
            listener(&Event::Progressed { at: self.learned(), phase, done: end, total, losses });
        }
        if end == total && matches!(kind, PhaseKind::Cooldown) {
            self.counters.stint_updates = 0;
        }
        Ok((end < total).then_some(Task::TrainPhase { kind, done: end, total }))
    }

    /// Freezes the active expert and makes `successor` the active one. Returns the tasks that draw their replay sets.
    pub(super) fn hand_over(&mut self, successor: ExpertId) -> Result<Vec<Task>> {
        if successor == self.mixture.active {
            return Err(Error::input(format!("the trigger returned to expert {successor}, which is the active one")));
        }
        let (state, seed) = (self.mixture.active().expert.save()?, self.seed_for("replay"));
        let incoming = self.mixture.get_mut(successor)?;
        incoming.expert.take_over(&state)?;
        let mut tasks = Vec::from_iter(plan_missing_replay(incoming, seed).filter(|_| incoming.record.merged));
        let expert = std::mem::replace(&mut self.mixture.active, successor);
        let (outgoing, count) = (self.mixture.get_mut(expert)?, self.schedule.replay);
        freeze(outgoing)?;
        if count > 0 && outgoing.seen() > 0 {
            tasks.push(Task::DrawReplay { expert, count, seed: seed.at(expert as u64) });
        }
        self.parts.memory.clear();
        (self.counters.stint_images, self.counters.stint_updates) = (0, 0);
        Ok(tasks)
    }

    /// Draws the next part of the replay set of `expert`, and returns whether it is complete.
    pub(super) fn draw_replay(&mut self, expert: ExpertId, count: usize, seed: Seed) -> Result<bool> {
        let member = self.mixture.get_mut(expert)?;
        let part = member.expert.sample_from(self.agenda.samples.as_ref().map_or(0, Images::len), count, seed)?;
        let mut samples = self.agenda.samples.take().unwrap_or_else(|| Images::empty(part.shape()));
        samples.append(&part)?;
        if samples.len() < count && !part.is_empty() {
            self.agenda.samples = Some(samples);
            return Ok(false);
        }
        member.replay = samples;
        member.checksum.take();
        Ok(true)
    }

    pub(super) fn train_active(&mut self, steps: &[Step]) -> Result<Losses> {
        let Member { expert, record, replay, .. } = self.mixture.get_mut(self.mixture.active)?;
        let mut pool = Pool::of(self.parts.memory.images());
        if record.merged && !pool.is_empty() {
            // The stream now shows it one of its domains. Its own samples keep up the others, and never make up less
            // than half of a batch, however long this domain lasts.
            let earlier = (record.seen - self.counters.stint_images) as f64 / self.counters.stint_images as f64;
            pool = pool.with(Cow::Borrowed(replay), earlier.max(1.0));
        } else if self.schedule.rehearse > 0 && !pool.is_empty() {
            let kept = self.parts.memory.images().len() as f64;
            pool = pool.with(Cow::Borrowed(replay), (record.seen as f64 - kept) / kept);
        }
        let name = format!("expert {}", record.id);
        let losses = self.expert_updater.train(expert.as_mut(), &name, &pool, steps, self.counters.learned)?;
        if !pool.is_empty() {
            record.updates += steps.len() as u64;
            self.counters.stint_updates += steps.len() as u64;
        }
        Ok(losses)
    }

    pub(super) fn train_student(&mut self, steps: &[Step], ended: bool) -> Result<Losses> {
        let Some(first) = steps.first() else { return Ok(Losses::new()) };
        // The student leaves the learner while it trains, as its pool borrows the rest.
        let Some((mut student, curriculum)) = self.parts.student.take() else { return Ok(Losses::new()) };
        let (view, mut updater) =
            (View { seed: first.seed.derive("lesson"), ..self.view(ended) }, self.student_updater);
        let losses = curriculum
            .lesson(&view, steps.len())
            .and_then(|pool| updater.train(student.as_mut(), STUDENT_NAME, &pool, steps, view.learned));
        (self.parts.student, self.student_updater) = (Some((student, curriculum)), updater);
        losses
    }
}

/// Stops `member`'s training, and drops its outdated replay set.
pub(super) fn freeze(member: &mut Member) -> Result<()> {
    member.expert.freeze()?;
    member.checksum.take();
    member.replay = Images::empty(member.replay.shape());
    Ok(())
}

/// Returns the task that draws a replay set for `member`, if it has none.
pub(super) fn plan_missing_replay(member: &Member, seed: Seed) -> Option<Task> {
    let expert = member.id();
    member.replay.is_empty().then(|| Task::DrawReplay { expert, count: FALLBACK_REPLAY, seed: seed.at(expert as u64) })
}
