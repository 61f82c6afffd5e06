//! The sample that is compiled in. `sample/README.md` has its credits and licences.

use std::path::Path;

use tfcl_core::Result;

use super::Split;
use crate::Labelled;
use crate::formats::idx;

/// The images and the labels of each split.
type Files = [[&'static [u8]; 2]; 2];

macro_rules! embed {
    ($set:literal) => {
        [embed!($set, "train"), embed!($set, "t10k")]
    };
    ($set:literal, $split:literal) => {
        [
            include_bytes!(concat!("../../sample/", $set, "/", $split, "-images-idx3-ubyte.gz")),
            include_bytes!(concat!("../../sample/", $set, "/", $split, "-labels-idx1-ubyte.gz")),
        ]
    };
}

pub(super) static MNIST: Files = embed!("mnist");
pub(super) static FASHION: Files = embed!("fashion-mnist");

pub(super) fn load(files: Files, split: Split) -> Result<Labelled> {
    let ([images, labels], path) = (files[split as usize], Path::new("the embedded sample"));
    Labelled::new(idx::images(images, path)?, idx::labels(labels, path)?, 10)
}
