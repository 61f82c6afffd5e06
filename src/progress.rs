//! A progress bar that listens to a learner.

mod estimate;

use std::sync::{Mutex, PoisonError};

use estimate::WorkEstimate;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tfcl_core::{Event, Learner, Losses, Phase};

use crate::text::print_diagnostic;

/// Shows a learner's progress on standard error, and prints each change of the mixture there.
pub struct Progress {
    bar: ProgressBar,
    estimate: Mutex<WorkEstimate>,
}

/// A bar over `total` items, with an ETA, that clears itself when dropped. It is drawn only on a terminal.
pub fn bar(total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed_precise} {bar:24} {pos}/{len} ETA {eta} {wide_msg}");
    ProgressBar::new(total)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_finish(ProgressFinish::AndClear)
}

impl Progress {
    /// For a stream of `total` images and an unknown schedule. Each phase extends the bar as it starts.
    pub fn new(total: u64) -> Self {
        Self::with_estimate(WorkEstimate::for_images(total))
    }

    /// Counts the updates of every phase that `learner` will make, if it is given `image_count` images and finished.
    pub fn for_learner(learner: &Learner, image_count: u64) -> Self {
        Self::with_estimate(WorkEstimate::for_learner(learner, image_count))
    }

    fn with_estimate(estimate: WorkEstimate) -> Self {
        Self { bar: bar(estimate.get_counts().1), estimate: Mutex::new(estimate) }
    }

    /// Returns the updates made so far, and the estimated total.
    pub fn get_update_counts(&self) -> (u64, u64) {
        (self.bar.position(), self.bar.length().unwrap_or(0))
    }

    /// Takes one event.
    pub fn show(&self, event: &Event) {
        self.update_estimate(|estimate| estimate.record_event(event));
        let list =
            |losses: &Losses| losses.iter().map(|(name, value)| format!("  {name} {value:.3}")).collect::<String>();
        match event {
            Event::Trained { at, expert, losses, .. } => {
                self.bar.set_message(format!("image {at}, expert {expert}{}", list(losses)));
            }
            Event::Progressed { phase, done, total, losses, .. } => {
                let doing = match phase {
                    Phase::Cooling => "cooling down",
                    Phase::Merging => "merging",
                    Phase::Distilling => "distilling",
                };
                self.bar.set_message(format!("{doing} {done}/{total}{}", list(losses)));
            }
            _ if event.changes_mixture() => self.say(&event.to_string()),
            _ => {}
        }
    }

    /// Prints a line above the bar.
    pub fn say(&self, line: &str) {
        self.bar.suspend(|| print_diagnostic(line));
    }

    /// Names work that makes no updates.
    pub(crate) fn show_activity(&self, activity: &'static str) {
        self.bar.set_message(activity);
    }

    /// Takes `count` images that will never be learned out of the total.
    pub(crate) fn skip_images(&self, count: u64) {
        self.update_estimate(|estimate| estimate.skip_images(count));
    }

    fn update_estimate(&self, update: impl FnOnce(&mut WorkEstimate)) {
        let mut estimate = self.estimate.lock().unwrap_or_else(PoisonError::into_inner);
        update(&mut estimate);
        let (done, total) = estimate.get_counts();
        let is_first = self.bar.position() == 0;
        self.bar.set_length(total);
        self.bar.set_position(done);
        if is_first {
            // The first event of a resumed phase counts the updates of earlier processes.
            self.bar.reset_eta();
        }
    }
}
