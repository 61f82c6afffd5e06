//! Whether samples are new images or copies.

use ndarray::{Array1, Array2, Axis};
use serde::Serialize;
use tfcl_core::cancellation::check_cancelled;
use tfcl_core::{Error, Images, Result};
use tfcl_data::Scenario;

/// Images of the stream that are compared at a time.
const CHUNK: usize = 512;

/// The root mean square difference, in levels of 255, from an image to the nearest one of the whole stream: its first
/// percentile, then its median. Copies would put the samples far below the test images.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Novelty {
    /// Of the teacher's samples.
    pub samples: [f64; 2],
    /// Of the test images.
    pub test: [f64; 2],
}

/// One row an image, and its squared length.
fn rows(images: &Images) -> Result<(Array2<f32>, Array1<f32>)> {
    let rows =
        Array2::from_shape_vec((images.len(), images.shape().values()), images.to_signed()).map_err(Error::input)?;
    let lengths = rows.map_axis(Axis(1), |row| row.dot(&row));
    Ok((rows, lengths))
}

impl Novelty {
    pub(super) fn of(samples: &Images, test: &Images, streams: &[Scenario]) -> Result<Self> {
        let mut both = samples.clone();
        both.append(test)?;
        let ((both, own), mut least) = (rows(&both)?, vec![f32::MAX; both.len()]);
        for batch in streams.iter().flat_map(|stream| stream.batches(0, CHUNK)) {
            check_cancelled()?;
            let (real, lengths) = rows(&batch?.images)?;
            let gaps = lengths - both.dot(&real.t()) * 2.0;
            least.iter_mut().zip(gaps.rows()).for_each(|(least, gaps)| *least = gaps.fold(*least, |a, &b| a.min(b)));
        }
        let level = |(gap, own): (&f32, &f32)| 127.5 * (f64::from(gap + own).max(0.0) / both.ncols() as f64).sqrt();
        let mut levels: Vec<_> = least.iter().zip(&own).map(level).collect();
        let (samples, test) = levels.split_at_mut(samples.len());
        let [samples, test] = [samples, test].map(|levels| {
            levels.sort_by(f64::total_cmp);
            [levels[levels.len() / 100], levels[levels.len() / 2]]
        });
        Ok(Self { samples, test })
    }
}
