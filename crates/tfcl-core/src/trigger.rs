//! Deciding which expert the incoming images belong to.

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use crate::{ExpertId, Images, Memory, Mixture, Result, Seed, State, Student};

/// What a trigger, pruner or curriculum may know: no label and no boundary is among it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    /// The experts, with their tiny memories.
    pub mixture: &'a Mixture,
    /// The short-term memory: recent images that the active expert has trained on.
    pub memory: &'a dyn Memory,
    /// The student, if the method has one.
    pub student: Option<&'a dyn Student>,
    /// Images that have arrived and that nothing has trained on yet, oldest first.
    pub held: &'a Images,
    /// How many images have been released for training, which is the stream position of the first held one.
    pub learned: u64,
    /// Whether the stream has ended. More may still follow later.
    pub ended: bool,
    /// Randomness for this moment of the run.
    pub seed: Seed,
}

/// A measure of novelty, beside the level at which it would raise an alarm.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The measure.
    pub value: f64,
    /// The alarm level.
    pub threshold: f64,
}

/// The next thing that a trigger wants done.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Nothing, until more images arrive.
    Wait,
    /// Train the active expert on this many of the oldest held images.
    Learn(usize),
    /// Share out all held images among the experts, as [`Trigger::route`] says.
    Route,
    /// Only report a score.
    Report(Score),
    /// Freeze the active expert and start a new one.
    Expand(Score),
    /// Freeze the active expert and wake this one.
    Return(ExpertId, Score),
}

/// The policy that routes images to experts.
///
/// The learner calls [`Trigger::observe`] with each batch, then carries out [`Trigger::decide`] until it says
/// [`Verdict::Wait`]. Once [`View::ended`] is set, every held image must be released before that.
pub trait Trigger: Send {
    /// Sees a batch before anything trains on it. The batch is the newest part of [`View::held`].
    fn observe(&mut self, batch: &Images, view: &View) -> Result<()>;

    /// Whether [`Trigger::observe`] may be [cancelled](crate::cancellation), in which case it must change nothing.
    fn supports_cancellation(&self) -> bool {
        false
    }

    /// Says what to do next.
    fn decide(&mut self, view: &View) -> Result<Verdict>;

    /// After [`Verdict::Route`], the expert of each held image. A frozen expert trains on its images at once. Those of
    /// the active one only enter the memory, and are learned when it cools down.
    fn route(&mut self, view: &View) -> Result<Vec<ExpertId>> {
        Ok(vec![view.mixture.active().id(); view.held.len()])
    }

    /// Hears that an expert is gone: merged into `heir`, or else discarded.
    ///
    /// The active expert can be discarded only after the stream has ended, and an untrained one takes its place.
    fn forget(&mut self, expert: ExpertId, heir: Option<ExpertId>) {
        let _ = (expert, heir);
    }

    /// Everything that [`Trigger::load`] needs to go on with the same bits. For a checkpoint between two calls of
    /// [`Learner::advance`](crate::Learner::advance), that includes the verdicts that it has yet to give.
    fn save(&self) -> Result<State> {
        Ok(State::new())
    }

    /// Restores what [`Trigger::save`] returned.
    fn load(&mut self, state: &State) -> Result<()> {
        let _ = state;
        Ok(())
    }
}

/// The trigger that never expands: one expert learns everything.
#[derive(Clone, Copy, Debug)]
pub struct Never;

impl Trigger for Never {
    fn observe(&mut self, _: &Images, _: &View) -> Result<()> {
        Ok(())
    }

    fn decide(&mut self, view: &View) -> Result<Verdict> {
        Ok(if view.held.is_empty() { Verdict::Wait } else { Verdict::Learn(view.held.len()) })
    }
}

/// A distance between two sets of images, in two stages so that the first can be cached.
pub trait Criterion: Send {
    /// One row of numbers per image.
    fn describe(&self, images: &Images, student: Option<&dyn Student>) -> Result<Array2<f32>>;

    /// How far apart two described sets are.
    fn distance(&self, a: ArrayView2<f32>, b: ArrayView2<f32>) -> Result<f64>;

    /// The distance from `a` to each of `others`. A criterion may do this faster than one pair at a time.
    fn distances(&self, a: ArrayView2<f32>, others: &[ArrayView2<f32>]) -> Result<Vec<f64>> {
        others.iter().map(|b| self.distance(a, b.view())).collect()
    }

    /// Returns described `rows` as coordinates that can be averaged, for locating a change point. Only a criterion that
    /// packs several values into one number needs to implement it.
    fn unpack_rows(&self, rows: ArrayView2<f32>) -> Array2<f32> {
        rows.to_owned()
    }

    /// Whether descriptions come from the student, and so go stale as it trains.
    fn uses_student(&self) -> bool {
        false
    }
}
