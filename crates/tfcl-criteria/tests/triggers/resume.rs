//! The same bits, however a run is interrupted or threaded.

use tfcl_core::checkpoint::{self, Checkpoint};
use tfcl_core::*;
use tfcl_criteria::*;

use crate::world::*;

const BATCH: usize = 100;

/// Runs a stream that is finished once on the way, off the batch grid, and then goes on.
fn history(make: fn() -> Parts, threads: usize, reload: bool) -> (Vec<Event>, State) {
    let folder = tempfile::tempdir().unwrap();
    let fresh = || learner(SHAPE, make().with_pruner(Cap::Merge), BATCH);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    pool.install(|| {
        let (mut learner, mut events) = (fresh(), Vec::new());
        for part in [stream(&[(0, 900), (5, 837)]), stream(&[(5, 70), (10, 900), (0, 400)])] {
            for batch in part.batches(BATCH).map(Some).chain([None]) {
                let mut listener = |event: &Event| events.push(event.clone());
                match batch {
                    Some(batch) => learner.push(&batch, &mut listener).unwrap(),
                    None => learner.finish(&mut listener).unwrap(),
                }
                if reload {
                    checkpoint::save(folder.path(), &learner, State::new()).unwrap();
                    learner = fresh();
                    Checkpoint::open(folder.path()).unwrap().restore(&mut learner).unwrap();
                }
            }
        }
        (events, trigger_state(&learner))
    })
}

fn same_bits(make: fn() -> Parts) -> Vec<(u64, ExpertId)> {
    let whole = history(make, 1, false);
    assert_eq!(whole, history(make, 3, true));
    switches(&whole.0)
}

#[test]
fn the_shift_trigger() {
    assert_eq!(same_bits(|| parts(SHAPE, ShiftTrigger::new())), [(900, 1), (1807, 2), (2707, 0)]);
}

#[test]
fn calibrated_criteria() {
    assert_eq!(same_bits(|| parts(SHAPE, auto(frechet()))), [(900, 1), (1807, 2), (2707, 0)]);
    assert!(matches!(same_bits(|| with_student(auto(Box::new(StudentElbo))))[0], (895..=905, 1)));
}

#[test]
fn published_policies() {
    fn kiam(criterion: Box<dyn Criterion>, nu: f64) -> Parts {
        let settings = CriterionSettings { first_freeze: 4, interval: 3, samples: 64, ..CriterionSettings::kiam(nu) };
        with_student(CriterionTrigger::new(criterion, settings).unwrap())
    }
    assert!(same_bits(|| kiam(frechet(), 0.5)).len() >= 3);
    assert!(same_bits(|| kiam(Box::new(StudentElbo), 10.0)).len() >= 2);
}

#[test]
fn the_state_of_another_trigger_is_refused() {
    let state = trigger_state(&learner(SHAPE, parts(SHAPE, auto(frechet())), BATCH));
    assert!(ShiftTrigger::new().load(&state).unwrap_err().to_string().contains("is missing"));
}
