//! What a model trains on.

use std::borrow::Cow;

use rand::RngExt;
use rand::distr::weighted::WeightedIndex;

use crate::{Error, Images, Result, Seed};

/// Weighted sets of images from which training batches are drawn.
#[derive(Debug, Default)]
pub struct Pool<'a> {
    sets: Vec<(Cow<'a, Images>, f64)>,
}

impl<'a> Pool<'a> {
    /// A pool of one set.
    pub fn of(images: &'a Images) -> Self {
        Self::default().with(Cow::Borrowed(images), 1.0)
    }

    /// Adds a set that is picked in proportion to `weight`. An empty or weightless set is left out.
    #[must_use]
    pub fn with(mut self, images: Cow<'a, Images>, weight: f64) -> Self {
        if !images.is_empty() && weight > 0.0 {
            self.sets.push((images, weight));
        }
        self
    }

    /// Whether there is nothing to draw.
    pub fn is_empty(&self) -> bool {
        self.sets.is_empty()
    }

    /// Draws `count` images with replacement.
    pub fn draw(&self, count: usize, seed: Seed) -> Result<Images> {
        let choice = WeightedIndex::new(self.sets.iter().map(|(_, weight)| *weight))
            .map_err(|_| Error::input("there are no images to train on"))?;
        let shape = self.sets[0].0.shape();
        self.sets.iter().try_for_each(|(images, _)| images.expect(shape))?;
        let mut rng = seed.derive("pool").rng();
        let picks = (0..count).map(|_| {
            let images = &self.sets[rng.sample(&choice)].0;
            (&**images, rng.random_range(0..images.len()))
        });
        Ok(Images::gather(shape, picks))
    }
}
