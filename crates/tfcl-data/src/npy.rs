//! NumPy arrays of images, read from disk one image at a time.

mod array;
mod layout;
mod npz;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use crc32fast::Hasher;
use tfcl_core::{Error, Result, Shape};
use xxhash_rust::xxh3::xxh3_128;

use crate::canvas::Canvas;
use crate::folder::has_extension;
use crate::labels::{Labels, table};
use crate::part::{Hints, Input, LabelSource};
use crate::range::{Extremes, ValueRange, quantize_samples};
use crate::samples::SampleType;
use crate::sets::Split;
use crate::source::Source;
use crate::storage::{ReadError, ReadResult, Region};
use crate::{Skipped, identity, limits};
pub(crate) use array::Array;
pub(crate) use layout::Context;
use layout::Layout;
use npz::Npz;

/// How many values are scanned at a time.
const SCAN_VALUES: u64 = 1 << 16;

/// An array whose axes are known.
pub(crate) struct ImageArray {
    array: Array,
    layout: Layout,
}

impl ImageArray {
    /// Interprets the axes of `array` by `stated_layout`, or else by its shape.
    pub fn new(array: Array, stated_layout: Option<&str>, context: Context) -> Result<Self, String> {
        let layout = Layout::new(&array.dims, array.is_fortran, stated_layout, context)?;
        if layout.shape.values() as u64 * array.sample_type.byte_count as u64 > limits::FILE_BYTES {
            let (shape, limit) = (layout.shape, limits::FILE_BYTES);
            return Err(format!("its images of {shape} are past the limit of {limit} bytes each"));
        }
        Ok(Self { array, layout })
    }

    pub fn len(&self) -> usize {
        self.layout.count
    }

    pub fn get_shape(&self) -> Shape {
        self.layout.shape
    }

    pub fn get_sample_type(&self) -> SampleType {
        self.array.sample_type
    }

    /// Reads image `index` as it is stored.
    pub fn read_stored_bytes(&self, index: usize) -> ReadResult<Vec<u8>> {
        if index >= self.len() {
            return Err(ReadError::damaged(format!("it no longer has an image {index}")));
        }
        self.array.read_images(index..index + 1, self.len(), self.layout.pieces)
    }

    /// Reads image `index` as rows of pixels of channels, in native byte order.
    pub fn read_samples(&self, index: usize) -> ReadResult<Vec<u8>> {
        let stored = self.array.convert_byte_order(self.read_stored_bytes(index)?);
        Ok(self.layout.arrange(stored, self.array.sample_type.byte_count))
    }

    /// Returns the `stated` range, or else the one inferred from the whole array. Floats must all be finite.
    fn find_range(&self, stated: Option<ValueRange>) -> ReadResult<ValueRange> {
        let Array { sample_type, value_count, .. } = self.array;
        if let Some(range) = stated.filter(|_| !sample_type.is_float()) {
            return Ok(range);
        }
        let mut extremes = Extremes::new(sample_type);
        for first in (0..value_count).step_by(SCAN_VALUES as usize) {
            if extremes.is_conclusive() {
                break;
            }
            let values = self.array.read_values(first, SCAN_VALUES.min(value_count - first) as usize)?;
            extremes.include_values(values.into_iter()).map_err(|(offset, value)| {
                format!("image {} holds {value}", (first + offset as u64) / self.layout.shape.values() as u64)
            })?;
        }
        Ok(stated.or(extremes.infer_range()).ok_or_else(|| format!("holds {}", extremes.describe_ambiguity()))?)
    }
}

/// A `.npy` file, or one array of an `.npz` file, as a source.
pub(crate) struct Npy {
    path: PathBuf,
    /// The open file, which `path` may no longer name.
    file: File,
    /// A hash of the array's name within an `.npz` file, and of its layout.
    location: u64,
    images: ImageArray,
    range: ValueRange,
    /// A checksum of the first and the last image.
    ends_checksum: u32,
    labels: Labels,
}

impl Npy {
    pub fn open(path: &Path, input: &Input) -> Result<Self> {
        let Hints { layout, range, .. } = &input.hints;
        let attach_path = |error: ReadError| error.into_error(path);
        let file = File::open(path).map_err(Error::io(path))?;
        let region = file.try_clone().and_then(Region::from_file).map_err(Error::io(path))?;
        let npz = has_extension(path, &["npz"]).then(|| Npz::open(path, region.clone())).transpose()?;
        let (array, array_name) = match (&npz, &input.array) {
            (None, _) => (Array::open(&region).map_err(attach_path)?, ""),
            (Some(npz), Some(name)) => (npz.open_array(name)?, name.as_str()),
            (Some(npz), None) => {
                let name = npz.find_images(if input.split == Split::Test { "test_array" } else { "array" })?;
                (npz.open_array(name)?, name)
            }
        };
        let mut images =
            ImageArray::new(array, layout.as_deref(), Context::Standalone).map_err(|why| Error::file(path, why))?;
        let (count, pieces) = (images.len(), images.layout.pieces);
        if pieces > 1 {
            images.array.join_pieces(count, pieces).map_err(attach_path)?;
            images.layout.pieces = 1;
        }
        let location = xxh3_128(format!("{array_name} {} {pieces}", images.get_shape()).as_bytes()) as u64;
        let range = images.find_range(*range).map_err(attach_path)?;
        let [first, last] = [0, count - 1].map(|index| images.read_stored_bytes(index).map_err(attach_path));
        let ends_checksum = crc32fast::hash(&[first?, last?].concat());
        let labels = match (&input.labels, &npz) {
            (None, _) => Labels::default(),
            (Some(LabelSource::Table(table)), _) => table::read_row_labels(table, count, &input.hints)?,
            (Some(LabelSource::ArrayFile(labels_path)), _) => File::open(labels_path)
                .and_then(Region::from_file)
                .map_err(ReadError::from)
                .and_then(|region| read_labels(&Array::open(&region)?, count))
                .map_err(|error| error.into_error(labels_path))?,
            (Some(LabelSource::NpzMember(name)), Some(npz)) => {
                read_labels(&npz.open_array(name)?, count).map_err(|error| error.into_error(path.join(name)))?
            }
            (Some(LabelSource::NpzMember(name)), None) => {
                return Err(Error::file(path, format!("is not an .npz file, so it has no array `{name}`")));
            }
        };
        Ok(Self { path: path.into(), file, location, images, range, ends_checksum, labels })
    }
}

/// Reads one integer per image. Each distinct integer is a class, and its name.
fn read_labels(array: &Array, image_count: usize) -> ReadResult<Labels> {
    if array.dims != [image_count] && array.dims != [image_count, 1] {
        return Err(format!("has shape {:?}, not one label for each of {image_count} images", array.dims).into());
    }
    let values = array.read_values(0, image_count)?;
    if let Some(value) = values.iter().find(|value| value.fract() != 0.0) {
        return Err(format!("holds the label {value}, which is not a whole number").into());
    }
    let classes = Vec::from_iter(values.iter().map(|&value| value as i64).collect::<BTreeSet<_>>());
    let indices = values.iter().map(|&value| Some(classes.partition_point(|&class| class < value as i64) as u32));
    Ok(Labels { indices: indices.collect(), classes: classes.iter().map(i64::to_string).collect() })
}

impl Source for Npy {
    fn len(&self) -> usize {
        self.images.len()
    }

    fn classes(&self) -> &[String] {
        &self.labels.classes
    }

    fn label(&self, index: usize) -> Option<u32> {
        self.labels.get_label(index)
    }

    fn draw(&self, index: usize, canvas: &mut Canvas) -> Result<Option<Skipped>> {
        let samples = self.images.read_samples(index).map_err(|error| error.into_error(&self.path))?;
        let pixels = quantize_samples(samples, self.images.get_sample_type(), self.range);
        canvas.push(self.images.get_shape(), &pixels).map(|()| None)
    }

    fn native_shape(&self, _: usize) -> Option<Shape> {
        Some(Shape { channels: 3, ..self.images.get_shape() })
    }

    fn file(&self, _: usize) -> Option<PathBuf> {
        Some(self.path.clone())
    }

    fn identify(&self, hasher: &mut Hasher) {
        let Layout { count, shape, strides, .. } = &self.images.layout;
        hasher.update(format!("{count} {shape} {strides:?} {:?} {}", self.range, self.ends_checksum).as_bytes());
    }

    fn compute_content_hash(&self, index: usize) -> Result<u128> {
        Ok(xxh3_128(&self.images.read_stored_bytes(index).map_err(|error| error.into_error(&self.path))?))
    }

    fn read_version_stamp(&self, index: usize) -> Result<Option<u128>> {
        let metadata = self.file.metadata().map_err(Error::io(&self.path))?;
        Ok(identity::compute_version_stamp(&metadata, &[index as u64, self.location]))
    }
}
