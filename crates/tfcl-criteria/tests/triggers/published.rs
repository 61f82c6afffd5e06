//! The papers' policies and their settings.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::{Array2, ArrayView2};
use tfcl_core::*;
use tfcl_criteria::*;

use crate::world::*;

/// [`MeanShift`], counting the sets that it describes.
struct Counting(Arc<AtomicUsize>);

impl Criterion for Counting {
    fn describe(&self, images: &Images, _: Option<&dyn Student>) -> Result<Array2<f32>> {
        self.0.fetch_add(1, Ordering::Relaxed);
        MeanShift.describe(images, None)
    }
    fn distance(&self, a: ArrayView2<f32>, b: ArrayView2<f32>) -> Result<f64> {
        MeanShift.distance(a, b)
    }
}

#[test]
fn kiam_freezes_at_a_fixed_step_then_checks_a_full_memory_against_frozen_experts() {
    for evidence in [Evidence::Samples, Evidence::TinyMemory] {
        let described = Arc::new(AtomicUsize::new(0));
        let settings = CriterionSettings { evidence, first_freeze: 5, interval: 6, ..CriterionSettings::kiam(0.4) };
        let trigger = CriterionTrigger::new(Box::new(Counting(described.clone())), settings).unwrap();
        let events = run(parts(SHAPE, trigger), &stream(&[(0, 12 * 64), (5, 12 * 64)]), 64);
        assert_eq!(switches(&events), [(5 * 64, 1), (17 * 64, 2)]);
        let checks: Vec<u64> = scores(&events).iter().map(|(arrived, _)| arrived / 64 - 1).collect();
        assert_eq!(checks, [11, 17, 23]);
        // The memory at each check, and each frozen expert once.
        assert_eq!(described.load(Ordering::Relaxed), 3 + 2);
    }
}

#[test]
fn dedm_checks_each_batch_against_every_expert_once_the_memory_is_full() {
    let trigger = CriterionTrigger::new(Box::new(DiffusedJs), CriterionSettings::dedm(10.0)).unwrap();
    let events = run(parts(SHAPE, trigger), &stream(&[(0, 6 * 64), (5, 5 * 64), (0, 64), (10, 1)]), 64);
    // The old domain is near its frozen expert, so nothing expands for it.
    assert_eq!(switches(&events), [(6 * 64, 1)]);
    assert_eq!(scores(&events).iter().map(|(arrived, _)| arrived / 64 - 1).collect::<Vec<_>>(), [4, 5, 6, 10, 11]);
}

#[test]
fn settings_are_read_written_and_refused_by_name() {
    for settings in [CriterionSettings::default(), CriterionSettings::kiam(150.0), CriterionSettings::dedm(20.5)] {
        assert_eq!(toml::from_str(&toml::to_string(&settings).unwrap()), Ok(settings));
    }
    assert_eq!(toml::from_str("threshold = 150"), Ok(CriterionSettings::kiam(150.0)));
    let cases = [
        ("threshold = 'high'", "trigger.threshold"),
        ("threshold = true", "trigger.threshold"),
        ("threshold = nan", "trigger.threshold"),
        ("threshold = 1\nfirst_freeze = 0", "trigger.first_freeze"),
        ("interval = 0", "trigger.interval"),
        ("samples = 1", "trigger.samples"),
        ("window = 3", "trigger.window"),
        ("evidence = 'hearsay'", "tiny-memory"),
        ("treshold = 1", "treshold"),
    ];
    for (text, cause) in cases {
        let error = match toml::from_str(text) {
            Ok(settings) => CriterionTrigger::new(frechet(), settings).err().unwrap().to_string(),
            Err(error) => error.to_string(),
        };
        assert!(error.contains(cause), "{text}: {error}");
    }
}

/// [`MeanShift`], whose every second description is cancelled if it may be.
struct Interrupted(AtomicUsize);

impl Criterion for Interrupted {
    fn describe(&self, images: &Images, _: Option<&dyn Student>) -> Result<Array2<f32>> {
        if self.0.fetch_add(1, Ordering::Relaxed).is_multiple_of(2) {
            cancellation::with_stop_flag(|flag| flag.store(true, Ordering::Relaxed));
        }
        cancellation::check_cancelled()?;
        MeanShift.describe(images, None)
    }
    fn distance(&self, a: ArrayView2<f32>, b: ArrayView2<f32>) -> Result<f64> {
        MeanShift.distance(a, b)
    }
}

#[test]
fn a_cancelled_check_is_repeated_with_the_same_result() -> Result<()> {
    let settings = CriterionSettings { first_freeze: 5, interval: 6, ..CriterionSettings::kiam(0.4) };
    let images = stream(&[(0, 12 * 64), (5, 12 * 64)]);
    let expected = run(parts(SHAPE, CriterionTrigger::new(Box::new(MeanShift), settings.clone())?), &images, 64);

    let trigger = CriterionTrigger::new(Box::new(Interrupted(AtomicUsize::new(0))), settings)?;
    let (mut learner, mut events, mut cancelled_count) = (learner(SHAPE, parts(SHAPE, trigger), 64), Vec::new(), 0);
    learner.queue_images(&images)?;
    while learner.has_queued_work() {
        let advance = || learner.advance(&mut |event| events.push(event.clone()));
        match cancellation::run_cancellable(&false.into(), advance) {
            Err(Error::Cancelled) => cancelled_count += 1,
            result => result?,
        }
    }
    assert!(cancelled_count >= 3);
    assert_eq!(events, expected);
    Ok(())
}
