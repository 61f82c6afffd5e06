//! Advancing a run one unit of work at a time, with a chance to checkpoint or to stop after each.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use tfcl_core::cancellation::{check_cancelled, run_cancellable};
use tfcl_core::{Error, Event, ExpertId, Request, Result};
use tfcl_data::{Batch, Scenario};

use super::rollback::Recovery;
use super::streams::describe_unreadable_leg;
use super::{Monitor, Run, Summary};
use crate::progress::Progress;
use crate::report;

/// Work of the run itself, which waits until the learner has no queued work. A job that is cancelled starts again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Job {
    /// Adds a column to the forgetting matrices.
    Measure,
    /// Draws the picture of an expert that has been frozen or merged into.
    DrawFrozen(ExpertId),
    /// Starts the final distillation.
    Distil,
    /// Measures the student after it.
    MeasureDistilled,
    /// Measures memorisation, and draws the pictures that are missing or outdated.
    DrawAll,
    /// Marks the leg with this index as finished.
    FinishLeg(usize),
}

impl Run {
    /// Learns what is left of the streams and writes the report. Once `stop` is set it saves a checkpoint and returns,
    /// in whatever phase it is. If training diverges, it rolls back and continues at a lower learning rate.
    pub fn learn(&mut self, stop: &AtomicBool) -> Result<Summary> {
        let mut recovery = Recovery::default();
        while !stop.load(Ordering::Relaxed) && !(self.journal.is_finished() && self.journal.jobs.is_empty()) {
            let result = match run_cancellable(stop, || self.learn_legs(&mut recovery)) {
                Err(Error::Cancelled) => self.save(),
                result => result,
            };
            match result {
                Err(error @ (Error::Diverged { .. } | Error::NotFinite(_))) => self.roll_back(&error, &mut recovery)?,
                result => result?,
            }
        }
        report::write_unless_edited(&self.folder)?;
        Ok(self.summary())
    }

    fn learn_legs(&mut self, recovery: &mut Recovery) -> Result<()> {
        let progress = Progress::for_learner(&self.learner, self.journal.count_unread());
        self.last_checkpoint = Instant::now();
        while let Some(index) = self.journal.legs.iter().position(|leg| !leg.finished) {
            recovery.start_leg(&self.folder, index)?;
            if !self.journal.jobs.contains(&Job::FinishLeg(index)) {
                if self.journal.legs[index].count_unread() > 0 {
                    let Some(scenario) = self.open_leg(index, &progress)? else { return self.save() };
                    self.read_leg(index, &scenario, &progress)?;
                }
                self.end_leg(index, &progress)?;
            }
            self.run_pending(&progress)?;
            self.save()?;
        }
        if !self.journal.jobs.is_empty() {
            self.run_pending(&progress)?;
            self.save()?;
        }
        Ok(())
    }

    /// Returns the images of leg `index`, or `None` if they have changed and new legs have replaced the unread ones.
    fn open_leg(&mut self, index: usize, progress: &Progress) -> Result<Option<Scenario>> {
        if let Some(scenario) = self.opened.take_if(|_| index + 1 == self.journal.legs.len()) {
            return Ok(Some(scenario));
        }
        let scenario = self.opener.reopen_leg(&mut self.journal, index)?;
        if scenario.is_none() {
            self.opened = None;
            let (name, unread_count) = (&self.journal.legs[index].name, self.journal.count_unread());
            progress.say(&format!("`{name}` has changed; images that are not learned yet: {unread_count}"));
        }
        self.opener.save_cache(&self.journal).map(|()| scenario)
    }

    /// Gives the learner the unread images of leg `index`.
    fn read_leg(&mut self, index: usize, scenario: &Scenario, progress: &Progress) -> Result<()> {
        self.monitor.keep_probes(&self.journal, index, scenario)?;
        let position = self.journal.legs[index].position;
        if position > 0 {
            self.complete_batch(index, scenario, progress)?;
        }
        // Single images let a task end anywhere. The learner joins them to batches.
        let size = if self.journal.config.is_task_aware() { 1 } else { self.journal.config.schedule.batch };
        for batch in scenario.batches(position, size) {
            match batch {
                Ok(batch) => self.queue_batch(index, scenario, batch, progress)?,
                Err(error) => return self.save().and(Err(describe_unreadable_leg(&self.journal.legs[index], error))),
            }
            self.complete_batch(index, scenario, progress)?;
        }
        Ok(())
    }

    /// Queues what follows the last image of leg `index`. The learner finishes only if no leg follows.
    fn end_leg(&mut self, index: usize, progress: &Progress) -> Result<()> {
        self.run_pending(progress)?;
        Monitor::pass_last_segment(&mut self.journal.legs[index]);
        if index + 1 == self.journal.legs.len() {
            self.save_continuation()?;
            self.learner.queue_request(Request::EndStream);
            // Measuring before the distillation keeps the last column comparable with the others.
            self.journal.jobs.extend([Job::Measure, Job::Distil, Job::MeasureDistilled, Job::DrawAll]);
        }
        self.journal.jobs.push_back(Job::FinishLeg(index));
        self.save()
    }

    fn queue_batch(&mut self, leg: usize, scenario: &Scenario, batch: Batch, progress: &Progress) -> Result<()> {
        for file in &batch.skipped {
            progress.say(&file.to_string());
            self.journal.note_skipped(file);
            self.log.skipped(file)?;
        }
        self.journal.legs[leg].skipped_positions.extend(&batch.skipped_positions);
        progress.skip_images(batch.skipped.len() as u64);
        let (from, next) = (self.journal.legs[leg].position, batch.next);
        let tasks = if self.journal.config.is_task_aware() { scenario.segments() } else { &[] };
        let ends_in = |positions: Range<u64>| tasks.iter().any(|task| positions.contains(&task.range.end));
        let images = self.journal.for_learner(scenario, batch)?;
        // The last files of a task may have been skipped.
        if ends_in(from + 1..next) {
            self.learner.queue_request(Request::EndTask);
        }
        self.learner.queue_images(&images)?;
        if ends_in(next..next + 1) {
            self.learner.queue_request(Request::EndTask);
        }
        self.journal.legs[leg].position = next;
        Ok(())
    }

    /// Does all that follows from the last batch. Calling it again changes nothing.
    fn complete_batch(&mut self, leg: usize, scenario: &Scenario, progress: &Progress) -> Result<()> {
        self.run_pending(progress)?;
        if self.monitor.pass_segments(&mut self.journal, leg, scenario, &self.learner) {
            self.journal.jobs.push_back(Job::Measure);
        }
        self.run_pending(progress)
    }

    /// Runs the learner's queued work and then the jobs, until neither is left.
    fn run_pending(&mut self, progress: &Progress) -> Result<()> {
        loop {
            check_cancelled()?;
            if self.learner.has_queued_work() {
                self.advance_learner(progress)?;
            } else if let Some(&job) = self.journal.jobs.front() {
                self.run_job(job, progress)?;
                self.journal.jobs.pop_front();
            } else {
                return Ok(());
            }
            if self.last_checkpoint.elapsed().as_secs_f64() >= self.journal.config.run.checkpoint_seconds {
                self.save()?;
            }
        }
    }

    /// Advances the learner with a listener that shows and logs each event, and queues the pictures that are outdated.
    fn advance_learner(&mut self, progress: &Progress) -> Result<()> {
        let (mut logged, mut changed) = (Ok(()), Vec::new());
        let active = self.learner.mixture().active().id();
        let result = self.learner.advance(&mut |event| {
            progress.show(event);
            if logged.is_ok() {
                logged = self.log.event(event);
            }
            if let Event::Merged { into, .. } = *event {
                changed.push(into);
            }
        });
        changed.extend((self.learner.mixture().active().id() != active).then_some(active));
        changed.into_iter().for_each(|expert| self.journal.jobs.push_front(Job::DrawFrozen(expert)));
        logged.and(result)
    }

    fn run_job(&mut self, job: Job, progress: &Progress) -> Result<()> {
        let Self { journal, learner, log, monitor, gallery, .. } = self;
        progress.show_activity("measuring");
        match job {
            Job::Measure => monitor.measure(journal, learner, log)?,
            Job::DrawFrozen(expert) => gallery.draw_frozen(expert, journal, learner, log)?,
            Job::Distil => learner.queue_request(Request::Distil),
            Job::MeasureDistilled => monitor.measure_distilled(journal, learner)?,
            Job::DrawAll => {
                gallery.draw_reconstructions(journal, learner, || monitor.read_probes(journal), log)?;
                journal.memorization = gallery.draw_experts(journal, learner, log)?;
            }
            Job::FinishLeg(index) => journal.legs[index].finished = true,
        }
        Ok(())
    }
}
