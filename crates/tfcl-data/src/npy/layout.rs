//! Which axis of an array counts images, rows, columns and channels.

use tfcl_core::Shape;

use crate::limits;

const CHANNELS: [usize; 3] = [1, 3, 4];

/// Where an array is stored, which decides what a shape of two axes most likely means.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Context {
    /// It is the whole source.
    Standalone,
    /// It is one of the files of a directory or an archive.
    Collection,
}

/// Where each pixel of each image lies.
pub(super) struct Layout {
    pub count: usize,
    pub shape: Shape,
    /// In how many pieces an image is stored: one, unless another axis varies more slowly than N.
    pub pieces: usize,
    /// The steps between rows, columns and channels of an image whose pieces are joined.
    pub strides: [usize; 3],
}

impl Layout {
    pub fn new(dims: &[usize], fortran: bool, stated: Option<&str>, context: Context) -> Result<Self, String> {
        if dims.contains(&0) {
            return Err(format!("No images found: its shape is {dims:?}"));
        }
        let letters =
            stated.map_or_else(|| guess(dims, context).map(String::from), |stated| Ok(stated.to_ascii_uppercase()))?;
        let axes = stored_axes(dims, fortran, &letters)
            .ok_or_else(|| format!("layout \"{letters}\" does not fit its shape {dims:?}; {LAYOUTS}"))?;
        let size = |letter| axes.iter().find(|axis| axis.0 == letter).map_or(1, |axis| axis.1);
        let shape = Shape { height: size('H'), width: size('W'), channels: size('C') };
        limits::check_pixels(shape.height, shape.width)?;
        limits::check_images(size('N'))?;
        if !CHANNELS.contains(&shape.channels) {
            return Err(format!("as \"{letters}\" it holds images of {shape}; images have 1, 3 or 4 channels"));
        }
        let after = |letter| axes.iter().skip_while(move |axis| axis.0 != letter).skip(1);
        let stride = |letter| after(letter).filter(|axis| axis.0 != 'N').map(|axis| axis.1).product();
        let pieces = if size('N') > 1 { shape.values() / stride('N') } else { 1 };
        Ok(Self { count: size('N'), shape, pieces, strides: ['H', 'W', 'C'].map(stride) })
    }

    /// Reorders one stored image, whose values have `value_bytes` each, to rows of pixels of channels.
    pub fn arrange(&self, stored: Vec<u8>, value_bytes: usize) -> Vec<u8> {
        let (Shape { height, width, channels }, [down, across, deep]) = (self.shape, self.strides);
        if [down, across] == [width * channels, channels] && (deep == 1 || channels == 1) {
            return stored;
        }
        let pixels = (0..height).flat_map(|y| (0..width).map(move |x| y * down + x * across));
        let indices = pixels.flat_map(|pixel| (0..channels).map(move |channel| pixel + channel * deep));
        match value_bytes {
            1 => indices.map(|index| stored[index]).collect(),
            _ => indices.flat_map(|index| &stored[index * value_bytes..][..value_bytes]).copied().collect(),
        }
    }
}

const LAYOUTS: &str = "a layout has one of the letters N, H, W and C for each axis";

/// The layout that the shape leaves no doubt about.
fn guess(dims: &[usize], context: Context) -> Result<&'static str, String> {
    let channels = |dim| CHANNELS.contains(dim);
    let candidates: &[&str] = match dims {
        [rows, columns] if context == Context::Collection => match side(*columns, 1).or(side(*columns, 3)) {
            Some(_) if rows != columns => &["HW", "NHW"],
            _ => &["HW"],
        },
        [rows, columns] if rows == columns && side(*columns, 1).is_some() => &["NHW", "HW"],
        [_, flat] if side(*flat, 1).is_some() => &["NHW"],
        [_, flat] if side(*flat, 3).is_some() => &["NHWC", "NCHW"],
        [_, _, last] if channels(last) => &["HWC"],
        [3, _, _] => &["NHW", "CHW"],
        [_, _, _] => &["NHW"],
        [_, second, _, last] if channels(second) && channels(last) => &["NHWC", "NCHW"],
        [_, _, _, last] if channels(last) => &["NHWC"],
        [_, second, _, _] if channels(second) => &["NCHW"],
        _ => &[],
    };
    let fix = "State `layout` for it in a stream description";
    match candidates {
        [only] => Ok(only),
        [first, second] => Err(format!("shape {dims:?} is ambiguous: it may be \"{first}\" or \"{second}\". {fix}")),
        _ => Err(format!("shape {dims:?} is not NHW, NHWC or NCHW with 1, 3 or 4 channels. {fix}: {LAYOUTS}")),
    }
}

/// The letter and length of each axis, slowest first.
fn stored_axes(dims: &[usize], fortran: bool, letters: &str) -> Option<Vec<(char, usize)>> {
    let known = "NHWC".chars().filter(|&letter| letters.contains(letter)).count();
    if known != letters.len() || !letters.contains('H') || !letters.contains('W') {
        return None;
    }
    if dims.len() == letters.len() {
        let axes: Vec<_> = letters.chars().zip(dims.iter().copied()).collect();
        return Some(if fortran { axes.into_iter().rev().collect() } else { axes });
    }
    // Each row is a flattened square, which unfolds in C order however the file is stored.
    let (&[count, flat], image) = (dims, letters.strip_prefix('N')?) else { return None };
    let channels = if image.contains('C') && side(flat, 3).is_some() { 3 } else { 1 };
    let side = side(flat, channels)?;
    let mut axes: Vec<_> = image.chars().map(|letter| (letter, if letter == 'C' { channels } else { side })).collect();
    axes.insert(if fortran { axes.len() } else { 0 }, ('N', count));
    Some(axes)
}

/// The side of a square image of so many values.
fn side(values: usize, channels: usize) -> Option<usize> {
    Some((values / channels).isqrt()).filter(|&side| side > 1 && side * side * channels == values)
}
