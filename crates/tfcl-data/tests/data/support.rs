use std::fs;
use std::path::{Path, PathBuf};

use tfcl_core::{Images, Result, Shape};
use tfcl_data::{Batch, ImageSet, Options, Scenario};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/fixtures").join(name)
}

/// Images in which rows, columns and channels all differ. `fixtures/make.py` has the same formula.
pub fn pattern(count: usize, height: usize, width: usize, channels: usize) -> Images {
    let value = |i: usize| {
        let (c, x, y, n) =
            (i % channels, i / channels % width, i / channels / width % height, i / channels / width / height);
        (n * 53 + y * 29 + x * 11 + c * 83 + x * y * 7) as u8
    };
    let shape = Shape { height, width, channels };
    Images::new(shape, (0..count * shape.values()).map(value).collect()).unwrap()
}

pub fn tripled(grey: &[u8]) -> Vec<u8> {
    grey.iter().flat_map(|&value| [value; 3]).collect()
}

/// The first byte of each image, which tells plain-coloured ones apart.
pub fn shades(images: &Images) -> Vec<u8> {
    images.iter().map(|image| image[0]).collect()
}

pub fn message<T: std::fmt::Debug>(result: Result<T>) -> String {
    result.unwrap_err().to_string()
}

#[track_caller]
pub fn assert_says(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}

/// The whole stream as one batch.
pub fn all(scenario: &Scenario) -> Batch {
    scenario.batches(0, usize::MAX).next().unwrap().unwrap()
}

/// A temporary data directory, so that bare names resolve in it.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    /// Saves an image in the format of its name's ending.
    pub fn image(&self, name: &str, image: impl Into<image::DynamicImage>) {
        use tiff::encoder::{TiffEncoder, colortype};
        let (image, path) = (image.into(), self.write(name, ""));
        if !name.ends_with(".tif") {
            return image.save(path).unwrap();
        }
        let (mut encoder, width, height) =
            (TiffEncoder::new(fs::File::create(path).unwrap()).unwrap(), image.width(), image.height());
        match image.as_luma16() {
            Some(gray) => encoder.write_image::<colortype::Gray16>(width, height, gray).unwrap(),
            None => encoder.write_image::<colortype::RGB8>(width, height, &image.to_rgb8()).unwrap(),
        }
    }

    /// Saves a plain grey image.
    pub fn shade(&self, name: &str, shade: u8) {
        self.image(name, image::GrayImage::from_pixel(8, 8, [shade].into()));
    }

    /// Saves an array, with a header written as NumPy's documentation of the format says.
    pub fn array(&self, name: &str, dtype: &str, shape: &[usize], data: &[u8]) {
        let shape: String = shape.iter().map(|dim| format!("{dim}, ")).collect();
        let header = format!("{:117}\n", format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({shape})}}"));
        self.write(name, [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat());
    }

    pub fn options(&self) -> Options {
        Options { data: self.0.path().into(), ..Options::default() }
    }

    pub fn open(&self, spec: &str) -> Result<Scenario> {
        Scenario::open(spec, &self.options())
    }

    pub fn describe(&self, toml: &str) -> Result<Scenario> {
        self.write("stream.toml", toml);
        self.open("stream.toml")
    }

    pub fn load(&self, spec: impl AsRef<Path>, size: Option<usize>) -> Result<Images> {
        Ok(ImageSet::open(spec.as_ref().to_str().unwrap(), self.0.path(), size)?.load(None)?.0)
    }
}
