//! Decoding one image file, whose format is detected from its content.

mod icc;
mod jpeg;
mod raster;
pub(crate) mod tiff;

use std::io::{BufRead, BufReader, Cursor, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use image::metadata::Orientation;
use image::{ImageDecoder, ImageError, ImageFormat, ImageReader};
use tfcl_core::Shape;

use crate::limits;
use crate::samples::SampleType;
use crate::storage::{ReadError, ReadResult, Region};
pub(crate) use raster::Raster;

/// The length of the longest signature.
const MAGIC_BYTES: u64 = 16;

const PNG_END_CHUNK: &[u8] = b"\0\0\0\0IEND\xae\x42\x60\x82";

/// Which library decodes a file.
enum Format {
    Jpeg,
    Tiff,
    Other(ImageFormat),
}

impl From<ImageError> for ReadError {
    fn from(error: ImageError) -> Self {
        match error {
            ImageError::IoError(error) => error.into(),
            ImageError::Unsupported(_) => Self::Unsupported(error.to_string()),
            _ => Self::damaged(error),
        }
    }
}

fn detect_format(file: &Region, name: &Path) -> ReadResult<Format> {
    let magic = file.read_range(0, MAGIC_BYTES)?;
    if tiff::has_signature(&magic) {
        return Ok(Format::Tiff);
    }
    if file.len() > limits::FILE_BYTES {
        return Err(
            format!("{} bytes is past the limit of {} bytes an image file", file.len(), limits::FILE_BYTES).into()
        );
    }
    let unsupported_name = match (&magic[..], magic.get(4..12).unwrap_or_default()) {
        ([], _) => return Err(ReadError::damaged("the file is empty")),
        (_, b"ftypavif" | b"ftypavis") => "AVIF",
        (_, b"ftypheic" | b"ftypheix" | b"ftypmif1") => "HEIF",
        (_, b"JXL \r\n\x87\n") => "JPEG XL",
        (_, b"jP  \r\n\x87\n") => "JPEG 2000",
        // TGA has no signature.
        _ if crate::folder::has_extension(name, &["tga"]) => return Ok(Format::Other(ImageFormat::Tga)),
        _ => match image::guess_format(&magic) {
            Ok(ImageFormat::Jpeg) => return Ok(Format::Jpeg),
            Ok(format) if format.reading_enabled() => return Ok(Format::Other(format)),
            _ => return Err(ReadError::damaged("it does not start with the signature of a supported image format")),
        },
    };
    Err(ReadError::Unsupported(format!("its content is {unsupported_name}")))
}

/// Turns a decoder's panic into an error, so that one file cannot end a long run.
pub(crate) fn catch_panic<T>(read: impl FnOnce() -> ReadResult<T>) -> ReadResult<T> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(ReadError::damaged("its decoder panicked")))
}

fn open_decoder(reader: impl BufRead + Seek + 'static, format: ImageFormat) -> ReadResult<impl ImageDecoder> {
    let decoder = ImageReader::with_format(reader, format).into_decoder()?;
    let (width, height) = decoder.dimensions();
    limits::check_pixels(height as usize, width as usize)?;
    Ok(decoder)
}

/// Decodes the first image of `file`.
pub(crate) fn decode_file(file: &Region, name: &Path) -> ReadResult<Raster> {
    let format = match detect_format(file, name)? {
        Format::Tiff => return tiff::decode_page(file, None),
        Format::Jpeg => return jpeg::decode_jpeg(&file.read_range(0, file.len())?),
        Format::Other(format) => format,
    };
    let mut bytes = file.read_range(0, file.len())?;
    if format == ImageFormat::Png {
        // The decoder fails without an end chunk, even after the last pixel, and ignores a second one.
        bytes.extend(PNG_END_CHUNK);
    }
    let mut decoder = open_decoder(Cursor::new(bytes), format)?;
    let ((width, height), color_type) = (decoder.dimensions(), decoder.color_type());
    let shape = Shape { height: height as usize, width: width as usize, channels: color_type.channel_count().into() };
    let sample_type = SampleType::new(b'u', usize::from(color_type.bytes_per_pixel()) / shape.channels);
    let (orientation, icc_profile) = (decoder.orientation().ok(), decoder.icc_profile().ok().flatten());
    let mut samples = vec![0; decoder.total_bytes() as usize];
    decoder.read_image(&mut samples)?;
    Ok(Raster { orientation, icc_profile, ..Raster::new(shape, sample_type, samples) })
}

/// Reads the upright size of the first image of `file` from its header.
pub(crate) fn read_shape(file: &Region, name: &Path) -> ReadResult<Shape> {
    match detect_format(file, name)? {
        Format::Tiff => tiff::read_page_shape(file, None),
        Format::Jpeg => jpeg::read_shape(file),
        Format::Other(format) => {
            let mut decoder = open_decoder(BufReader::new(file.clone()), format)?;
            let (width, height) = decoder.dimensions();
            Ok(compute_upright_shape(height as usize, width as usize, decoder.orientation().ok()))
        }
    }
}

/// Returns the RGB shape of an image that is stored as `height` x `width` with `orientation`.
fn compute_upright_shape(height: usize, width: usize, orientation: Option<Orientation>) -> Shape {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    match orientation {
        Some(Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH) => {
            Shape { height: width, width: height, channels: 3 }
        }
        _ => Shape { height, width, channels: 3 },
    }
}
