//! Choosing the expert to remove (KIAM §3.4, DEDM Eq. 9-11).

use std::borrow::Cow;

use ndarray::Array2;
use serde::{Deserialize, Serialize};
use tfcl_core::check::within;
use tfcl_core::{Criterion, Error, Member, Pruner, Pruning, Result, View};

/// What becomes of the closest two experts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// They are distilled into one, so that nothing is lost.
    Merge,
    /// The one nearer to all the others is deleted, as in the papers.
    Discard,
}

/// The settings of a [`Prune`]. An expert goes as long as any one of the three limits is broken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PruneSettings {
    /// What becomes of the closest two experts.
    pub action: Action,
    /// The most experts, with the active one.
    pub max_experts: usize,
    /// KIAM's λ₂ (Eq. 10): the least that the distances of either of the two to all others may add up to.
    pub min_diversity: f64,
    /// DEDM's overlap: the least distance between two experts.
    pub min_distance: f64,
    /// Whether to wait for the end of the stream, as DEDM does.
    pub at_end: bool,
    /// How many of each expert's samples are compared. At 0 its tiny memory is.
    pub samples: usize,
    /// The updates that a merge takes.
    pub merge_updates: usize,
}

impl Default for PruneSettings {
    fn default() -> Self {
        Self {
            action: Action::Merge,
            max_experts: 32,
            min_diversity: 0.0,
            min_distance: 0.0,
            at_end: false,
            samples: 512,
            merge_updates: 1000,
        }
    }
}

impl PruneSettings {
    /// Refuses values out of range.
    pub fn validate(&self) -> Result<()> {
        within("pruning.max_experts", self.max_experts, 2..=10_000)?;
        within("pruning.min_diversity", self.min_diversity, 0.0..=1e12)?;
        within("pruning.min_distance", self.min_distance, 0.0..=1e12)?;
        within("pruning.samples", self.samples, if self.samples == 0 { 0 } else { 2 }..=100_000)?;
        within("pruning.merge_updates", self.merge_updates, 1..=10_000_000)
    }
}

/// Finds the closest two experts, and merges them or discards one.
pub struct Prune {
    criterion: Box<dyn Criterion>,
    settings: PruneSettings,
}

impl Prune {
    /// Measures the distance between experts by `criterion`.
    pub fn new(criterion: Box<dyn Criterion>, settings: PruneSettings) -> Result<Self> {
        settings.validate()?;
        Ok(Self { criterion, settings })
    }

    /// KIAM's Q and DEDM's C.
    fn distances(&self, members: &[&Member], view: &View) -> Result<Array2<f64>> {
        let describe = |member: &&Member| {
            let images = match self.settings.samples {
                0 if member.tiny_memory().len() > 1 => Cow::Borrowed(member.tiny_memory()),
                count => {
                    let images = member.replay_or_sample(count.max(2), view.seed.derive("prune"))?;
                    Cow::Owned(images.slice(0..count.max(2).min(images.len())))
                }
            };
            self.criterion.describe(&images, view.student)
        };
        let described = members.iter().map(describe).collect::<Result<Vec<_>>>()?;
        let mut distances = Array2::zeros([members.len(); 2]);
        for a in 1..members.len() {
            let earlier: Vec<_> = described[..a].iter().map(|set| set.view()).collect();
            for (b, distance) in self.criterion.distances(described[a].view(), &earlier)?.into_iter().enumerate() {
                (distances[[a, b]], distances[[b, a]]) = (distance, distance);
            }
        }
        match distances.iter().find(|distance| !distance.is_finite()) {
            Some(distance) => Err(Error::input(format!("two experts are a distance of {distance} apart"))),
            None => Ok(distances),
        }
    }
}

/// KIAM Eq. 8, DEDM Eq. 10.
fn closest_pair(distances: &Array2<f64>) -> Option<[usize; 2]> {
    let pairs = (0..distances.nrows()).flat_map(|b| (0..b).map(move |a| [a, b]));
    pairs.min_by(|&p, &q| distances[p].total_cmp(&distances[q]))
}

/// KIAM Eq. 9, DEDM Eq. 11.
fn diversity(distances: &Array2<f64>, expert: usize) -> f64 {
    distances.row(expert).sum()
}

impl Pruner for Prune {
    fn choose(&self, view: &View) -> Result<Option<Pruning>> {
        let &PruneSettings { action, max_experts, min_diversity, min_distance, at_end, .. } = &self.settings;
        let count = if view.ended { view.mixture.trained().count() } else { view.mixture.members().len() };
        if (at_end && !view.ended) || (count <= max_experts && min_diversity == 0.0 && min_distance == 0.0) {
            return Ok(None);
        }
        let active_too = view.ended && action == Action::Discard;
        let members: Vec<_> =
            if active_too { view.mixture.trained().collect() } else { view.mixture.frozen().collect() };
        let distances = self.distances(&members, view)?;
        let Some(pair @ [a, b]) = closest_pair(&distances) else { return Ok(None) };
        let (score, [of_a, of_b]) = (distances[pair], pair.map(|expert| diversity(&distances, expert)));
        if count <= max_experts && of_a.min(of_b) >= min_diversity && score >= min_distance {
            return Ok(None);
        }
        let (a, b) = (members[a], members[b]);
        Ok(Some(match action {
            Action::Discard => Pruning::Discard { expert: if of_a > of_b { b } else { a }.id(), score },
            Action::Merge => {
                let (into, from) = if a.seen() >= b.seen() { (a.id(), b.id()) } else { (b.id(), a.id()) };
                Pruning::Merge { into, from, score, updates: self.settings.merge_updates }
            }
        }))
    }
}
