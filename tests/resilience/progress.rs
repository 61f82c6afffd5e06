//! The progress bar's counts.

use tfcl::core::{Event, Phase, Seed};
use tfcl::progress::Progress;
use tfcl::{Config, Method, Preset, Resources};

use crate::common::{tinted, tiny};

#[test]
fn the_bar_counts_the_updates_of_every_phase() {
    let config = Config::new(Method::KiamVae, Preset::Default).with(tiny("kiam-vae")).unwrap();
    let mut learner =
        config.with(["schedule.min_updates=100"]).unwrap().learner(Seed::new(0), &Resources::default()).unwrap();
    let progress = Progress::for_learner(&learner, 640);
    // Ten batches of 2 + 1 updates, a cooldown of 100 - 20, and a distillation of 40.
    assert_eq!(progress.get_update_counts(), (0, 150));
    let mut counts_at_phase_end = Vec::new();
    let mut listener = |event: &Event| {
        progress.show(event);
        if let Event::Progressed { phase, done, total, .. } = *event
            && done == total
        {
            counts_at_phase_end.push((phase, progress.get_update_counts()));
        }
    };
    learner.run([Ok(tinted(0, 640))].into_iter(), &mut listener).unwrap();
    assert_eq!(counts_at_phase_end, [(Phase::Cooling, (110, 150)), (Phase::Distilling, (150, 150))]);
}
