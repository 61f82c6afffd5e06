//! Evaluations as a person reads them.

use std::fmt::{Display, Formatter, Result};

use tfcl_metrics::ForgettingMatrix;

use super::{Accuracy, Comparison, Distance, DomainAccuracy, Evaluation, Judgement, Novelty, Shifts};
use crate::text::escape_control_characters;

fn cell(distance: Option<Distance>) -> String {
    match distance {
        Some(Distance { value, n, floor: Some(floor) }) => format!("{value:.2} (n {n}, floor {floor:.2})"),
        Some(Distance { value, n, floor: None }) => format!("{value:.2} (n {n})"),
        None => "-".to_owned(),
    }
}

/// Formats `score` with `decimals` digits after the point, or as a dash if it is absent.
pub(crate) fn format_score(score: f64, decimals: usize) -> String {
    if score.is_nan() { "-".to_owned() } else { format!("{score:.decimals$}") }
}

/// `distilled` is a last column that does not count towards forgetting.
fn matrix(
    f: &mut Formatter,
    title: &str,
    at: &[u64],
    matrix: &ForgettingMatrix,
    distilled: &[f64],
    width: usize,
) -> Result {
    let Some(forgetting) = matrix.forgetting() else { return Ok(()) };
    write!(f, "\n\n{title}; mean forgetting {forgetting:.2}\n{:width$}", "at image")?;
    at.iter().try_for_each(|at| write!(f, " {at:>8}"))?;
    write!(f, "{}", if distilled.is_empty() { "" } else { " | distilled" })?;
    for (domain, name) in matrix.domains().iter().enumerate() {
        write!(f, "\n{:width$}", escape_control_characters(name))?;
        for row in matrix.rows() {
            write!(f, " {:>8}", row.get(domain).map_or_else(String::new, |&score| format_score(score, 2)))?;
        }
        distilled.get(domain).map_or(Ok(()), |&score| write!(f, " | {:>9}", format_score(score, 2)))?;
    }
    Ok(())
}

fn write_trained_test_images(f: &mut Formatter, count: usize) -> Result {
    if count > 0 {
        writeln!(f, "test images left out, as the run trained on the same content: {count}")
    } else {
        Ok(())
    }
}

impl Display for Evaluation {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let Self {
            distance, kernel_distance, precision, recall, experts, teacher_parameters, student_parameters, ..
        } = self;
        writeln!(f, "experts: {experts}, with {teacher_parameters} parameters; student with {student_parameters}")?;
        if let (Some(kernel_distance), Some(precision), Some(recall)) = (kernel_distance, precision, recall) {
            writeln!(f, "teacher: kernel distance {kernel_distance:.4}, precision {precision:.2}, recall {recall:.2}")?;
        }
        if let Some(mean) = self.mean_reconstruction {
            writeln!(f, "reconstructions: {mean:.2} in the mean over the domains")?;
        }
        if let Some(Novelty { samples, test }) = self.novelty {
            let [samples, test] = [samples, test].map(|[low, median]| format!("{median:.1} ({low:.1})"));
            writeln!(
                f,
                "novelty, as levels to the nearest training image, median (1st percentile): samples {samples}, test {test}"
            )?;
        }
        self.shifts.map_or(Ok(()), |shifts| writeln!(f, "{shifts}"))?;
        write_trained_test_images(f, self.trained_test_images)?;
        writeln!(f)?;
        let width = self.domains.iter().map(|scores| scores.name.chars().count() + 1).fold(8, usize::max);
        let titles = ["teacher samples", "student samples", "reconstructions"];
        write!(f, "{distance}\n{:width$}  share  {:30} {:30} {:30}  PSNR   SSIM", "", titles[0], titles[1], titles[2])?;
        for scores in self.domains.iter().chain([&self.overall]) {
            let [teacher, student, rebuilt] = [scores.teacher, scores.student, scores.reconstruction].map(cell);
            let name = format!("{}{}", escape_control_characters(&scores.name), if scores.held_out { "" } else { "*" });
            write!(
                f,
                "\n{name:width$}  {:5}  {teacher:30} {student:30} {rebuilt:30} {:>5}  {}",
                scores.teacher_share.map_or_else(|| "-".to_owned(), |share| format!("{share:5.2}")),
                format_score(scores.psnr, 2),
                format_score(scores.ssim, 3)
            )?;
        }
        if !self.overall.held_out {
            write!(f, "\n* no test split: compared with training images, so there is no floor")?;
        }
        let forgetting = &self.forgetting;
        matrix(
            f,
            "Student's PSNR",
            &forgetting.at,
            &forgetting.student_psnr,
            &forgetting.distilled_student_psnr,
            width,
        )?;
        matrix(
            f,
            "Closest expert's Fréchet distance on the built-in features",
            &forgetting.at,
            &forgetting.teacher_distance,
            &[],
            width,
        )
    }
}

impl Display for Accuracy {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let Self { accuracy, n, balanced_accuracy, experts, parameters, .. } = self;
        writeln!(f, "accuracy {accuracy:.4} (n {n}); in the mean over the classes {balanced_accuracy:.4}")?;
        writeln!(f, "classes: {}, experts: {experts}, parameters: {parameters}", self.classes.len())?;
        if !self.untested_classes.is_empty() {
            writeln!(f, "learned, but without test images: {}", crate::text::listed(&self.untested_classes))?;
        }
        let missed: Vec<_> = self.classes.iter().filter(|(_, tally)| tally.right == 0).map(|(name, _)| name).collect();
        if !missed.is_empty() {
            writeln!(f, "never right, or never learned: {}", crate::text::listed(&missed))?;
        }
        self.shifts.map_or(Ok(()), |shifts| writeln!(f, "{shifts}"))?;
        write_trained_test_images(f, self.trained_test_images)?;
        let width = self.domains.iter().map(|domain| domain.name.chars().count() + 1).fold(8, usize::max);
        for DomainAccuracy { name, held_out, n, accuracy } in &self.domains {
            let name = escape_control_characters(name) + if *held_out { "" } else { "*" };
            write!(f, "\n{name:width$}  {} (n {n})", format_score(*accuracy, 4))?;
        }
        if self.domains.iter().any(|domain| !domain.held_out) {
            write!(
                f,
                "\n* no test split: these are training images, which flatter it. Set `hold_out` in a description"
            )?;
        }
        matrix(f, "Accuracy on the run's probes", &self.at, &self.matrix, &[], width)
    }
}

impl Display for Judgement {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Images(evaluation) => evaluation.fmt(f),
            Self::Classes(accuracy) => accuracy.fmt(f),
        }
    }
}

impl Display for Shifts {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "boundaries: {}, missed: {}, false expansions: {}", self.boundaries, self.missed, self.false_alarms)
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let [a, b] = self.n.map(|n| n.map_or_else(|| "unknown".to_owned(), |n| n.to_string()));
        write!(f, "FID {:.4} (n {a} and {b})", self.fid)?;
        let others = [("KID", self.kid), ("precision", self.precision), ("recall", self.recall)];
        for (name, value) in others {
            value.map_or(Ok(()), |value| write!(f, ", {name} {value:.4}"))?;
        }
        self.preprocessing.as_ref().map_or(Ok(()), |preprocessing| write!(f, "\nimages: {preprocessing}"))
    }
}
