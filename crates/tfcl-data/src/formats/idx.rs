//! The IDX format of MNIST and Fashion-MNIST, plain or gzipped.

use std::io::{self, BufRead, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use tfcl_core::{Images, Result, Shape};

use super::{damaged, expect_end, read_bytes, read_word};
use crate::limits;

const UNSIGNED_BYTES: u8 = 8;
const GZIP_START: u8 = 0x1f;

/// Reads a file of grey images.
pub fn images(content: impl BufRead, path: &Path) -> Result<Images> {
    const FORMAT: &str = "IDX image";
    let ([_, height, width], bytes) = array(content).map_err(damaged(path, FORMAT))?;
    limits::check_pixels(height, width).map_err(damaged(path, FORMAT))?;
    Images::new(Shape { height, width, channels: 1 }, bytes)
}

/// Reads a file of labels.
pub fn labels(content: impl BufRead, path: &Path) -> Result<Vec<u32>> {
    let (_, bytes) = array::<1>(content).map_err(damaged(path, "IDX label"))?;
    Ok(bytes.into_iter().map(u32::from).collect())
}

/// Goes by content and not by name, as browsers unpack a `.gz` download without renaming it.
fn array<const RANK: usize>(mut content: impl BufRead) -> io::Result<([usize; RANK], Vec<u8>)> {
    match content.fill_buf()?.first() {
        Some(&GZIP_START) => plain_array(MultiGzDecoder::new(content)),
        _ => plain_array(content),
    }
}

fn plain_array<const RANK: usize>(mut content: impl Read) -> io::Result<([usize; RANK], Vec<u8>)> {
    let (magic, expected) = (read_word(&mut content)?, [0, 0, UNSIGNED_BYTES, RANK as u8]);
    if magic != expected {
        return Err(io::Error::other(format!("it starts with {magic:?}, not {expected:?}")));
    }
    let mut dims = [0; RANK];
    for dim in &mut dims {
        *dim = u32::from_be_bytes(read_word(&mut content)?) as usize;
    }
    let bytes = read_bytes(&mut content, dims.iter().fold(1, |count, &dim| (dim as u64).saturating_mul(count)))?;
    expect_end(&mut content)?;
    Ok((dims, bytes))
}
