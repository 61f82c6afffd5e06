//! Metrics between an image and its reconstruction, as scikit-image computes them.

use ndarray::{Array3, ArrayView3, Axis, Zip};
use rayon::prelude::*;
use tfcl_core::{Error, Images, Result, Shape};

/// The side of SSIM's uniform window.
const WINDOW: usize = 7;

/// The [peak signal-to-noise ratio](psnr_of) of each pair of images, in decibels.
pub fn psnr(a: &Images, b: &Images) -> Result<Vec<f64>> {
    per_image(a, b, psnr_of)
}

/// The [structural similarity](ssim_of) of each pair of images.
pub fn ssim(a: &Images, b: &Images) -> Result<Vec<f64>> {
    per_image(a, b, ssim_of)
}

/// 10 log₁₀(range² / mean squared error) of two H x W x C images whose values span `range`. Infinite if they are equal.
pub fn psnr_of(a: ArrayView3<f64>, b: ArrayView3<f64>, range: f64) -> Result<f64> {
    check_pair(a, b, range, 1)?;
    let error = Zip::from(a).and(b).fold(0.0, |sum, a, b| sum + (a - b).powi(2)) / a.len() as f64;
    Ok(10.0 * (range * range / error).log10())
}

/// The structural similarity (Wang et al. 2004) of two H x W x C images whose values span `range`.
///
/// It is the mean over channels and over all 7 x 7 windows inside the image, with uniform weights and sample
/// covariances: `skimage.metrics.structural_similarity(a, b, data_range=range, channel_axis=-1)`.
pub fn ssim_of(a: ArrayView3<f64>, b: ArrayView3<f64>, range: f64) -> Result<f64> {
    check_pair(a, b, range, WINDOW)?;
    let (c1, c2, n) = ((0.01 * range).powi(2), (0.03 * range).powi(2), (WINDOW * WINDOW) as f64);
    let (mean_a, mean_b) = (window_means(a), window_means(b));
    let (squares, products) = (window_means((&a * &a + &b * &b).view()), window_means((&a * &b).view()));
    let sum = Zip::from(&mean_a).and(&mean_b).and(&squares).and(&products).fold(0.0, |sum, a, b, squares, product| {
        let (variances, covariance) = ((squares - a * a - b * b) * n / (n - 1.0), (product - a * b) * n / (n - 1.0));
        sum + (2.0 * a * b + c1) * (2.0 * covariance + c2) / ((a * a + b * b + c1) * (variances + c2))
    });
    Ok(sum / mean_a.len() as f64)
}

fn window_means(image: ArrayView3<f64>) -> Array3<f64> {
    let along = |image: ArrayView3<f64>, axis| {
        let shifted = |by: usize| image.slice_axis(axis, (by..by + image.len_of(axis) + 1 - WINDOW).into());
        (1..WINDOW).fold(shifted(0).to_owned(), |sum, by| sum + shifted(by)) / WINDOW as f64
    };
    along(along(image.view(), Axis(0)).view(), Axis(1))
}

fn check_pair(a: ArrayView3<f64>, b: ArrayView3<f64>, range: f64, side: usize) -> Result<()> {
    let (height, width, channels) = a.dim();
    let problem = if a.dim() != b.dim() {
        format!("images of shapes {:?} and {:?} cannot be compared", a.shape(), b.shape())
    } else if height.min(width) < side || channels == 0 {
        format!("this metric needs at least {side} x {side} pixels, not {height} x {width} x {channels}")
    } else if !(range > 0.0 && range.is_finite()) {
        format!("the range of the values must be a positive number, not {range}")
    } else if !a.iter().chain(b).all(|value| value.is_finite()) {
        "an image holds a value that is not a finite number".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::input(problem))
}

type Metric = fn(ArrayView3<f64>, ArrayView3<f64>, f64) -> Result<f64>;

fn per_image(a: &Images, b: &Images, metric: Metric) -> Result<Vec<f64>> {
    b.expect(a.shape())?;
    if a.len() != b.len() {
        return Err(Error::input(format!("{} images cannot be paired with {}", a.len(), b.len())));
    }
    let Shape { height, width, channels } = a.shape();
    let array = |bytes: &[u8]| {
        Array3::from_shape_vec((height, width, channels), bytes.iter().map(|&byte| byte.into()).collect())
            .map_err(Error::input)
    };
    (0..a.len()).into_par_iter().map(|i| metric(array(a.image(i))?.view(), array(b.image(i))?.view(), 255.0)).collect()
}
