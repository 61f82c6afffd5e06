//! Writing images as PNG grids, folders and NumPy arrays. A file appears whole or not at all.

mod ownership;

use std::path::Path;

use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};
use ndarray_npy::npy::header::{Header, Layout};
pub use ownership::{OutputFile, Overwrite};
use tfcl_core::files::{get_partial_path, write_atomically};
use tfcl_core::{Error, Images, Result, Shape};

use crate::folder;

/// Tiles `images` into one, `columns` to a row and edge to edge. Spare cells are white.
pub fn grid(images: &Images, columns: usize) -> Result<Images> {
    if images.is_empty() || columns == 0 {
        return Err(Error::input(format!("cannot make a grid of {} images in {columns} columns", images.len())));
    }
    let (Shape { height, width, channels }, columns) = (images.shape(), columns.min(images.len()));
    let shape = Shape { height: height * images.len().div_ceil(columns), width: width * columns, channels };
    let (mut bytes, line) = (vec![255; shape.values()], width * channels);
    for (cell, image) in images.iter().enumerate() {
        for (y, pixels) in image.chunks_exact(line).enumerate() {
            let start = ((cell / columns * height + y) * columns + cell % columns) * line;
            bytes[start..start + line].copy_from_slice(pixels);
        }
    }
    Images::new(shape, bytes)
}

/// The first of `images` as a PNG file.
pub fn png(images: &Images) -> Result<Vec<u8>> {
    encode(images.shape(), images.iter().next().ok_or_else(|| Error::input("there is no image to encode"))?)
}

/// Writes the [`grid`] of `images` as a PNG file.
pub fn write_grid(path: impl AsRef<Path>, images: &Images, columns: usize) -> Result<()> {
    write_atomically(path.as_ref(), &png(&grid(images, columns)?)?)
}

/// Writes `images` as a `uint8` array of N x H x W x C.
pub fn write_npy(path: impl AsRef<Path>, images: &Images) -> Result<()> {
    let Shape { height, width, channels } = images.shape();
    write_array(path.as_ref(), "'|u1'", &[images.len(), height, width, channels], images.bytes())
}

/// Writes `values`, last axis fastest, as a `float32` array of shape `dims`.
pub fn write_npy_f32(path: impl AsRef<Path>, dims: &[usize], values: &[f32]) -> Result<()> {
    if dims.iter().try_fold(1usize, |count, &dim| count.checked_mul(dim)) != Some(values.len()) {
        return Err(Error::input(format!("{} values do not fill an array of shape {dims:?}", values.len())));
    }
    write_array(path.as_ref(), "'<f4'", dims, &Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes())))
}

/// Writes `images` as `000000.png`, `000001.png` and so on, into a folder that passes [`check_folder`].
pub fn write_folder(path: impl AsRef<Path>, images: &Images) -> Result<()> {
    check_folder(path.as_ref())?;
    write_numbered_files(path.as_ref(), images)
}

/// [`write_folder`] without its check: files of the same names are replaced.
pub fn write_numbered_files(path: &Path, images: &Images) -> Result<()> {
    std::fs::create_dir_all(path).map_err(Error::io(path))?;
    for (number, pixels) in images.iter().enumerate() {
        // No sync for each file: that would take minutes for the 50,000 of a full FID.
        let file = path.join(format!("{number:06}.png"));
        let (partial, bytes) = (get_partial_path(&file), encode(images.shape(), pixels)?);
        std::fs::write(&partial, bytes).and_then(|()| std::fs::rename(&partial, &file)).map_err(Error::io(&file))?;
    }
    Ok(())
}

/// Refuses a folder that already holds images, as a score of it would then mix two sets.
///
/// Call it before work that takes long, to fail early.
pub fn check_folder(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    if path.is_file() {
        return Err(Error::file(path, "is a file, not a folder"));
    }
    match path.exists().then(|| folder::list(path)).transpose()?.unwrap_or_default().first() {
        Some(file) => {
            Err(Error::file(path, format!("already holds images, such as {}; use a new folder", file.display())))
        }
        None => Ok(()),
    }
}

fn encode(shape: Shape, pixels: &[u8]) -> Result<Vec<u8>> {
    let colour = match shape.channels {
        1 => ExtendedColorType::L8,
        3 => ExtendedColorType::Rgb8,
        4 => ExtendedColorType::Rgba8,
        _ => return Err(Error::input(format!("a PNG cannot hold an image of {shape}"))),
    };
    let side = |pixels| u32::try_from(pixels).map_err(Error::input);
    let (mut bytes, width, height) = (Vec::new(), side(shape.width)?, side(shape.height)?);
    PngEncoder::new(&mut bytes).write_image(pixels, width, height, colour).map_err(Error::input)?;
    Ok(bytes)
}

fn write_array(path: &Path, dtype: &str, dims: &[usize], data: &[u8]) -> Result<()> {
    let type_descriptor = dtype.parse().map_err(|why| Error::file(path, why))?;
    let header = Header { type_descriptor, layout: Layout::Standard, shape: dims.to_vec() };
    write_atomically(path, &[&header.to_bytes().map_err(|why| Error::file(path, why))?, data].concat())
}
