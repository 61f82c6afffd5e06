//! KIAM with diffusion experts, on the embedded sample.

use std::path::Path;
use std::sync::Arc;

use tfcl::core::{Fifo, Learner, Parts, Result, Schedule, Seed};
use tfcl::criteria::{CriterionSettings, CriterionTrigger, Frechet};
use tfcl::distill::Distil;
use tfcl::experts::{Diffusion, DiffusionSettings, Vae, VaeSettings};
use tfcl::metrics::BuiltinFeatures;

mod common;

fn main() -> Result<()> {
    let (scenario, seed) = (common::sample()?, Seed::new(0));
    let shape = scenario.shape();
    let backend = common::backend()?;
    let device = backend.clone();

    let experts = move |seed| Diffusion::new(&DiffusionSettings::default(), shape, &device, seed);
    // As in Eq. 21, the criterion compares real images, so no check has to wait for a sampler.
    let trigger =
        CriterionTrigger::new(Box::new(Frechet::new(Arc::new(BuiltinFeatures))), CriterionSettings::default())?;
    // Eq. 6, on samples that each expert draws once, as it is frozen.
    let student = Vae::new(&VaeSettings::student(), shape, &backend, seed)?;

    let parts = Parts::new(experts, trigger, Fifo::new(shape, 5000)).with_student(student, Distil::default());
    let schedule = Schedule {
        updates: 10.0,
        cooldown: 500,
        replay: 1000,
        student_updates: 4.0,
        final_student_updates: 1500,
        ..Schedule::default()
    };
    common::learn(Learner::new(shape, parts, schedule, seed)?, &scenario, Path::new("runs/examples/kiam_ddpm"))
}
