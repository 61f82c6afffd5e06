//! Which output of a network stands for which class.

use serde::{Deserialize, Serialize};
use tfcl_core::{Error, Result};
use tfcl_nn::{Value, formula};

/// The labels seen so far, in order of appearance. Each takes the next of a network's outputs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Classes(Vec<u32>);

impl Classes {
    pub fn note(&mut self, labels: &[u32], outputs: usize) -> Result<()> {
        for label in labels {
            if !self.contains(label) {
                self.0.push(*label);
            }
        }
        if self.0.len() > outputs {
            return Err(Error::setting(
                "max_classes",
                format!("is {outputs}, and one expert has met {}", self.0.len()),
            ));
        }
        Ok(())
    }

    pub fn contains(&self, label: &u32) -> bool {
        self.0.contains(label)
    }

    /// The columns of `outputs` that stand for a class.
    pub fn logits(&self, outputs: &Value) -> Result<Value> {
        outputs.narrow(1, 0, self.0.len())
    }

    /// The likeliest label of each row of `outputs`.
    pub fn predict(&self, outputs: &Value) -> Result<Vec<u32>> {
        let logits = self.logits(outputs)?.to_vec()?;
        Ok(logits.chunks(self.0.len()).map(|row| self.0[super::best(row.iter().copied())]).collect())
    }

    /// The mean cross entropy between the rows of `outputs` and their `labels`.
    pub fn cross_entropy(&self, outputs: &Value, labels: &[u32]) -> Result<Value> {
        let truth: Vec<_> =
            labels.iter().flat_map(|label| self.0.iter().map(move |own| f32::from(own == label))).collect();
        let truth = outputs.backend().value(&[labels.len(), self.0.len()], &truth)?;
        formula([&self.logits(outputs)?, &truth], |[logits, truth]| {
            let logits = logits.broadcast_sub(&logits.detach().max_keepdim(1)?)?;
            (logits.exp()?.sum(1)?.log()? - (logits * truth)?.sum(1)?)?.mean_all()
        })
    }
}
