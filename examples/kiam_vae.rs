//! KIAM with VAE experts that share one encoder, on the embedded sample.

use std::path::Path;

use tfcl::core::{Fifo, Learner, Parts, Result, Schedule, Seed};
use tfcl::criteria::ShiftTrigger;
use tfcl::distill::Distil;
use tfcl::experts::{Vae, VaeSettings};

mod common;

fn main() -> Result<()> {
    let (scenario, seed) = (common::sample()?, Seed::new(0));
    let shape = scenario.shape();
    let backend = common::backend()?;
    let device = backend.clone();

    // Eq. 15: each expert is a VAE. A frozen one keeps only its decoder, and the encoder goes on to the next.
    let settings = VaeSettings { shared_encoder: true, ..VaeSettings::default() };
    let experts = move |seed| Vae::new(&settings, shape, &device, seed);
    // The offline student rests until the stream has ended, or there are more than six experts.
    let student = Vae::new(&VaeSettings::student(), shape, &backend, seed)?;
    let offline = Distil { after_experts: 6, ..Distil::default() };

    let parts = Parts::new(experts, ShiftTrigger::new(), Fifo::new(shape, 5000)).with_student(student, offline);
    let schedule =
        Schedule { updates: 30.0, cooldown: 1000, replay: 4000, final_student_updates: 2000, ..Schedule::default() };
    common::learn(Learner::new(shape, parts, schedule, seed)?, &scenario, Path::new("runs/examples/kiam_vae"))
}
