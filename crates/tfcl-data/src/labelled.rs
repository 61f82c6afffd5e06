//! Images and their labels in memory, at the size they were stored with.

use std::borrow::Cow;
use std::sync::Arc;

use crc32fast::Hasher;
use tfcl_core::{Error, Images, Result, Shape};
use xxhash_rust::xxh3::xxh3_128;

use crate::Skipped;
use crate::canvas::Canvas;
use crate::source::Source;

/// Grey, RGB or RGBA images of any one size, each with a class.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Labelled {
    images: Images,
    labels: Vec<u32>,
    classes: usize,
}

impl Labelled {
    /// Pairs each image with a label below `classes`.
    pub fn new(images: Images, labels: Vec<u32>, classes: usize) -> Result<Self> {
        if images.len() != labels.len() {
            return Err(Error::input(format!("there are {} labels for {} images", labels.len(), images.len())));
        }
        if let Some(index) = labels.iter().position(|&label| label as usize >= classes) {
            let label = labels[index];
            return Err(Error::input(format!("image {index} has label {label}, but there are {classes} classes")));
        }
        Ok(Self { images, labels, classes })
    }

    /// The images.
    pub fn images(&self) -> &Images {
        &self.images
    }

    /// The class of each image.
    pub fn labels(&self) -> &[u32] {
        &self.labels
    }

    /// The number of classes.
    pub fn classes(&self) -> usize {
        self.classes
    }

    pub(crate) fn append(mut self, other: &Self) -> Result<Self> {
        self.images.append(&other.images)?;
        self.labels.extend(&other.labels);
        Ok(self)
    }
}

/// How a derived set differs from the one it is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variant {
    Plain,
    Inverted,
    /// Turned by 180°.
    Rotated,
}

/// A [`Labelled`] as a source. Derived sets share their original's pixels.
pub(crate) struct InMemory {
    pub data: Arc<Labelled>,
    pub classes: Vec<String>,
    pub variant: Variant,
}

impl InMemory {
    /// Returns the pixels of image `index` with `variant` applied.
    fn get_pixels(&self, index: usize) -> Cow<'_, [u8]> {
        let pixels = self.data.images.image(index);
        match self.variant {
            Variant::Plain => pixels.into(),
            Variant::Inverted => pixels.iter().map(|value| 255 - value).collect(),
            Variant::Rotated => pixels.rchunks_exact(self.data.images.shape().channels).flatten().copied().collect(),
        }
    }
}

impl Source for InMemory {
    fn len(&self) -> usize {
        self.data.labels.len()
    }

    fn classes(&self) -> &[String] {
        &self.classes
    }

    fn label(&self, index: usize) -> Option<u32> {
        Some(self.data.labels[index])
    }

    fn draw(&self, index: usize, canvas: &mut Canvas) -> Result<Option<Skipped>> {
        canvas.push(self.data.images.shape(), &self.get_pixels(index)).map(|()| None)
    }

    fn native_shape(&self, _: usize) -> Option<Shape> {
        Some(Shape::rgb(crate::Options::SIZE))
    }

    fn identify(&self, hasher: &mut Hasher) {
        hasher.update(&[self.variant as u8]);
        hasher.update(self.data.images.bytes());
    }

    fn compute_content_hash(&self, index: usize) -> Result<u128> {
        Ok(xxh3_128(&self.get_pixels(index)))
    }

    fn read_version_stamp(&self, _: usize) -> Result<Option<u128>> {
        Ok(None)
    }
}
