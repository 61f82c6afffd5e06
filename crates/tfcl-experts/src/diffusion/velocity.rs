//! The default process: continuous noise levels, a velocity target, and a sampler of few steps.

use std::f64::consts::FRAC_2_PI;

use tfcl_core::{Result, Seed};
use tfcl_nn::{Activation, Value, formula};

use super::{Denoise, Process};

/// The noise-to-signal ratios at which sampling starts and ends.
const RATIOS: [f64; 2] = [40.0, 0.03];
/// The sampler's ratios are evenly spaced in this root of them (Karras et al. 2022).
const SPACING: f64 = 7.0;

/// A noisy image is `cos φ * image + sin φ * noise`, and the network predicts its derivative in φ (Salimans and Ho
/// 2022). Unlike the noise, that target is well scaled at every level, which is what lets few steps do.
///
/// The sampler is DPM-Solver++(2M) (Lu et al. 2022): second order, at one pass a step.
#[derive(Clone, Copy, Debug)]
pub struct Velocity {
    /// Passes through the network per sample, at least 2.
    pub steps: usize,
    /// How much fresh noise each step mixes in.
    pub churn: f64,
    /// Whether every step clips its estimate of the image, and not only the last.
    pub clips: bool,
    /// The mean and the standard deviation of ln tan φ in training.
    pub noise_levels: [f64; 2],
}

/// cos φ, sin φ and the network's level, for tan φ = `ratio`.
fn angle(ratio: f64) -> (f32, f32, f32) {
    let angle = ratio.atan();
    (angle.cos() as f32, angle.sin() as f32, (angle * FRAC_2_PI) as f32)
}

impl Velocity {
    fn ratio(&self, step: usize) -> f64 {
        let [first, last] = RATIOS.map(|ratio| ratio.powf(SPACING.recip()));
        (first + (last - first) * step as f64 / (self.steps - 1) as f64).powf(SPACING)
    }
}

impl Process for Velocity {
    fn outputs(&self) -> usize {
        1
    }

    fn losses(&self, denoise: &Denoise, images: &Value, noise: &Value, seed: Seed) -> Result<Value> {
        let (count, [mean, deviation]) = (images.dims()[0], self.noise_levels);
        let angles: Vec<_> =
            seed.normals(count).into_iter().map(|z| angle((mean + deviation * f64::from(z)).exp())).collect();
        let noisy = images.mix(noise, &angles.iter().map(|&(cos, sin, _)| (cos, sin)).collect::<Vec<_>>())?;
        let target = images.mix(noise, &angles.iter().map(|&(cos, sin, _)| (-sin, cos)).collect::<Vec<_>>())?;
        let errors = denoise(&noisy, &angles.iter().map(|&(.., level)| level).collect::<Vec<_>>())?
            .squared_distances(&target)?;
        let values = (images.size() / count) as f64;
        formula([&errors], move |[errors]| errors / values)
    }

    fn sample(&self, denoise: &Denoise, noise: &dyn Fn(usize) -> Result<Value>) -> Result<Value> {
        let estimate = |x: &Value, step: usize| {
            let (cos, sin, level) = angle(self.ratio(step));
            let clean = x.mix(&denoise(x, &vec![level; x.dims()[0]])?, &[(cos, -sin)])?;
            if self.clips || step + 1 == self.steps { clean.activate(Activation::Clip) } else { Ok(clean) }
        };
        let mut x = noise(0)?;
        let mut clean = estimate(&x, 0)?;
        let mut earlier: Option<(Value, f64)> = None;
        for step in 1..self.steps {
            let (from, to) = (self.ratio(step - 1), self.ratio(step));
            let ((_, old_sin, _), (cos, sin, _), length) = (angle(from), angle(to), (from / to).ln());
            // The estimate is carried on in a line, through the one before it, to the middle of the step.
            let midway = earlier.map_or(Ok(clean.clone()), |(before, last_length)| {
                let reach = (length / (2.0 * last_length)) as f32;
                clean.mix(&before, &[(1.0 + reach, -reach)])
            })?;
            let (kept, shrink) = ((-self.churn * length).exp() as f32, (-length).exp() as f32);
            x = x.mix(&midway, &[(kept * sin / old_sin, cos * (1.0 - kept * shrink))])?;
            if self.churn > 0.0 {
                x = x.mix(&noise(step)?, &[(1.0, sin * (1.0 - kept * kept).sqrt())])?;
            }
            earlier = Some((std::mem::replace(&mut clean, estimate(&x, step)?), length));
        }
        Ok(clean)
    }
}
