//! A metric of each domain over time.

use serde::{Deserialize, Serialize};
use tfcl_core::{Error, Result};

/// Which way a metric improves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Better {
    /// As accuracy, PSNR and SSIM do.
    Higher,
    /// As FID does.
    Lower,
}

/// One row of scores per evaluation, with one score for each domain that the stream had reached by then.
///
/// An absent score is NaN in memory and `null` in JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct ForgettingMatrix {
    domains: Vec<String>,
    better: Better,
    rows: Vec<Vec<f64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Unchecked {
    domains: Vec<String>,
    better: Better,
    rows: Vec<Vec<Option<f64>>>,
}

impl TryFrom<Unchecked> for ForgettingMatrix {
    type Error = Error;

    fn try_from(Unchecked { domains, better, rows }: Unchecked) -> Result<Self> {
        let mut matrix = Self::new(domains, better);
        rows.into_iter().try_for_each(|row| matrix.push_partial(&row))?;
        Ok(matrix)
    }
}

impl ForgettingMatrix {
    /// An empty matrix for `domains`, in the order of their first appearance.
    pub fn new(domains: Vec<String>, better: Better) -> Self {
        Self { domains, better, rows: Vec::new() }
    }

    /// Adds an evaluation of the first `scores.len()` domains, which must include all that were evaluated before.
    pub fn push(&mut self, scores: Vec<f64>) -> Result<()> {
        self.push_partial(&scores.into_iter().map(Some).collect::<Vec<_>>())
    }

    /// [`ForgettingMatrix::push`] for an evaluation in which some scores are absent.
    pub fn push_partial(&mut self, scores: &[Option<f64>]) -> Result<()> {
        let (least, most) = (self.rows.last().map_or(1, Vec::len), self.domains.len());
        if !(least..=most).contains(&scores.len()) {
            return Err(Error::input(format!("this evaluation needs {least} to {most} scores, not {}", scores.len())));
        }
        let mut named_scores = self.domains.iter().zip(scores);
        if let Some((domain, Some(score))) = named_scores.find(|(_, score)| score.is_some_and(|x| !x.is_finite())) {
            return Err(Error::input(format!("the score of {domain} is {score}")));
        }
        self.rows.push(scores.iter().map(|score| score.unwrap_or(f64::NAN)).collect());
        Ok(())
    }

    /// The domains' names.
    pub fn domains(&self) -> &[String] {
        &self.domains
    }

    /// Which way the metric improves.
    pub fn better(&self) -> Better {
        self.better
    }

    /// The evaluations, oldest first.
    pub fn rows(&self) -> &[Vec<f64>] {
        &self.rows
    }

    /// The mean score of the last evaluation, if there is one.
    pub fn average(&self) -> Option<f64> {
        compute_mean(self.rows.last()?.iter().copied().filter(|score| !score.is_nan()))
    }

    /// How much worse `domain`'s last score is than its best earlier one (Chaudhry et al. 2018): negative if it has
    /// improved, and `None` unless it was evaluated twice.
    pub fn forgetting_of(&self, domain: usize) -> Option<f64> {
        let (last, earlier) = self.rows.split_last()?;
        let (now, sign) = (last.get(domain)?, if self.better == Better::Higher { 1.0 } else { -1.0 });
        let changes = earlier.iter().filter_map(|row| row.get(domain)).map(|then| sign * (then - now));
        changes.filter(|change| !change.is_nan()).reduce(f64::max)
    }

    /// The mean of [`ForgettingMatrix::forgetting_of`] over the domains that have one.
    pub fn forgetting(&self) -> Option<f64> {
        compute_mean((0..self.domains.len()).filter_map(|domain| self.forgetting_of(domain)))
    }
}

fn compute_mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let values: Vec<f64> = values.collect();
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}
