//! Measuring whether a model's samples are copies of its training images.
//!
//! The references are the experts' tiny memories, each a uniform sample of what its expert learned. A sample is a copy
//! of a reference if it is three times closer to it than the nearest other reference is, which is the usual ratio of
//! nearest-neighbour tests for memorisation. Two rules keep that scale meaningful on a user's images:
//!
//! - near-duplicates of a reference, such as the next frames of a video, do not count as other references;
//! - the scale is at most the reference's contrast, so a sample that only has its mean colour is never a copy.

use std::fmt;

use serde::{Deserialize, Serialize};
use tfcl_core::cancellation::check_cancelled;
use tfcl_core::{Expert, Images, Member, Mixture, Result, Seed};

/// The samples drawn from each expert and from the student.
const SAMPLE_COUNT: usize = 128;
/// The most references taken from one tiny memory.
const MAX_REFERENCES: usize = 256;
/// An image closer to a reference than this fraction of its scale is a copy.
const COPY_RATIO: f64 = 1.0 / 3.0;
/// A sample closer than this fraction may be a blurred copy, and is left out of pictures.
const RESEMBLANCE_RATIO: f64 = 0.5;
/// A model has memorised if either fraction of [`Memorization`] reaches this. With default settings, 20 flower photos
/// give 1, and 200 give up to 0.05.
const MEMORIZED_FRACTION: f64 = 0.1;
/// From this fraction on, no sample of an expert is shown. Leaving out a picture costs less than refusing an export.
const HIDDEN_FRACTION: f64 = 0.03;

/// How much a model copies. Each fraction is the largest over its experts and its student.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memorization {
    /// Whether the model reproduces its training images: either fraction is at least 10%.
    pub memorized: bool,
    /// The fraction of the samples that are copies of a stored training image.
    pub copied_sample_fraction: f64,
    /// The fraction of one expert's stored training images of which a copy was drawn.
    pub reproduced_image_fraction: f64,
}

impl Memorization {
    /// Measures the experts of `mixture` and any `student`. Returns `None` if the mixture stores no training image, as
    /// is the case for an exported model.
    pub fn measure(mixture: &Mixture, student: Option<&dyn Expert>) -> Result<Option<Self>> {
        Self::measure_with(mixture, student, |_, _| Ok(()))
    }

    /// [`Memorization::measure`], which also passes each expert's [`Screening`] to `inspect`.
    pub(crate) fn measure_with(
        mixture: &Mixture,
        student: Option<&dyn Expert>,
        mut inspect: impl FnMut(&Member, &Screening) -> Result<()>,
    ) -> Result<Option<Self>> {
        let detector = CopyDetector::for_mixture(mixture)?;
        if detector.reference_sets.is_empty() {
            return Ok(None);
        }
        let mut worst = match student {
            Some(student) => detector.screen_samples(student.sample(SAMPLE_COUNT, get_seed())?)?.memorization,
            None => Self::default(),
        };
        for member in mixture.trained() {
            let screening = detector.screen_expert(mixture, member)?;
            inspect(member, &screening)?;
            worst = worst.combine(screening.memorization);
        }
        Ok(Some(worst))
    }

    fn new(copied_sample_fraction: f64, reproduced_image_fraction: f64) -> Self {
        let memorized = copied_sample_fraction.max(reproduced_image_fraction) >= MEMORIZED_FRACTION;
        Self { memorized, copied_sample_fraction, reproduced_image_fraction }
    }

    fn combine(self, other: Self) -> Self {
        Self::new(
            self.copied_sample_fraction.max(other.copied_sample_fraction),
            self.reproduced_image_fraction.max(other.reproduced_image_fraction),
        )
    }
}

impl fmt::Display for Memorization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (copied, reproduced) = (100.0 * self.copied_sample_fraction, 100.0 * self.reproduced_image_fraction);
        write!(f, "up to {copied:.0}% of the samples are copies, of {reproduced:.0}% of the stored training images")
    }
}

fn get_seed() -> Seed {
    Seed::new(0).derive("memorization")
}

/// The samples of one model, compared with the references.
pub(crate) struct Screening {
    pub samples: Images,
    /// The indices of the samples that resemble no reference.
    pub novel_indices: Vec<usize>,
    pub memorization: Memorization,
}

impl Screening {
    /// Whether copies are so common that even the novel samples may be copies, of images that are not references.
    pub fn may_hide_copies(&self) -> bool {
        let Memorization { copied_sample_fraction, reproduced_image_fraction, .. } = self.memorization;
        copied_sample_fraction.max(reproduced_image_fraction) >= HIDDEN_FRACTION
            || 2 * self.novel_indices.len() <= self.samples.len()
    }
}

/// Training images, each with the distance that a copy of it is judged against.
struct ReferenceSet {
    images: Images,
    scales: Vec<f64>,
}

impl ReferenceSet {
    fn new(images: Images) -> Self {
        let compute_scale = |image| {
            let contrast = compute_contrast(image, images.shape().channels);
            let distances = images.iter().map(|other| compute_distance(image, other));
            distances.filter(|&distance| distance >= COPY_RATIO * contrast).fold(contrast, f64::min)
        };
        Self { scales: images.iter().map(compute_scale).collect(), images }
    }
}

/// Finds copies of the training images that a mixture stores.
pub(crate) struct CopyDetector {
    reference_sets: Vec<ReferenceSet>,
}

impl CopyDetector {
    /// Uses the references of every expert, as a new expert starts from the weights of an earlier one.
    pub fn for_mixture(mixture: &Mixture) -> Result<Self> {
        let memories = mixture.trained().map(Member::tiny_memory).filter(|images| !images.is_empty());
        let build_set = |images: &Images| {
            check_cancelled().map(|()| ReferenceSet::new(images.slice(0..images.len().min(MAX_REFERENCES))))
        };
        Ok(Self { reference_sets: memories.map(build_set).collect::<Result<_>>()? })
    }

    pub fn screen_expert(&self, mixture: &Mixture, member: &Member) -> Result<Screening> {
        let samples = mixture.current_samples(member, SAMPLE_COUNT, get_seed())?;
        self.screen_samples(samples.slice(0..samples.len().min(SAMPLE_COUNT)))
    }

    fn screen_samples(&self, samples: Images) -> Result<Screening> {
        let (mut is_copy, mut is_novel) = (vec![false; samples.len()], vec![true; samples.len()]);
        let mut reproduced_fraction = 0.0_f64;
        for ReferenceSet { images, scales } in &self.reference_sets {
            let mut reproduced_count = 0;
            for (image, scale) in images.iter().zip(scales) {
                check_cancelled()?;
                let mut is_reproduced = false;
                for (index, sample) in samples.iter().enumerate() {
                    let distance = compute_distance(image, sample);
                    is_reproduced |= distance < COPY_RATIO * scale;
                    is_copy[index] |= distance < COPY_RATIO * scale;
                    is_novel[index] &= distance >= RESEMBLANCE_RATIO * scale;
                }
                reproduced_count += usize::from(is_reproduced);
            }
            reproduced_fraction = reproduced_fraction.max(reproduced_count as f64 / images.len() as f64);
        }
        let copied_fraction = is_copy.iter().filter(|&&is_copy| is_copy).count() as f64 / samples.len().max(1) as f64;
        Ok(Screening {
            novel_indices: (0..samples.len()).filter(|&index| is_novel[index]).collect(),
            samples,
            memorization: Memorization::new(copied_fraction, reproduced_fraction),
        })
    }
}

/// Returns the root mean square difference between two images, in levels of 255.
fn compute_distance(first: &[u8], second: &[u8]) -> f64 {
    // The sum of a chunk cannot overflow. Wrapping arithmetic only lets the loop vectorise in checked builds.
    let sum_squares = |(first, second): (&[u8], &[u8])| {
        let differences = first.iter().zip(second).map(|(a, b)| u32::from(a.abs_diff(*b)));
        f64::from(differences.fold(0_u32, |sum, difference| sum.wrapping_add(difference.wrapping_mul(difference))))
    };
    (first.chunks(4096).zip(second.chunks(4096)).map(sum_squares).sum::<f64>() / first.len() as f64).sqrt()
}

/// Returns the distance from `image` to a constant image of its mean colour.
fn compute_contrast(image: &[u8], channels: usize) -> f64 {
    let sum_deviations = |channel: usize| {
        let values = || image.iter().skip(channel).step_by(channels).map(|&value| f64::from(value));
        let mean = values().sum::<f64>() / (image.len() / channels) as f64;
        values().map(|value| (value - mean).powi(2)).sum::<f64>()
    };
    ((0..channels).map(sum_deviations).sum::<f64>() / image.len() as f64).sqrt()
}

#[cfg(test)]
mod tests {
    use tfcl_core::Shape;

    use super::*;

    /// Random images, of which each of `scenes` gives `frames` that differ by uniform noise within `noise` levels.
    fn make_frames(scenes: std::ops::Range<u64>, frames: u64, noise: f32, seed: u64) -> Images {
        let shape = Shape::rgb(8);
        let make_frame = |scene: u64, frame: u64| {
            let offsets = Seed::new(seed).at(scene).at(frame).uniforms(shape.values());
            let pixels = Seed::new(scene).uniforms(shape.values()).into_iter().zip(offsets);
            pixels.map(move |(pixel, offset)| (30.0 + 190.0 * pixel + noise * (2.0 * offset - 1.0)) as u8)
        };
        let bytes = scenes.flat_map(|scene| (0..frames).flat_map(move |frame| make_frame(scene, frame)));
        Images::new(shape, bytes.collect()).unwrap()
    }

    fn screen(references: Images, samples: Images) -> Screening {
        CopyDetector { reference_sets: vec![ReferenceSet::new(references)] }.screen_samples(samples).unwrap()
    }

    #[test]
    fn copies_are_counted_and_new_images_are_not() {
        // Half of the samples are noisy copies of a quarter of the references.
        let screening = screen(make_frames(0..20, 1, 0.0, 0), make_frames(15..25, 2, 10.0, 1));
        assert_eq!(screening.memorization, Memorization::new(0.5, 0.25));
        assert_eq!(screening.novel_indices, Vec::from_iter(10..20));
        assert!(screening.memorization.memorized);
        assert!(!screen(make_frames(0..20, 1, 0.0, 0), make_frames(20..90, 1, 0.0, 1)).memorization.memorized);
    }

    #[test]
    fn a_few_copies_hide_the_picture_but_allow_the_export() {
        for (copy_count, expected) in [(1, (false, false)), (4, (true, false)), (7, (true, true))] {
            let screening =
                screen(make_frames(0..64, 1, 0.0, 0), make_frames(64 - copy_count..192 - copy_count, 1, 5.0, 1));
            assert_eq!((screening.may_hide_copies(), screening.memorization.memorized), expected, "{copy_count}");
        }
    }

    #[test]
    fn near_duplicate_frames_neither_hide_copies_nor_create_them() {
        for (scenes, noise) in [(0..8, 3.0), (0..8, 0.0), (0..1, 3.0), (0..1, 0.0)] {
            let references = make_frames(scenes.clone(), 8, noise, 0);
            assert_eq!(
                screen(references.clone(), make_frames(scenes, 2, 10.0, 1)).memorization,
                Memorization::new(1.0, 1.0)
            );
            assert_eq!(screen(references, make_frames(8..40, 1, 0.0, 1)).memorization, Memorization::default());
        }
    }

    #[test]
    fn the_mean_colour_is_not_a_copy() {
        let grey = Images::new(Shape::rgb(8), vec![125; 192]).unwrap();
        assert_eq!(screen(make_frames(0..1, 1, 0.0, 0), grey).memorization, Memorization::default());
    }
}
