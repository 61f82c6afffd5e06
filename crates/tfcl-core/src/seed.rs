//! Randomness keyed on (seed, purpose, step), so that no generator state is ever stored.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

/// The generator behind every random draw. Its output is the same on every platform.
pub type Rng = rand::rngs::Xoshiro256PlusPlus;

/// A key from which independent keys, and finally a generator, are derived.
///
/// ```
/// # use tfcl_core::Seed;
/// let noise = Seed::new(7).derive("noise");
/// assert_eq!(noise.at(3).normals(4), noise.at(3).normals(4));
/// assert_ne!(noise.at(3).normals(4), noise.at(4).normals(4));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Seed(u64);

impl Seed {
    /// The root key of a run.
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// The key for one named purpose.
    #[must_use]
    pub fn derive(self, purpose: &str) -> Self {
        purpose.bytes().fold(self.at(u64::MAX), |seed, byte| seed.at(byte.into()))
    }

    /// The key for one step or item.
    #[must_use]
    pub fn at(self, index: u64) -> Self {
        Self(Rng::seed_from_u64(self.rng().random::<u64>() ^ index).random())
    }

    /// A generator that starts from this key.
    pub fn rng(self) -> Rng {
        Rng::seed_from_u64(self.0)
    }

    /// `count` draws from the standard normal distribution.
    pub fn normals(self, count: usize) -> Vec<f32> {
        let mut rng = self.rng();
        (0..count).map(|_| rng.sample(StandardNormal)).collect()
    }

    /// `count` uniform draws from [0, 1).
    pub fn uniforms(self, count: usize) -> Vec<f32> {
        let mut rng = self.rng();
        (0..count).map(|_| rng.random()).collect()
    }
}
