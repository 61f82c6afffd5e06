//! KIAM with WGAN-GP experts on the embedded sample: 4,000 digits, then 4,000 clothes, with no word of the change.

use std::path::Path;
use std::sync::Arc;

use tfcl::core::{Fifo, Learner, Parts, Result, Schedule, Seed};
use tfcl::criteria::{CriterionSettings, CriterionTrigger, Frechet};
use tfcl::distill::{Action, Distil, PairedLatents, Prune, PruneSettings};
use tfcl::experts::{Gan, GanSettings, Vae, VaeSettings};
use tfcl::metrics::BuiltinFeatures;

mod common;

fn main() -> Result<()> {
    let (scenario, seed) = (common::sample()?, Seed::new(0));
    let shape = scenario.shape();
    let backend = common::backend()?;
    let device = backend.clone();

    // Eq. 13 and 14: each expert is a WGAN-GP.
    let experts = move |seed| Gan::new(&GanSettings::default(), shape, &device, seed);
    // Eq. 3: a Fréchet distance decides when to add one. Its threshold is calibrated on the stream itself.
    let trigger =
        CriterionTrigger::new(Box::new(Frechet::new(Arc::new(BuiltinFeatures))), CriterionSettings::default())?;
    // Eq. 7 to 9: past seven experts, one of the closest two goes.
    let pruning = PruneSettings { action: Action::Discard, max_experts: 7, ..PruneSettings::default() };
    // Eq. 6: the student learns from the memory and from the frozen experts' samples, never from old images.
    let student = Vae::new(&VaeSettings::student(), shape, &backend, seed)?;

    let parts = Parts::new(experts, trigger, Fifo::new(shape, 5000))
        .with_pruner(Prune::new(Box::new(PairedLatents), pruning)?)
        .with_student(student, Distil::default());
    let schedule = Schedule {
        updates: 40.0,
        cooldown: 1500,
        replay: 4000,
        student_updates: 4.0,
        final_student_updates: 1500,
        ..Schedule::default()
    };
    common::learn(Learner::new(shape, parts, schedule, seed)?, &scenario, Path::new("runs/examples/kiam_gan"))
}
