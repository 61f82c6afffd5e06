//! What one task adds to the shared ViT: a head, and a linear VAE of its images' features.

use tfcl_core::{Result, Seed, State, Step};
use tfcl_nn::{Bound, Linear, Mode, Trainer, Value, formula};

use super::CalibratedSettings;
use crate::classify::Vit;
use crate::classify::classes::Classes;
use crate::network;
use crate::vae::terms;

pub struct Task {
    pub classes: Classes,
    pub head: Trainer,
    selector: Trainer,
    linear: Linear,
    encoder: Linear,
    decoder: Linear,
    latents: usize,
}

impl Task {
    pub fn new(settings: &CalibratedSettings, vit: &Vit, seed: Seed) -> Result<Self> {
        let (&CalibratedSettings { latents, max_classes, task_optimiser, .. }, width) = (settings, vit.width());
        let (linear, head) = network::build(vit.backend(), seed, task_optimiser, |builder| {
            Linear::zeroed(builder, "head", width, max_classes)
        })?;
        let ((encoder, decoder), selector) = network::build(vit.backend(), seed, task_optimiser, |builder| {
            Ok((
                Linear::zeroed(builder, "encoder", width, 2 * latents)?,
                Linear::new(builder, "decoder", latents, width)?,
            ))
        })?;
        Ok(Self { classes: Classes::default(), head, selector, linear, encoder, decoder, latents })
    }

    pub fn outputs(&self, head: &Bound, features: &Value) -> Result<Value> {
        self.linear.forward(head, features)
    }

    /// The negative ELBO of each row of `features`, at the latents that `noise` draws.
    fn losses(&self, weights: &Bound, features: &Value, noise: &Value) -> Result<Value> {
        let unit = formula([features], |[x]| x.broadcast_div(&(x.sqr()?.mean_keepdim(1)? + 1e-12)?.sqrt()?))?;
        let posterior = self.encoder.forward(weights, &unit)?;
        let latents = formula([&posterior, noise], |[q, noise]| terms::draw(q, noise))?;
        let errors = self.decoder.forward(weights, &latents)?.squared_distances(&unit)?;
        formula([&errors, &posterior], |[errors, q]| errors + terms::divergences(q)?)
    }

    pub fn update_selector(&mut self, features: &Value, Step { seed, rate }: Step) -> Result<Value> {
        let weights = self.selector.weights().bind(Mode::Learn);
        let loss =
            self.losses(&weights, features, &features.backend().noise(&[features.dims()[0], self.latents], seed)?)?;
        network::descend(&mut self.selector, weights, loss.mean()?, rate)
    }

    /// Taken at the posterior's mean.
    pub fn elbo(&self, features: &Value) -> Result<Value> {
        let still = features.backend().full(&[features.dims()[0], self.latents], 0.0)?;
        formula([&self.losses(&self.selector.averaged().bind(Mode::Infer), features, &still)?], |[losses]| losses.neg())
    }

    pub fn parameters(&self) -> usize {
        self.head.weights().count() + self.selector.weights().count()
    }

    pub fn freeze(&mut self) {
        self.head.freeze();
        self.selector.freeze();
    }

    pub fn save(&self) -> Result<State> {
        let state = State::new().with_child("head", self.head.save()?).with_child("selector", self.selector.save()?);
        state.with_value("classes", &self.classes)
    }

    pub fn loaded(mut self, state: &State) -> Result<Self> {
        self.head.load(&state.child("head"))?;
        self.selector.load(&state.child("selector"))?;
        Ok(Self { classes: state.value("classes")?, ..self })
    }
}
