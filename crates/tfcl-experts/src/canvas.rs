//! Between a stream's images and a network's values.

use tfcl_core::cancellation::check_cancelled;
use tfcl_core::check::within;
use tfcl_core::{Images, Pool, Result, Seed, Shape, State};
use tfcl_nn::{Backend, Fused, Value, on_pool};

/// The most pixels that go through a network at once, where a batch may be split. It bounds memory at any image size.
const PIXELS_PER_PASS: usize = 64 * 32 * 32;

/// Pads images to a size that a network can halve, crops what it draws, and keeps grey streams grey.
#[derive(Clone, Debug)]
pub struct Canvas {
    pub backend: Backend,
    /// The stream's shape.
    pub shape: Shape,
    /// The network's shape.
    pub padded: Shape,
    /// Whether every image trained on so far had equal channels.
    grey: bool,
}

impl Canvas {
    /// For a network whose sides must be multiples of `unit`.
    pub fn new(backend: &Backend, shape: Shape, unit: usize) -> Result<Self> {
        [shape.height, shape.width].into_iter().try_for_each(|side| within("size", side, 8..=256))?;
        within("channels", shape.channels, 1..=16)?;
        let [height, width] = [shape.height, shape.width].map(|side| side.next_multiple_of(unit));
        Ok(Self { backend: backend.clone(), shape, padded: Shape { height, width, ..shape }, grey: true })
    }

    /// How many images go through a network at once.
    pub fn pass(&self) -> usize {
        (PIXELS_PER_PASS / (self.padded.height * self.padded.width)).max(1)
    }

    /// Draws a training batch.
    pub fn batch(&mut self, pool: &Pool, count: usize, seed: Seed) -> Result<Value> {
        let images = pool.draw(count, seed)?;
        self.grey = self.grey && is_grey(&images);
        self.value(&images)
    }

    /// Images as a network takes them.
    pub fn value(&self, images: &Images) -> Result<Value> {
        images.expect(self.shape)?;
        self.backend.images(&reframe(images, self.padded)?)
    }

    /// A network's output as images.
    pub fn images(&self, value: &Value) -> Result<Images> {
        reframe(&self.project(value)?.to_images()?, self.shape)
    }

    /// Normal noise for `count` images. On a grey stream the channels share it, so no model has to learn to remove
    /// colour that was never there.
    pub fn noise(&self, count: usize, seed: Seed) -> Result<Value> {
        let Shape { height, width, channels } = self.padded;
        if !self.grey {
            return self.backend.noise(&[count, height, width, channels], seed);
        }
        let copy = self.backend.full(&[1, channels], 1.0)?;
        self.backend.noise(&[count, height, width, 1], seed)?.linear(&copy, Fused::default())
    }

    /// On a grey stream, gives each pixel's channels their mean.
    pub fn project(&self, value: &Value) -> Result<Value> {
        if !self.grey {
            return Ok(value.clone());
        }
        let channels = self.shape.channels;
        value.linear(&self.backend.full(&[channels, channels], 1.0 / channels as f32)?, Fused::default())
    }

    /// Makes `count` images a pass at a time. `draw` is given the first image's index and the number wanted.
    pub fn draw(&self, count: usize, draw: impl Fn(usize, usize) -> Result<Value> + Sync) -> Result<Images> {
        on_pool(|| {
            let mut images = Images::empty(self.shape);
            for first in (0..count).step_by(self.pass()) {
                check_cancelled()?;
                images.append(&self.images(&draw(first, self.pass().min(count - first))?)?)?;
            }
            Ok(images)
        })
    }

    pub fn save(&self) -> Result<State> {
        State::new().with_value("grey", &self.grey)
    }

    pub fn load(&mut self, state: &State) -> Result<()> {
        self.grey = state.value("grey")?;
        Ok(())
    }
}

/// Whether every pixel has equal channels.
pub fn is_grey(images: &Images) -> bool {
    images.bytes().chunks_exact(images.shape().channels).all(|pixel| pixel.iter().all(|&value| value == pixel[0]))
}

/// Crops at the bottom and right, or pads there by repeating the last row and column.
fn reframe(images: &Images, to: Shape) -> Result<Images> {
    let from = images.shape();
    if from == to {
        return Ok(images.clone());
    }
    let mut bytes = Vec::with_capacity(images.len() * to.values());
    for image in images.iter() {
        for (y, x) in (0..to.height).flat_map(|y| (0..to.width).map(move |x| (y, x))) {
            let pixel = y.min(from.height - 1) * from.width + x.min(from.width - 1);
            bytes.extend_from_slice(&image[pixel * from.channels..][..from.channels]);
        }
    }
    Images::new(to, bytes)
}
