//! The settings of a diffusion expert.

use serde::{Deserialize, Serialize};
use tfcl_core::check::within;
use tfcl_core::{Error, Result};
use tfcl_nn::Optimiser;

/// Which denoiser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Network {
    /// [`CompactUNet`](crate::nets::CompactUNet).
    Compact,
    /// [`ImprovedUNet`](crate::nets::ImprovedUNet).
    Improved,
}

/// How noise is added, what the network predicts, and how samples are drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProcessKind {
    /// [`Velocity`](super::Velocity).
    Velocity,
    /// [`Ddpm`](super::Ddpm) with the linear schedule.
    DdpmLinear,
    /// [`Ddpm`](super::Ddpm) with the cosine schedule.
    DdpmCosine,
}

/// The settings of a [`Diffusion`](super::Diffusion).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DiffusionSettings {
    /// Images per update. Large images are taken a few at a time, which bounds memory and changes nothing else.
    pub batch: usize,
    /// The denoiser.
    pub network: Network,
    /// Its channels at the outermost level.
    pub width: usize,
    /// The diffusion process.
    pub process: ProcessKind,
    /// Passes through the network per sample.
    pub sampler_steps: usize,
    /// For the velocity process: how much fresh noise each sampler step mixes in. At 0 the sampler is an ODE solver.
    pub sampler_noise: f64,
    /// For the velocity process: whether each sampler step clips its estimate of the image, and not only the last.
    /// Clipping removes the errors on one side of black and white alone, so a plain background drifts away from them.
    pub sampler_clips: bool,
    /// For the velocity process: the mean and the standard deviation of ln(noise / signal) in training.
    pub noise_levels: [f64; 2],
    /// For the compact network with the velocity process. Above 0 a second head learns to predict from the first block
    /// alone, and the sampler moves this far away from that weak prediction, past the whole network's. The two err
    /// alike, so this cancels much of the error (Karras et al. 2024, "autoguidance"), at no second pass.
    pub guidance: f64,
    /// The share of `guidance` that applies while there is more noise than signal. Those steps choose what an image
    /// shows, so guiding them costs variety (Kynkäänniemi et al. 2024).
    pub coarse_guidance: f64,
    /// Whether a new expert starts from the weights of the one before.
    pub warm_start: bool,
    /// How the denoiser is updated.
    pub optimiser: Optimiser,
}

impl Default for DiffusionSettings {
    fn default() -> Self {
        Self {
            batch: 32,
            network: Network::Compact,
            width: 48,
            process: ProcessKind::Velocity,
            sampler_steps: 24,
            sampler_noise: 1.0,
            sampler_clips: false,
            noise_levels: [-0.2, 1.3],
            guidance: 0.55,
            coarse_guidance: 0.35,
            warm_start: true,
            optimiser: Optimiser { rate: 2e-3, betas: [0.9, 0.99], muon_rate: 3e-3, warmup: 20, averaging: 0.1 },
        }
    }
}

impl DiffusionSettings {
    /// Improved DDPM, as both papers use it.
    pub fn paper() -> Self {
        Self {
            batch: 64,
            network: Network::Improved,
            width: 128,
            process: ProcessKind::DdpmLinear,
            sampler_steps: super::ddpm::TIME_STEPS,
            guidance: 0.0,
            warm_start: false,
            optimiser: Optimiser::adam(1e-4),
            ..Self::default()
        }
    }

    /// Whether the denoiser has the second head.
    pub fn is_guided(&self) -> bool {
        self.guidance > 0.0 && self.network == Network::Compact && self.process == ProcessKind::Velocity
    }

    /// Refuses values out of range, naming them under `key`.
    pub fn validate(&self, key: &str) -> Result<()> {
        within(&format!("{key}.batch"), self.batch, 1..=4096)?;
        within(&format!("{key}.width"), self.width, 4..=512)?;
        if self.network == Network::Improved && !self.width.is_multiple_of(4) {
            return Err(Error::setting(format!("{key}.width"), format!("{} does not divide into 4 heads", self.width)));
        }
        within(&format!("{key}.sampler_steps"), self.sampler_steps, 2..=super::ddpm::TIME_STEPS)?;
        within(&format!("{key}.sampler_noise"), self.sampler_noise, 0.0..=2.0)?;
        within(&format!("{key}.noise_levels (the mean)"), self.noise_levels[0], -5.0..=5.0)?;
        within(&format!("{key}.noise_levels (the deviation)"), self.noise_levels[1], 0.1..=5.0)?;
        within(&format!("{key}.guidance"), self.guidance, 0.0..=5.0)?;
        within(&format!("{key}.coarse_guidance"), self.coarse_guidance, 0.0..=1.0)?;
        self.optimiser.validate(&format!("{key}.optimiser"))
    }
}
