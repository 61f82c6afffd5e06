//! The named methods.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// A choice of parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// KIAM with WGAN-GP experts.
    KiamGan,
    /// KIAM with VAE experts.
    KiamVae,
    /// KIAM with diffusion experts.
    KiamDdpm,
    /// DEDM: diffusion experts, and a student that learns from tiny memories and is distilled at the end.
    Dedm,
    /// A classifier: fixed features under a ridge head or, in the paper preset, KIAM's networks and VAEs.
    Classifier,
    /// KIAM's classifier on a pretrained ViT. It is told where each task ends.
    KiamVit,
    /// Baseline: one diffusion model that trains on each incoming batch alone.
    Finetune,
    /// Baseline: one VAE that trains on a uniform sample of the stream so far.
    ReservoirVae,
    /// Baseline: one diffusion model that does so.
    ReservoirDdpm,
    /// Baseline: one GAN that replays its own samples.
    Lts,
    /// Baseline: one VAE that replays its own samples.
    Lgm,
    /// Baseline: VAE experts in a Dirichlet process mixture.
    CnDpm,
    /// Baseline: GAN experts under KIAM's fixed threshold.
    CgkdGan,
    /// Baseline: VAE experts under that threshold.
    CgkdVae,
    /// Baseline: Wasserstein autoencoders under that threshold.
    CgkdWae,
    /// Not continual: one diffusion model on the shuffled stream.
    Shuffled,
    /// Baseline: one classifier network that trains on each incoming batch alone.
    ClassifierFinetune,
    /// Baseline: one classifier network that trains on a uniform sample of the stream so far.
    ClassifierReservoir,
    /// Baseline: classifier networks and VAEs in a Dirichlet process mixture.
    ClassifierCnDpm,
    /// Baseline: a ridge head on a random projection of a pretrained ViT's features.
    Ranpac,
}

impl Method {
    /// The method whose networks and schedule a baseline shares. Any other method is its own.
    pub fn parent(self) -> Self {
        match self {
            Self::Lts | Self::CgkdGan => Self::KiamGan,
            Self::ReservoirVae | Self::Lgm | Self::CnDpm | Self::CgkdVae | Self::CgkdWae => Self::KiamVae,
            Self::Finetune | Self::ReservoirDdpm | Self::Shuffled => Self::Dedm,
            Self::ClassifierFinetune | Self::ClassifierReservoir | Self::ClassifierCnDpm => Self::Classifier,
            _ => self,
        }
    }
}

impl std::fmt::Display for Method {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}
