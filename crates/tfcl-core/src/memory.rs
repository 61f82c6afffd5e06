//! Bounded buffers of real images.

use rand::RngExt;

use crate::{Error, Images, Result, Seed, Shape, State};

/// A buffer that keeps some of the images offered to it.
pub trait Memory: Send {
    /// Offers `images`, oldest first.
    fn offer(&mut self, images: &Images, seed: Seed) -> Result<()>;

    /// The images kept, in no particular order.
    fn images(&self) -> &Images;

    /// The most images it keeps.
    fn capacity(&self) -> usize;

    /// Forgets everything.
    fn clear(&mut self);

    /// Everything that [`Memory::load`] needs.
    fn save(&self) -> Result<State>;

    /// Restores what [`Memory::save`] returned.
    fn load(&mut self, state: &State) -> Result<()>;
}

/// Fills up. Then `RECENT` percent of it keep the newest images, and the rest a uniform sample of the older ones.
#[derive(Clone, Debug)]
pub struct Buffer<const RECENT: u64> {
    images: Images,
    capacity: usize,
    offered: u64,
}

/// Keeps the newest images: the short-term memory of both papers.
pub type Fifo = Buffer<100>;

/// Keeps each of the n images offered with probability capacity / n (Vitter's algorithm R).
pub type Reservoir = Buffer<0>;

/// Half a [`Fifo`], so that every image is trained on, and half a [`Reservoir`], so that an expert keeps the start of a
/// domain that arrives in order.
pub type Mixed = Buffer<50>;

impl<const RECENT: u64> Buffer<RECENT> {
    /// An empty buffer for at most `capacity` images.
    pub fn new(shape: Shape, capacity: usize) -> Self {
        Self { images: Images::empty(shape), capacity, offered: 0 }
    }
}

impl Reservoir {
    /// Becomes a sample of what both reservoirs were offered, each in proportion.
    pub(crate) fn absorb(&mut self, other: &Self, seed: Seed) -> Result<()> {
        let offered = self.offered + other.offered;
        let count = self.capacity.min(self.images.len() + other.images.len());
        let share = (count as f64 * other.offered as f64 / offered.max(1) as f64).round() as usize;
        let theirs = share.clamp(count.saturating_sub(self.images.len()), other.images.len());
        let mut rng = seed.rng();
        self.images = self.images.pick(count - theirs, &mut rng);
        self.offered = offered;
        self.images.append(&other.images.pick(theirs, &mut rng))
    }
}

impl<const RECENT: u64> Memory for Buffer<RECENT> {
    fn offer(&mut self, images: &Images, seed: Seed) -> Result<()> {
        self.images.expect_like(images)?;
        let room = (self.capacity - self.images.len()).min(images.len());
        self.images.append(&images.slice(0..room))?;
        self.offered += room as u64;
        let (capacity, mut rng) = (self.capacity as u64, seed.rng());
        // The sample comes first, and then a ring of the newest images, each of which is offered to it on leaving.
        let ring = capacity * RECENT / 100;
        for mut leaving in images.batches(1).skip(room) {
            if let Some(oldest) = (self.offered - capacity).checked_rem(ring) {
                self.images.trade((capacity - ring + oldest) as usize, &mut leaving);
            }
            let slot = rng.random_range(0..=self.offered - ring);
            if slot < capacity - ring {
                self.images.trade(slot as usize, &mut leaving);
            }
            self.offered += 1;
        }
        Ok(())
    }

    fn images(&self) -> &Images {
        &self.images
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    fn clear(&mut self) {
        *self = Self::new(self.images.shape(), self.capacity);
    }

    fn save(&self) -> Result<State> {
        State::new().with_images("images", &self.images).with_value("offered", &self.offered)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        let images = state.images("images")?;
        images.expect(self.images.shape())?;
        if images.len() > self.capacity {
            return Err(Error::state("images", format!("holds {} images, for {} places", images.len(), self.capacity)));
        }
        let offered = state.value::<u64>("offered")?.max(images.len() as u64);
        (self.images, self.offered) = (images, offered);
        Ok(())
    }
}
