//! DEDM on the embedded sample: diffusion experts with tiny memories, and a student that is distilled at the end.

use std::path::Path;

use tfcl::core::{Fifo, Learner, Parts, Result, Schedule, Seed};
use tfcl::criteria::{DiffusedJs, ShiftTrigger};
use tfcl::distill::{Action, Distil, Prune, PruneSettings, Source};
use tfcl::experts::{Diffusion, DiffusionSettings, Vae, VaeSettings};

mod common;

fn main() -> Result<()> {
    let (scenario, seed) = (common::sample()?, Seed::new(0));
    let shape = scenario.shape();
    let backend = common::backend()?;
    let device = backend.clone();

    let experts = move |seed| Diffusion::new(&DiffusionSettings::default(), shape, &device, seed);
    // Eq. 9 to 11: once the stream has ended, components past the seventh are discarded.
    let pruning =
        PruneSettings { action: Action::Discard, max_experts: 7, at_end: true, samples: 0, ..PruneSettings::default() };
    // Eq. 12 while the stream lasts, and Eq. 13 after it.
    let student = Vae::new(&VaeSettings::student(), shape, &backend, seed)?;
    let curriculum = Distil { source: Source::TinyMemories, ..Distil::default() };

    // Our trigger stands in for Eq. 8, whose threshold has to be tuned for each stream. That one is
    // `CriterionTrigger::new(Box::new(DiffusedJs), CriterionSettings::dedm(gamma))`.
    let parts = Parts::new(experts, ShiftTrigger::new(), Fifo::new(shape, 2000))
        .with_pruner(Prune::new(Box::new(DiffusedJs), pruning)?)
        .with_student(student, curriculum);
    let schedule = Schedule {
        updates: 10.0,
        cooldown: 500,
        replay: 1000,
        student_updates: 4.0,
        final_student_updates: 1500,
        ..Schedule::default()
    };
    common::learn(Learner::new(shape, parts, schedule, seed)?, &scenario, Path::new("runs/examples/dedm"))
}
