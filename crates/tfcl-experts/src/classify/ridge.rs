//! Fixed features under a ridge head.

mod head;
mod patches;

use std::sync::Arc;

use head::Head;
pub use patches::PatchSettings;
use patches::Patches;
use serde::{Deserialize, Serialize};
use tfcl_core::check::within;
use tfcl_core::{Expert, Images, Losses, Pool, Result, Seed, Shape, State, Step};
use tfcl_nn::{Backend, Fused, on_pool};

use super::Vit;

/// Images whose features are held at a time.
const PASS: usize = 512;

/// The settings of RanPAC (McDonnell et al. 2023).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RanpacSettings {
    /// The pretrained network: a name on Hugging Face, or a folder.
    pub model: String,
    /// The features after the random projection.
    pub width: usize,
    /// See [`Ridge`].
    pub penalty: f64,
}

impl Default for RanpacSettings {
    fn default() -> Self {
        Self { model: Vit::DEFAULT.to_owned(), width: 10_000, penalty: 0.3 }
    }
}

impl RanpacSettings {
    /// Refuses values out of range, naming them under `key`.
    pub fn validate(&self, key: &str) -> Result<()> {
        within(&format!("{key}.width"), self.width, 1..=head::WIDEST)?;
        within(&format!("{key}.penalty"), self.penalty, 0.0..=1e6)
    }
}

enum Features {
    Patches(Patches),
    /// A ViT's features through a random matrix of this width, and a ReLU.
    Projected(Arc<Vit>, usize),
}

/// Ridge regression from fixed features to one-hot labels. It keeps only sums over the images, so the head is that of
/// one fit to the whole stream, whatever its order. It learns as it [observes](Expert::observe), and needs no updates.
///
/// For d features and n images, `penalty` x d / n is added to the diagonal of their correlation matrix.
pub struct Ridge {
    features: Features,
    head: Head,
    seed: Seed,
}

impl Ridge {
    /// Ours: the features are pooled responses to filters that are fitted to the patches of the first batch.
    pub fn on_patches(settings: &PatchSettings, shape: Shape, seed: Seed) -> Result<Self> {
        let patches = Patches::new(settings, shape)?;
        Ok(Self { head: Head::new(settings.width(), settings.penalty), features: Features::Patches(patches), seed })
    }

    /// RanPAC, without its optional tuning of the network on the first task.
    pub fn ranpac(settings: &RanpacSettings, vit: Arc<Vit>, seed: Seed) -> Result<Self> {
        settings.validate("classifier.ranpac")?;
        let features = Features::Projected(vit, settings.width);
        Ok(Self { features, head: Head::new(settings.width, settings.penalty), seed })
    }

    fn describe(&self, images: &Images) -> Result<Vec<f32>> {
        match &self.features {
            Features::Patches(patches) => patches.describe(images),
            Features::Projected(vit, width) => {
                let matrix = Backend::Cpu.noise(&[vit.width(), *width], self.seed.derive("projection"))?;
                let features = Backend::Cpu.value(&[images.len(), vit.width()], &vit.features(images)?)?;
                features.linear(&matrix, Fused { leaky: Some(0.0), ..Fused::default() })?.to_vec()
            }
        }
    }
}

impl Expert for Ridge {
    fn observe(&mut self, batch: &Images) -> Result<()> {
        on_pool(|| {
            if let Features::Patches(patches) = &mut self.features {
                patches.fit_once(batch, self.seed)?;
            }
            batch.batches(PASS).try_for_each(|batch| self.head.add(self.describe(&batch)?, batch.labels()?))
        })
    }

    fn train(&mut self, _: &Pool, _: &[Step]) -> Result<Losses> {
        Ok(Losses::new())
    }

    fn classify(&self, images: &Images) -> Result<Vec<u32>> {
        let solution = self.head.solution()?;
        let pass = |images: Images| Ok(solution.predict(&self.describe(&images)?));
        on_pool(|| Ok(images.batches(PASS).map(pass).collect::<Result<Vec<_>>>()?.concat()))
    }

    fn sample(&self, _: usize, _: Seed) -> Result<Images> {
        Err(super::draws_nothing())
    }

    fn parameters(&self) -> usize {
        self.head.parameters() + if let Features::Patches(patches) = &self.features { patches.parameters() } else { 0 }
    }

    fn save(&self) -> Result<State> {
        let features = match &self.features {
            Features::Patches(patches) => patches.save(),
            Features::Projected(vit, _) => vit.identify()?,
        };
        State::new()
            .with_child("features", features)
            .with_child("head", self.head.save()?)
            .with_value("seed", &self.seed)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        match &mut self.features {
            Features::Patches(patches) => patches.load(&state.child("features"))?,
            Features::Projected(vit, _) => vit.expect(&state.child("features"))?,
        }
        self.seed = state.value("seed")?;
        self.head.load(&state.child("head"))
    }

    /// Keeps the head and drops the sums, after which nothing more can be learned.
    fn freeze(&mut self) -> Result<()> {
        self.head.freeze()
    }
}
