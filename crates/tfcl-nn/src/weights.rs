//! A network's numbers, kept apart from its layers.

use std::ops::Index;
use std::sync::{Arc, Mutex, PoisonError};

use tfcl_core::{Error, Result, Seed, State};

use crate::value::Origin;
use crate::{Backend, Gradients, Value};

/// The place of one array in a set of [`Weights`].
#[derive(Clone, Copy, Debug)]
pub struct Param(usize);

/// An array's first numbers.
#[derive(Clone, Copy, Debug)]
pub enum Init<'a> {
    /// Uniform from minus to plus this bound.
    Uniform(f32),
    /// These numbers, over and over.
    Repeat(&'a [f32]),
}

/// How an array is updated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// By Adam.
    Plain,
    /// A filter between two hidden layers: by Muon where the optimiser has it, or else by Adam.
    Hidden,
    /// As a running mean of what the forward pass records.
    Statistic,
}

#[derive(Debug)]
pub(crate) struct Slot {
    pub name: String,
    pub role: Role,
}

/// Collects the arrays that layers ask for. Each one's first numbers depend on the seed and its name alone.
pub struct Builder {
    backend: Backend,
    seed: Seed,
    slots: Vec<Slot>,
    values: Vec<Value>,
}

impl Builder {
    /// No arrays yet.
    pub fn new(backend: &Backend, seed: Seed) -> Self {
        Self { backend: backend.clone(), seed, slots: Vec::new(), values: Vec::new() }
    }

    /// Adds an array under a new `name`.
    pub fn param(&mut self, name: &str, dims: &[usize], init: Init, role: Role) -> Result<Param> {
        if self.slots.iter().any(|slot| slot.name == name) {
            return Err(Error::input(format!("two arrays of one network are called `{name}`")));
        }
        let count = dims.iter().product();
        let values: Vec<_> = match init {
            Init::Uniform(bound) => {
                self.seed.derive(name).uniforms(count).into_iter().map(|u| (2.0 * u - 1.0) * bound).collect()
            }
            Init::Repeat(pattern) => pattern.iter().copied().cycle().take(count).collect(),
        };
        self.values.push(self.backend.value(dims, &values)?);
        self.slots.push(Slot { name: name.to_owned(), role });
        Ok(Param(self.slots.len() - 1))
    }

    /// The arrays.
    pub fn finish(self) -> Weights {
        Weights { slots: self.slots.into(), values: self.values }
    }
}

/// The arrays of one network. A clone is cheap, and later updates of the original do not change it.
#[derive(Clone, Debug)]
pub struct Weights {
    pub(crate) slots: Arc<[Slot]>,
    pub(crate) values: Vec<Value>,
}

/// What a pass through a network is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// An update of these weights.
    Learn,
    /// An update of another network's: no gradient is kept for these, but norms use the batch's statistics.
    Assist,
    /// Sampling or evaluation: norms use their running statistics.
    Infer,
}

impl Weights {
    /// How many numbers are learned by gradient descent.
    pub fn count(&self) -> usize {
        let learned = self.slots.iter().zip(&self.values).filter(|(slot, _)| slot.role != Role::Statistic);
        learned.map(|(_, value)| value.size()).sum()
    }

    /// Readies the arrays for a pass. Unless they learn, filters are prepared once for as long as the result lives.
    pub fn bind(&self, mode: Mode) -> Bound {
        let origin = || if mode == Mode::Learn { Origin::Variable } else { Origin::Frozen(Default::default()) };
        let values = self.values.iter().map(|value| value.with_origin(origin())).collect();
        Bound { values, mode, recorded: Mutex::default() }
    }

    /// Every array under its name.
    pub fn save(&self) -> Result<State> {
        let add = |state: State, (slot, value): (&Slot, &Value)| {
            Ok(state.with_f32(&slot.name, value.dims(), &value.to_vec()?))
        };
        self.slots.iter().zip(&self.values).try_fold(State::new(), add)
    }

    /// The same network's arrays with the numbers in `state`.
    pub fn loaded(&self, state: &State) -> Result<Self> {
        self.map(|index, value| match state.f32(&self.slots[index].name)? {
            (dims, numbers) if dims == value.dims() => value.backend().value(dims, &numbers),
            (dims, _) => {
                Err(Error::state(&self.slots[index].name, format!("has shape {dims:?}, not {:?}", value.dims())))
            }
        })
    }

    /// The same network's arrays, each replaced by `change(its index, itself)`: on another backend, for instance.
    pub fn map(&self, change: impl Fn(usize, &Value) -> Result<Value>) -> Result<Self> {
        let values = self.values.iter().enumerate().map(|(index, value)| change(index, value));
        Ok(Self { slots: self.slots.clone(), values: values.collect::<Result<_>>()? })
    }
}

/// [`Weights`] readied for a pass. Index it with a [`Param`] of the same builder.
pub struct Bound {
    pub(crate) values: Vec<Value>,
    mode: Mode,
    recorded: Mutex<Vec<(usize, Value)>>,
}

impl Bound {
    /// What the pass is for.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Every array, in the order of building.
    pub fn values(&self) -> &[Value] {
        &self.values
    }

    /// Notes this pass's value of a [`Role::Statistic`].
    pub fn record(&self, statistic: Param, value: Value) {
        if self.mode == Mode::Learn {
            self.recorded.lock().unwrap_or_else(PoisonError::into_inner).push((statistic.0, value));
        }
    }

    /// For each array its gradient, or for a statistic its recorded value.
    pub(crate) fn signals(self, gradients: &Gradients) -> Vec<Option<Value>> {
        let mut signals: Vec<_> = self.values.iter().map(|value| gradients.of(value).cloned()).collect();
        for (index, value) in self.recorded.into_inner().unwrap_or_else(PoisonError::into_inner) {
            signals[index] = Some(value);
        }
        signals
    }
}

impl Index<Param> for Bound {
    type Output = Value;

    fn index(&self, param: Param) -> &Value {
        &self.values[param.0]
    }
}
