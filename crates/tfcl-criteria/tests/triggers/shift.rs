//! The default trigger.

use tfcl_core::*;
use tfcl_criteria::ShiftTrigger;

use crate::world::*;

fn detect(images: &Images) -> Vec<(u64, ExpertId)> {
    switches(&run(parts(images.shape(), ShiftTrigger::new()), images, 64))
}

#[test]
fn shifts_and_returns_are_placed_exactly_at_any_batch_size() {
    let images = stream(&[(0, 1501), (5, 1200), (0, 777), (10, 900), (5, 600)]);
    for batch in [1, 10, 64, 4096] {
        let events = run(parts(SHAPE, ShiftTrigger::new()), &images, batch);
        assert_eq!(switches(&events), [(1501, 1), (2701, 0), (3478, 2), (4378, 1)], "batches of {batch}");
        assert_eq!(scores(&events).len(), images.len().div_ceil(batch));
        assert!(scores(&events).iter().all(|(_, score)| score.is_finite()));
    }
}

#[test]
fn short_domains_are_found_at_any_shape() {
    for (height, width, channels) in [(8, 8, 1), (9, 31, 3), (256, 64, 1)] {
        let images = join([0, 6, 9].map(|domain| shaped(Shape { height, width, channels }, domain, 250, 0)));
        assert_eq!(detect(&images), [(250, 1), (500, 2)], "{}", images.shape());
    }
}

#[test]
fn a_shift_just_before_the_end_is_found() {
    assert_eq!(detect(&stream(&[(0, 2000), (5, 50)])), [(2000, 1)]);
}

#[test]
fn one_domain_raises_no_alarm_even_as_video() {
    assert_eq!(detect(&stream(&[(0, 20_000)])), []);
    for (count, lengths) in [(3000, 2..=2), (1000, 10..=10), (200, 100..=100), (400, 2..=100)] {
        for noise in [0, 10] {
            assert_eq!(detect(&video(&stream(&[(0, count)]), lengths.clone(), noise)), [], "{lengths:?}, {noise}");
        }
    }
}

#[test]
fn a_shift_is_found_in_video() {
    assert_eq!(detect(&video(&stream(&[(0, 120), (5, 120), (0, 120)]), 50..=50, 10)), [(6000, 1), (12_000, 0)]);
}

#[test]
fn a_few_scenes_do_not_hide_the_domain_after_them() {
    assert_eq!(detect(&join([video(&stream(&[(0, 10)]), 41..=41, 10), stream(&[(5, 2000)])])), [(410, 1)]);
}

#[test]
fn a_passing_burst_and_blank_frames_raise_no_alarm() {
    let blank = |level| Images::new(SHAPE, vec![level; 6000 * SHAPE.values()]).unwrap();
    assert_eq!(detect(&stream(&[(0, 2000), (5, 40), (0, 2000)])), []);
    assert_eq!(detect(&join([stream(&[(0, 2000)]), blank(0), shaped(SHAPE, 0, 2000, 1), blank(255)])), []);
    let events = run(parts(SHAPE, ShiftTrigger::new()), &blank(7), 64);
    assert!(switches(&events).is_empty() && scores(&events).iter().all(|&(_, score)| score == 0.0));
}

#[test]
fn a_blurred_boundary_makes_one_expert_and_a_blurred_return_none() {
    let sharp = stream(&[(0, 4000), (5, 5000), (0, 4000)]);
    let delays = Seed::new(3).uniforms(sharp.len());
    let mut order: Vec<usize> = (0..sharp.len()).collect();
    order.sort_by_key(|&i| i + (2000.0 * delays[i]) as usize);
    let found = detect(&sharp.select(order));
    assert!(matches!(found[..], [(3000..5000, 1), (8000..10_000, 0)]), "{found:?}");
}

#[test]
fn a_domain_returns_to_the_heir_of_its_expert_but_not_to_a_discarded_one() {
    let images = stream(&[(0, 600), (5, 600), (10, 600), (5, 600), (0, 600), (10, 600)]);
    let capped = |cap| switches(&run(parts(SHAPE, ShiftTrigger::new()).with_pruner(cap), &images, 64));
    assert_eq!(capped(Cap::Merge), [(600, 1), (1200, 2), (1800, 0), (3000, 2)]);
    assert_eq!(capped(Cap::Discard), [(600, 1), (1200, 2), (1800, 1), (2400, 3), (3000, 2)]);
}

#[test]
fn what_is_remembered_and_held_stays_bounded() {
    let mut learner = learner(SHAPE, parts(SHAPE, ShiftTrigger::new()).with_pruner(Cap::Merge), 64);
    let mut expansions = 0;
    for domain in 0..24 {
        let lit = shaped(SHAPE, domain % 12, 400, 0);
        let bytes = lit.bytes().iter().map(|&v| if domain < 12 { v } else { 255 - v }).collect();
        let mut count = |event: &Event| expansions += usize::from(matches!(event, Event::Expanded { .. }));
        learner.push(&Images::new(SHAPE, bytes).unwrap(), &mut count).unwrap();
    }
    let state = trigger_state(&learner);
    assert_eq!((expansions, state.child("known").keys().filter(|key| key.ends_with("mean")).count()), (23, 16));

    learner.push(&stream(&[(13, 25_000)]), &mut |_| {}).unwrap();
    assert!(learner.pushed() - learner.learned() < 1100);
    assert_eq!(trigger_state(&learner).f64("detector.trail.sums").unwrap().0[0], 1281);
    learner.push(&Images::new(SHAPE, vec![0; 10_000 * SHAPE.values()]).unwrap(), &mut |_| {}).unwrap();
    assert!(learner.pushed() - learner.learned() < 5000);
}
