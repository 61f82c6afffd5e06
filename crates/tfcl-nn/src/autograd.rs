//! Reverse-mode differentiation.
//!
//! candle's own pass zero-fills and adds to every gradient, keeps all activations to the end, and gives a custom
//! operation at most three inputs. This one hands each gradient on as it is and frees the graph as it goes.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

use tfcl_core::{Error, Result};

use crate::Value;
use crate::ops::input_gradients;
use crate::value::Origin;

/// The gradients of one backward pass.
#[derive(Debug, Default)]
pub struct Gradients(HashMap<u64, Value>);

impl Gradients {
    /// The gradient of a [variable](Value::variable), or `None` if the result did not depend on it.
    pub fn of(&self, variable: &Value) -> Option<&Value> {
        self.0.get(&variable.0.id)
    }

    /// Adds the gradients of another pass.
    pub fn accumulate(&mut self, other: Self) -> Result<()> {
        for (id, gradient) in other.0 {
            let sum = self.0.get(&id).map_or_else(|| Ok(gradient.clone()), |earlier| earlier.add(&gradient))?;
            self.0.insert(id, sum);
        }
        Ok(())
    }
}

impl Value {
    /// The gradients of this one number with respect to every variable that went into it.
    pub fn backward(self) -> Result<Gradients> {
        if self.size() != 1 {
            return Err(Error::input(format!("a loss must be one number, not of shape {:?}", self.dims())));
        }
        let one = self.ones_like()?;
        self.backward_from(one)
    }

    /// [`Value::backward`] of the dot product of this value and the constant `gradient`.
    pub fn backward_from(self, gradient: Value) -> Result<Gradients> {
        gradient.expect("the gradient", self.dims())?;
        let mut found = Gradients::default();
        let mut pending = BTreeMap::from([(self.0.id, (self, gradient.detach()))]);
        // The newest value has no consumer left that is still waiting.
        while let Some((id, (value, gradient))) = pending.pop_last() {
            let onward = match &value.0.origin {
                Origin::Constant | Origin::Frozen(_) => continue,
                Origin::Variable => {
                    found.0.insert(id, gradient);
                    continue;
                }
                Origin::Reshape(input) => vec![(input.clone(), gradient.reshape(input.dims())?)],
                Origin::Op(op, inputs) => input_gradients(op.as_ref(), inputs, &value, &gradient)?,
            };
            drop((value, gradient));
            for (input, gradient) in onward {
                match pending.entry(input.0.id) {
                    Entry::Vacant(entry) => drop(entry.insert((input, gradient))),
                    Entry::Occupied(mut entry) => entry.get_mut().1 = entry.get().1.add(&gradient)?,
                }
            }
        }
        Ok(found)
    }
}
