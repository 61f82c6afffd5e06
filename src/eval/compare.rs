//! The FID between two sets of images, or their stored statistics.

use std::path::Path;

use ndarray::Array2;
use serde::Serialize;
use tfcl_core::{Error, Result, Seed};
use tfcl_data::{ImageSet, Options};
use tfcl_metrics::{Statistics, frechet, kid, precision_recall};

use super::judge::{CHUNK, Judge, stack};
use super::{Features, NEIGHBOURS};
use crate::Resources;
use crate::text::print_diagnostic;

/// The most bytes of pixels that are decoded for one batch.
const MAX_BATCH_BYTES: usize = 64 << 20;

/// How far apart two sets are.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// The FID.
    pub fid: f64,
    /// The images on each side, where known.
    pub n: [Option<usize>; 2],
    /// The KID, if both sides are images.
    pub kid: Option<f64>,
    /// The share of the second set that lies among the first.
    pub precision: Option<f64>,
    /// The share of the first set that lies among the second.
    pub recall: Option<f64>,
    /// How images were prepared for the network, unless both sides are statistics.
    pub preprocessing: Option<String>,
}

fn describe_preprocessing(size: Option<usize>) -> String {
    let geometry = match size {
        Some(size) => format!("centre-cropped and resized to {size} pixels"),
        None => "each stretched whole to 299 x 299, as in pytorch-fid".into(),
    };
    format!("{geometry}; ICC profiles converted to sRGB, which pytorch-fid omits")
}

enum Side {
    /// One set for each image size.
    Images(Vec<ImageSet>),
    Stored(Statistics),
}

impl Side {
    fn open(spec: &str, count: Option<usize>, size: Option<usize>, resources: &Resources) -> Result<Self> {
        let path = Path::new(spec);
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz"))
            && Statistics::is_npz_of_statistics(path)
        {
            return Statistics::read_npz(path).map(Self::Stored);
        }
        let set =
            ImageSet::open(spec, &resources.data(), size.or(Some(Options::SIZE)))?.first(count.unwrap_or(usize::MAX));
        if set.len() < 2 {
            return Err(Error::file(spec, format!("gives {} image, and a distance needs two on each side", set.len())));
        }
        Ok(Self::Images(if size.is_some() { vec![set] } else { set.group_by_native_size() }))
    }

    fn len(&self) -> usize {
        if let Self::Images(sets) = self { sets.iter().map(ImageSet::len).sum() } else { 0 }
    }

    fn statistics(self, judge: &Judge) -> Result<Statistics> {
        match self {
            Self::Images(sets) => Statistics::of(features(&sets, judge)?.view(), judge.name()),
            Self::Stored(statistics) => Ok(statistics),
        }
    }
}

fn features(sets: &[ImageSet], judge: &Judge) -> Result<Array2<f32>> {
    let mut chunks = Vec::new();
    for batch in sets.iter().flat_map(|set| set.batches((MAX_BATCH_BYTES / set.shape().values()).clamp(1, CHUNK))) {
        let batch = batch?;
        batch.skipped.iter().for_each(print_diagnostic);
        chunks.extend((!batch.images.is_empty()).then(|| judge.lasting(&batch.images)).transpose()?);
    }
    stack(&chunks)
}

/// The Inception statistics of the first `count` images of `spec`, at `size` pixels if given.
pub fn statistics(spec: &str, count: Option<usize>, size: Option<usize>, resources: &Resources) -> Result<Statistics> {
    let side = Side::open(spec, count, size, resources)?;
    let judge = Judge::new(Features::Inception, resources, side.len())?;
    side.statistics(&judge)
}

/// Compares two sides, each an [`ImageSet`] or an `.npz` file of statistics.
pub fn compare(
    specs: [&str; 2],
    count: Option<usize>,
    size: Option<usize>,
    resources: &Resources,
) -> Result<Comparison> {
    let (a, b) = (Side::open(specs[0], count, size, resources)?, Side::open(specs[1], count, size, resources)?);
    let preprocessing = (a.len() + b.len() > 0).then(|| describe_preprocessing(size));
    let of_statistics = |a: &Statistics, b: &Statistics| {
        a.expect(tfcl_metrics::STANDARD_INCEPTION)?;
        Ok(Comparison {
            fid: a.frechet(b)?,
            n: [a.count(), b.count()],
            kid: None,
            precision: None,
            recall: None,
            preprocessing: preprocessing.clone(),
        })
    };
    if let (Side::Stored(a), Side::Stored(b)) = (&a, &b) {
        return of_statistics(a, b);
    }
    let judge = Judge::new(Features::Inception, resources, a.len() + b.len())?;
    let (Side::Images(first), Side::Images(second)) = (&a, &b) else {
        return of_statistics(&a.statistics(&judge)?, &b.statistics(&judge)?);
    };
    let (a, b) = (features(first, &judge)?, features(second, &judge)?);
    let fid = frechet(a.view(), b.view())?;
    let support = (a.nrows().min(b.nrows()) > NEIGHBOURS)
        .then(|| precision_recall(a.view(), b.view(), NEIGHBOURS))
        .transpose()?;
    Ok(Comparison {
        fid,
        n: [Some(a.nrows()), Some(b.nrows())],
        kid: Some(kid(a.view(), b.view(), Seed::new(0))?.mean),
        precision: support.as_ref().map(|support| support.precision),
        recall: support.map(|support| support.recall),
        preprocessing,
    })
}

#[cfg(test)]
mod tests {
    use tfcl_core::{Images, Shape};
    use tfcl_data::output;
    use tfcl_metrics::{BuiltinFeatures, FeatureExtractor};

    use super::*;

    #[test]
    fn an_image_is_neither_cropped_nor_resized_because_of_the_sizes_of_others() -> Result<()> {
        let (directory, resources) = (tempfile::tempdir().unwrap(), Resources::default());
        let mut expected = Vec::new();
        for (index, height) in [48, 48, 49].into_iter().enumerate() {
            let shape = Shape { height, width: 96, channels: 3 };
            let noise = Seed::new(index as u64).uniforms(shape.values());
            let image = Images::new(shape, noise.iter().map(|value| (value * 255.0) as u8).collect())?;
            output::write_grid(directory.path().join(format!("{index}.png")), &image, 1)?;
            expected.push(BuiltinFeatures.features(&image)?);
        }
        let Side::Images(sets) = Side::open(directory.path().to_str().unwrap(), None, None, &resources)? else {
            panic!("a directory was opened as statistics");
        };
        assert_eq!(features(&sets, &Judge::new(Features::Builtin, &resources, 3)?)?, stack(&expected)?);
        Ok(())
    }
}
