//! Updating weights, with all state in the open so that a run can be saved.

mod adam;
mod muon;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tfcl_core::check::within;
use tfcl_core::{Error, Result, State};

use crate::{Bound, Gradients, Role, Value, Weights};

/// The share of a running statistic that each batch replaces. The first few are averaged instead, or its initial value
/// would spoil a short run.
const STATISTIC_RATE: f32 = 0.1;

/// The settings of a [`Trainer`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Optimiser {
    /// Adam's learning rate.
    pub rate: f64,
    /// The decay of Adam's two moments.
    pub betas: [f64; 2],
    /// Muon's learning rate for [`Role::Hidden`] filters, on the scale of Adam's. At 0 Adam updates them too.
    pub muon_rate: f64,
    /// Updates over which the rates rise from zero.
    pub warmup: u64,
    /// Weights are averaged over about this share of the updates so far, by a power law (Karras et al. 2024).
    /// At 0 nothing is averaged.
    pub averaging: f64,
}

impl Optimiser {
    /// Plain Adam with PyTorch's defaults.
    pub const fn adam(rate: f64) -> Self {
        Self { rate, betas: [0.9, 0.999], muon_rate: 0.0, warmup: 0, averaging: 0.0 }
    }

    /// Refuses values out of range, naming them under `key`.
    pub fn validate(&self, key: &str) -> Result<()> {
        within(&format!("{key}.rate"), self.rate, 1e-9..=1e3)?;
        self.betas.iter().try_for_each(|&beta| within(&format!("{key}.betas"), beta, 0.0..=0.999_999))?;
        within(&format!("{key}.muon_rate"), self.muon_rate, 0.0..=1e3)?;
        within(&format!("{key}.averaging"), self.averaging, 0.0..=1.0)
    }
}

/// What exists only while a network trains.
#[derive(Clone, Debug)]
struct Progress {
    steps: u64,
    first: Weights,
    second: Weights,
    average: Weights,
}

/// A network's weights, with their optimiser and their running average.
#[derive(Clone, Debug)]
pub struct Trainer {
    settings: Optimiser,
    weights: Weights,
    progress: Option<Progress>,
}

impl Trainer {
    /// Starts from `weights`.
    pub fn new(weights: Weights, settings: Optimiser) -> Result<Self> {
        settings.validate("optimiser")?;
        Ok(Self { settings, weights, progress: None })
    }

    /// The weights to train.
    pub fn weights(&self) -> &Weights {
        &self.weights
    }

    /// The weights to sample from.
    pub fn averaged(&self) -> &Weights {
        self.progress.as_ref().map_or(&self.weights, |progress| &progress.average)
    }

    /// Keeps only the averaged weights. Training may start again later.
    pub fn freeze(&mut self) {
        self.weights = self.averaged().clone();
        self.progress = None;
    }

    /// Takes one step down `loss`, which was computed from `bound`, with the learning rates times `rate`. Returns the
    /// loss.
    pub fn descend(&mut self, bound: Bound, loss: Value, rate: f32) -> Result<f32> {
        let value = loss.scalar()?;
        self.step(bound, &loss.backward()?, rate)?;
        Ok(value)
    }

    /// [`Trainer::descend`] for gradients that several networks share, or that were added up over several passes.
    pub fn step(&mut self, bound: Bound, gradients: &Gradients, rate: f32) -> Result<()> {
        let signals = bound.signals(gradients);
        if signals.len() != self.weights.values.len() {
            return Err(Error::input("these weights were bound from another network"));
        }
        // An array that no gradient reaches would silently never train.
        let signals = (signals.into_iter().zip(self.weights.slots.iter()))
            .map(|(signal, slot)| {
                signal.ok_or_else(|| Error::input(format!("the loss does not depend on `{}`", slot.name)))
            })
            .collect::<Result<Vec<_>>>()?;
        if self.progress.is_none() {
            let zeros = self.weights.map(|_, value| value.zeros_like())?;
            self.progress =
                Some(Progress { steps: 0, first: zeros.clone(), second: zeros, average: self.weights.clone() });
        }
        let Self { settings, weights: Weights { slots, values }, progress: Some(progress) } = self else {
            return Ok(());
        };
        progress.steps += 1;
        let steps = progress.steps;
        let rate = f64::from(rate) * (steps as f64 / settings.warmup.max(1) as f64).min(1.0);
        let kept = (1.0 - 1.0 / steps as f64).powf(1.0 / settings.averaging) as f32;
        let replaced = STATISTIC_RATE.max(1.0 / steps as f32);
        let Progress { first, second, average, .. } = progress;
        let arrays = (&slots[..], signals, values, &mut first.values, &mut second.values, &mut average.values);
        arrays.into_par_iter().with_max_len(4).try_for_each(
            |(slot, signal, weight, first, second, average)| -> Result<()> {
                match slot.role {
                    Role::Statistic => *weight = weight.mix(&signal, &[(1.0 - replaced, replaced)])?,
                    Role::Hidden if settings.muon_rate > 0.0 => {
                        muon::update(weight, first, &signal, settings.muon_rate * rate)?
                    }
                    _ => adam::update([weight, first, second], &signal, settings.rate * rate, settings.betas, steps)?,
                }
                *average =
                    if settings.averaging > 0.0 { average.mix(weight, &[(kept, 1.0 - kept)])? } else { weight.clone() };
                Ok(())
            },
        )
    }

    /// Everything that [`Trainer::load`] needs to go on with the same bits.
    pub fn save(&self) -> Result<State> {
        let state = State::new().with_child("weights", self.weights.save()?);
        let Some(progress) = &self.progress else { return Ok(state) };
        let state = state.with_child("first", progress.first.save()?).with_child("second", progress.second.save()?);
        let average = if self.settings.averaging > 0.0 { progress.average.save()? } else { State::new() };
        state.with_child("average", average).with_value("steps", &progress.steps)
    }

    /// Restores what [`Trainer::save`] returned.
    pub fn load(&mut self, state: &State) -> Result<()> {
        let part = |key: &str| self.weights.loaded(&state.child(key));
        let (weights, mut progress) = (part("weights")?, None);
        if !state.child("first").is_empty() {
            let average = if self.settings.averaging > 0.0 { part("average")? } else { weights.clone() };
            progress = Some(Progress {
                steps: state.value("steps")?,
                first: part("first")?,
                second: part("second")?,
                average,
            });
        }
        (self.weights, self.progress) = (weights, progress);
        Ok(())
    }
}
