//! Finding shifts without training anything.

use std::path::Path;

use serde::Serialize;
use tfcl_core::{Error, Event, Idle, Learner, Parts, Result, Schedule, Seed, Stream};

use crate::config::{TriggerKind, UnusedSetting};
use crate::run::{Journal, read_events};
use crate::{Config, Resources};

/// What a trigger made of a stream.
#[derive(Clone, Debug, Serialize)]
pub struct Detection {
    /// How many experts it would have made.
    pub experts: usize,
    /// How many images it saw.
    pub images: u64,
    /// Each expansion and return.
    pub events: Vec<Event>,
}

/// Runs `config`'s trigger over `stream`, through the learner's own loop but with experts that learn nothing.
///
/// It is an error if a fixed threshold was never compared with anything, as the result would say nothing about the stream.
pub fn detect(config: &Config, stream: impl Stream, seed: Seed, resources: &Resources) -> Result<Detection> {
    config.validate()?;
    let parts = Parts::boxed(Box::new(|_| Ok(Box::new(Idle))), config.trigger(resources)?, config.memory());
    let Schedule { batch, tiny_memory, .. } = config.schedule;
    let schedule = Schedule { batch, tiny_memory, updates: 0.0, ..Schedule::default() };
    let (mut learner, mut events) = (Learner::new(config.shape(), parts, schedule, seed)?, Vec::new());
    let mut has_checked = false;
    learner.run(stream, &mut |event| {
        has_checked |= matches!(event, Event::Scored { .. });
        events.extend(event.changes_mixture().then(|| event.clone()));
    })?;
    if config.get_trigger_kind() == TriggerKind::FixedThreshold && !has_checked {
        return Err(Error::setting("trigger.threshold", config.explain_missing_check(learner.learned())));
    }
    Ok(Detection { experts: learner.mixture().trained().count(), images: learner.learned(), events })
}

/// Returns `trigger.threshold` if the finished run in `directory` has a fixed one that was never compared with anything.
pub fn find_unchecked_threshold(directory: &Path) -> Result<Option<UnusedSetting>> {
    let (_, journal) = Journal::open(directory)?;
    if !journal.is_finished() || journal.config.get_trigger_kind() != TriggerKind::FixedThreshold {
        return Ok(None);
    }
    let (mut has_checked, mut image_count) = (false, 0);
    let is_complete = read_events(directory, &journal, |event| match event {
        Event::Scored { .. } => has_checked = true,
        Event::Trained { at, .. } => image_count = at,
        _ => {}
    })?;
    let reason = journal.config.explain_missing_check(image_count);
    Ok((is_complete && !has_checked).then(|| UnusedSetting::new("trigger.threshold", &reason)))
}
