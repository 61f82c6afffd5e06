//! What the examples share: the embedded stream, and showing what was learned.

use std::path::Path;

use tfcl::core::{Learner, Result};
use tfcl::data::{Options, Scenario};
use tfcl::nn::{Backend, doctor};
use tfcl::pictures;
use tfcl::progress::Progress;

/// Real MNIST digits, then real Fashion-MNIST clothes.
pub fn sample() -> Result<Scenario> {
    Scenario::open("sample", &Options::default())
}

/// The GPU, if this build supports one that is there and computes rightly, and else the CPU.
pub fn backend() -> Result<Backend> {
    let backend = Backend::auto();
    doctor::vouch(&backend).map(|()| backend)
}

/// Runs `learner` over the stream, then draws each expert's samples and the student's copies of test images.
pub fn learn(mut learner: Learner, scenario: &Scenario, folder: &Path) -> Result<()> {
    let progress = Progress::for_learner(&learner, scenario.len());
    learner.run(scenario.stream(), &mut |event| progress.show(event))?;
    drop(progress);

    let tests = (0..scenario.domains().len()).map(|domain| scenario.test_images(domain, pictures::COLUMNS));
    pictures::write_all(folder, &learner, &tests.collect::<Result<Vec<_>>>()?)?;
    for member in learner.mixture().trained() {
        println!("expert {} learned {} images", member.id(), member.seen());
    }
    println!("pictures: {}", folder.display());
    Ok(())
}
