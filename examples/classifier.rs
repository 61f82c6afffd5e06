//! Continual classification of the embedded sample: ten digits, then ten kinds of clothes, in one pass.

use tfcl::core::{Fifo, Learner, Never, Parts, Result, Schedule, Seed};
use tfcl::data::{Batch, Options, Scenario};
use tfcl::experts::classify::{PatchSettings, Ridge};

fn main() -> Result<()> {
    let scenario = Scenario::open("sample", &Options::default())?;
    let shape = scenario.shape();

    // The ridge head sums up each image as it passes, so it needs no updates, no memory and no second expert.
    let expert = move |seed| Ridge::on_patches(&PatchSettings::default(), shape, seed);
    let schedule = Schedule { batch: 256, updates: 0.0, ..Schedule::default() };
    let mut learner = Learner::new(shape, Parts::new(expert, Never, Fifo::new(shape, 0)), schedule, Seed::new(0))?;
    let labelled = |Batch { images, labels, .. }| images.with_labels(labels.into_iter().flatten().collect());
    learner.run(scenario.batches(0, 256).map(|batch| labelled(batch?)), &mut |_| {})?;

    for (index, domain) in scenario.domains().iter().enumerate() {
        for batch in scenario.test_batches(index, 200, 200)? {
            let test = labelled(batch?)?;
            let right = learner.mixture().classify(&test)?.iter().zip(test.labels()?).filter(|(a, b)| a == b).count();
            println!("{}: {right} of {} right", domain.name, test.len());
        }
    }
    Ok(())
}
