//! KIAM's expert for classification (§5.4): a network, and a VAE that says which images are its own.

use serde::{Deserialize, Serialize};
use tfcl_core::check::within;
use tfcl_core::{Error, Expert, Images, Losses, Pool, Result, Seed, Shape, State, Step};
use tfcl_nn::{Backend, Bound, Linear, Mode, Optimiser, Trainer, Value, on_pool};

use super::classes::Classes;
use crate::canvas::{Canvas, is_grey};
use crate::nets::ResNet;
use crate::{Vae, VaeSettings, network};

/// The VAE's updates for each of the network's. It has more to learn, and costs less.
const SELECTOR_UPDATES: u64 = 3;

/// Which network classifies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Architecture {
    /// `mlp` if the expert's first batch is grey, and else `resnet18`: the paper's choices for MNIST and for CIFAR.
    Auto,
    /// Two hidden layers.
    Mlp,
    /// [`ResNet`].
    Resnet18,
}

/// The settings of a [`Neural`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NeuralSettings {
    /// Images per update.
    pub batch: usize,
    /// The network.
    pub architecture: Architecture,
    /// The units of each of the MLP's hidden layers.
    pub hidden: usize,
    /// The channels of the ResNet's first stage: 20 in the benchmark that the paper follows, and 64 in the original.
    pub width: usize,
    /// The most classes.
    pub max_classes: usize,
    /// How the network is updated.
    pub optimiser: Optimiser,
}

impl Default for NeuralSettings {
    fn default() -> Self {
        let optimiser = Optimiser { averaging: 0.02, ..Optimiser::adam(1e-3) };
        Self { batch: 32, architecture: Architecture::Auto, hidden: 400, width: 20, max_classes: 256, optimiser }
    }
}

impl NeuralSettings {
    /// Refuses values out of range, naming them under `key`.
    pub fn validate(&self, key: &str) -> Result<()> {
        within(&format!("{key}.batch"), self.batch, 2..=4096)?;
        within(&format!("{key}.hidden"), self.hidden, 1..=8192)?;
        within(&format!("{key}.width"), self.width, 1..=256)?;
        within(&format!("{key}.max_classes"), self.max_classes, 1..=100_000)?;
        self.optimiser.validate(&format!("{key}.optimiser"))
    }
}

#[derive(Debug)]
enum Network {
    Mlp([Linear; 3]),
    Residual(Box<ResNet>),
}

impl Network {
    fn forward(&self, weights: &Bound, images: &Value) -> Result<Value> {
        match self {
            Self::Mlp(layers) => {
                let rows = images.reshape(&[images.dims()[0], images.size() / images.dims()[0]])?;
                layers.iter().try_fold(rows, |x, layer| layer.forward(weights, &x))
            }
            Self::Residual(network) => network.forward(weights, images),
        }
    }
}

/// A network trained by cross entropy on the classes that this expert has seen.
#[derive(Debug)]
pub struct Neural {
    settings: NeuralSettings,
    canvas: Canvas,
    seed: Seed,
    classes: Classes,
    /// Built once the first images have arrived.
    network: Option<(Network, Trainer)>,
    selector: Option<Vae>,
}

impl Neural {
    /// An untrained expert for `shape` images. It needs a `selector` unless it is to be the only one.
    pub fn new(
        settings: &NeuralSettings,
        selector: Option<&VaeSettings>,
        shape: Shape,
        backend: &Backend,
        seed: Seed,
    ) -> Result<Self> {
        settings.validate("classifier.neural")?;
        let selector = selector.map(|selector| Vae::new(selector, shape, backend, seed)).transpose()?;
        let (settings, canvas) = (settings.clone(), Canvas::new(backend, shape, 1)?);
        Ok(Self { settings, canvas, seed, classes: Classes::default(), network: None, selector })
    }

    fn build(&self, is_mlp: bool) -> Result<(Network, Trainer)> {
        let (NeuralSettings { hidden, width, max_classes, optimiser, .. }, shape) =
            (self.settings.clone(), self.canvas.shape);
        network::build(&self.canvas.backend, self.seed.derive("classifier"), optimiser, |builder| {
            Ok(match is_mlp {
                true => Network::Mlp([
                    Linear::new(builder, "hidden0", shape.values(), hidden)?.leaky(0.0),
                    Linear::new(builder, "hidden1", hidden, hidden)?.leaky(0.0),
                    Linear::new(builder, "head", hidden, max_classes)?,
                ]),
                false => Network::Residual(ResNet::new(builder, shape.channels, width, max_classes)?.into()),
            })
        })
    }

    fn selector(&self) -> Result<&Vae> {
        self.selector.as_ref().ok_or_else(|| Error::setting("vae", "is needed to choose among several classifiers"))
    }
}

fn unobserved() -> Error {
    Error::input("this classifier has not observed an image yet")
}

impl Expert for Neural {
    fn observe(&mut self, batch: &Images) -> Result<()> {
        if self.network.is_none() {
            let asked = self.settings.architecture;
            self.network =
                Some(self.build(asked == Architecture::Mlp || (asked == Architecture::Auto && is_grey(batch)))?);
        }
        self.classes.note(batch.labels()?, self.settings.max_classes)
    }

    fn train(&mut self, pool: &Pool, steps: &[Step]) -> Result<Losses> {
        let (network, trainer) = self.network.as_mut().ok_or_else(unobserved)?;
        let mut losses = network::run(["cross entropy"], steps, |Step { seed, rate }| {
            let (images, weights) = (pool.draw(self.settings.batch, seed)?, trainer.weights().bind(Mode::Learn));
            let outputs = network.forward(&weights, &self.canvas.value(&images)?)?;
            Ok([network::descend(trainer, weights, self.classes.cross_entropy(&outputs, images.labels()?)?, rate)?])
        })?;
        if let Some(selector) = &mut self.selector {
            let repeat = |&Step { seed, rate }| (0..SELECTOR_UPDATES).map(move |i| Step { seed: seed.at(i), rate });
            losses.extend(selector.train(pool, &steps.iter().flat_map(repeat).collect::<Vec<_>>())?);
        }
        Ok(losses)
    }

    fn classify(&self, images: &Images) -> Result<Vec<u32>> {
        let (network, trainer) = self.network.as_ref().ok_or_else(unobserved)?;
        let weights = trainer.averaged().bind(Mode::Infer);
        let pass = |images: Images| self.classes.predict(&network.forward(&weights, &self.canvas.value(&images)?)?);
        on_pool(|| Ok(images.batches(self.canvas.pass()).map(pass).collect::<Result<Vec<_>>>()?.concat()))
    }

    /// The VAE's ELBO. Where the images have labels, a trained expert explains none of a class that is new to it.
    fn log_likelihoods(&self, images: &Images) -> Result<Vec<f32>> {
        let mut bounds = self.selector()?.log_likelihoods(images)?;
        let labels = images.labels().ok().filter(|_| self.network.is_some()).unwrap_or_default();
        for (bound, _) in bounds.iter_mut().zip(labels).filter(|(_, label)| !self.classes.contains(label)) {
            *bound = f32::NEG_INFINITY;
        }
        Ok(bounds)
    }

    fn sample(&self, count: usize, seed: Seed) -> Result<Images> {
        self.selector()?.sample(count, seed)
    }

    fn parameters(&self) -> usize {
        let own = self.network.as_ref().map_or(0, |(_, trainer)| trainer.weights().count());
        own + self.selector.as_ref().map_or(0, Vae::parameters)
    }

    fn save(&self) -> Result<State> {
        let is_mlp = self.network.as_ref().map(|(network, _)| matches!(network, Network::Mlp(_)));
        let weights = self.network.as_ref().map(|(_, trainer)| trainer.save()).transpose()?;
        State::new()
            .with_child("network", weights.unwrap_or_default())
            .with_child("selector", self.selector.as_ref().map(Vae::save).transpose()?.unwrap_or_default())
            .with_value("mlp", &is_mlp)?
            .with_value("classes", &self.classes)?
            .with_value("seed", &self.seed)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        (self.classes, self.seed) = (state.value("classes")?, state.value("seed")?);
        self.network = state.value::<Option<bool>>("mlp")?.map(|is_mlp| self.build(is_mlp)).transpose()?;
        self.network.iter_mut().try_for_each(|(_, trainer)| trainer.load(&state.child("network")))?;
        self.selector.iter_mut().try_for_each(|selector| selector.load(&state.child("selector")))
    }

    fn take_over(&mut self, outgoing: &State) -> Result<()> {
        self.selector.iter_mut().try_for_each(|selector| selector.take_over(&outgoing.child("selector")))
    }

    fn freeze(&mut self) -> Result<()> {
        self.network.iter_mut().for_each(|(_, trainer)| trainer.freeze());
        self.selector.iter_mut().try_for_each(Vae::freeze)
    }
}
