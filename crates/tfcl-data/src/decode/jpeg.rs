//! JPEG files. `image`'s own codec is called directly, since `image` fills a truncated file with grey.

use std::io::BufReader;

use image::metadata::Orientation;
use tfcl_core::Shape;
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::{ZByteReaderTrait, ZCursor};
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::{Raster, compute_upright_shape};
use crate::limits;
use crate::range::compute_packed_range;
use crate::samples::SampleType;
use crate::storage::{ReadError, ReadResult, Region};

const END_MARKER: &[u8] = b"\xff\xd9";

fn describe_damage(error: impl std::fmt::Display) -> ReadError {
    ReadError::damaged(format!("the JPEG is truncated or damaged: {error}"))
}

/// Parses the headers of a file of `byte_count` bytes, and returns the decoder and the stored RGB shape.
fn read_headers<R: ZByteReaderTrait>(reader: R, byte_count: u64) -> ReadResult<(JpegDecoder<R>, Shape)> {
    let options = DecoderOptions::default()
        .set_strict_mode(false)
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX)
        .jpeg_set_out_colorspace(ColorSpace::RGB);
    let mut decoder = JpegDecoder::new_with_options(reader, options);
    // Makes an early end an error. Strict mode would, but it also rejects the harmless quirks of real cameras.
    decoder.set_incremental_mode(true);
    decoder.decode_headers().map_err(describe_damage)?;
    let (width, height) = decoder.dimensions().ok_or_else(|| describe_damage("it states no size"))?;
    limits::check_pixels(height, width)?;
    limits::check_jpeg_density(height, width, byte_count)?;
    Ok((decoder, Shape { height, width, channels: 3 }))
}

fn get_orientation(decoder: &JpegDecoder<impl ZByteReaderTrait>) -> Option<Orientation> {
    Orientation::from_exif_chunk(decoder.exif()?)
}

pub(super) fn read_shape(file: &Region) -> ReadResult<Shape> {
    let (decoder, shape) = read_headers(BufReader::new(file.clone()), file.len())?;
    Ok(compute_upright_shape(shape.height, shape.width, get_orientation(&decoder)))
}

pub(super) fn decode_jpeg(bytes: &[u8]) -> ReadResult<Raster> {
    let (mut decoder, shape) = read_headers(ZCursor::new(bytes), bytes.len() as u64)?;
    let (orientation, icc_profile) = (get_orientation(&decoder), decoder.icc_profile());
    // zune-jpeg reports the sample precision under this name.
    let (bit_depth, component_count) = decoder.info().map_or((8, 3), |info| (info.pixel_density, info.components));
    let raster = if component_count == 4 && icc_profile.is_some() {
        let inks = oxiarc_jpeg::Decoder::new(bytes).decode().map_err(describe_damage)?;
        Raster::from_cmyk(shape.height, shape.width, &inks, icc_profile.as_deref())
    } else if bit_depth != 8 && matches!(component_count, 1 | 3) {
        let samples = oxiarc_jpeg::Decoder::new(bytes).decode_u16().map_err(describe_damage)?;
        let samples = samples.into_iter().flat_map(u16::to_ne_bytes).collect();
        let raster = Raster::new(Shape { channels: component_count.into(), ..shape }, SampleType::U16, samples);
        Raster { declared_range: (bit_depth < 16).then(|| compute_packed_range(bit_depth.into())), ..raster }
    } else {
        let pixels = match decoder.decode() {
            Err(DecodeErrors::Unsupported(scheme)) => return Err(ReadError::Unsupported(format!("{scheme:?}"))),
            Err(error @ DecodeErrors::ExhaustedData) => {
                decode_unterminated(bytes).ok_or_else(|| describe_damage(error))?
            }
            pixels => pixels.map_err(describe_damage)?,
        };
        match component_count {
            1 => Raster::from_pixels(Shape { channels: 1, ..shape }, pixels.into_iter().step_by(3).collect()),
            _ => Raster::from_pixels(shape, pixels),
        }
    };
    Ok(Raster { orientation, icc_profile, ..raster })
}

/// Decodes a file that lacks only its end marker.
///
/// zune-jpeg fills whatever is missing before an end marker, so the other decoder first verifies that nothing is.
fn decode_unterminated(bytes: &[u8]) -> Option<Vec<u8>> {
    let terminated = [bytes, END_MARKER].concat();
    oxiarc_jpeg::Decoder::new(&terminated[..]).decode().ok()?;
    read_headers(ZCursor::new(&terminated[..]), terminated.len() as u64).ok()?.0.decode().ok()
}
