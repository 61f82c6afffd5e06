//! The settings of a VAE.

use serde::{Deserialize, Serialize};
use tfcl_core::check::within;
use tfcl_core::{Result, Shape};
use tfcl_nn::Optimiser;

use crate::nets::{DecoderSettings, EncoderSettings};

/// With fewer latents than this to a cell, each has to describe the whole image.
const LEAST_PER_CELL: usize = 8;

/// What a VAE adds to the squared error of its reconstruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Objective {
    /// `kl_weight` times the posterior's KL divergence from the prior (KIAM Eq. 6 and 15).
    Elbo,
    /// `mmd_weight` times the batch's maximum mean discrepancy from the prior (Tolstikhin et al. 2018).
    Wasserstein,
    /// `gamma` times the distance of the KL divergence from a rising `capacity` (KIAM Eq. 11 and 12).
    Disentangle,
}

/// The settings of a [`Vae`](super::Vae).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VaeSettings {
    /// Images per update.
    pub batch: usize,
    /// The length of the latent vector.
    pub latents: usize,
    /// Whether each latent describes one cell of the networks' coarsest grid, which learns to reconstruct far sooner
    /// and from fewer images. It holds only with at least 8 latents a cell, one grid in both networks, and no
    /// disentangling.
    pub local_latents: bool,
    /// The regulariser.
    pub objective: Objective,
    /// See [`Objective::Elbo`]. The squared error is summed over an image in [-1, 1].
    pub kl_weight: f64,
    /// See [`Objective::Wasserstein`].
    pub mmd_weight: f64,
    /// See [`Objective::Disentangle`].
    pub gamma: f64,
    /// The first and the last capacity, in nats.
    pub capacity: [f64; 2],
    /// The updates over which the capacity rises.
    pub capacity_updates: u64,
    /// Whether samples come from a mixture fitted to the latents of the last updates, not from the standard normal.
    pub fitted_prior: bool,
    /// Whether all experts share one encoder, as in KIAM. With its own, an expert can take up a returning domain
    /// where it left off.
    pub shared_encoder: bool,
    /// Whether a new expert starts from the weights of the one before.
    pub warm_start: bool,
    /// The encoder's size.
    pub encoder: EncoderSettings,
    /// The decoder's size.
    pub decoder: DecoderSettings,
    /// How both are updated.
    pub optimiser: Optimiser,
}

impl Default for VaeSettings {
    /// An expert: few latents and the full KL weight, which keep its latent space smooth.
    fn default() -> Self {
        Self {
            batch: 32,
            latents: 32,
            fitted_prior: true,
            shared_encoder: false,
            warm_start: true,
            encoder: EncoderSettings { widths: vec![16, 32, 64], kernel: 4, hidden: 0 },
            decoder: DecoderSettings::default(),
            optimiser: Optimiser { betas: [0.9, 0.99], warmup: 30, averaging: 0.05, ..Optimiser::adam(2e-3) },
            ..Self::paper()
        }
    }
}

impl VaeSettings {
    /// KIAM's VAE expert.
    pub fn paper() -> Self {
        Self {
            batch: 64,
            latents: 200,
            local_latents: false,
            objective: Objective::Elbo,
            kl_weight: 1.0,
            mmd_weight: 1000.0,
            gamma: 4.0,
            capacity: [0.5, 25.0],
            capacity_updates: 1000,
            fitted_prior: false,
            shared_encoder: true,
            warm_start: false,
            encoder: EncoderSettings::paper(),
            decoder: DecoderSettings::paper(),
            optimiser: Optimiser::adam(2e-4),
        }
    }

    /// The default student: many latents and a small KL weight, so that it reconstructs well.
    pub fn student() -> Self {
        let expert = Self::default();
        Self {
            latents: 192,
            local_latents: true,
            optimiser: Optimiser { muon_rate: 3e-3, ..expert.optimiser },
            kl_weight: 0.02,
            encoder: EncoderSettings { widths: vec![32, 64, 64], ..expert.encoder },
            decoder: DecoderSettings { widths: vec![64, 64, 32], headroom: 0.15, ..expert.decoder },
            ..expert
        }
    }

    /// The student of both papers, with the KL weight of the authors' code.
    pub fn paper_student() -> Self {
        Self { kl_weight: 0.01, shared_encoder: false, ..Self::paper() }
    }

    /// Returns the number of cells that share the latents of `shape` images, or `None` if the latents are not local.
    pub fn count_local_cells(&self, shape: Shape) -> Option<usize> {
        let unit = self.encoder.unit(shape);
        let cells = shape.height.div_ceil(unit) * shape.width.div_ceil(unit);
        let is_local = self.local_latents
            && self.objective != Objective::Disentangle
            && unit == self.decoder.unit(shape)
            && self.latents >= LEAST_PER_CELL * cells;
        is_local.then_some(cells)
    }

    /// Refuses values out of range, naming them under `key`.
    pub fn validate(&self, key: &str) -> Result<()> {
        let smallest = if self.objective == Objective::Wasserstein { 2 } else { 1 };
        within(&format!("{key}.batch"), self.batch, smallest..=4096)?;
        within(&format!("{key}.latents"), self.latents, 1..=4096)?;
        let weights = [("kl_weight", self.kl_weight), ("mmd_weight", self.mmd_weight), ("gamma", self.gamma)];
        for (name, value) in weights.into_iter().chain(self.capacity.map(|capacity| ("capacity", capacity))) {
            within(&format!("{key}.{name}"), value, 0.0..=1e6)?;
        }
        self.encoder.validate(&format!("{key}.encoder"))?;
        self.decoder.validate(&format!("{key}.decoder"))?;
        self.optimiser.validate(&format!("{key}.optimiser"))
    }
}
