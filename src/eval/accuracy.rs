//! Judging a classifier.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use tfcl_core::{Error, Images, Mixture, Result, State};
use tfcl_data::Scenario;
use tfcl_metrics::{Better, ForgettingMatrix};

use super::{COUNT, EvalSettings, EvaluationCheckpoint, Shifts, TestStreams, matrix};
use crate::run::Journal;
use crate::text::print_diagnostic;
use crate::{Resources, Stored, progress};

/// The pixels classified at a time, which bounds the time between two chances to stop.
const CHUNK_PIXELS: usize = 256 * 32 * 32;

/// How a classifier does on one domain.
#[derive(Clone, Debug, Serialize)]
pub struct DomainAccuracy {
    /// The domain.
    pub name: String,
    /// Whether its images here were kept from training.
    pub held_out: bool,
    /// How many were classified.
    pub n: usize,
    /// The share that was right, among all classes of the run. It is NaN, and `null` in JSON, if `n` is 0.
    pub accuracy: f64,
}

/// How a classifier does on one class.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Tally {
    /// The test images of the class.
    pub n: usize,
    /// How many of them were right.
    pub right: usize,
}

/// Everything that `tfcl eval` reports of a classifier.
#[derive(Clone, Debug, Serialize)]
pub struct Accuracy {
    /// The share of all test images that was right, from 0 to 1.
    pub accuracy: f64,
    /// How many there were.
    pub n: usize,
    /// Whether all of them were kept from training.
    pub held_out: bool,
    /// The mean of the classes' accuracies, in which a rare class counts as much as a common one.
    pub balanced_accuracy: f64,
    /// Each class of the test images, learned or not.
    pub classes: BTreeMap<String, Tally>,
    /// The learned classes that have no test image, and so count in no figure.
    pub untested_classes: Vec<String>,
    /// The mean fall from a domain's best earlier accuracy in `matrix` to its last.
    pub forgetting: Option<f64>,
    /// Trained experts.
    pub experts: usize,
    /// Their learned numbers.
    pub parameters: usize,
    /// How well the boundaries were found, if the method looks for them in one stream.
    pub shifts: Option<Shifts>,
    /// How many test images were left out because the run trained on the same content.
    pub trained_test_images: usize,
    /// Each domain.
    pub domains: Vec<DomainAccuracy>,
    /// The images learned at each row of `matrix`.
    pub at: Vec<u64>,
    /// Each domain's accuracy over time, on the few test images that the run keeps.
    pub matrix: ForgettingMatrix,
}

/// How many of the labelled `images` are classified rightly.
pub(crate) fn count_right(mixture: &Mixture, images: &Images) -> Result<usize> {
    Ok(mixture.classify(images)?.iter().zip(images.labels()?).filter(|(given, truth)| given == truth).count())
}

/// Returns the error for a `stream` with an unlabelled image, which names its file.
fn describe_unlabelled(stream: &Scenario) -> Error {
    stream.taught_classes().err().unwrap_or_else(|| Error::input("a test image has no class"))
}

impl Accuracy {
    /// Classifies the test images of the run in `folder`: all of them, or an even share of `count` from each domain.
    pub fn of(folder: &Path, count: Option<usize>, resources: &Resources) -> Result<Self> {
        Self::of_stored(folder, Stored::of_run(folder)?, EvalSettings { count, ..EvalSettings::default() }, resources)
    }

    pub(super) fn of_stored(
        folder: &Path,
        (stored, journal): (Stored, Journal),
        settings: EvalSettings,
        resources: &Resources,
    ) -> Result<Self> {
        settings.validate(true)?;
        let count = settings.count;
        let (classifier, streams) = (stored.classifier(resources)?, TestStreams::open(folder, &journal, resources)?);
        let shares: usize = streams.scenarios.iter().map(|stream| stream.domains().len()).sum();
        let (bar, mut domains) = (progress::bar(shares as u64), Vec::new());
        let mut classes = BTreeMap::<_, Tally>::new();
        let mut checkpoint =
            EvaluationCheckpoint::open(folder, &classifier.config, &classifier.experts, &resources.backend)?;
        let chunk_size = (CHUNK_PIXELS / classifier.config.size.pow(2)).min(256);
        for stream in &streams.scenarios {
            for (index, domain) in stream.domains().iter().enumerate() {
                let most =
                    count.or((!domain.held_out).then_some(COUNT)).map_or(usize::MAX, |count| count.div_ceil(shares));
                let (mut right, mut n) = (0, 0);
                for batch in stream.test_batches(index, most, chunk_size)? {
                    let batch = batch?;
                    batch.skipped.iter().for_each(print_diagnostic);
                    let key = format!("classes-{}-{n}-{:08x}", domains.len(), crc32c::crc32c(batch.images.bytes()));
                    let predict = || State::new().with_value("classes", &classifier.predict(&batch.images)?);
                    let predictions: Vec<String> = checkpoint.get_or_compute(&key, predict)?.value("classes")?;
                    for (given, label) in predictions.iter().zip(batch.labels) {
                        let truth = &stream.classes()[label.ok_or_else(|| describe_unlabelled(stream))? as usize];
                        let (tally, is_right) =
                            (classes.entry(truth.clone()).or_default(), usize::from(given == truth));
                        (tally.right, tally.n, right, n) =
                            (tally.right + is_right, tally.n + 1, right + is_right, n + 1);
                    }
                }
                let accuracy = right as f64 / n as f64;
                domains.push(DomainAccuracy { name: domain.name.clone(), held_out: domain.held_out, n, accuracy });
                bar.inc(1);
            }
        }
        checkpoint.finish();
        let (n, matrix) = (domains.iter().map(|domain| domain.n).sum(), Self::matrix(&journal)?);
        Ok(Self {
            accuracy: classes.values().map(|tally| tally.right).sum::<usize>() as f64 / n as f64,
            n,
            held_out: domains.iter().all(|domain| domain.held_out),
            balanced_accuracy: classes.values().map(|tally| tally.right as f64 / tally.n as f64).sum::<f64>()
                / classes.len() as f64,
            untested_classes: journal.classes.iter().filter(|class| !classes.contains_key(*class)).cloned().collect(),
            classes,
            forgetting: matrix.forgetting(),
            experts: classifier.experts.trained().count(),
            parameters: classifier.experts.parameters(),
            shifts: Shifts::of_run(folder, &journal, &streams)?,
            trained_test_images: streams.trained_image_count,
            domains,
            at: journal.measurements.iter().map(|measurement| measurement.at).collect(),
            matrix,
        })
    }

    pub(crate) fn matrix(journal: &Journal) -> Result<ForgettingMatrix> {
        matrix(journal, Better::Higher, |measurement| &measurement.accuracy)
    }
}
