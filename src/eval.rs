//! Judging a run against test images.

mod accuracy;
mod checkpoint;
mod compare;
mod domains;
mod judge;
mod novelty;
mod shifts;
mod streams;
mod text;

use std::path::Path;

pub(crate) use accuracy::count_right;
pub use accuracy::{Accuracy, DomainAccuracy, Tally};
use checkpoint::EvaluationCheckpoint;
use clap::{Args, ValueEnum};
pub use compare::{Comparison, compare, statistics};
use judge::Judge;
pub use novelty::Novelty;
use serde::{Deserialize, Serialize};
pub use shifts::Shifts;
use streams::TestStreams;
pub(crate) use text::format_score;
use tfcl_core::cancellation::check_cancelled;
use tfcl_core::check::within;
use tfcl_core::{Error, Images, Result, Seed};
use tfcl_metrics::{Better, ForgettingMatrix, kid, precision_recall};

use crate::run::{Journal, Measurement};
use crate::text::print_diagnostic;
use crate::{Resources, Stored};

/// What stands for the infinite PSNR of a perfect copy, in dB. One wrong bit in 32 x 32 x 3 gives 83.
const PERFECT: f64 = 100.0;
/// The images that are compared, unless a count is given.
const COUNT: usize = 1000;
/// The neighbours that span a set's support, for precision and recall.
const NEIGHBOURS: usize = 3;

/// The features that distances are measured on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Features {
    /// Inception's, which give FID.
    Inception,
    /// The built-in ones: no download and no wait, but not FID.
    Builtin,
}

/// The one distance that a paper's table gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Only {
    /// That of the teacher's samples over all domains, as in DEDM.
    Teacher,
    /// That of the student's reconstructions of each domain, as in KIAM.
    Reconstruction,
}

/// How a run is evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Args)]
#[serde(default, deny_unknown_fields)]
pub struct EvalSettings {
    /// Images on each side of an overall distance, or to classify. The domains share as many [default: 1000, or for a
    /// classifier all test images].
    #[arg(long)]
    pub count: Option<usize>,
    /// The features that distances are measured on.
    #[arg(long, value_enum, default_value_t = Features::Inception)]
    pub features: Features,
    /// Measure one kind of Fréchet distance, without its floor, which takes a fraction of the time.
    #[arg(long, value_enum)]
    pub only: Option<Only>,
    /// Also measure how far the samples lie from the nearest image of the stream, all of which is read again.
    #[arg(long)]
    pub novelty: bool,
}

impl Default for EvalSettings {
    fn default() -> Self {
        Self { count: None, features: Features::Inception, only: None, novelty: false }
    }
}

impl EvalSettings {
    /// Refuses what cannot be measured of a run that `classifies`, or of one that does not.
    pub(crate) fn validate(&self, classifies: bool) -> Result<()> {
        if classifies && (self.only.is_some() || self.novelty) {
            let key = if self.novelty { "novelty" } else { "only" };
            return Err(Error::setting(key, "does not apply to a classifier, which draws no images"));
        }
        within("count", self.count.unwrap_or(COUNT), if classifies { 1..=100_000_000 } else { 8..=100_000 })
    }
}

/// A Fréchet distance to test images.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Distance {
    /// The distance.
    pub value: f64,
    /// The images on each side.
    pub n: usize,
    /// The distance of as many training images: what a perfect generator would score. Without a test split there is
    /// none.
    pub floor: Option<f64>,
}

/// The figures of one domain, or of all together.
#[derive(Clone, Debug, Serialize)]
pub struct Scores {
    /// The domain, or "overall".
    pub name: String,
    /// Whether the images compared with were kept from training.
    pub held_out: bool,
    /// The teacher's samples. A sample counts for the domain of the real image nearest to it.
    pub teacher: Option<Distance>,
    /// The share of them that count for this domain.
    pub teacher_share: Option<f64>,
    /// The student's samples.
    pub student: Option<Distance>,
    /// The student's reconstructions of the test images.
    pub reconstruction: Option<Distance>,
    /// Their mean PSNR, in dB. It is NaN, and `null` in JSON, if no test image can be decoded.
    pub psnr: f64,
    /// Their mean SSIM.
    pub ssim: f64,
}

/// How much was forgotten, from the measurements that the run made as it went.
#[derive(Clone, Debug, Serialize)]
pub struct Forgetting {
    /// The images learned at each measurement.
    pub at: Vec<u64>,
    /// The student's PSNR.
    pub student_psnr: ForgettingMatrix,
    /// Its PSNR after the last measurement's distillation, if there was one. No row of `student_psnr` ends with one.
    pub distilled_student_psnr: Vec<f64>,
    /// The Fréchet distance, on the built-in features, from each domain to its closest expert.
    pub teacher_distance: ForgettingMatrix,
}

fn matrix(journal: &Journal, better: Better, row: fn(&Measurement) -> &Vec<f64>) -> Result<ForgettingMatrix> {
    let mut matrix = ForgettingMatrix::new(journal.domain_names(), better);
    for measurement in &journal.measurements {
        let scores = row(measurement).iter().map(|&score| Some(score).filter(|score| !score.is_nan()));
        matrix.push_partial(&scores.collect::<Vec<_>>())?;
    }
    Ok(matrix)
}

impl Forgetting {
    /// The matrices of a run.
    pub fn of(journal: &Journal) -> Result<Self> {
        Ok(Self {
            at: journal.measurements.iter().map(|measurement| measurement.at).collect(),
            student_psnr: matrix(journal, Better::Higher, |measurement| &measurement.student)?,
            distilled_student_psnr: journal
                .measurements
                .last()
                .map(|last| last.distilled_student.clone())
                .unwrap_or_default(),
            teacher_distance: matrix(journal, Better::Lower, |measurement| &measurement.teacher)?,
        })
    }
}

/// Everything that `tfcl eval` reports of a generative run.
#[derive(Clone, Debug, Serialize)]
pub struct Evaluation {
    /// The overall FID of the teacher's samples, if the features are Inception's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fid: Option<f64>,
    /// What the distances are: "FID", or another Fréchet distance.
    pub distance: String,
    /// The kernel distance of the teacher's samples, on the same features.
    pub kernel_distance: Option<f64>,
    /// The share of them that look real.
    pub precision: Option<f64>,
    /// The share of the test images that they cover.
    pub recall: Option<f64>,
    /// The mean of the domains' reconstruction distances, which is the figure of KIAM's tables.
    pub mean_reconstruction: Option<f64>,
    /// How new the teacher's samples are, if that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub novelty: Option<Novelty>,
    /// How well the boundaries were found, if the method looks for them in one stream.
    pub shifts: Option<Shifts>,
    /// How many test images were left out because the run trained on the same content.
    pub trained_test_images: usize,
    /// Trained experts.
    pub experts: usize,
    /// Their learned numbers.
    pub teacher_parameters: usize,
    /// The student's.
    pub student_parameters: usize,
    /// All domains together.
    pub overall: Scores,
    /// Each domain.
    pub domains: Vec<Scores>,
    /// Each domain over time.
    pub forgetting: Forgetting,
}

/// The evaluation of a run of either kind.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Judgement {
    /// Of a generative method.
    Images(Box<Evaluation>),
    /// Of a classifier.
    Classes(Box<Accuracy>),
}

impl Judgement {
    /// Evaluates the run in `folder`. A classifier reads only `settings.count`.
    pub fn of(folder: &Path, settings: EvalSettings, resources: &Resources) -> Result<Self> {
        let run = Stored::of_run(folder)?;
        match run.0.classifies() {
            true => Accuracy::of_stored(folder, run, settings, resources).map(Box::new).map(Self::Classes),
            false => evaluate_stored(folder, run, settings, resources).map(Box::new).map(Self::Images),
        }
    }
}

pub(crate) fn mean_psnr(each: &[f64]) -> f64 {
    each.iter().map(|psnr| psnr.min(PERFECT)).sum::<f64>() / each.len() as f64
}

/// Returns the `images` that were loaded or, with a warning, `None` if all of their files are damaged.
fn skip_damaged(images: Result<Images>) -> Result<Option<Images>> {
    match images {
        Err(error @ Error::File { .. }) => {
            print_diagnostic(format!("warning: {error}; the figures that need these images are absent"));
            Ok(None)
        }
        images => images.map(Some),
    }
}

/// Evaluates the generative run in `folder` on the test images of its streams.
pub fn evaluate(folder: &Path, settings: EvalSettings, resources: &Resources) -> Result<Evaluation> {
    evaluate_stored(folder, Stored::of_run(folder)?, settings, resources)
}

fn evaluate_stored(
    folder: &Path,
    (stored, journal): (Stored, Journal),
    settings: EvalSettings,
    resources: &Resources,
) -> Result<Evaluation> {
    let (EvalSettings { features, only, novelty, .. }, count) = (settings, settings.count.unwrap_or(COUNT));
    settings.validate(false)?;
    let model = stored.model(&resources.backend)?;
    let streams = TestStreams::open(folder, &journal, resources)?;
    let scenarios = &streams.scenarios;
    let [mut test, mut train] = [(); 2].map(|()| Images::empty(model.config.shape()));
    for scenario in scenarios {
        let share = count.div_ceil(scenarios.len());
        skip_damaged(scenario.overall_test_images(share))?.map_or(Ok(()), |images| test.append(&images))?;
        if only.is_none() {
            skip_damaged(scenario.overall_train_images(share))?.map_or(Ok(()), |images| train.append(&images))?;
        }
    }
    if test.len() <= NEIGHBOURS {
        let problem =
            format!("its streams give {} images to compare with, and {} are needed", test.len(), NEIGHBOURS + 1);
        return Err(Error::file(folder, problem));
    }

    let judge = Judge::new(features, resources, if only.is_some() { 2 } else { 7 } * count)?;
    let (seed, judges_teacher) = (Seed::new(journal.seed).derive("eval"), only != Some(Only::Reconstruction));
    let mut checkpoint = EvaluationCheckpoint::open(folder, &model.config, &model.teacher, &resources.backend)?;
    let samples =
        (judges_teacher || novelty).then(|| checkpoint.sample_teacher(&model.teacher, count, seed)).transpose()?;
    let teacher = samples.as_ref().filter(|_| judges_teacher).map(|samples| judge.lasting(samples)).transpose()?;
    let student = only.is_none().then(|| judge.lasting(&model.student.sample(count, seed)?)).transpose()?;
    let (domains, mut overall) =
        domains::score(&model, scenarios, &judge, settings, teacher.as_ref().zip(student.as_ref()))?;

    let (mut kernel_distance, mut support) = (None, None);
    if let Some(teacher) = &teacher {
        let real = judge.real(&test, (overall.held_out && !train.is_empty()).then_some(&train))?;
        overall.teacher = real.distance(teacher)?;
        overall.student = student.map_or(Ok(None), |student| real.distance(&student))?;
        check_cancelled()?;
        kernel_distance = Some(kid(real.test.view(), teacher.view(), seed)?.mean);
        check_cancelled()?;
        support = Some(precision_recall(real.test.view(), teacher.view(), NEIGHBOURS)?);
    }
    let scored_domains = || domains.iter().filter(|scores| !scores.psnr.is_nan());
    let rebuilt: Option<f64> = scored_domains().map(|scores| Some(scores.reconstruction?.value)).sum();
    let evaluation = Evaluation {
        fid: overall.teacher.filter(|_| features == Features::Inception).map(|distance| distance.value),
        distance: judge.label(),
        kernel_distance,
        precision: support.as_ref().map(|support| support.precision),
        recall: support.map(|support| support.recall),
        mean_reconstruction: rebuilt.map(|sum| sum / scored_domains().count() as f64),
        novelty: samples.filter(|_| novelty).map(|samples| Novelty::of(&samples, &test, scenarios)).transpose()?,
        shifts: Shifts::of_run(folder, &journal, &streams)?,
        trained_test_images: streams.trained_image_count,
        experts: model.teacher.trained().count(),
        teacher_parameters: model.teacher.parameters(),
        student_parameters: model.student.parameters(),
        overall,
        domains,
        forgetting: Forgetting::of(&journal)?,
    };
    checkpoint.finish();
    Ok(evaluation)
}
