//! One layer of features that needs no labels and no gradients (Coates, Lee and Ng 2011).
//!
//! Each patch is brought to unit contrast and whitened, and compared with filters that k-means found among such
//! patches. Responses of either sign are thresholded, pooled under a coarse grid of overlapping bells, and square-rooted.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tfcl_core::check::within;
use tfcl_core::{Error, Images, Result, Seed, Shape, State};

use super::head::{WIDEST, sized};

/// A patch's side. Larger images are first shrunk to under twice `SIDE`.
const PATCH: usize = 5;
const SIDE: usize = 32;
/// Added to a patch's variance, for values in [-1, 1], so that a flat one stays flat.
const FLAT: f32 = 6e-4;
/// Added to the patches' eigenvalues in whitening.
const NOISE: f32 = 0.1;
/// The patches that the filters are fitted to, and the rounds of k-means.
const SAMPLE: usize = 50_000;
const ROUNDS: usize = 10;

/// The settings of [`Ridge::on_patches`](super::Ridge::on_patches).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PatchSettings {
    /// How many filters. Each gives two features for each cell of the grid.
    pub filters: usize,
    /// The cells along each side of the pooling grid.
    pub grid: usize,
    /// The part of a response that is ignored, in deviations of a whitened patch.
    pub threshold: f32,
    /// See [`Ridge`](super::Ridge).
    pub penalty: f64,
}

impl Default for PatchSettings {
    fn default() -> Self {
        Self { filters: 320, grid: 3, threshold: 0.5, penalty: 0.1 }
    }
}

impl PatchSettings {
    pub(super) fn width(&self) -> usize {
        2 * self.filters * self.grid * self.grid
    }

    /// Refuses values out of range, naming them under `key`.
    pub fn validate(&self, key: &str) -> Result<()> {
        within(&format!("{key}.grid"), self.grid, 1..=8)?;
        within(&format!("{key}.filters"), self.filters, 1..=WIDEST / (2 * self.grid * self.grid))?;
        within(&format!("{key}.threshold"), self.threshold, 0.0..=10.0)?;
        within(&format!("{key}.penalty"), self.penalty, 0.0..=1e6)
    }
}

pub struct Patches {
    settings: PatchSettings,
    shape: Shape,
    /// The pixels along each side that are averaged into one.
    shrink: usize,
    /// One filter after another, with the whitening folded in. Empty until fitted.
    filters: Vec<f32>,
}

fn product(left: MatRef<f32>, right: MatRef<f32>) -> Mat<f32> {
    let mut product = Mat::zeros(left.nrows(), right.ncols());
    matmul(&mut product, Accum::Replace, left, right, 1.0, Par::Seq);
    product
}

impl Patches {
    pub fn new(settings: &PatchSettings, shape: Shape) -> Result<Self> {
        settings.validate("classifier.patches")?;
        within("size", shape.height.min(shape.width), PATCH..=4096)?;
        within("channels", shape.channels, 1..=16)?;
        let shrink = (shape.height.min(shape.width) / SIDE).max(1);
        Ok(Self { settings: settings.clone(), shape, shrink, filters: Vec::new() })
    }

    /// The numbers in a patch.
    fn depth(&self) -> usize {
        PATCH * PATCH * self.shape.channels
    }

    /// How many patches lie down an image, and across it.
    fn places(&self) -> [usize; 2] {
        [self.shape.height, self.shape.width].map(|side| side / self.shrink + 1 - PATCH)
    }

    /// Every patch of one image, each with mean 0 and about unit variance.
    fn cut(&self, image: &[u8]) -> Vec<f32> {
        let (Shape { width, channels, .. }, shrink, [down, across]) = (self.shape, self.shrink, self.places());
        let line = (across + PATCH - 1) * channels;
        let mut small = vec![0.0; (down + PATCH - 1) * line];
        for (y, row) in image.chunks(width * channels).take((down + PATCH - 1) * shrink).enumerate() {
            for (x, pixel) in row.chunks(channels).take((across + PATCH - 1) * shrink).enumerate() {
                let sums = small[y / shrink * line + x / shrink * channels..].iter_mut();
                sums.zip(pixel).for_each(|(sum, &value)| *sum += f32::from(value) / (127.5 * (shrink * shrink) as f32));
            }
        }
        let mut patches = Vec::with_capacity(down * across * self.depth());
        for corner in (0..down).flat_map(|y| (0..across).map(move |x| y * line + x * channels)) {
            let start = patches.len();
            (0..PATCH).for_each(|y| patches.extend_from_slice(&small[corner + y * line..][..PATCH * channels]));
            let mut patch = ndarray::ArrayViewMut1::from(&mut patches[start..]);
            patch -= patch.sum() / patch.len() as f32;
            patch *= (patch.dot(&patch) / patch.len() as f32 + FLAT).sqrt().recip();
        }
        patches
    }

    /// Fits the filters to `images`, unless there are some already.
    pub fn fit_once(&mut self, images: &Images, seed: Seed) -> Result<()> {
        if !self.filters.is_empty() {
            return Ok(());
        }
        images.expect(self.shape)?;
        let (depth, count, mut rng, mut sample) = (self.depth(), self.settings.filters, seed.rng(), Vec::new());
        for patches in images.iter().map(|image| self.cut(image)) {
            for _ in 0..SAMPLE.div_ceil(images.len()) {
                sample.extend_from_slice(&patches[rng.random_range(0..patches.len() / depth) * depth..][..depth]);
            }
        }
        let sample = MatRef::from_column_major_slice(&sample, depth, sample.len() / depth);
        let whitening = whitening(sample)?;
        let (white, start) = (product(whitening.as_ref(), sample), seed.derive("filters").normals(depth * count));
        let mut filters = MatRef::from_column_major_slice(&start, depth, count).to_owned();
        for round in 0..=ROUNDS {
            for mut filter in filters.col_iter_mut() {
                filter /= f64::from(filter.norm_l2());
            }
            if round < ROUNDS {
                // Spherical k-means up to sign. A filter that wins no patch stays as it is.
                let responses = product(filters.transpose(), white.as_ref());
                for (responses, patch) in responses.col_iter().zip(white.col_iter()) {
                    let best = crate::classify::best(responses.iter().map(|response| response.abs()));
                    filters
                        .col_mut(best)
                        .iter_mut()
                        .zip(patch.iter())
                        .for_each(|(sum, value)| *sum += responses[best] * value);
                }
            }
        }
        let filters = product(whitening.as_ref(), filters.as_ref());
        self.filters = filters.col_iter().flat_map(|filter| filter.iter().copied()).collect();
        Ok(())
    }

    /// One row of features per image.
    pub fn describe(&self, images: &Images) -> Result<Vec<f32>> {
        images.expect(self.shape)?;
        let (PatchSettings { filters: count, grid, threshold, .. }, [down, across]) =
            (self.settings.clone(), self.places());
        let (filters, width) =
            (MatRef::from_row_major_slice(&self.filters, count, self.depth()), self.settings.width());
        let mut features = vec![0.0; images.len() * width];
        // Each bell's deviation is half a cell.
        let bell = |place: usize, places: usize, cell: usize| {
            (-2.0 * ((place as f32 + 0.5) * grid as f32 / places as f32 - cell as f32 - 0.5).powi(2)).exp()
        };
        let pooling = Mat::from_fn(down * across, grid * grid, |place, cell| {
            bell(place / across, down, cell / grid) * bell(place % across, across, cell % grid)
        });
        let scratch = || [(); 2].map(|()| vec![0.0_f32; count * down * across]);
        features.par_chunks_mut(width).enumerate().for_each_init(scratch, |[above, below], (image, features)| {
            let patches = self.cut(images.image(image));
            let patches = MatRef::from_column_major_slice(&patches, self.depth(), down * across);
            let responses = MatMut::from_column_major_slice_mut(above, count, down * across);
            matmul(responses, Accum::Replace, filters, patches, 1.0, Par::Seq);
            for (above, below) in above.iter_mut().zip(below.iter_mut()) {
                (*above, *below) = ((*above - threshold).max(0.0), (-*above - threshold).max(0.0));
            }
            for (responses, pooled) in [above, below].into_iter().zip(features.chunks_mut(width / 2)) {
                let responses = MatRef::from_column_major_slice(responses, count, down * across);
                let pooled = MatMut::from_column_major_slice_mut(pooled, count, grid * grid);
                matmul(pooled, Accum::Replace, responses, &pooling, 1.0, Par::Seq);
            }
            features.iter_mut().for_each(|feature| *feature = feature.sqrt());
        });
        Ok(features)
    }

    pub fn parameters(&self) -> usize {
        self.filters.len()
    }

    pub fn save(&self) -> State {
        State::new().with_f32("filters", &[self.filters.len() / self.depth(), self.depth()], &self.filters)
    }

    pub fn load(&mut self, state: &State) -> Result<()> {
        let filters = state.f32("filters")?;
        self.filters =
            if filters.1.is_empty() { filters.1 } else { sized(filters, &[self.settings.filters, self.depth()])? };
        Ok(())
    }
}

/// The symmetric matrix that decorrelates the columns of `sample`.
fn whitening(sample: MatRef<f32>) -> Result<Mat<f32>> {
    let moments = product(sample, sample.transpose());
    let eigen = moments.self_adjoint_eigen(Side::Lower).map_err(|_| Error::input("the patches cannot be whitened"))?;
    let (vectors, values) = (eigen.U(), eigen.S().column_vector());
    let factor = |j: usize| (values[j].max(0.0) / sample.ncols() as f32 + NOISE).sqrt().recip();
    let scaled = Mat::from_fn(vectors.nrows(), vectors.ncols(), |i, j| vectors[(i, j)] * factor(j));
    Ok(product(scaled.as_ref(), vectors.transpose()))
}
