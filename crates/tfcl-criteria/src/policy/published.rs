//! The papers' policies, with a fixed threshold.

use std::collections::BTreeMap;

use ndarray::Array2;
use serde::{Deserialize, Serialize};
use tfcl_core::{Criterion, ExpertId, Images, Member, Result, Score, Seed, State, Trigger, Verdict, View};

use super::{CriterionSettings, Evidence, Subject};
use crate::nearest;
use crate::saved::{ensure, read_or_default, with_unless_default};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Clock {
    /// Batches learned.
    batches: u64,
    /// How many that was at the last check or expansion.
    checked: u64,
}

/// What is kept of a frozen expert between checks.
enum Cached {
    Described(Array2<f32>),
    /// Its images, as the student that describes them keeps changing.
    Drawn(Images),
}

/// Checks when a batch arrives, then learns it.
///
/// KIAM checks after a batch instead. That is the same moment, except that no expert is started after the last batch.
pub(super) struct Published {
    criterion: Box<dyn Criterion>,
    threshold: f64,
    settings: CriterionSettings,
    clock: Clock,
    /// Filled from the experts alone, so it need not be saved.
    frozen: BTreeMap<ExpertId, Cached>,
    verdicts: Vec<Verdict>,
}

impl Published {
    pub(super) fn new(criterion: Box<dyn Criterion>, threshold: f64, settings: CriterionSettings) -> Self {
        Self { criterion, threshold, settings, clock: Clock::default(), frozen: BTreeMap::new(), verdicts: Vec::new() }
    }

    fn evidence(&self, member: &Member) -> Result<Images> {
        let count = self.settings.samples;
        match self.settings.evidence {
            Evidence::TinyMemory => Ok(member.tiny_memory().clone()),
            Evidence::Samples if member.replay().len() >= count => Ok(member.replay().slice(0..count)),
            Evidence::Samples => member.expert().sample(count, Seed::new(member.id() as u64).derive("evidence")),
        }
    }

    /// The left side of KIAM Eq. 3, 21 and 45 and of DEDM Eq. 8, if there is an expert to compare with.
    fn novelty(&mut self, batch: &Images, view: &View) -> Result<Option<f64>> {
        let describe = |images: &Images| self.criterion.describe(images, view.student);
        for member in view.mixture.frozen().filter(|member| member.seen() > 0) {
            if !self.frozen.contains_key(&member.id()) {
                let (images, stale) = (self.evidence(member)?, self.criterion.uses_student());
                let cached = if stale { Cached::Drawn(images) } else { Cached::Described(describe(&images)?) };
                self.frozen.insert(member.id(), cached);
            }
        }
        let (mut experts, mut fresh) = (Vec::new(), Vec::new());
        for cached in self.frozen.values() {
            match cached {
                Cached::Described(rows) => experts.push(rows.view()),
                Cached::Drawn(images) => fresh.push(describe(images)?),
            }
        }
        if self.settings.subject == Subject::Batch && view.mixture.active().seen() > 0 {
            fresh.push(describe(&self.evidence(view.mixture.active())?)?);
        }
        experts.extend(fresh.iter().map(|rows| rows.view()));
        if experts.is_empty() {
            return Ok(None);
        }
        let subject = describe(if self.settings.subject == Subject::Batch { batch } else { view.memory.images() })?;
        nearest(self.criterion.as_ref(), subject.view(), &experts).map(Some)
    }
}

impl Trigger for Published {
    fn observe(&mut self, batch: &Images, view: &View) -> Result<()> {
        let (Clock { batches, checked }, threshold) = (self.clock, self.threshold);
        // A batch that arrives with the stream's end is a remainder, perhaps of one image: too little to judge.
        let judged = !(view.ended && self.settings.subject == Subject::Batch);
        let due = view.memory.images().len() >= view.memory.capacity() && batches - checked >= self.settings.interval;
        if batches > 0 && batches == self.settings.first_freeze && view.mixture.active().seen() > 0 {
            self.verdicts = vec![Verdict::Expand(Score { value: 0.0, threshold })];
            self.clock.checked = batches;
        } else if judged
            && due
            && let Some(value) = self.novelty(batch, view)?
        {
            let score = Score { value, threshold };
            self.verdicts.extend((value >= threshold).then_some(Verdict::Expand(score)));
            self.verdicts.push(Verdict::Report(score));
            self.clock.checked = batches;
        }
        self.clock.batches += 1;
        Ok(())
    }

    /// A check can take minutes, to sample a diffusion model or to run Inception, and changes only the cache until it ends.
    fn supports_cancellation(&self) -> bool {
        true
    }

    fn decide(&mut self, view: &View) -> Result<Verdict> {
        self.verdicts.pop().map_or_else(|| tfcl_core::Never.decide(view), Ok)
    }

    fn forget(&mut self, expert: ExpertId, heir: Option<ExpertId>) {
        self.frozen.retain(|&id, _| id != expert && Some(id) != heir);
    }

    fn save(&self) -> Result<State> {
        with_unless_default(State::new().with_value("clock", &self.clock)?, "verdicts", &self.verdicts)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.frozen.clear();
        (self.clock, self.verdicts) = (state.value("clock")?, read_or_default(state, "verdicts")?);
        ensure("clock", self.clock.checked <= self.clock.batches)
    }
}
