//! Batches of images, as every part exchanges them.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The size of one image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// Rows of pixels.
    pub height: usize,
    /// Columns of pixels.
    pub width: usize,
    /// Values per pixel.
    pub channels: usize,
}

impl Shape {
    /// A square colour image.
    pub const fn rgb(side: usize) -> Self {
        Self { height: side, width: side, channels: 3 }
    }

    /// How many values one image holds.
    pub const fn values(self) -> usize {
        self.height.saturating_mul(self.width).saturating_mul(self.channels)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {} x {}", self.height, self.width, self.channels)
    }
}

/// Images of one shape, as bytes in N x H x W x C order. Those for a classifier carry their labels along.
#[derive(Clone, PartialEq, Eq)]
pub struct Images {
    shape: Shape,
    bytes: Vec<u8>,
    /// One for each image, or none.
    labels: Vec<u32>,
}

impl Images {
    /// Wraps `bytes`, which must hold a whole number of images.
    pub fn new(shape: Shape, bytes: Vec<u8>) -> Result<Self> {
        if shape.values() == 0 || !bytes.len().is_multiple_of(shape.values()) {
            return Err(Error::input(format!("{} bytes are not a whole number of {shape} images", bytes.len())));
        }
        Ok(Self { shape, bytes, labels: Vec::new() })
    }

    /// The same images, each with the number of its class.
    pub fn with_labels(self, labels: Vec<u32>) -> Result<Self> {
        if labels.len() != self.len() {
            return Err(Error::input(format!("{} labels do not fit {} images", labels.len(), self.len())));
        }
        Ok(Self { labels, ..self })
    }

    /// The same images alone.
    #[must_use]
    pub fn unlabelled(&self) -> Self {
        Self { bytes: self.bytes.clone(), ..Self::empty(self.shape) }
    }

    /// Each image's class. It is an error if they have none.
    pub fn labels(&self) -> Result<&[u32]> {
        if self.labels.len() != self.len() {
            return Err(Error::input("a classifier learns from images with labels, and these have none"));
        }
        Ok(&self.labels)
    }

    /// No images yet.
    pub const fn empty(shape: Shape) -> Self {
        Self { shape, bytes: Vec::new(), labels: Vec::new() }
    }

    /// Rounds values in [-1, 1] to bytes, clipping what lies outside. NaN is refused.
    pub fn from_signed(shape: Shape, values: &[f32]) -> Result<Self> {
        if values.iter().fold(false, |any, v| any | v.is_nan()) {
            return Err(Error::NotFinite("output pixels"));
        }
        Self::new(shape, values.iter().map(|v| (v * 127.5 + 128.0) as u8).collect())
    }

    /// The values scaled to [-1, 1].
    pub fn to_signed(&self) -> Vec<f32> {
        self.bytes.iter().map(|&b| f32::from(b) / 127.5 - 1.0).collect()
    }

    /// The shape of each image.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// How many images there are.
    pub fn len(&self) -> usize {
        self.bytes.len() / self.stride()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// All bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The bytes of one image. Panics, as a slice does, if `index` is out of range.
    pub fn image(&self, index: usize) -> &[u8] {
        &self.bytes[self.span(index..index + 1)]
    }

    /// The bytes of one image, to overwrite. Panics if `index` is out of range.
    pub fn image_mut(&mut self, index: usize) -> &mut [u8] {
        let span = self.span(index..index + 1);
        &mut self.bytes[span]
    }

    /// The bytes of each image in turn.
    pub fn iter(&self) -> std::slice::ChunksExact<'_, u8> {
        self.bytes.chunks_exact(self.stride())
    }

    /// A copy of the images in `range`. Panics if it is out of range.
    #[must_use]
    pub fn slice(&self, range: Range<usize>) -> Self {
        let labels = self.labels.get(range.clone()).unwrap_or_default().to_vec();
        Self { shape: self.shape, bytes: self.bytes[self.span(range)].to_vec(), labels }
    }

    /// A copy of the images at `indices`, in that order. Panics if one is out of range.
    #[must_use]
    pub fn select(&self, indices: impl IntoIterator<Item = usize>) -> Self {
        Self::gather(self.shape, indices.into_iter().map(|index| (self, index)))
    }

    /// At most `count` of them, drawn without replacement and in random order.
    pub(crate) fn pick(&self, count: usize, rng: &mut crate::Rng) -> Self {
        self.select(rand::seq::index::sample(rng, self.len(), count.min(self.len())))
    }

    /// Copies of at most `size` images each, in order.
    pub fn batches(&self, size: usize) -> impl ExactSizeIterator<Item = Self> {
        let size = size.max(1);
        (0..self.len()).step_by(size).map(move |first| self.slice(first..self.len().min(first.saturating_add(size))))
    }

    /// Adds `other` at the end.
    pub fn append(&mut self, other: &Self) -> Result<()> {
        self.expect_like(other)?;
        self.bytes.extend_from_slice(&other.bytes);
        self.labels.extend_from_slice(&other.labels);
        Ok(())
    }

    /// Removes and returns the first `count` images, or all if there are fewer.
    pub fn take_front(&mut self, count: usize) -> Self {
        let span = self.span(0..count.min(self.len()));
        let labels = self.labels.drain(..count.min(self.labels.len())).collect();
        Self { shape: self.shape, bytes: self.bytes.drain(span).collect(), labels }
    }

    /// Refuses images of any other shape than `shape`.
    pub fn expect(&self, shape: Shape) -> Result<()> {
        if self.shape == shape {
            return Ok(());
        }
        Err(Error::input(format!("expected {shape} images, got {}", self.shape)))
    }

    /// Refuses images that could not join these.
    pub(crate) fn expect_like(&self, other: &Self) -> Result<()> {
        if !self.is_empty() && !other.is_empty() && self.labels.is_empty() != other.labels.is_empty() {
            return Err(Error::input("images with labels and images without cannot be mixed"));
        }
        other.expect(self.shape)
    }

    /// A copy of one image of each set. It has labels if all of them have.
    pub(crate) fn gather<'a>(shape: Shape, picks: impl Iterator<Item = (&'a Self, usize)>) -> Self {
        let picks: Vec<_> = picks.collect();
        let labels: Option<_> = picks.iter().map(|(set, index)| set.labels.get(*index).copied()).collect();
        let images: Vec<_> = picks.iter().map(|(set, index)| set.image(*index)).collect();
        Self { shape, bytes: images.concat(), labels: labels.unwrap_or_default() }
    }

    /// Trades the image at `index` for the only one of `single`.
    pub(crate) fn trade(&mut self, index: usize, single: &mut Self) {
        self.image_mut(index).swap_with_slice(&mut single.bytes);
        if let (Some(own), [other]) = (self.labels.get_mut(index), &mut single.labels[..]) {
            std::mem::swap(own, other);
        }
    }

    fn stride(&self) -> usize {
        self.shape.values().max(1)
    }

    fn span(&self, range: Range<usize>) -> Range<usize> {
        range.start * self.stride()..range.end * self.stride()
    }
}

impl fmt::Debug for Images {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} images of {}", self.len(), self.shape)
    }
}

/// What a learner reads: batches of images, with no label and no boundary. Any such iterator is a stream.
pub trait Stream: Iterator<Item = Result<Images>> {}

impl<I: Iterator<Item = Result<Images>>> Stream for I {}
