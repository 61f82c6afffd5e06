//! What data sets, folders and arrays have in common.

use std::fmt;
use std::path::PathBuf;

use crc32fast::Hasher;
use tfcl_core::{Result, Shape};

use crate::canvas::Canvas;
use crate::labels::Labels;

/// A numbered list of pictures, each read on demand.
pub(crate) trait Source: Send + Sync {
    fn len(&self) -> usize;

    /// The names of its classes, if it has any.
    fn classes(&self) -> &[String];

    /// The position in `classes` of the class of one picture.
    fn label(&self, index: usize) -> Option<u32>;

    /// Returns the labels that enter a fingerprint, if they are not those of [`label`](Self::label).
    fn get_fingerprint_labels(&self) -> Option<&Labels> {
        None
    }

    /// Fails if it is ambiguous which directories are the classes.
    fn check_class_layout(&self) -> Result<()> {
        Ok(())
    }

    /// Adds one image to `canvas`, or returns why its content is undecodable. An I/O failure is an error.
    fn draw(&self, index: usize, canvas: &mut Canvas) -> Result<Option<Skipped>>;

    /// The size of one picture as stored, unless it is damaged.
    fn native_shape(&self, index: usize) -> Option<Shape>;

    /// Fails if its class directories were inferred below directories that are named as `learned_classes`.
    fn check_class_depth(&self, _learned_classes: &[String]) -> Result<()> {
        Ok(())
    }

    /// The user's file that holds one picture.
    fn file(&self, _index: usize) -> Option<PathBuf> {
        None
    }

    /// Returns the index of an image within its file, unless it is the file's only image.
    fn get_index_in_file(&self, index: usize) -> Option<usize> {
        Some(index)
    }

    /// Feeds `hasher` with what tells this source from another, without decoding any file.
    fn identify(&self, hasher: &mut Hasher);

    /// Returns the xxh3-128 hash of the bytes that store image `index`, without decoding them.
    ///
    /// It depends on neither the image's name, its index nor the output size.
    fn compute_content_hash(&self, index: usize) -> Result<u128>;

    /// Returns a hash of file metadata that changes whenever the content hash of image `index` may have changed.
    ///
    /// Returns `None` if hashing the content is as cheap, or if the file's timestamps are too recent to be trusted.
    fn read_version_stamp(&self, index: usize) -> Result<Option<u128>>;
}

/// Iterates over a permutation of `0..count` in which every prefix is spread evenly over the range.
pub(crate) fn iter_spread_indices(count: usize) -> impl Iterator<Item = usize> {
    let is_coprime = |&stride: &usize| {
        let mut pair = (stride, count);
        while pair.1 != 0 {
            pair = (pair.1, pair.0 % pair.1);
        }
        pair.0 == 1
    };
    let golden_stride = (count as f64 * (std::f64::consts::GOLDEN_RATIO - 1.0)) as usize;
    let stride = (golden_stride..count).find(is_coprime).unwrap_or(1) as u64;
    (0..count as u64).map(move |step| (step * stride % count as u64) as usize)
}

/// A file that was left out of a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    /// The file.
    pub path: PathBuf,
    /// Why it could not be used.
    pub reason: String,
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "skipped {}: {}", self.path.display(), self.reason)
    }
}
