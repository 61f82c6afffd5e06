//! Which stored values mean black and white. Image files and arrays share this rule.

use crate::samples::SampleType;

/// The values of black and of white.
pub(crate) type ValueRange = [f64; 2];

pub(crate) const UNIT: ValueRange = [0.0, 1.0];
pub(crate) const BYTE: ValueRange = [0.0, 255.0];
pub(crate) const WORD: ValueRange = [0.0, 65535.0];

/// The fraction of a range by which floats may overshoot it, as they do after bicubic resizing or from a generator.
const OVERSHOOT: f64 = 0.1;
/// The largest 14-bit value. Up to it, 16-bit samples may come from a sensor with fewer bits.
const MAX_14_BIT: f64 = 16383.0;

/// The minimum and maximum of some values of one type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Extremes {
    sample_type: SampleType,
    pub min: f64,
    pub max: f64,
}

impl Extremes {
    /// Returns the extremes of no values.
    pub fn new(sample_type: SampleType) -> Self {
        Self { sample_type, min: f64::INFINITY, max: f64::NEG_INFINITY }
    }

    /// Includes `values`, or returns the index and the value of the first one that is not finite.
    pub fn include_values(&mut self, values: impl Iterator<Item = f64>) -> Result<(), (usize, f64)> {
        values.enumerate().try_for_each(|(index, value)| {
            (self.min, self.max) = (self.min.min(value), self.max.max(value));
            if value.is_finite() { Ok(()) } else { Err((index, value)) }
        })
    }

    pub fn merge(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max), ..self }
    }

    pub fn get_sample_type(self) -> SampleType {
        self.sample_type
    }

    /// Whether no further value can change the result of [`infer_range`](Self::infer_range).
    pub fn is_conclusive(self) -> bool {
        match self.sample_type {
            SampleType::BOOL => true,
            SampleType::U8 => self.max > 1.0,
            SampleType::U16 => self.max > MAX_14_BIT,
            _ => false,
        }
    }

    /// Returns the conventional range that these values fit and make use of, or `None` if they are ambiguous.
    pub fn infer_range(self) -> Option<ValueRange> {
        let Self { sample_type, min, max } = self;
        match sample_type {
            SampleType::BOOL => return Some(UNIT),
            SampleType::U8 => return Some(if [min, max] == UNIT { UNIT } else { BYTE }),
            _ => {}
        }
        // The second condition keeps 0 to 16 from being read as dark bytes, and 12 bits as dark 16 bits.
        let candidates = [(UNIT, true), ([-1.0, 1.0], min < -0.51), (BYTE, max > 32.0), (WORD, max > MAX_14_BIT)];
        candidates.into_iter().find_map(|([black, white], is_used)| {
            let margin = if sample_type.is_float() { OVERSHOOT * (white - black) } else { 0.0 };
            (is_used && min >= black - margin && max <= white + margin).then_some([black, white])
        })
    }

    /// Returns the error message for values whose range cannot be inferred.
    pub fn describe_ambiguity(self) -> String {
        format!("{self}, which is not clearly 0 to 1, -1 to 1, 0 to 255 or 0 to 65535. {RANGE_ADVICE}")
    }
}

pub(crate) const RANGE_ADVICE: &str =
    "State `range = [black, white]` for the source in a stream description, such as [0, 4095] for 12 bits";

impl std::fmt::Display for Extremes {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} values from {} to {}", self.sample_type, self.min as f32, self.max as f32)
    }
}

/// Returns the range of integers of `bit_depth` bits. Above 8 bits, quantizing with it keeps the highest 8.
pub(crate) fn compute_packed_range(bit_depth: u16) -> ValueRange {
    let step = 2f64.powi(i32::from(bit_depth) - 8);
    let margin = (step - 1.0).max(0.0) / 2.0;
    [margin, 256.0 * step - 1.0 - margin]
}

/// Maps `value` linearly from `range` to a byte, clipping outside it.
pub(crate) fn quantize_value(value: f64, [black, white]: ValueRange) -> u8 {
    ((value - black) * (255.0 / (white - black)) + 0.5) as u8
}

/// Maps native-endian `samples` linearly from `range` to bytes.
pub(crate) fn quantize_samples(samples: Vec<u8>, sample_type: SampleType, range: ValueRange) -> Vec<u8> {
    if (sample_type, range) == (SampleType::U8, BYTE) {
        return samples;
    }
    sample_type.iter_values(&samples).map(|value| quantize_value(value, range)).collect()
}
