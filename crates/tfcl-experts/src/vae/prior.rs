//! A mixture of normals fitted to the latents of the last updates (Ghosh et al. 2020).
//!
//! A VAE that is trained to reconstruct puts its images far from where the standard normal draws, and decodes those
//! draws to noise. Its decoder does know the places where its recent latents lay.

use std::collections::VecDeque;

use ndarray::{Array1, Array2, Array3, ArrayView2, Axis, s};
use rand::distr::{Distribution, weighted::WeightedIndex};
use tfcl_core::{Error, Result, Seed, State};

/// The latents that are kept, and the most components fitted to them.
const RECENT: usize = 4096;
const COMPONENTS: usize = 32;
/// A component's covariance is kept as this many random sums of its centred latents.
const RANK: usize = 32;
/// A smaller cluster is dissolved, so that no single image's latent can be worked out from a component.
const SMALLEST: usize = 2 * RANK;
const ROUNDS: usize = 12;

#[derive(Clone, Debug)]
struct Components {
    /// The latents that each was fitted to.
    sizes: Vec<usize>,
    /// For each, its mean and then the rows of a factor of its covariance.
    rows: Array3<f32>,
}

#[derive(Debug)]
pub struct FittedPrior {
    latents: usize,
    recent: VecDeque<f32>,
    /// What was fitted when training last stopped.
    frozen: Option<Components>,
}

impl FittedPrior {
    pub fn new(latents: usize) -> Self {
        Self { latents, recent: VecDeque::new(), frozen: None }
    }

    /// Takes note of the latents of one update.
    pub fn observe(&mut self, latents: &[f32]) {
        self.recent.extend(latents);
        self.recent.drain(..self.recent.len().saturating_sub(RECENT * self.latents));
    }

    /// Keeps the mixture, and forgets the latents.
    pub fn freeze(&mut self) {
        (self.frozen, self.recent) = (self.fit(), VecDeque::new());
    }

    /// `count` latents, unless too few have been seen.
    pub fn draw(&self, count: usize, seed: Seed) -> Option<Array2<f32>> {
        let Components { sizes, rows } = self.fit()?;
        let (choice, mut rng) = (WeightedIndex::new(sizes).ok()?, seed.rng());
        let mut drawn = Array2::zeros((count, self.latents));
        for (i, mut latent) in (0..).zip(drawn.rows_mut()) {
            let (component, noise) = (choice.sample(&mut rng), Array1::from(seed.at(i).normals(RANK)));
            latent.assign(&(noise.dot(&rows.slice(s![component, 1.., ..])) + rows.slice(s![component, 0, ..])));
        }
        Some(drawn)
    }

    fn fit(&self) -> Option<Components> {
        let shape = (self.recent.len() / self.latents, self.latents);
        let points = Array2::from_shape_fn(shape, |(i, j)| self.recent[i * self.latents + j]);
        let clusters = cluster(points.view());
        let mut rows = Array3::zeros((clusters.len(), 1 + RANK, self.latents));
        for (members, mut rows) in clusters.iter().zip(rows.outer_iter_mut()) {
            let (count, points) = (members.len(), points.select(Axis(0), members));
            let (mean, noise) = (points.mean_axis(Axis(0))?, Seed::new(0).normals(RANK * count));
            let sums = ArrayView2::from_shape((RANK, count), &noise).ok()?.dot(&(points - &mean));
            rows.slice_mut(s![1.., ..]).assign(&(sums / ((RANK * count) as f32).sqrt()));
            rows.row_mut(0).assign(&mean);
        }
        let sizes: Vec<_> = clusters.iter().map(Vec::len).collect();
        if sizes.is_empty() { self.frozen.clone() } else { Some(Components { sizes, rows }) }
    }

    pub fn save(&self) -> Result<State> {
        let state = State::new().with_f32("recent", &[self.recent.len()], &Vec::from(self.recent.clone()));
        let Some(Components { sizes, rows }) = &self.frozen else { return Ok(state) };
        state.with_f32("rows", rows.shape(), &rows.iter().copied().collect::<Vec<_>>()).with_value("sizes", sizes)
    }

    pub fn load(&mut self, state: &State) -> Result<()> {
        (self.recent, self.frozen) = (state.f32("recent")?.1.into(), None);
        if state.keys().any(|key| key == "sizes") {
            let sizes: Vec<usize> = state.value("sizes")?;
            let rows = Array3::from_shape_vec((sizes.len(), 1 + RANK, self.latents), state.f32("rows")?.1);
            self.frozen = Some(Components { sizes, rows: rows.map_err(Error::input)? });
        }
        Ok(())
    }
}

/// Lloyd's k-means, from random points, with clusters of twice the smallest size on average.
fn cluster(points: ArrayView2<f32>) -> Vec<Vec<usize>> {
    let count = (points.nrows() / (2 * SMALLEST)).min(COMPONENTS);
    let starts = rand::seq::index::sample(&mut Seed::new(0).rng(), points.nrows(), count);
    let mut clusters: Vec<_> = starts.into_iter().map(|point| vec![point]).collect();
    for round in 0.. {
        if round >= ROUNDS {
            let Some(smallest) =
                (0..clusters.len()).filter(|&i| clusters[i].len() < SMALLEST).min_by_key(|&i| clusters[i].len())
            else {
                break;
            };
            clusters.remove(smallest);
        }
        let mut means = Array2::zeros((clusters.len(), points.ncols()));
        for (members, mut mean) in clusters.iter_mut().zip(means.rows_mut()) {
            mean.assign(&(points.select(Axis(0), members).sum_axis(Axis(0)) / members.len() as f32));
            members.clear();
        }
        let gaps = means.map_axis(Axis(1), |mean| mean.dot(&mean)) - points.dot(&means.t()) * 2.0;
        for (point, gaps) in gaps.rows().into_iter().enumerate() {
            let nearest = (0..gaps.len()).min_by(|&a, &b| gaps[a].total_cmp(&gaps[b]));
            nearest.into_iter().for_each(|nearest| clusters[nearest].push(point));
        }
        clusters.retain(|members| !members.is_empty());
    }
    clusters
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_follow_the_recent_latents_also_once_frozen() -> Result<()> {
        let mut prior = FittedPrior::new(2);
        prior.observe(&[100.0; 2 * 100]);
        assert!(prior.draw(1, Seed::new(0)).is_none());
        // A quarter lie around (-10, 0) and the rest around (10, 0), with deviations of 1.
        let centre = |i: usize| [-10.0, 0.0, 10.0, 0.0, 10.0, 0.0, 10.0, 0.0][i % 8];
        let mut latents = Seed::new(1).normals(2 * RECENT);
        latents.iter_mut().enumerate().for_each(|(i, value)| *value += centre(i));
        prior.observe(&latents);

        let drawn = prior.draw(4000, Seed::new(2)).unwrap();
        let left = drawn.column(0).iter().filter(|&&x| x < 0.0).count();
        assert!(drawn.column(0).iter().all(|x| (x.abs() - 10.0).abs() < 5.0) && left.abs_diff(1000) < 100, "{left}");
        assert!((drawn.column(1).std(0.0) - 1.0).abs() < 0.15);

        prior.freeze();
        let mut copy = FittedPrior::new(2);
        copy.load(&prior.save()?)?;
        assert!(copy.recent.is_empty() && copy.draw(4000, Seed::new(2)) == Some(drawn));
        Ok(())
    }
}
