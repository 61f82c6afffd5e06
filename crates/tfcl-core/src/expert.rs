//! The models that the learner trains.

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayView2};

use crate::{Error, Images, Pool, Result, Seed, State, View};

/// Named losses, averaged over the updates of one call.
pub type Losses = BTreeMap<String, f32>;

/// One update that the learner asks for.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The source of all of this update's randomness.
    pub seed: Seed,
    /// A factor on the learning rate: 1, or less while a model cools down.
    pub rate: f32,
}

impl Step {
    /// `count` updates at the full learning rate.
    pub fn steady(count: usize, seed: Seed) -> Vec<Self> {
        (0..count).map(|i| Self { seed: seed.at(i as u64), rate: 1.0 }).collect()
    }

    /// `count` updates whose learning rate falls in a line towards zero.
    pub fn cooling(count: usize, seed: Seed) -> Vec<Self> {
        (0..count).map(|index| Self::cooling_at(index, count, seed)).collect()
    }

    /// The step at `index` of [`Step::cooling`].
    pub(crate) fn cooling_at(index: usize, count: usize, seed: Seed) -> Self {
        Self { seed: seed.at(index as u64), rate: (count - index) as f32 / count as f32 }
    }
}

/// A model of one part of the stream: a generative one, or a classifier.
pub trait Expert: Send {
    /// Makes one update per step, of which there is at least one, on batches drawn from `pool`.
    fn train(&mut self, pool: &Pool, steps: &[Step]) -> Result<Losses>;

    /// Draws `count` new images.
    fn sample(&self, count: usize, seed: Seed) -> Result<Images>;

    /// Returns the images of `sample(count, seed)` from the index `first` on: all of them, or for a slow sampler only
    /// the next few, so that a checkpoint can be saved in between. `first` is the number that earlier calls returned.
    fn sample_from(&self, first: usize, count: usize, seed: Seed) -> Result<Images> {
        let mut images = self.sample(count, seed)?;
        images.take_front(first);
        Ok(images)
    }

    /// How many learned numbers it holds now.
    fn parameters(&self) -> usize;

    /// Everything that [`Expert::load`] needs to go on with the same bits. It must hold no real image, or exported
    /// models will.
    fn save(&self) -> Result<State>;

    /// Restores what [`Expert::save`] returned, frozen or not.
    fn load(&mut self, state: &State) -> Result<()>;

    /// Called when this expert, new or frozen, is about to train. `outgoing` is the saved state of the expert that
    /// trained last, from which it may take a shared critic or encoder, or its first weights.
    fn take_over(&mut self, outgoing: &State) -> Result<()> {
        let _ = outgoing;
        Ok(())
    }

    /// Sees each of its images exactly once, before it trains on them.
    fn observe(&mut self, batch: &Images) -> Result<()> {
        let _ = batch;
        Ok(())
    }

    /// Called by [`Learner::end_task`](crate::Learner::end_task), and so never in a task-free method.
    fn end_task(&mut self) -> Result<()> {
        Ok(())
    }

    /// The likeliest class of each image, as one of the labels that it has learned.
    fn classify(&self, images: &Images) -> Result<Vec<u32>> {
        let _ = images;
        Err(Error::input("this kind of expert is not a classifier"))
    }

    /// The log likelihood of each image, or a bound on it, in nats and up to a constant that all experts share.
    fn log_likelihoods(&self, images: &Images) -> Result<Vec<f32>> {
        let _ = images;
        Err(Error::input("this kind of expert cannot say how likely an image is; a VAE can"))
    }

    /// Called when this expert stops training: the time to drop optimiser state.
    fn freeze(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Makes an untrained expert, initialised from a seed.
pub type ExpertFactory = Box<dyn Fn(Seed) -> Result<Box<dyn Expert>> + Send>;

/// The one latent-variable model into which all experts are distilled.
pub trait Student: Expert {
    /// The mean of each image's posterior, one row an image.
    fn encode(&self, images: &Images) -> Result<Array2<f32>>;

    /// The image of each row of `latents`.
    fn decode(&self, latents: ArrayView2<f32>) -> Result<Images>;

    /// The evidence lower bound of each image, in nats and up to a constant.
    fn elbo(&self, images: &Images) -> Result<Vec<f32>>;

    /// Encodes, then decodes.
    fn reconstruct(&self, images: &Images) -> Result<Images> {
        self.decode(self.encode(images)?.view())
    }
}

/// Chooses what the student learns from.
pub trait Curriculum: Send {
    /// The pool for the student's next `updates` updates. An empty pool skips them.
    fn lesson<'a>(&self, view: &View<'a>, updates: usize) -> Result<Pool<'a>>;
}

/// An expert that learns nothing, for running a trigger on its own.
#[derive(Clone, Copy, Debug)]
pub struct Idle;

impl Expert for Idle {
    fn train(&mut self, _: &Pool, _: &[Step]) -> Result<Losses> {
        Ok(Losses::new())
    }

    fn sample(&self, _: usize, _: Seed) -> Result<Images> {
        Err(Error::input("nothing is trained while only detecting shifts, so there are no samples to compare"))
    }

    fn parameters(&self) -> usize {
        0
    }

    fn save(&self) -> Result<State> {
        Ok(State::new())
    }

    fn load(&mut self, _: &State) -> Result<()> {
        Ok(())
    }
}
