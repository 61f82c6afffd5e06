//! The settings that every stream has.

use std::path::PathBuf;

use tfcl_core::{Result, Shape, check};

/// How a stream is opened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// Where named sets are kept, each in a folder of its name. By default `tfcl-data` in the user's cache directory.
    pub data: PathBuf,
    /// The side of every image, from 8 to 256 pixels.
    pub size: usize,
    /// The key of all shuffling.
    pub seed: u64,
}

impl Options {
    /// The default side of an image, as in both papers.
    pub const SIZE: usize = 32;

    pub(crate) fn shape(&self) -> Result<Shape> {
        check::within("size", self.size, 8..=256).map(|()| Shape::rgb(self.size))
    }
}

impl Default for Options {
    fn default() -> Self {
        Self { data: dirs::cache_dir().unwrap_or_default().join("tfcl-data"), size: Self::SIZE, seed: 0 }
    }
}
