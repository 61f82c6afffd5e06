//! The papers' process: Improved DDPM (Nichol and Dhariwal 2021), with learned variances and ancestral sampling.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, LN_2};

use rand::RngExt;
use tfcl_core::{Result, Seed};
use tfcl_nn::candle::{self, Tensor};
use tfcl_nn::{Activation, Value, formula};

use super::{Denoise, Process};

/// T, the length of the forward process.
pub const TIME_STEPS: usize = 1000;
/// λ of DEDM Eq. 1: the weight of the whole variational bound.
const BOUND_WEIGHT: f64 = 0.001;

/// The signal's share of the variance, ᾱ, after each step of a chain, from which all else follows.
#[derive(Clone, Debug)]
struct Chain(Vec<f64>);

/// One step of a [`Chain`].
#[derive(Clone, Copy, Debug)]
struct Link {
    /// √ᾱ and √(1 - ᾱ): the weights of the image and of the noise.
    forward: (f64, f64),
    /// DEDM Eq. 3: the weights of the clean and of the noisy image in the posterior's mean.
    posterior: (f64, f64),
    /// ln β̃ and ln β, between which the learned log variance lies.
    log_variances: (f64, f64),
}

impl Chain {
    fn of(betas: impl Iterator<Item = f64>) -> Self {
        Self(betas.scan(1.0, |product, beta| Some(*product * (1.0 - beta)).inspect(|next| *product = *next)).collect())
    }

    fn link(&self, t: usize) -> Link {
        let (now, before) = (self.0[t], if t == 0 { 1.0 } else { self.0[t - 1] });
        let beta = 1.0 - now / before;
        // β̃ is 0 at the first step, which borrows the second's.
        let smallest = if t == 0 { self.link(1).log_variances.0 } else { (beta * (1.0 - before) / (1.0 - now)).ln() };
        Link {
            forward: (now.sqrt(), (1.0 - now).sqrt()),
            posterior: (before.sqrt() * beta / (1.0 - now), (1.0 - beta).sqrt() * (1.0 - before) / (1.0 - now)),
            log_variances: (smallest, beta.ln()),
        }
    }
}

impl Link {
    /// The weights of the noisy image and of its noise in the clean image.
    fn unmix(&self) -> (f32, f32) {
        (self.forward.0.recip() as f32, (-self.forward.1 / self.forward.0) as f32)
    }
}

/// The two parts of DEDM Eq. 1, for each image.
#[derive(Debug)]
pub struct HybridTerms {
    /// The mean squared error of the predicted noise (KIAM Eq. 20).
    pub simple: Value,
    /// This step's term of the variational bound (DEDM Eq. 2), in bits per value. It trains the variance alone.
    pub bound: Value,
}

/// A chain of 1,000 steps. The network predicts the noise and, in as many channels again, the variance.
#[derive(Clone, Debug)]
pub struct Ddpm {
    chain: Chain,
    sampler_steps: usize,
}

impl Ddpm {
    /// β rises in a line from 0.0001 to 0.02. Sampling visits `sampler_steps` evenly spaced steps.
    pub fn linear(sampler_steps: usize) -> Self {
        Self::new((0..TIME_STEPS).map(|t| 1e-4 + (0.02 - 1e-4) * t as f64 / (TIME_STEPS - 1) as f64), sampler_steps)
    }

    /// ᾱ falls as a squared cosine.
    pub fn cosine(sampler_steps: usize) -> Self {
        let signal = |t: usize| ((t as f64 / TIME_STEPS as f64 + 0.008) / 1.008 * FRAC_PI_2).cos().powi(2);
        Self::new((0..TIME_STEPS).map(|t| (1.0 - signal(t + 1) / signal(t)).min(0.999)), sampler_steps)
    }

    fn new(betas: impl Iterator<Item = f64>, sampler_steps: usize) -> Self {
        Self { chain: Chain::of(betas), sampler_steps: sampler_steps.clamp(2, TIME_STEPS) }
    }

    /// The loss terms of `images`, each taken to its own step in `times` (below 1,000) with `noise`.
    pub fn terms(&self, denoise: &Denoise, images: &Value, noise: &Value, times: &[usize]) -> Result<HybridTerms> {
        times.iter().try_for_each(|&t| tfcl_core::check::within("time step", t, 0..=TIME_STEPS - 1))?;
        let links: Vec<_> = times.iter().map(|&t| self.chain.link(t)).collect();
        let each = |pair: fn(&Link) -> (f32, f32)| links.iter().map(pair).collect::<Vec<_>>();
        let noisy = images.mix(noise, &each(|link| narrow(link.forward)))?;
        let (predicted, variance) = split(&denoise(&noisy, &times.iter().map(|&t| level(t)).collect::<Vec<_>>())?)?;
        let values = (images.size() / times.len()) as f64;
        let simple = formula([&predicted.squared_distances(noise)?], move |[errors]| errors / values)?;

        // The true posterior's mean less the model's, which at the first step is the image less the model's mean.
        let gap = predicted.detach().mix(
            noise,
            &each(|link| {
                let weight = (link.posterior.0 * link.forward.1 / link.forward.0) as f32;
                (weight, -weight)
            }),
        )?;
        let times = times.to_vec();
        let bound = formula([&variance, &gap, images], move |[variance, gap, images]| {
            let term = |(i, (link, &t)): (usize, (&Link, &usize))| {
                let (gap, log_variance) = (gap.get(i)?, learned_log_variance(&variance.get(i)?, link)?);
                let nats = if t == 0 {
                    surprise(&images.get(i)?, &gap, &log_variance)
                } else {
                    divergence(&gap, link.log_variances.0, &log_variance)
                };
                nats?.mean_all()? / LN_2
            };
            Tensor::stack(&links.iter().zip(&times).enumerate().map(term).collect::<candle::Result<Vec<_>>>()?, 0)
        })?;
        Ok(HybridTerms { simple, bound })
    }
}

impl Process for Ddpm {
    fn outputs(&self) -> usize {
        2
    }

    /// DEDM Eq. 1. The bound is a sum over T steps, which one step estimates.
    fn losses(&self, denoise: &Denoise, images: &Value, noise: &Value, seed: Seed) -> Result<Value> {
        let mut rng = seed.rng();
        let times: Vec<_> = (0..images.dims()[0]).map(|_| rng.random_range(0..TIME_STEPS)).collect();
        let HybridTerms { simple, bound } = self.terms(denoise, images, noise, &times)?;
        simple.mix(&bound, &[(1.0, (BOUND_WEIGHT * TIME_STEPS as f64) as f32)])
    }

    /// DEDM Eq. 5, with the learned variance, and the clean image clipped at each step.
    fn sample(&self, denoise: &Denoise, noise: &dyn Fn(usize) -> Result<Value>) -> Result<Value> {
        let times: Vec<_> = (0..self.sampler_steps).map(|i| i * (TIME_STEPS - 1) / (self.sampler_steps - 1)).collect();
        let chain = Chain(times.iter().map(|&t| self.chain.0[t]).collect());
        let mut x = noise(0)?;
        for (i, &t) in times.iter().enumerate().rev() {
            let (link, (predicted, variance)) = (chain.link(i), split(&denoise(&x, &vec![level(t); x.dims()[0]])?)?);
            x = x.mix(&predicted, &[link.unmix()])?.activate(Activation::Clip)?.mix(&x, &[narrow(link.posterior)])?;
            if i > 0 {
                x = formula([&x, &variance, &noise(i)?], move |[mean, variance, noise]| {
                    mean + ((learned_log_variance(variance, &link)? * 0.5)?.exp()? * noise)?
                })?;
            }
        }
        Ok(x)
    }
}

fn level(t: usize) -> f32 {
    t as f32 / TIME_STEPS as f32
}

fn narrow((a, b): (f64, f64)) -> (f32, f32) {
    (a as f32, b as f32)
}

/// The predicted noise and the variance's channels.
fn split(output: &Value) -> Result<(Value, Value)> {
    let channels = output.shape::<4>("a denoiser's output")?[3] / 2;
    Ok((output.narrow(3, 0, channels)?, output.narrow(3, channels, channels)?))
}

/// An output of -1 stands for ln β̃, and one of 1 for ln β.
fn learned_log_variance(output: &Tensor, link: &Link) -> candle::Result<Tensor> {
    let (low, high) = link.log_variances;
    output.affine((high - low) / 2.0, (high + low) / 2.0)
}

/// DEDM Eq. 2: KL(true posterior ‖ model) between normals whose means are `gap` apart.
fn divergence(gap: &Tensor, true_log_variance: f64, log_variance: &Tensor) -> candle::Result<Tensor> {
    let spread = ((gap.sqr()? + true_log_variance.exp())? * log_variance.neg()?.exp()?)?;
    (spread + log_variance)?.affine(0.5, -0.5 * (true_log_variance + 1.0))
}

/// -ln p(image) under a normal that is cut into the 256 levels of a byte, the outer two reaching to infinity.
fn surprise(image: &Tensor, gap: &Tensor, log_variance: &Tensor) -> candle::Result<Tensor> {
    let below = |offset: f64| {
        let z = ((gap + offset)? * (log_variance * -0.5)?.exp()?)?;
        // The published code's approximation of the normal distribution function.
        ((&z + ((z.sqr()? * &z)? * 0.044_715)?)? * FRAC_2_PI.sqrt())?.tanh()?.affine(0.5, 0.5)
    };
    let upper = image.gt(0.999)?.where_cond(&image.ones_like()?, &below(1.0 / 255.0)?)?;
    let lower = image.lt(-0.999)?.where_cond(&image.zeros_like()?, &below(-1.0 / 255.0)?)?;
    (upper - lower)?.maximum(1e-12)?.log()?.neg()
}
