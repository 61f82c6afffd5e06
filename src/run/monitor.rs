//! Watching a learner from outside: this alone knows the stream's boundaries, and nothing flows back from it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tfcl_core::cancellation::check_cancelled;
use tfcl_core::{Error, Images, Learner, Member, Mixture, Result, Seed, State, Student};
use tfcl_data::{Scenario, Segment};
use tfcl_metrics::{BuiltinFeatures, FeatureExtractor, frechet, psnr};

use super::{Journal, Leg, Log};
use crate::Config;
use crate::config::ClassifierSettings;
use crate::eval::{count_right, mean_psnr};
use crate::text::print_diagnostic;

const KIND: &str = "probes";
/// The most domains of a stream that are followed, and the most times that they are measured during it.
pub(super) const MAX_DOMAINS: usize = 40;
/// The most pixels kept of one domain.
const PIXELS: usize = 1 << 20;

/// How well each domain reached so far is known, at one time. A score that could not be computed, as the domain has no
/// probe images, is NaN, and is stored as `null`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// Images learned by then.
    pub at: u64,
    /// The mean PSNR of the student's reconstructions, in dB. At a stream's end it is taken before the distillation.
    #[serde(deserialize_with = "deserialize_scores")]
    pub student: Vec<f64>,
    /// The Fréchet distance, on the built-in features, to the samples of the closest expert.
    #[serde(deserialize_with = "deserialize_scores")]
    pub teacher: Vec<f64>,
    /// For a classifier, in place of those: the share of the images that it gets right.
    #[serde(deserialize_with = "deserialize_scores")]
    pub accuracy: Vec<f64>,
    /// At a stream's end, the student's PSNR after the distillation.
    #[serde(deserialize_with = "deserialize_scores")]
    pub distilled_student: Vec<f64>,
}

fn deserialize_scores<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<f64>, D::Error> {
    let scores = Vec::<Option<f64>>::deserialize(deserializer)?;
    Ok(scores.into_iter().map(|score| score.unwrap_or(f64::NAN)).collect())
}

/// Returns the `score` of each of `probes`, and NaN for an empty one.
fn score_probes(probes: &[Images], score: impl Fn(&Images) -> Result<f64>) -> Result<Vec<f64>> {
    let score_probe = |images: &Images| if images.is_empty() { Ok(f64::NAN) } else { score(images) };
    probes.iter().map(|images| check_cancelled().and_then(|()| score_probe(images))).collect()
}

fn score_student(probes: &[Images], student: &dyn Student) -> Result<Vec<f64>> {
    score_probes(probes, |images| Ok(mean_psnr(&psnr(images, &student.reconstruct(images)?)?)))
}

fn get_probes_path(run_directory: &Path, leg: usize) -> PathBuf {
    run_directory.join(format!("probes/{leg}.safetensors"))
}

/// Returns whether the stored probes of `leg` are those that `scenario` gives, or `None` if there are none.
pub(crate) fn compare_probes(run_directory: &Path, leg: usize, scenario: &Scenario) -> Option<bool> {
    let state = State::read(&get_probes_path(run_directory, leg), KIND).ok()?;
    Some((0..scenario.domains().len()).all(|domain| {
        let Ok(stored) = state.images(&domain.to_string()) else { return true };
        scenario.test_images(domain, stored.len()).is_ok_and(|current| current.bytes() == stored.bytes())
    }))
}

pub struct Monitor {
    folder: PathBuf,
    /// The images kept of each domain.
    probe: usize,
    /// How many images before the end of a segment it may be measured. A network forgets within one batch of the next.
    early: u64,
    /// The legs whose lost probes have been reported.
    reported_legs: RefCell<HashSet<usize>>,
}

impl Monitor {
    pub fn new(folder: &Path, config: &Config) -> Self {
        let forgets_fast = matches!(config.classifier, Some(ClassifierSettings::Neural(_)));
        Self {
            folder: folder.to_owned(),
            probe: config.run.probe.min(PIXELS / config.size.pow(2)),
            early: if forgets_fast { config.schedule.batch as u64 - 1 } else { 0 },
            reported_legs: RefCell::default(),
        }
    }

    /// Stores a few test images of each domain, so that it can be followed after its files have gone. If the file is
    /// lost while the leg is unfinished, it is written again.
    pub fn keep_probes(&self, journal: &Journal, leg: usize, scenario: &Scenario) -> Result<()> {
        if self.probe == 0
            || (journal.legs[leg].position > 0 && State::read(&get_probes_path(&self.folder, leg), KIND).is_ok())
        {
            return Ok(());
        }
        let mut state = State::new();
        for domain in 0..scenario.domains().len().min(MAX_DOMAINS) {
            let images = match scenario.test_batches(domain, self.probe, self.probe)?.next() {
                Some(Ok(batch)) => journal.for_learner(scenario, batch)?,
                Some(Err(Error::Cancelled)) => return Err(Error::Cancelled),
                // A domain of damaged files only is no reason to stop: the stream skips and names them.
                _ => Images::empty(scenario.shape()),
            };
            state = state.with_images(&domain.to_string(), &images);
        }
        state.write(&get_probes_path(&self.folder, leg), KIND)
    }

    /// Returns the probe images of each domain that was reached. Those of a missing or damaged file are empty.
    pub fn read_probes(&self, journal: &Journal) -> Vec<Images> {
        let mut probes = Vec::new();
        for (index, leg) in journal.legs.iter().enumerate().filter(|(_, leg)| leg.reached > 0 && self.probe > 0) {
            let state = State::read(&get_probes_path(&self.folder, index), KIND).unwrap_or_else(|error| {
                if self.reported_legs.borrow_mut().insert(index) {
                    print_diagnostic(format!("warning: {error}; the scores of `{}` are absent from now on", leg.name));
                }
                State::new()
            });
            let read_domain = |domain: usize| state.images(&domain.to_string());
            let empty = Images::empty(journal.config.shape());
            probes.extend((0..leg.reached).map(|domain| read_domain(domain).unwrap_or_else(|_| empty.clone())));
        }
        probes
    }

    /// Records the segments that the learner has passed, and returns whether it is time to measure. The last segment
    /// is left to the end of the stream.
    pub fn pass_segments(&self, journal: &mut Journal, index: usize, scenario: &Scenario, learner: &Learner) -> bool {
        let (leg, segments) = (&mut journal.legs[index], scenario.segments());
        if leg.position == leg.length {
            return false;
        }
        let held_count = learner.pushed() - learner.learned();
        let learned = leg.count_images_before(leg.position).saturating_sub(held_count) + self.early;
        let (before, every) = (leg.passed, segments.len().div_ceil(MAX_DOMAINS));
        let is_passed = |segment: &Segment| leg.count_images_before(segment.range.end) <= learned;
        leg.passed = segments[..segments.len() - 1].partition_point(is_passed);
        let passed = segments[..leg.passed].iter().skip(before);
        leg.reached = passed.fold(leg.reached, |most, segment| most.max(segment.domain + 1)).min(MAX_DOMAINS);
        leg.passed / every > before / every
    }

    /// Records that every domain of `leg` is reached, unless it was abandoned.
    pub fn pass_last_segment(leg: &mut Leg) {
        if !leg.abandoned {
            leg.reached = leg.domains.len().min(MAX_DOMAINS);
        }
    }

    /// Adds a row to the forgetting matrices.
    pub fn measure(&self, journal: &mut Journal, learner: &Learner, log: &mut Log) -> Result<()> {
        let (probes, mixture) = (self.read_probes(journal), learner.mixture());
        if probes.is_empty() || mixture.trained().count() == 0 {
            return Ok(());
        }
        let mut row = Measurement { at: learner.learned(), ..Measurement::default() };
        match learner.student() {
            Some(student) => {
                row.teacher = self.distances(&probes, mixture, Seed::new(journal.seed).derive("monitor"))?;
                row.student = score_student(&probes, student)?;
            }
            None => {
                row.accuracy =
                    score_probes(&probes, |images| Ok(count_right(mixture, images)? as f64 / images.len() as f64))?;
            }
        }
        // TensorBoard gets the domains of earlier streams only as part of a mean, or it would grow quadratically.
        let (names, earlier_count) = (journal.domain_names(), probes.len() - journal.count_latest_domains());
        for (metric, scores) in
            [("student PSNR", &row.student), ("teacher distance", &row.teacher), ("accuracy", &row.accuracy)]
        {
            let present: Vec<_> = scores.iter().filter(|score| !score.is_nan()).collect();
            let mean = (format!("mean/{metric}"), present.iter().copied().sum::<f64>() / present.len() as f64);
            let latest = names.iter().zip(scores).skip(earlier_count);
            let tagged = latest.map(|(name, &score)| (format!("{metric}/{name}"), score)).chain([mean]);
            log.scalars(row.at, tagged.filter(|(_, score)| !score.is_nan()).map(|(tag, score)| (tag, score as f32)))?;
        }
        journal.measurements.push(row);
        Ok(())
    }

    /// Adds the student's scores after the final distillation to the row that was measured before it.
    pub fn measure_distilled(&self, journal: &mut Journal, learner: &Learner) -> Result<()> {
        if let Some(student) = learner.student().filter(|_| learner.get_schedule().final_student_updates > 0) {
            let scores = score_student(&self.read_probes(journal), student)?;
            journal.measurements.last_mut().into_iter().for_each(|row| row.distilled_student.clone_from(&scores));
        }
        Ok(())
    }

    /// From each of `probes` to the samples of its closest expert.
    fn distances(&self, probes: &[Images], mixture: &Mixture, seed: Seed) -> Result<Vec<f64>> {
        // A distance needs two images a side, and one image twice has the spread of one.
        let features = |images: &Images| {
            BuiltinFeatures.features(&images.select((0..images.len().clamp(2, self.probe)).map(|i| i % images.len())))
        };
        let draw = |member: &Member| features(&*mixture.current_samples(member, self.probe, seed)?);
        let experts = mixture.trained().map(draw).collect::<Result<Vec<_>>>()?;
        score_probes(probes, |images| {
            let real = features(images)?;
            experts.iter().try_fold(f64::MAX, |least, drawn| frechet(real.view(), drawn.view()).map(|d| least.min(d)))
        })
    }
}
