//! Criteria and triggers that decide when a mixture of experts grows.
//!
//! [`ShiftTrigger`] is the default, and has no settings. [`CriterionTrigger`] runs any
//! [`Criterion`](tfcl_core::Criterion), by a paper's policy with a fixed threshold or by ours with a calibrated one.
//! The criteria are [`Frechet`], [`DiffusedJs`], [`StudentElbo`] and [`MeanShift`]. [`DirichletTrigger`] is the policy
//! of the baseline CN-DPM.
//!
//! ```
//! use tfcl_core::*;
//! use tfcl_criteria::ShiftTrigger;
//!
//! let shape = Shape::rgb(8);
//! let noise = |seed, top: f32| {
//!     let values = Seed::new(seed).uniforms(1000 * shape.values());
//!     Images::new(shape, values.iter().map(|value| (value * top) as u8).collect())
//! };
//! let parts = Parts::new(|_| Ok(Idle), ShiftTrigger::new(), Fifo::new(shape, 100));
//! let mut learner = Learner::new(shape, parts, Schedule::default(), Seed::new(0))?;
//! // Dark, bright, and dark again.
//! learner.run([noise(0, 100.0), noise(1, 255.0), noise(2, 100.0)].into_iter(), &mut |_| {})?;
//! let seen: Vec<u64> = learner.mixture().members().iter().map(Member::seen).collect();
//! assert_eq!(seen, [2000, 1000]);
//! # Ok::<(), tfcl_core::Error>(())
//! ```

mod change;
mod criteria;
mod dirichlet;
mod policy;
mod router;
mod saved;
mod shift;

pub use criteria::{DiffusedJs, Frechet, MeanShift, StudentElbo, nearest};
pub use dirichlet::DirichletTrigger;
pub use policy::{CriterionSettings, CriterionTrigger, Evidence, Subject, Threshold};
pub use shift::ShiftTrigger;

/// Implements [`tfcl_core::Trigger`] for a public type by way of the trigger in its one field.
macro_rules! trigger_by_field {
    ($name:ty) => {
        const _: () = {
            use tfcl_core::{ExpertId, Images, Result, State, Trigger, Verdict, View};

            impl Trigger for $name {
                fn observe(&mut self, batch: &Images, view: &View) -> Result<()> {
                    self.0.observe(batch, view)
                }
                fn supports_cancellation(&self) -> bool {
                    self.0.supports_cancellation()
                }
                fn decide(&mut self, view: &View) -> Result<Verdict> {
                    self.0.decide(view)
                }
                fn forget(&mut self, expert: ExpertId, heir: Option<ExpertId>) {
                    self.0.forget(expert, heir);
                }
                fn save(&self) -> Result<State> {
                    self.0.save()
                }
                fn load(&mut self, state: &State) -> Result<()> {
                    self.0.load(state)
                }
            }
        };
    };
}
use trigger_by_field;
