//! The pages of TIFF files.

use std::collections::HashSet;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use image::metadata::Orientation;
use oxiarc_tiff::tags::NewSubfileType;
use oxiarc_tiff::{
    Decoder, ExtraSamples, Header, IfdPointer, ImageInfo, Limits, PhotometricInterpretation as Photometric, Tag,
    TiffError, Warning,
};
use tfcl_core::Shape;
use xxhash_rust::xxh3::Xxh3Default;

use super::{Raster, compute_upright_shape};
use crate::limits;
use crate::range::{self, quantize_samples};
use crate::samples::SampleType;
use crate::storage::{ReadError, ReadResult, Region};

/// The limit on one tag's value, which CMYK profiles and long lists of strips need raised.
const MAX_TAG_BYTES: usize = 32 << 20;

/// The file offset of a page's image file directory (IFD).
pub(crate) type PageOffset = u64;

impl From<TiffError> for ReadError {
    fn from(error: TiffError) -> Self {
        match error {
            TiffError::Io(error) => error.into(),
            TiffError::Unsupported(_) => Self::Unsupported(error.to_string()),
            _ => Self::damaged(error),
        }
    }
}

pub(crate) fn has_signature(magic: &[u8]) -> bool {
    matches!(magic, [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..])
}

/// A TIFF file whose header is replaced by one that points to a chosen page.
///
/// The decoder's own seek walks the chain of pages, in time quadratic in the page's index.
struct PageReader {
    file: Region,
    header: Vec<u8>,
}

impl Read for PageReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (position, count) = (self.file.stream_position()?, self.file.read(buffer)?);
        let header = usize::try_from(position).ok().and_then(|position| self.header.get(position..));
        buffer[..count].iter_mut().zip(header.unwrap_or_default()).for_each(|(byte, replacement)| *byte = *replacement);
        Ok(count)
    }
}

impl Seek for PageReader {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.file.seek(target)
    }
}

type PageDecoder = Decoder<BufReader<PageReader>>;

/// Opens the page at `offset`, or the first page of the file.
fn open_page(file: &Region, offset: Option<PageOffset>) -> ReadResult<PageDecoder> {
    let mut header = Header::parse(&file.read_range(0, 16)?)?;
    header.first_ifd = offset.unwrap_or(header.first_ifd);
    let (bytes, length) = header.to_bytes();
    let reader = BufReader::with_capacity(1024, PageReader { file: file.clone(), header: bytes[..length].to_vec() });
    let limits = Limits::default()
        .with_max_image_bytes(limits::DECODED_BYTES)
        .with_decoding_buffer_size(limits::DECODED_BYTES)
        .with_intermediate_buffer_size(limits::DECODED_BYTES)
        .with_ifd_value_size(MAX_TAG_BYTES);
    Ok(Decoder::new(reader)?.with_limits(limits))
}

/// Lists the pages that are images, which leaves out thumbnails, pyramid levels and masks.
///
/// A damaged page is listed, so that it is named when it is skipped. It is an error if a page has no decoder.
pub(crate) fn list_pages(file: &Region) -> ReadResult<Vec<PageOffset>> {
    let mut chain = open_page(file, None)?;
    let (mut pages, mut visited, mut next) = (Vec::new(), HashSet::new(), Some(chain.header().first_ifd));
    while let Some(offset) = next.take().filter(|&offset| visited.insert(offset)) {
        let mut is_image = || -> ReadResult<bool> {
            next = chain.read_directory_at(IfdPointer(offset))?.next_ifd().map(IfdPointer::get);
            let mut page = open_page(file, Some(offset))?;
            let subfile_type = NewSubfileType::from_u32(page.get_tag_u32(Tag::NewSubfileType)?.unwrap_or(0));
            let is_auxiliary = subfile_type.is_reduced_resolution() || subfile_type.is_transparency_mask();
            if is_auxiliary && (next.is_some() || !pages.is_empty()) {
                return Ok(false);
            }
            choose_channels(page.info()?).map(|_| true)
        };
        match is_image() {
            Ok(false) => {}
            Ok(true) | Err(ReadError::Damaged(_)) => pages.push(offset),
            Err(error) => return Err(error),
        }
        limits::check_images(pages.len())?;
    }
    Ok(pages)
}

/// How the samples of a page become colours.
enum Channels {
    /// The first `color_count` samples are grey or RGB, and the sample at `alpha_index` is alpha.
    Direct {
        color_count: usize,
        alpha_index: Option<usize>,
    },
    Cmyk,
    /// A palette, YCbCr or Lab, which the decoder converts.
    Converted,
}

fn choose_channels(info: &ImageInfo) -> ReadResult<Channels> {
    limits::check_pixels(info.height as usize, info.width as usize)?;
    let reject = |feature: String| Err(ReadError::Unsupported(format!("the TIFF has {feature}")));
    if !info.compression.is_available() {
        return reject(format!("compression {} ({})", info.compression.to_u16(), info.compression.name()));
    }
    let Some(bit_depth) = info.uniform_bit_depth() else {
        return reject(format!("mixed bit depths {:?}", info.bits_per_sample));
    };
    let sample_count = usize::from(info.samples_per_pixel);
    let is_alpha =
        |extra: &ExtraSamples| matches!(extra, ExtraSamples::AssociatedAlpha | ExtraSamples::UnassociatedAlpha);
    let alpha_index = info.extra_samples.iter().position(is_alpha);
    let alpha_index = alpha_index.and_then(|index| (index + sample_count).checked_sub(info.extra_samples.len()));
    let band_count = sample_count - usize::from(alpha_index.is_some());
    Ok(match info.photometric {
        Photometric::WhiteIsZero | Photometric::BlackIsZero | Photometric::TransparencyMask => match band_count {
            1 | 3 => Channels::Direct { color_count: band_count, alpha_index },
            _ => return reject(format!("{band_count} bands, and does not say which are red, green and blue")),
        },
        Photometric::Rgb if band_count >= 3 => {
            let undeclared_alpha = (sample_count == 4 && info.extra_samples.is_empty()).then_some(3);
            Channels::Direct { color_count: 3, alpha_index: alpha_index.or(undeclared_alpha) }
        }
        Photometric::Separated if band_count == 4 && alpha_index.is_none() => Channels::Cmyk,
        Photometric::Separated if band_count == 4 => Channels::Converted,
        Photometric::Palette => Channels::Converted,
        Photometric::YCbCr if band_count >= 3 => Channels::Converted,
        Photometric::CieLab | Photometric::IccLab if bit_depth == 8 && band_count >= 3 => Channels::Converted,
        other => {
            return reject(format!("{sample_count} samples of {bit_depth} bits in the colour model {}", other.name()));
        }
    })
}

fn get_orientation(info: &ImageInfo) -> Option<Orientation> {
    Orientation::from_exif(info.orientation.to_u16().try_into().ok()?)
}

pub(crate) fn read_page_shape(file: &Region, offset: Option<PageOffset>) -> ReadResult<Shape> {
    let mut page = open_page(file, offset)?;
    let info = page.info()?;
    choose_channels(info)?;
    Ok(compute_upright_shape(info.height as usize, info.width as usize, get_orientation(info)))
}

/// Returns the hash of a page's size, palette and compressed pixel data, which other pages do not affect.
pub(crate) fn hash_page(file: &Region, offset: Option<PageOffset>) -> ReadResult<u128> {
    let (mut page, mut hasher) = (open_page(file, offset)?, Xxh3Default::new());
    let info = page.info()?;
    hasher.update([info.width, info.height].map(u32::to_le_bytes).as_flattened());
    info.color_map.iter().flatten().for_each(|entry| hasher.update(&entry.to_le_bytes()));
    let mut remaining_bytes = file.len();
    for (&start, &length) in info.chunks.offsets().iter().zip(info.chunks.byte_counts()) {
        // Chunks may overlap, so only this keeps the work proportional to the file.
        remaining_bytes -= io::copy(&mut file.slice(start, length.min(remaining_bytes)), &mut hasher)?;
    }
    Ok(hasher.digest128())
}

pub(crate) fn decode_page(file: &Region, offset: Option<PageOffset>) -> ReadResult<Raster> {
    let mut page = open_page(file, offset)?;
    let (info, icc_profile) = (page.info()?.clone(), page.icc_profile().ok().flatten());
    let (channels, header_warning_count) = (choose_channels(&info)?, page.warnings().len());
    let (height, width, sample_count) = (info.height as usize, info.width as usize, info.samples_per_pixel.into());
    let samples = page.read_image()?;
    // The decoder only warns of a last strip that ends early, and fills it with zeros.
    if let Some(Warning::SpecViolation { message }) = page.warnings().get(header_warning_count..).and_then(<[_]>::first)
    {
        return Err(ReadError::damaged(format!("the TIFF is truncated: {message}")));
    }
    let (sample_type, bit_depth) = (convert_sample_type(samples.sample_type()), info.bits_per_sample[0]);
    let raster = match channels {
        Channels::Converted => {
            Raster::from_pixels(Shape { height, width, channels: 4 }, oxiarc_tiff::colour::to_rgba8(&info, &samples)?)
        }
        Channels::Cmyk => {
            let ink_range = if sample_type.is_float() { range::UNIT } else { [0.0, 2f64.powi(bit_depth.into()) - 1.0] };
            let inks = quantize_samples(samples.to_native_bytes(), sample_type, ink_range);
            Raster::from_cmyk(height, width, &inks, icc_profile.as_deref())
        }
        Channels::Direct { color_count, alpha_index } => {
            let kept: Vec<_> = (0..sample_count)
                .filter(|&index| Some(index) != alpha_index)
                .take(color_count)
                .chain(alpha_index)
                .collect();
            let (mut bytes, value_bytes) = (samples.to_native_bytes(), sample_type.byte_count);
            drop(samples);
            if !kept.iter().copied().eq(0..sample_count) {
                let pixels = bytes.chunks_exact(sample_count * value_bytes);
                let values =
                    pixels.flat_map(|pixel| kept.iter().map(move |index| &pixel[index * value_bytes..][..value_bytes]));
                bytes = values.flatten().copied().collect();
            }
            let is_packed = usize::from(bit_depth) != 8 * value_bytes && !sample_type.is_float();
            Raster {
                declared_range: is_packed.then(|| range::compute_packed_range(bit_depth)),
                is_inverted: info.photometric == Photometric::WhiteIsZero,
                is_premultiplied: info.extra_samples.contains(&ExtraSamples::AssociatedAlpha),
                ..Raster::new(Shape { height, width, channels: kept.len() }, sample_type, bytes)
            }
        }
    };
    Ok(Raster { orientation: get_orientation(&info), icc_profile, ..raster })
}

fn convert_sample_type(sample_type: oxiarc_tiff::SampleType) -> SampleType {
    use oxiarc_tiff::SampleType::{F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    let letter = match sample_type {
        U8 | U16 | U32 | U64 => b'u',
        I8 | I16 | I32 | I64 => b'i',
        F16 | F32 | F64 => b'f',
    };
    SampleType::new(letter, sample_type.byte_width())
}
