//! Decoded samples, and their conversion to upright 8-bit sRGB.

use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer};
use tfcl_core::Shape;

use super::icc;
use crate::range::{self, Extremes, ValueRange, quantize_samples, quantize_value};
use crate::samples::SampleType;
use crate::storage::{ReadError, ReadResult};

/// One image as its file stores it.
pub(crate) struct Raster {
    /// Its channels are grey, grey and alpha, RGB or RGBA.
    pub shape: Shape,
    pub sample_type: SampleType,
    /// Interleaved, in native byte order.
    pub samples: Vec<u8>,
    /// The range that the format defines, as JPEG and packed 12-bit TIFF do.
    pub declared_range: Option<ValueRange>,
    /// Whether the lowest value is white.
    pub is_inverted: bool,
    pub is_premultiplied: bool,
    pub orientation: Option<Orientation>,
    pub icc_profile: Option<Vec<u8>>,
}

impl Raster {
    pub fn new(shape: Shape, sample_type: SampleType, samples: Vec<u8>) -> Self {
        let (declared_range, is_inverted, is_premultiplied, orientation, icc_profile) = Default::default();
        Self { shape, sample_type, samples, declared_range, is_inverted, is_premultiplied, orientation, icc_profile }
    }

    /// Returns a raster of 8-bit `pixels` whose range is 0 to 255 by definition.
    pub fn from_pixels(shape: Shape, pixels: Vec<u8>) -> Self {
        Self { declared_range: Some(range::BYTE), ..Self::new(shape, SampleType::U8, pixels) }
    }

    /// Converts 8-bit CMYK to RGB, through `icc_profile` if it is usable.
    pub fn from_cmyk(height: usize, width: usize, inks: &[u8], icc_profile: Option<&[u8]>) -> Self {
        let convert_naively = |&[cyan, magenta, yellow, black]: &[u8; 4]| {
            [cyan, magenta, yellow].map(|ink| ((255.0 - f32::from(ink)) * (1.0 - f32::from(black) / 255.0)) as u8)
        };
        let pixels = icc_profile.and_then(|profile| icc::convert_to_srgb(profile, icc::Input::Cmyk, inks));
        let pixels = pixels.unwrap_or_else(|| inks.as_chunks().0.iter().flat_map(convert_naively).collect());
        Self::from_pixels(Shape { height, width, channels: 3 }, pixels)
    }

    fn has_alpha(&self) -> bool {
        self.shape.channels.is_multiple_of(2)
    }

    /// Iterates over the alpha values if `is_alpha`, and otherwise over the colour values.
    fn iter_values(&self, is_alpha: bool) -> impl Iterator<Item = f64> {
        let (channels, has_alpha) = (self.shape.channels, self.has_alpha());
        let values = self.sample_type.iter_values(&self.samples).zip((1..=channels).cycle());
        values.filter(move |&(_, channel)| (has_alpha && channel == channels) == is_alpha).map(|(value, _)| value)
    }

    /// Returns the extremes of the colour values, or of enough of them to be conclusive.
    pub fn compute_extremes(&self) -> ReadResult<Extremes> {
        let (mut extremes, mut values) = (Extremes::new(self.sample_type), self.iter_values(false).peekable());
        while !extremes.is_conclusive() && values.peek().is_some() {
            let row = values.by_ref().take(self.shape.width);
            extremes.include_values(row).map_err(|(_, value)| format!("it holds {value}"))?;
        }
        Ok(extremes)
    }

    /// Returns upright grey, RGB or RGBA bytes, where `range` holds the values of black and white.
    pub fn convert_to_srgb(self, range: ValueRange) -> ReadResult<(Shape, Vec<u8>)> {
        let alpha = self.has_alpha().then(|| self.quantize_alpha(range));
        let Self { mut shape, sample_type, samples, .. } = self;
        let mut colors = quantize_samples(samples, sample_type, range);
        if let Some(alpha) = &alpha {
            let pixels = colors.chunks_exact(shape.channels).zip(alpha);
            let straighten = |value: u8, alpha: u8| match self.is_premultiplied {
                true => quantize_value(value.into(), [0.0, alpha.into()]),
                false => value,
            };
            shape.channels -= 1;
            colors = pixels
                .flat_map(|(pixel, &alpha)| pixel[..shape.channels].iter().map(move |&value| straighten(value, alpha)))
                .collect();
        }
        if self.is_inverted {
            colors.iter_mut().for_each(|value| *value = !*value);
        }
        let input = if shape.channels == 1 { icc::Input::Gray } else { icc::Input::Rgb };
        if let Some(converted) = self.icc_profile.and_then(|profile| icc::convert_to_srgb(&profile, input, &colors)) {
            (shape.channels, colors) = (3, converted);
        }
        if let Some(alpha) = alpha {
            let last = shape.channels - 1;
            let pixels = colors.chunks_exact(shape.channels).zip(alpha);
            colors = pixels.flat_map(|(pixel, alpha)| [pixel[0], pixel[last / 2], pixel[last], alpha]).collect();
            shape.channels = 4;
        }
        apply_orientation(shape, colors, self.orientation.unwrap_or(Orientation::NoTransforms))
    }

    /// Quantizes alpha, whose range may differ from the colours': unless declared, it is the first that holds it.
    fn quantize_alpha(&self, [_, white]: ValueRange) -> Vec<u8> {
        let alpha_range = self.declared_range.unwrap_or_else(|| {
            let max = self.iter_values(true).fold(0.0, f64::max);
            let candidates = [if self.sample_type.is_float() { 1.0 } else { white }, white, 255.0, 65535.0];
            [0.0, candidates.into_iter().find(|&candidate| max <= candidate).unwrap_or(max)]
        });
        self.iter_values(true).map(|value| quantize_value(value, alpha_range)).collect()
    }
}

fn apply_orientation(shape: Shape, pixels: Vec<u8>, orientation: Orientation) -> ReadResult<(Shape, Vec<u8>)> {
    let (width, height) = (shape.width as u32, shape.height as u32);
    let image = match shape.channels {
        1 => ImageBuffer::from_raw(width, height, pixels).map(DynamicImage::ImageLuma8),
        3 => ImageBuffer::from_raw(width, height, pixels).map(DynamicImage::ImageRgb8),
        _ => ImageBuffer::from_raw(width, height, pixels).map(DynamicImage::ImageRgba8),
    };
    let mut image = image.ok_or_else(|| ReadError::damaged(format!("its samples do not fill {shape}")))?;
    image.apply_orientation(orientation);
    Ok((Shape { height: image.height() as usize, width: image.width() as usize, ..shape }, image.into_bytes()))
}
