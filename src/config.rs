//! The settings of a named method: a preset, plus overrides.

mod assemble;
mod baselines;
mod classifiers;
mod method;
mod overrides;
mod presets;
mod trigger;
mod unused;

use clap::ValueEnum;
pub use classifiers::ClassifierSettings;
pub use method::Method;
pub use overrides::{Overrides, read_toml};
use serde::{Deserialize, Serialize};
use tfcl_core::check::within;
use tfcl_core::{Error, Result, Schedule, Shape};
use tfcl_criteria::CriterionSettings;
use tfcl_distill::{Distil, PruneSettings};
use tfcl_experts::{DiffusionSettings, GanSettings, VaeSettings};
pub use trigger::TriggerKind;
pub use unused::{Purpose, UnusedSetting};

/// A method's starting settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// Ours: no threshold, and sized for a CPU.
    #[default]
    Default,
    /// The default, shrunk to about a minute on a few thousand images.
    Quick,
    /// The published algorithm, networks and fixed threshold. It needs far more compute than a CPU has.
    Paper,
}

/// A distance between two sets of images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Distance {
    /// Ours: the shift of the whitened mean of the built-in features.
    Shift,
    /// The Fréchet distance on the built-in features.
    Frechet,
    /// The Fréchet distance on Inception's features (KIAM Eq. 3 and 21).
    Fid,
    /// The divergence after forward diffusion (DEDM Eq. 8 and 9).
    Js,
    /// The difference in the student's ELBO (KIAM Eq. 44).
    Elbo,
    /// The distance between the student's paired latents (KIAM Eq. 7).
    Latents,
}

/// What makes the mixture expand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Expansion {
    /// The `criterion`, under `trigger`.
    #[default]
    Criterion,
    /// Nothing: one expert learns the whole stream.
    Never,
    /// A memory full of images that no expert explains, as in CN-DPM. `trigger.threshold` is its ln α.
    Dirichlet,
}

/// Which images the short-term memory keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Keep {
    /// The newest.
    Fifo,
    /// A uniform sample.
    Reservoir,
    /// Half of each.
    Mixed,
}

/// The short-term memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MemorySettings {
    /// Which images it keeps.
    pub kind: Keep,
    /// How many.
    pub capacity: usize,
}

/// What a [`Run`](crate::Run) does beside training. None of it changes what is learned.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunSettings {
    /// The time from one checkpoint to the next.
    pub checkpoint_seconds: f64,
    /// Images per domain and per expert behind the forgetting matrices. At 0 there are none, and no pictures.
    pub probe: usize,
    /// Whether the report, TensorBoard and `samples/` may show images from your own files, or copies of them.
    pub show_private_images: bool,
}

/// Every setting of a method. A generative one has exactly one of `gan`, `vae` and `diffusion`. One with a `classifier`
/// has no student and no pruner, and does not read their settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The method that these settings started from.
    pub method: Method,
    /// The side of the images, in pixels.
    pub size: usize,
    /// A factor on every count of updates, and so on the training time.
    pub budget: f64,
    /// Whether a [`Run`](crate::Run) mixes each stream before it is learned.
    pub shuffle: bool,
    /// What makes the mixture expand.
    pub expansion: Expansion,
    /// What the trigger measures.
    pub criterion: Distance,
    /// What the pruner measures.
    pub pruning_criterion: Distance,
    /// When the mixture expands.
    pub trigger: CriterionSettings,
    /// When and how it shrinks.
    pub pruning: PruneSettings,
    /// The short-term memory.
    pub memory: MemorySettings,
    /// How much is trained, and when.
    pub schedule: Schedule,
    /// The experts, if they are GANs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gan: Option<GanSettings>,
    /// The experts, if they are VAEs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vae: Option<VaeSettings>,
    /// The experts, if they are diffusion models.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diffusion: Option<DiffusionSettings>,
    /// The experts, if they are classifiers. Those that are networks have `vae` as their selector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub classifier: Option<ClassifierSettings>,
    /// The student.
    pub student: VaeSettings,
    /// What the student learns from.
    pub distillation: Distil,
    /// Checkpoints and monitoring.
    pub run: RunSettings,
}

impl Config {
    /// The shape of the images.
    pub fn shape(&self) -> Shape {
        Shape::rgb(self.size)
    }

    /// Refuses values out of range, naming the key.
    pub fn validate(&self) -> Result<()> {
        within("size", self.size, 8..=256)?;
        within("budget", self.budget, 0.001..=1000.0)?;
        within("memory.capacity", self.memory.capacity, 2..=1_000_000)?;
        within("run.checkpoint_seconds", self.run.checkpoint_seconds, 0.0..=1e9)?;
        within("run.probe", self.run.probe, if self.run.probe == 0 { 0 } else { 2 }..=10_000)?;
        self.trigger.validate()?;
        self.pruning.validate()?;
        self.schedule.validate()?;
        self.gan.iter().try_for_each(|settings| settings.validate("gan"))?;
        self.vae.iter().try_for_each(|settings| settings.validate("vae"))?;
        self.diffusion.iter().try_for_each(|settings| settings.validate("diffusion"))?;
        self.classifier.iter().try_for_each(ClassifierSettings::validate)?;
        let compares_experts = match self.expansion {
            Expansion::Never => false,
            Expansion::Criterion => self.classifier.is_some(),
            Expansion::Dirichlet => true,
        };
        if compares_experts && self.vae.as_ref().is_none_or(|vae| vae.shared_encoder) {
            return Err(Error::setting("expansion", "this choice needs experts with a VAE, each with its own encoder"));
        }
        if self.student.shared_encoder {
            return Err(Error::setting("student.shared_encoder", "must be false: there is only one student"));
        }
        self.student.validate("student")
    }

    /// The settings as a file that `--config` reads.
    pub fn to_toml(&self) -> Result<String> {
        toml::to_string(&self.to_table()?).map_err(Error::input)
    }

    /// The settings that the method reads.
    pub fn to_table(&self) -> Result<toml::Table> {
        let mut table = toml::Table::try_from(self).map_err(Error::input)?;
        let generative = ["pruning_criterion", "pruning", "student", "distillation"];
        table.retain(|key, _| self.classifier.is_none() || !generative.contains(&key));
        Ok(table)
    }
}
