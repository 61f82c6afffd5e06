//! The value range of the images of a collection, inferred from a sample of them.

use std::sync::PoisonError;

use tfcl_core::{Error, Result};

use super::Collection;
use crate::decode::Raster;
use crate::range::{self, Extremes, RANGE_ADVICE, ValueRange};
use crate::samples::SampleType;
use crate::source::iter_spread_indices;
use crate::storage::ReadError;

/// How many images are decoded to infer the range of one sample type.
const SAMPLE_SIZE: usize = 32;

impl Collection {
    /// Returns the range of image `index`, whose `raster` has `extremes`. It does not depend on the order of reading.
    pub(super) fn choose_range(&self, index: usize, raster: &Raster, extremes: Extremes) -> Result<ValueRange> {
        // A range stated for the 16-bit files of a directory must not turn its 8-bit files black.
        let fits_type =
            |range: &ValueRange| raster.sample_type != SampleType::U8 || range.iter().all(|&end| end <= 255.0);
        if let Some(range) = self.hints.range.filter(fits_type).or(raster.declared_range) {
            return Ok(range);
        }
        if raster.sample_type == SampleType::U8 && extremes.is_conclusive() {
            return Ok(range::BYTE);
        }
        let sampled = self.sample_extremes(raster.sample_type)?;
        let (reference, combined) = (sampled.unwrap_or(extremes), extremes.merge(sampled.unwrap_or(extremes)));
        let problem = match (reference.infer_range(), combined.infer_range()) {
            (Some(expected), Some(range)) if expected == range || raster.sample_type == SampleType::U8 => {
                return Ok(range);
            }
            (None, _) if sampled.is_some() => {
                return Err(Error::file(&self.path, format!("its images hold {}", reference.describe_ambiguity())));
            }
            (None, _) => format!("holds {}", extremes.describe_ambiguity()),
            _ => format!("holds {extremes}, while other images of its source hold {reference}. {RANGE_ADVICE}"),
        };
        Err(Error::file(self.get_path(index), problem))
    }

    /// Returns the extremes of those sampled images that have `sample_type`, or `None` if none has.
    fn sample_extremes(&self, sample_type: SampleType) -> Result<Option<Extremes>> {
        let mut cache = self.sampled_extremes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&extremes) = cache.get(&sample_type) {
            return Ok(extremes);
        }
        let mut sampled = None::<Extremes>;
        for index in iter_spread_indices(self.images.len()).take(SAMPLE_SIZE) {
            match self.decode_image(index) {
                Ok((_, extremes)) if extremes.get_sample_type() == sample_type => {
                    sampled = Some(extremes.merge(sampled.unwrap_or(extremes)));
                }
                Err(ReadError::Io(error)) => return Err(Error::io(self.get_path(index))(error)),
                _ => {}
            }
            if sampled.is_some_and(Extremes::is_conclusive) {
                break;
            }
        }
        cache.insert(sample_type, sampled);
        Ok(sampled)
    }
}
