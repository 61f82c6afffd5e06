//! The WGAN-GP expert (KIAM §3.6).

use serde::{Deserialize, Serialize};
use tfcl_core::check::within;
use tfcl_core::{Expert, Images, Losses, Pool, Result, Seed, Shape, State, Step};
use tfcl_nn::{Backend, Bound, Mode, Optimiser, Trainer, Value, formula};

use crate::canvas::Canvas;
use crate::nets::{Decoder, DecoderSettings, Encoder, EncoderSettings};
use crate::network::{self, Companion};

/// The settings of a [`Gan`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GanSettings {
    /// Images per update.
    pub batch: usize,
    /// The length of the generator's input.
    pub latents: usize,
    /// The weight of the gradient penalty.
    pub penalty: f64,
    /// Whether all experts share one critic, as in KIAM. With its own, an expert can take up a returning domain where
    /// it left off.
    pub shared_critic: bool,
    /// Whether a new expert starts from the weights of the one before.
    pub warm_start: bool,
    /// The generator's size.
    pub generator: DecoderSettings,
    /// The critic's size.
    pub critic: EncoderSettings,
    /// How the generator is updated.
    pub generator_optimiser: Optimiser,
    /// How the critic is updated.
    pub critic_optimiser: Optimiser,
}

impl Default for GanSettings {
    fn default() -> Self {
        let adam = |rate| Optimiser { betas: [0.0, 0.9], ..Optimiser::adam(rate) };
        Self {
            batch: 32,
            latents: 32,
            penalty: 10.0,
            shared_critic: false,
            warm_start: true,
            generator: DecoderSettings::default(),
            critic: EncoderSettings { widths: vec![16, 32, 64], kernel: 4, hidden: 0 },
            generator_optimiser: Optimiser { averaging: 0.1, ..adam(1e-3) },
            critic_optimiser: adam(2e-3),
        }
    }
}

impl GanSettings {
    /// KIAM's networks and optimiser.
    pub fn paper() -> Self {
        let adam = Optimiser { betas: [0.5, 0.999], ..Optimiser::adam(2e-4) };
        Self {
            batch: 64,
            latents: 200,
            penalty: 10.0,
            shared_critic: true,
            warm_start: false,
            generator: DecoderSettings::paper(),
            critic: EncoderSettings::paper(),
            generator_optimiser: adam,
            critic_optimiser: adam,
        }
    }

    /// Refuses values out of range, naming them under `key`.
    pub fn validate(&self, key: &str) -> Result<()> {
        within(&format!("{key}.batch"), self.batch, 1..=4096)?;
        within(&format!("{key}.latents"), self.latents, 1..=4096)?;
        within(&format!("{key}.penalty"), self.penalty, 0.0..=1e6)?;
        self.generator.validate(&format!("{key}.generator"))?;
        self.critic.validate(&format!("{key}.critic"))?;
        self.generator_optimiser.validate(&format!("{key}.generator_optimiser"))?;
        self.critic_optimiser.validate(&format!("{key}.critic_optimiser"))
    }
}

/// KIAM Eq. 14, last term: the mean of (‖∇ₓ D(x)‖ - 1)² over `images`.
pub fn gradient_penalty(critic: &Encoder, weights: &Bound, images: &Value) -> Result<Value> {
    let gradient = critic.input_gradient(weights, images)?;
    let squares = gradient.squared_distances(&gradient.zeros_like()?)?;
    // The small term keeps the root's gradient finite where the critic is flat.
    formula([&squares], |[squares]| ((squares + 1e-12)?.sqrt()? - 1.0)?.sqr()?.mean_all())
}

/// A Wasserstein GAN with a gradient penalty. An update is one step of the critic, then one of the generator.
#[derive(Debug)]
pub struct Gan {
    settings: GanSettings,
    canvas: Canvas,
    generator: Decoder,
    critic: Encoder,
    generator_weights: Trainer,
    critic_weights: Companion,
    trained: bool,
}

impl Gan {
    /// An untrained expert for `shape` images.
    pub fn new(settings: &GanSettings, shape: Shape, backend: &Backend, seed: Seed) -> Result<Self> {
        settings.validate("gan")?;
        let canvas = Canvas::new(backend, shape, settings.generator.unit(shape).max(settings.critic.unit(shape)))?;
        let (generator, generator_weights) =
            network::build(backend, seed.derive("generator"), settings.generator_optimiser, |builder| {
                Decoder::new(builder, &settings.generator, settings.latents, canvas.padded)
            })?;
        let (critic, critic_weights) =
            network::build(backend, seed.derive("critic"), settings.critic_optimiser, |builder| {
                Encoder::new(builder, &settings.critic, canvas.padded, 1)
            })?;
        let critic_weights = Companion::new(critic_weights, settings.shared_critic);
        Ok(Self {
            settings: settings.clone(),
            canvas,
            generator,
            critic,
            generator_weights,
            critic_weights,
            trained: false,
        })
    }

    fn generate(&self, weights: &Bound, count: usize, seed: Seed) -> Result<Value> {
        self.generator.forward(weights, &self.canvas.backend.noise(&[count, self.settings.latents], seed)?)
    }

    /// KIAM Eq. 14.
    fn update_critic(&mut self, pool: &Pool, Step { seed, rate }: Step) -> Result<Value> {
        let (count, weight) = (self.settings.batch, self.settings.penalty);
        let real = self.canvas.batch(pool, count, seed)?;
        let fake = self.generate(&self.generator_weights.weights().bind(Mode::Assist), count, seed.derive("fake"))?;
        let shares: Vec<_> = seed.derive("between").uniforms(count).into_iter().map(|s| (s, 1.0 - s)).collect();

        let weights = self.critic_weights.trainer.weights().bind(Mode::Learn);
        let scores = self.critic.forward(&weights, &Value::concat(&[&fake, &real], 0)?)?;
        let penalty = gradient_penalty(&self.critic, &weights, &real.mix(&fake, &shares)?)?;
        let loss = formula([&scores, &penalty], move |[scores, penalty]| {
            (scores.narrow(0, 0, count)? - scores.narrow(0, count, count)?)?.mean_all()? + (penalty * weight)?
        })?;
        network::descend(&mut self.critic_weights.trainer, weights, loss, rate)
    }

    /// KIAM Eq. 13.
    fn update_generator(&mut self, Step { seed, rate }: Step) -> Result<Value> {
        let weights = self.generator_weights.weights().bind(Mode::Learn);
        let loss = {
            let fake = self.generate(&weights, self.settings.batch, seed.derive("generator"))?;
            let scores = self.critic.forward(&self.critic_weights.trainer.weights().bind(Mode::Assist), &fake)?;
            formula([&scores], |[scores]| scores.mean_all()?.neg())?
        };
        network::descend(&mut self.generator_weights, weights, loss, rate)
    }
}

impl Expert for Gan {
    fn train(&mut self, pool: &Pool, steps: &[Step]) -> Result<Losses> {
        self.trained = true;
        network::run(["critic", "generator"], steps, |step| {
            Ok([self.update_critic(pool, step)?, self.update_generator(step)?])
        })
    }

    fn sample(&self, count: usize, seed: Seed) -> Result<Images> {
        let weights = self.generator_weights.averaged().bind(Mode::Infer);
        self.canvas.draw(count, |first, count| self.generate(&weights, count, seed.at(first as u64)))
    }

    fn parameters(&self) -> usize {
        self.generator_weights.weights().count() + self.critic_weights.parameters()
    }

    fn save(&self) -> Result<State> {
        let state = self.canvas.save()?.with_child("generator", self.generator_weights.save()?);
        state.with_child("critic", self.critic_weights.save()?).with_value("trained", &self.trained)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.trained = state.value("trained")?;
        self.canvas.load(state)?;
        self.generator_weights.load(&state.child("generator"))?;
        self.critic_weights.load(&state.child("critic"))
    }

    fn take_over(&mut self, outgoing: &State) -> Result<()> {
        let warm = self.settings.warm_start && !self.trained;
        if warm {
            network::start_from(&mut self.generator_weights, &outgoing.child("generator"))?;
        }
        self.critic_weights.take_over(&outgoing.child("critic"), warm)
    }

    fn freeze(&mut self) -> Result<()> {
        self.generator_weights.freeze();
        self.critic_weights.freeze();
        Ok(())
    }
}
