//! Fixed workloads for timing, through the very code that trains and samples.

use std::hint::black_box;
use std::time::Instant;

use clap::{Args, ValueEnum};
use ndarray::Array2;
use serde::Serialize;
use tfcl_core::check::within;
use tfcl_core::{Criterion, Error, Expert, Images, Pool, Result, Seed, Shape, Step};
use tfcl_criteria::{DiffusedJs, nearest};
use tfcl_experts::classify::Vit;
use tfcl_experts::diffusion::Network;
use tfcl_experts::{Diffusion, DiffusionSettings, Gan, GanSettings, Vae, VaeSettings};
use tfcl_metrics::{FeatureExtractor, Inception, frechet};
use tfcl_nn::{Activation, Backend, Builder, Conv, Fused, Mode, Optimiser, on_pool};

/// A workload. Every training step uses plain Adam.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// One critic update with its gradient penalty, then one generator update, of KIAM's GAN; batch 64.
    GanStep,
    /// One update of the papers' student; batch 64.
    VaeStep,
    /// One update of the Improved DDPM U-Net at base width 64; batch 16.
    UnetStep,
    /// One pass through it, as a sampler makes it; batch 16.
    UnetForward,
    /// One update of the default denoiser, without its guide; batch 32.
    CompactStep,
    /// One pass through it; batch 64.
    CompactForward,
    /// The FID features of 16 images.
    Inception,
    /// The features of 16 images of 224 pixels under ViT-Base.
    Vit,
    /// From two sets of 5,000 x 2,048 features to their Fréchet distance.
    Frechet,
    /// DEDM's score of a batch of 64 against 16 tiny memories.
    Js,
    /// Forward and backward through three 3 x 3 convolutions, from the images to width 64 and back; batch 32.
    ConvStep,
}

/// Changes to a workload's shape.
#[derive(Clone, Copy, Debug, Default, Args)]
pub struct Variant {
    /// The side of the images [default: 32].
    #[arg(long)]
    pub size: Option<usize>,
    /// Their channels [default: 3].
    #[arg(long)]
    pub channels: Option<usize>,
    /// Their number.
    #[arg(long)]
    pub batch: Option<usize>,
    /// The base width of a U-Net or of conv-step.
    #[arg(long)]
    pub width: Option<usize>,
}

/// How long a workload takes.
#[derive(Clone, Debug, Serialize)]
pub struct Timing {
    /// The workload.
    pub name: Workload,
    /// The median.
    pub seconds: f64,
    /// The learned numbers of its networks.
    pub parameters: usize,
}

/// A workload that is set up: its parameter count, and the work.
pub type Prepared = (usize, Box<dyn FnMut() -> Result<()> + Send>);

fn random_images(shape: Shape, count: usize, seed: Seed) -> Result<Images> {
    Images::new(shape, seed.uniforms(count * shape.values()).into_iter().map(|u| (u * 256.0) as u8).collect())
}

fn training(mut expert: impl Expert + 'static, images: Images) -> Prepared {
    let mut seeds = (0..).map(Seed::new);
    let parameters = expert.parameters();
    (
        parameters,
        Box::new(move || {
            expert.train(&Pool::of(&images), &Step::steady(1, seeds.next().unwrap_or(Seed::new(0)))).map(drop)
        }),
    )
}

impl Workload {
    /// Builds the networks and inputs.
    pub fn prepare(self, variant: Variant, backend: &Backend) -> Result<Prepared> {
        let (size, channels, seed) = (variant.size.unwrap_or(32), variant.channels.unwrap_or(3), Seed::new(0));
        let batch = variant.batch.unwrap_or(match self {
            Self::UnetStep | Self::UnetForward | Self::Inception | Self::Vit => 16,
            Self::CompactStep | Self::ConvStep => 32,
            _ => 64,
        });
        within("size", size, 8..=256)?;
        within("channels", channels, 1..=16)?;
        within("batch", batch, 1..=4096)?;
        variant.width.map(|width| within("width", width, 1..=512)).transpose()?;
        let shape = Shape { height: size, width: size, channels };
        let images = random_images(shape, batch, seed)?;
        let denoiser = |base: DiffusionSettings, width| {
            let settings = DiffusionSettings {
                batch,
                width: variant.width.unwrap_or(width),
                optimiser: Optimiser::adam(2e-4),
                ..base
            };
            Diffusion::new(&settings, shape, backend, seed)
        };
        let compact = DiffusionSettings { network: Network::Compact, guidance: 0.0, ..DiffusionSettings::default() };
        Ok(match self {
            Self::GanStep => {
                training(Gan::new(&GanSettings { batch, ..GanSettings::paper() }, shape, backend, seed)?, images)
            }
            Self::VaeStep => {
                training(Vae::new(&VaeSettings { batch, ..VaeSettings::paper() }, shape, backend, seed)?, images)
            }
            Self::UnetStep => training(denoiser(DiffusionSettings::paper(), 64)?, images),
            Self::CompactStep => training(denoiser(compact, 48)?, images),
            Self::UnetForward => denoising(denoiser(DiffusionSettings::paper(), 64)?, &images, backend)?,
            Self::CompactForward => denoising(denoiser(compact, 48)?, &images, backend)?,
            Self::Inception => {
                let network = Inception::untrained(backend)?;
                (network.parameters(), Box::new(move || network.features(&images).map(drop)))
            }
            Self::Vit => {
                let network = Vit::untrained(backend)?;
                let images = random_images(network.shape(), batch, seed)?;
                (network.parameters(), Box::new(move || network.features(&images).map(drop)))
            }
            Self::Frechet => {
                let (a, b) = (features(seed.at(0), backend)?, features(seed.at(1), backend)?);
                (0, Box::new(move || frechet(a.view(), b.view()).map(|distance| _ = black_box(distance))))
            }
            Self::Js => {
                let describe = |index| DiffusedJs.describe(&random_images(shape, batch, seed.at(index))?, None);
                let (subject, memories) = (describe(16)?, (0..16).map(describe).collect::<Result<Vec<_>>>()?);
                let score = move || {
                    nearest(&DiffusedJs, subject.view(), &memories.iter().map(|set| set.view()).collect::<Vec<_>>())
                };
                (0, Box::new(move || score().map(|score| _ = black_box(score))))
            }
            Self::ConvStep => convolutions(variant.width.unwrap_or(64), &images, backend)?,
        })
    }

    /// The median of at least three runs and three seconds, after one run to warm up.
    pub fn time(self, variant: Variant, backend: &Backend) -> Result<Timing> {
        let (parameters, mut work) = self.prepare(variant, backend)?;
        let mut work = || work().and_then(|()| backend.synchronize());
        let mut times: Vec<f64> = Vec::new();
        on_pool(|| {
            work()?;
            while times.len() < 3 || (times.iter().sum::<f64>() < 3.0 && times.len() < 200) {
                let start = Instant::now();
                work()?;
                times.push(start.elapsed().as_secs_f64());
            }
            Ok::<_, Error>(())
        })?;
        times.sort_by(f64::total_cmp);
        Ok(Timing { name: self, seconds: (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2.0, parameters })
    }
}

fn denoising(expert: Diffusion, images: &Images, backend: &Backend) -> Result<Prepared> {
    let (x, levels, parameters) = (backend.images(images)?, Seed::new(1).uniforms(images.len()), expert.parameters());
    let denoise = expert.denoiser();
    Ok((parameters, Box::new(move || denoise(&x, &levels).map(drop))))
}

/// Correlated, non-negative features, as a network's are.
fn features(seed: Seed, backend: &Backend) -> Result<Array2<f32>> {
    let (noise, mixing) = (backend.noise(&[5000, 2048], seed)?, backend.noise(&[2048, 2048], seed.derive("mixing"))?);
    let mixed = noise.linear(&mixing, Fused::default())?.activate(Activation::Leaky(0.0))?;
    Ok(Array2::from_shape_vec((5000, 2048), mixed.to_vec()?).map_err(Error::input)? / 45.0)
}

fn convolutions(width: usize, images: &Images, backend: &Backend) -> Result<Prepared> {
    let (mut builder, x) = (Builder::new(backend, Seed::new(0)), backend.images(images)?);
    let channels = [images.shape().channels, width, width, images.shape().channels];
    let layers =
        (0..3).map(|i| Ok(Conv::same(&mut builder, &i.to_string(), [channels[i], channels[i + 1]], 3)?.leaky(0.2)));
    let (layers, weights) = (layers.collect::<Result<Vec<_>>>()?, builder.finish());
    let parameters = weights.count();
    let step = move || {
        let bound = weights.bind(Mode::Learn);
        let y = layers.iter().try_fold(x.clone(), |h, layer| layer.forward(&bound, &h))?;
        y.squared_distances(&x)?.mean()?.backward().map(drop)
    };
    Ok((parameters, Box::new(step)))
}
