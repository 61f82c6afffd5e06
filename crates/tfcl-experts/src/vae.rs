//! The variational autoencoder, which serves as an expert (KIAM §3.6) and as the student (KIAM §3.3).

mod networks;
mod prior;
mod settings;
pub(crate) mod terms;

use ndarray::{Array2, ArrayView2};
use networks::Networks;
use prior::FittedPrior;
pub use settings::{Objective, VaeSettings};
use tfcl_core::{Error, Expert, Images, Losses, Pool, Result, Seed, Shape, State, Step, Student};
use tfcl_nn::{Backend, Mode, Trainer, Value, formula, on_pool};

use crate::canvas::Canvas;
use crate::network::{self, Companion};

/// A VAE with a diagonal normal posterior, a standard normal prior and a squared error.
#[derive(Debug)]
pub struct Vae {
    settings: VaeSettings,
    canvas: Canvas,
    networks: Networks,
    encoder_weights: Companion,
    decoder_weights: Trainer,
    fitted: FittedPrior,
    updates: u64,
}

impl Vae {
    /// An untrained model of `shape` images.
    pub fn new(settings: &VaeSettings, shape: Shape, backend: &Backend, seed: Seed) -> Result<Self> {
        settings.validate("vae")?;
        let canvas = Canvas::new(backend, shape, settings.decoder.unit(shape).max(settings.encoder.unit(shape)))?;
        let (networks, [encoder_weights, decoder_weights]) = Networks::new(settings, canvas.padded, backend, seed)?;
        let encoder_weights = Companion::new(encoder_weights, settings.shared_encoder);
        let (settings, fitted) = (settings.clone(), FittedPrior::new(settings.latents));
        Ok(Self { settings, canvas, networks, encoder_weights, decoder_weights, fitted, updates: 0 })
    }

    fn prior(&self, count: usize, seed: Seed) -> Result<Value> {
        self.canvas.backend.noise(&[count, self.settings.latents], seed)
    }

    /// What the [`Objective`] adds to the squared error.
    fn regulariser(&self, posterior: &Value, latents: &Value, seed: Seed) -> Result<Value> {
        let VaeSettings { kl_weight, mmd_weight, gamma, capacity: [first, last], capacity_updates, .. } = self.settings;
        match self.settings.objective {
            Objective::Elbo => formula([posterior], move |[q]| terms::divergences(q)?.mean_all()? * kl_weight),
            Objective::Wasserstein => {
                let prior = self.prior(self.settings.batch, seed.derive("prior"))?;
                formula([latents, &prior], move |[z, prior]| terms::discrepancy(z, prior)? * mmd_weight)
            }
            Objective::Disentangle => {
                let capacity = first + (last - first) * (self.updates as f64 / capacity_updates.max(1) as f64).min(1.0);
                formula([posterior], move |[q]| (terms::divergences(q)?.mean_all()? - capacity)?.abs()? * gamma)
            }
        }
    }

    /// KIAM Eq. 15. The latents that the prior is to be fitted to are added to `drawn`.
    fn update(&mut self, pool: &Pool, Step { seed, rate }: Step, drawn: &mut Vec<Value>) -> Result<[Value; 2]> {
        let images = self.canvas.batch(pool, self.settings.batch, seed)?;
        let encoder = self.encoder_weights.trainer.weights().bind(Mode::Learn);
        let decoder = self.decoder_weights.weights().bind(Mode::Learn);
        let (loss, losses) = {
            let posterior = self.networks.encode(&encoder, &images)?;
            let noise = self.prior(self.settings.batch, seed.derive("posterior"))?;
            let latents = formula([&posterior, &noise], |[q, noise]| terms::draw(q, noise))?;
            drawn.extend(self.settings.fitted_prior.then(|| latents.detach()));
            let error = self.networks.decode(&decoder, &latents)?.squared_distances(&images)?.mean()?;
            let regulariser = self.regulariser(&posterior, &latents, seed)?;
            (error.add(&regulariser)?, [error.detach(), regulariser.detach()])
        };
        let gradients = loss.backward()?;
        self.encoder_weights.trainer.step(encoder, &gradients, rate)?;
        self.decoder_weights.step(decoder, &gradients, rate)?;
        self.updates += 1;
        Ok(losses)
    }

    /// Joins what `read(images, posterior)` makes of each pass of `images` through the encoder.
    fn infer(&self, images: &Images, read: impl Fn(&Value, &Value) -> Result<Value> + Sync) -> Result<Vec<f32>> {
        let weights = self.encoder_weights.trainer.averaged().bind(Mode::Infer);
        on_pool(|| {
            let mut numbers = Vec::new();
            for images in images.batches(self.canvas.pass()) {
                let images = self.canvas.value(&images)?;
                numbers.extend(read(&images, &self.networks.encode(&weights, &images)?)?.to_vec()?);
            }
            Ok(numbers)
        })
    }
}

impl Expert for Vae {
    fn train(&mut self, pool: &Pool, steps: &[Step]) -> Result<Losses> {
        let mut drawn = Vec::new();
        let losses =
            network::run(["reconstruction", "regulariser"], steps, |step| self.update(pool, step, &mut drawn))?;
        for latents in drawn {
            self.fitted.observe(&latents.to_vec()?);
        }
        Ok(losses)
    }

    fn sample(&self, count: usize, seed: Seed) -> Result<Images> {
        if let Some(latents) = self.fitted.draw(count, seed) {
            return self.decode(latents.view());
        }
        let weights = self.decoder_weights.averaged().bind(Mode::Infer);
        self.canvas
            .draw(count, |first, count| self.networks.decode(&weights, &self.prior(count, seed.at(first as u64))?))
    }

    fn parameters(&self) -> usize {
        self.decoder_weights.weights().count() + self.encoder_weights.parameters()
    }

    fn save(&self) -> Result<State> {
        let state = self
            .canvas
            .save()?
            .with_child("decoder", self.decoder_weights.save()?)
            .with_child("prior", self.fitted.save()?);
        state.with_child("encoder", self.encoder_weights.save()?).with_value("updates", &self.updates)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.updates = state.value("updates")?;
        self.canvas.load(state)?;
        self.fitted.load(&state.child("prior"))?;
        self.decoder_weights.load(&state.child("decoder"))?;
        self.encoder_weights.load(&state.child("encoder"))
    }

    fn take_over(&mut self, outgoing: &State) -> Result<()> {
        let warm = self.settings.warm_start && self.updates == 0;
        if warm {
            network::start_from(&mut self.decoder_weights, &outgoing.child("decoder"))?;
        }
        self.encoder_weights.take_over(&outgoing.child("encoder"), warm)
    }

    fn log_likelihoods(&self, images: &Images) -> Result<Vec<f32>> {
        self.elbo(images)
    }

    fn freeze(&mut self) -> Result<()> {
        self.decoder_weights.freeze();
        self.encoder_weights.freeze();
        self.fitted.freeze();
        Ok(())
    }
}

impl Student for Vae {
    fn encode(&self, images: &Images) -> Result<Array2<f32>> {
        let means = self.infer(images, |_, posterior| posterior.narrow(1, 0, self.settings.latents))?;
        Array2::from_shape_vec((images.len(), self.settings.latents), means).map_err(Error::input)
    }

    fn decode(&self, latents: ArrayView2<f32>) -> Result<Images> {
        if latents.ncols() != self.settings.latents {
            return Err(Error::input(format!("expected {} latents, got {}", self.settings.latents, latents.ncols())));
        }
        let weights = self.decoder_weights.averaged().bind(Mode::Infer);
        self.canvas.draw(latents.nrows(), |first, count| {
            let rows: Vec<_> = latents.slice(ndarray::s![first..first + count, ..]).iter().copied().collect();
            self.networks.decode(&weights, &self.canvas.backend.value(&[count, latents.ncols()], &rows)?)
        })
    }

    /// The reconstruction term is taken at the posterior's mean, so that the bound needs no randomness.
    fn elbo(&self, images: &Images) -> Result<Vec<f32>> {
        let weights = self.decoder_weights.averaged().bind(Mode::Infer);
        self.infer(images, |images, posterior| {
            let means = posterior.narrow(1, 0, self.settings.latents)?;
            let errors = self.networks.decode(&weights, &means)?.squared_distances(images)?;
            formula([&errors, posterior], |[errors, q]| (errors + terms::divergences(q)?)?.neg())
        })
    }
}
