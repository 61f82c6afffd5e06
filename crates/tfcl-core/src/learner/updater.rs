//! Calling [`Expert::train`]: with a scaled learning rate, cancellably, and with a check of the losses.

use std::time::{Duration, Instant};

use crate::cancellation::{has_stop_flag, run_uncancellable};
use crate::{Error, Expert, Losses, Pool, Result, Step};

/// A call of `train` that is expected to take longer than this can be cancelled. That needs a snapshot of the model,
/// whose cost would be noticeable beside a shorter call.
const CANCELLABLE_DURATION: Duration = Duration::from_secs(1);

/// Trains either the experts or the student.
#[derive(Clone, Copy)]
pub(super) struct Updater {
    /// A factor on every learning rate.
    pub rate_scale: f32,
    /// The duration of one update in the previous call.
    update_duration: Option<Duration>,
}

impl Updater {
    pub fn new() -> Self {
        Self { rate_scale: 1.0, update_duration: None }
    }

    /// Trains `model`, if there is anything to do, and rejects losses that are not finite. If the call is cancelled,
    /// `model` is unchanged.
    pub fn train(
        &mut self,
        model: &mut dyn Expert,
        model_name: &str,
        pool: &Pool,
        steps: &[Step],
        images: u64,
    ) -> Result<Losses> {
        if pool.is_empty() || steps.is_empty() {
            return Ok(Losses::new());
        }
        let steps: Vec<_> = steps.iter().map(|&step| Step { rate: step.rate * self.rate_scale, ..step }).collect();
        let is_short = self.update_duration.is_some_and(|each| each * steps.len() as u32 <= CANCELLABLE_DURATION);
        let snapshot = (!is_short && has_stop_flag()).then(|| model.save()).transpose()?;
        let start = Instant::now();
        let losses = match snapshot {
            None => run_uncancellable(|| model.train(pool, &steps))?,
            Some(snapshot) => match model.train(pool, &steps) {
                Err(Error::Cancelled) => return model.load(&snapshot).and(Err(Error::Cancelled)),
                result => result?,
            },
        };
        self.update_duration = Some(start.elapsed() / steps.len() as u32);
        match losses.iter().find(|(_, value)| !value.is_finite()) {
            Some((loss, &value)) => {
                Err(Error::Diverged { model: model_name.to_owned(), loss: loss.clone(), value, images })
            }
            None => Ok(losses),
        }
    }
}
