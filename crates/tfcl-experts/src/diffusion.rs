//! The diffusion expert: a denoiser, and a process that knows nothing of the network's insides.

mod ddpm;
mod settings;
mod velocity;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub use ddpm::{Ddpm, HybridTerms};
pub use settings::{DiffusionSettings, Network, ProcessKind};
use tfcl_core::cancellation::check_cancelled;
use tfcl_core::{Expert, Images, Losses, Pool, Result, Seed, Shape, State, Step};
use tfcl_nn::{Backend, Bound, Gradients, Mode, Trainer, Value, formula};
pub use velocity::Velocity;

use crate::canvas::Canvas;
use crate::nets::{CompactUNet, ImprovedUNet};
use crate::network;

/// The weight of the guide's loss beside the whole network's.
const GUIDE_WEIGHT: f32 = 0.15;
/// The level at which the velocity process has as much noise as signal.
const EVEN_LEVEL: f32 = 0.5;

/// A network's prediction for noisy images, each at its own level from 0 (clean) to 1 (pure noise).
pub type Denoise<'a> = dyn Fn(&Value, &[f32]) -> Result<Value> + Sync + 'a;

/// A way to add noise and to take it away again.
pub trait Process: Send + Sync + std::fmt::Debug {
    /// How many numbers the network predicts for each number of an image.
    fn outputs(&self) -> usize;

    /// The loss of each of the `images`, given normal `noise` of their shape.
    fn losses(&self, denoise: &Denoise, images: &Value, noise: &Value, seed: Seed) -> Result<Value>;

    /// Draws a batch. `noise(i)` is the i-th independent draw of normal noise of its shape.
    fn sample(&self, denoise: &Denoise, noise: &dyn Fn(usize) -> Result<Value>) -> Result<Value>;
}

#[derive(Clone, Debug)]
enum Denoiser {
    Compact(Arc<CompactUNet>),
    Improved(Arc<ImprovedUNet>),
}

impl Denoiser {
    fn predictions(&self, weights: &Bound, images: &Value, levels: &[f32]) -> Result<(Value, Option<Value>)> {
        match self {
            Self::Compact(network) => network.predictions(weights, images, levels),
            Self::Improved(network) => Ok((network.forward(weights, images, levels)?, None)),
        }
    }
}

/// A denoising diffusion model.
#[derive(Debug)]
pub struct Diffusion {
    settings: DiffusionSettings,
    canvas: Canvas,
    process: Box<dyn Process>,
    denoiser: Denoiser,
    weights: Trainer,
    trained: bool,
}

impl Diffusion {
    /// An untrained expert for `shape` images.
    pub fn new(settings: &DiffusionSettings, shape: Shape, backend: &Backend, seed: Seed) -> Result<Self> {
        settings.validate("diffusion")?;
        let &DiffusionSettings {
            network,
            width,
            sampler_steps,
            sampler_noise: churn,
            sampler_clips: clips,
            noise_levels,
            ..
        } = settings;
        let process: Box<dyn Process> = match settings.process {
            ProcessKind::Velocity => Box::new(Velocity { steps: sampler_steps, churn, clips, noise_levels }),
            ProcessKind::DdpmLinear => Box::new(Ddpm::linear(sampler_steps)),
            ProcessKind::DdpmCosine => Box::new(Ddpm::cosine(sampler_steps)),
        };
        let unit = if network == Network::Compact { CompactUNet::unit(shape) } else { ImprovedUNet::unit(shape) };
        let (canvas, outputs) = (Canvas::new(backend, shape, unit)?, shape.channels * process.outputs());
        let (denoiser, weights) = network::build(backend, seed, settings.optimiser, |builder| {
            Ok(match network {
                Network::Compact => {
                    let new = if settings.is_guided() { CompactUNet::guided } else { CompactUNet::new };
                    Denoiser::Compact(new(builder, width, canvas.padded, outputs)?.into())
                }
                Network::Improved => {
                    Denoiser::Improved(ImprovedUNet::new(builder, width, canvas.padded, outputs)?.into())
                }
            })
        })?;
        Ok(Self { settings: settings.clone(), canvas, process, denoiser, weights, trained: false })
    }

    /// The network with its averaged weights, as the sampler calls it.
    pub fn denoiser(&self) -> impl Fn(&Value, &[f32]) -> Result<Value> + Send + Sync + use<> {
        let (denoiser, weights) = (self.denoiser.clone(), self.weights.averaged().bind(Mode::Infer));
        let [fine, coarse] = [1.0, self.settings.coarse_guidance].map(|share| (share * self.settings.guidance) as f32);
        let guided = move |&level: &f32| if level > EVEN_LEVEL { (1.0 + coarse, -coarse) } else { (1.0 + fine, -fine) };
        move |images, levels| match denoiser.predictions(&weights, images, levels)? {
            (whole, Some(weak)) => whole.mix(&weak, &levels.iter().map(guided).collect::<Vec<_>>()),
            (whole, None) => Ok(whole),
        }
    }

    /// Each image's loss, with that of the guide's prediction.
    fn losses(&self, weights: &Bound, images: &Value, noise: &Value, seed: Seed) -> Result<Value> {
        let weak = OnceLock::new();
        let denoise = |images: &Value, levels: &[f32]| {
            let (whole, guide) = self.denoiser.predictions(weights, images, levels)?;
            weak.get_or_init(|| guide);
            Ok(whole)
        };
        let losses = self.process.losses(&denoise, images, noise, seed)?;
        let Some(Some(weak)) = weak.get() else { return Ok(losses) };
        // The same seed gives the same noisy images, for which the guide has already predicted.
        losses.mix(&self.process.losses(&|_, _| Ok(weak.clone()), images, noise, seed)?, &[(1.0, GUIDE_WEIGHT)])
    }

    /// Draws the samples with `indices`, which must start at a multiple of the canvas's pass.
    fn sample_range(&self, indices: Range<usize>, seed: Seed) -> Result<Images> {
        let network = self.denoiser();
        let denoise = |images: &Value, levels: &[f32]| {
            check_cancelled()?;
            network(&self.canvas.project(images)?, levels)
        };
        self.canvas.draw(indices.len(), |offset, count| {
            let seed = seed.at((indices.start + offset) as u64);
            self.process.sample(&denoise, &|i| self.canvas.noise(count, seed.at(i as u64)))
        })
    }

    fn update(&mut self, pool: &Pool, Step { seed, rate }: Step) -> Result<[Value; 1]> {
        let (batch, weights) = (self.settings.batch, self.weights.weights().bind(Mode::Learn));
        let (mut gradients, mut total) = (Gradients::default(), self.canvas.backend.full(&[], 0.0)?);
        for first in (0..batch).step_by(self.canvas.pass()) {
            let (count, seed) = (self.canvas.pass().min(batch - first), seed.at(first as u64));
            let images = self.canvas.batch(pool, count, seed)?;
            let noise = self.canvas.noise(count, seed.derive("noise"))?;
            let losses = self.losses(&weights, &images, &noise, seed.derive("level"))?;
            let loss = formula([&losses], move |[losses]| losses.sum_all()? / batch as f64)?;
            total = total.add(&loss.detach())?;
            gradients.accumulate(loss.backward()?)?;
        }
        self.weights.step(weights, &gradients, rate)?;
        Ok([total])
    }
}

impl Expert for Diffusion {
    fn train(&mut self, pool: &Pool, steps: &[Step]) -> Result<Losses> {
        self.trained = true;
        network::run(["denoising"], steps, |step| self.update(pool, step))
    }

    fn sample(&self, count: usize, seed: Seed) -> Result<Images> {
        self.sample_range(0..count, seed)
    }

    fn sample_from(&self, first: usize, count: usize, seed: Seed) -> Result<Images> {
        self.sample_range(first..count.min(first + self.canvas.pass()), seed)
    }

    fn parameters(&self) -> usize {
        self.weights.weights().count()
    }

    fn save(&self) -> Result<State> {
        self.canvas.save()?.with_child("denoiser", self.weights.save()?).with_value("trained", &self.trained)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.trained = state.value("trained")?;
        self.canvas.load(state)?;
        self.weights.load(&state.child("denoiser"))
    }

    fn take_over(&mut self, outgoing: &State) -> Result<()> {
        if self.settings.warm_start && !self.trained {
            network::start_from(&mut self.weights, &outgoing.child("denoiser"))?;
        }
        Ok(())
    }

    fn freeze(&mut self) -> Result<()> {
        self.weights.freeze();
        Ok(())
    }
}
