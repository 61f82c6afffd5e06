//! Turning images into features, and features into distances with their floors.

use std::sync::Arc;

use indicatif::ProgressBar;
use ndarray::{Array2, Axis, s};
use tfcl_core::cancellation::check_cancelled;
use tfcl_core::{Error, Images, Result};
use tfcl_metrics::{BuiltinFeatures, CachedFeatures, FeatureExtractor, distance_label, frechet};

use super::{Distance, Features};
use crate::{Resources, progress};

/// Images in one step of the progress bar, and in one file of the cache.
pub const CHUNK: usize = 200;

pub struct Judge {
    extractor: Arc<dyn FeatureExtractor>,
    bar: ProgressBar,
}

impl Judge {
    /// For about `total` images.
    pub fn new(features: Features, resources: &Resources, total: usize) -> Result<Self> {
        let extractor: Arc<dyn FeatureExtractor> = match features {
            Features::Builtin => Arc::new(BuiltinFeatures),
            Features::Inception => {
                let network = resources.inception()?;
                let folder = resources.feature_cache().join(network.checksum());
                Arc::new(CachedFeatures::new(network, folder))
            }
        };
        Ok(Self { extractor, bar: progress::bar(total as u64).with_message("features") })
    }

    pub fn name(&self) -> &str {
        self.extractor.name()
    }

    pub fn label(&self) -> String {
        distance_label(self.name())
    }

    /// The features of `images`. Inception's are cached, which also lets an interrupted evaluation continue.
    pub fn lasting(&self, images: &Images) -> Result<Array2<f32>> {
        let describe = |chunk: Images| {
            check_cancelled()?;
            self.extractor.features(&chunk).inspect(|_| self.bar.inc(chunk.len() as u64))
        };
        stack(&images.batches(CHUNK).map(describe).collect::<Result<Vec<_>>>()?)
    }

    pub fn real(&self, test: &Images, train: Option<&Images>) -> Result<Described> {
        Ok(Described { test: self.lasting(test)?, train: train.map(|train| self.lasting(train)).transpose()? })
    }
}

pub fn stack<'a>(sets: impl IntoIterator<Item = &'a Array2<f32>>) -> Result<Array2<f32>> {
    let views: Vec<_> = sets.into_iter().map(|set| set.view()).collect();
    ndarray::concatenate(Axis(0), &views).map_err(|_| Error::input("there are no images to describe"))
}

/// The features of test images and, if those were held out, of training images.
pub struct Described {
    pub test: Array2<f32>,
    train: Option<Array2<f32>>,
}

impl Described {
    pub fn joined(parts: &[&Self]) -> Result<Self> {
        let train: Option<Vec<_>> = parts.iter().map(|part| part.train.as_ref()).collect();
        Ok(Self { test: stack(parts.iter().map(|part| &part.test))?, train: train.map(stack).transpose()? })
    }

    /// The distance of `samples`, with both sides cut to one size. Fewer than two images have none.
    pub fn distance(&self, samples: &Array2<f32>) -> Result<Option<Distance>> {
        check_cancelled()?;
        let n = samples.nrows().min(self.test.nrows());
        if n < 2 {
            return Ok(None);
        }
        // The test images may come domain after domain, so they are thinned, not cut short.
        let thinned = |set: &Array2<f32>| set.select(Axis(0), &(0..n).map(|i| i * set.nrows() / n).collect::<Vec<_>>());
        let test = thinned(&self.test);
        let floor = self
            .train
            .as_ref()
            .filter(|train| train.nrows() >= n)
            .map(|train| frechet(test.view(), thinned(train).view()));
        Ok(Some(Distance { value: frechet(test.view(), samples.slice(s![..n, ..]))?, n, floor: floor.transpose()? }))
    }
}

/// For each domain, the `samples` whose nearest real image is of that domain. Training images serve where there are
/// any, so that the sorting does not favour the test images.
pub fn sort_into(samples: &Array2<f32>, domains: &[&Described]) -> Vec<Array2<f32>> {
    let gaps = |domain: &&Described| {
        let real = domain.train.as_ref().unwrap_or(&domain.test);
        let lengths = real.map_axis(Axis(1), |row| row.dot(&row));
        let least = |block: ndarray::ArrayView2<f32>| {
            (&lengths - block.dot(&real.t()) * 2.0).fold_axis(Axis(1), f32::MAX, |a, &b| a.min(b))
        };
        samples.axis_chunks_iter(Axis(0), 1024).flat_map(least).collect::<Vec<f32>>()
    };
    let gaps: Vec<_> = domains.iter().map(gaps).collect();
    let nearest = |sample: usize| (0..domains.len()).min_by(|&a, &b| gaps[a][sample].total_cmp(&gaps[b][sample]));
    let homes: Vec<_> = (0..samples.nrows()).map(nearest).collect();
    let members = |domain| (0..samples.nrows()).filter(|&sample| homes[sample] == Some(domain)).collect::<Vec<_>>();
    (0..domains.len()).map(|domain| samples.select(Axis(0), &members(domain))).collect()
}
