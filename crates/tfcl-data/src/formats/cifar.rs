//! CIFAR-10 and CIFAR-100, whose images are a red, a green and a blue plane.
//!
//! In the binary version, each image follows its labels. The Python version is a pickled dictionary of both.

use std::io::{self, BufRead, Read};
use std::path::Path;

use tfcl_core::{Images, Result, Shape};
use tfcl_pickle::Pickle;

use super::damaged;
use crate::Labelled;
use crate::limits::SET_BYTES;

const PLANE: usize = 32 * 32;
const IMAGE_BYTES: usize = 3 * PLANE;

/// Reads a CIFAR-10 batch.
pub fn read10(content: impl BufRead, path: &Path) -> Result<Labelled> {
    read(content, 1, 10).map_err(damaged(path, "CIFAR-10 binary"))
}

/// Reads a CIFAR-100 file, with its fine labels.
pub fn read100(content: impl BufRead, path: &Path) -> Result<Labelled> {
    read(content, 2, 100).map_err(damaged(path, "CIFAR-100 binary"))
}

/// Reads a pickled CIFAR-10 batch. No code in it is run.
pub fn read10_pickle(content: impl BufRead, path: &Path) -> Result<Labelled> {
    read_pickle(content, "labels", 10).map_err(damaged(path, "CIFAR-10 pickle"))
}

/// Reads a pickled CIFAR-100 file, with its fine labels. No code in it is run.
pub fn read100_pickle(content: impl BufRead, path: &Path) -> Result<Labelled> {
    read_pickle(content, "fine_labels", 100).map_err(damaged(path, "CIFAR-100 pickle"))
}

fn read_pickle(content: impl BufRead, labels_key: &str, classes: usize) -> io::Result<Labelled> {
    let mut bytes = Vec::new();
    if content.take(SET_BYTES + 1).read_to_end(&mut bytes)? as u64 > SET_BYTES {
        return Err(io::Error::other(format!("it is past the limit of {SET_BYTES} bytes")));
    }
    let pickle = Pickle::parse(&mut &bytes[..]).map_err(io::Error::other)?;
    let labels = pickle.get_root().get_item(labels_key).and_then(|labels| labels.to_integers());
    let labels = labels.ok_or_else(|| io::Error::other(format!("it has no list of integers `{labels_key}`")))?;
    let array = pickle.get_root().get_item("data").and_then(|data| data.to_uint8_array());
    let (_, planes) = (array.filter(|(shape, _)| matches!(shape[..], [count, IMAGE_BYTES] if count > 0)))
        .ok_or_else(|| io::Error::other(format!("it has no uint8 array `data` of N x {IMAGE_BYTES}")))?;
    build_labelled(
        planes.as_chunks::<IMAGE_BYTES>().0.iter().flat_map(|image| interleave_planes(image)).collect(),
        labels,
        classes,
    )
}

fn interleave_planes(image: &[u8]) -> impl Iterator<Item = [u8; 3]> {
    let planes = image.as_chunks::<PLANE>().0;
    let (red, green, blue) = (&planes[0], &planes[1], &planes[2]);
    (0..PLANE).map(|index| [red[index], green[index], blue[index]])
}

fn build_labelled(pixels: Vec<[u8; 3]>, labels: Vec<u32>, classes: usize) -> io::Result<Labelled> {
    let images = Images::new(Shape::rgb(32), pixels.into_flattened());
    images.and_then(|images| Labelled::new(images, labels, classes)).map_err(io::Error::other)
}

fn read(mut content: impl BufRead, label_bytes: usize, classes: usize) -> io::Result<Labelled> {
    let (mut pixels, mut labels) = (Vec::new(), Vec::new());
    let mut record = vec![0; label_bytes + IMAGE_BYTES];
    while labels.is_empty() || !content.fill_buf()?.is_empty() {
        let unfinished = |error| io::Error::other(format!("it is truncated in image {} ({error})", labels.len()));
        content.read_exact(&mut record).map_err(unfinished)?;
        if pixels.len() as u64 > SET_BYTES {
            return Err(io::Error::other(format!("it is past the limit of {SET_BYTES} bytes")));
        }
        labels.push(record[label_bytes - 1].into());
        pixels.extend(interleave_planes(&record[label_bytes..]));
    }
    build_labelled(pixels, labels, classes)
}
