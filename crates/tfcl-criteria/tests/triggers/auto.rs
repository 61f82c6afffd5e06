//! Every criterion with a calibrated threshold.

use tfcl_core::{Images, Seed};
use tfcl_criteria::*;

use crate::world::*;

#[test]
fn each_criterion_splits_at_the_shift_and_returns() {
    let images = stream(&[(0, 1500), (5, 1210), (0, 800)]);
    for (index, criterion) in [frechet(), Box::new(DiffusedJs), Box::new(MeanShift)].into_iter().enumerate() {
        assert_eq!(switches(&run(parts(SHAPE, auto(criterion)), &images, 50)), [(1500, 1), (2710, 0)], "{index}");
    }
    assert_eq!(switches(&run(with_student(auto(Box::new(StudentElbo))), &images.slice(0..2710), 50)), [(1500, 1)]);
}

#[test]
fn no_criterion_fires_on_one_domain_as_stills_video_or_blanks() {
    let stills = stream(&[(0, 4000)]);
    for images in [video(&stills.slice(0..400), 2..=20, 10), stills.select([0; 2000]), stills] {
        for criterion in [frechet(), Box::new(DiffusedJs), Box::new(MeanShift), Box::new(StudentElbo)] {
            let events = run(with_student(auto(criterion)), &images, 64);
            assert!(switches(&events).is_empty() && scores(&events).iter().all(|(_, score)| score.is_finite()));
        }
    }
}

#[test]
fn js_locates_a_shift_in_any_channel() {
    for channel in 0..3 {
        // Uniform noise, to which one channel adds 120 from image 1,210 on.
        let offset = |index: usize| if index % 3 == channel && index / SHAPE.values() >= 1210 { 120 } else { 0 };
        let noise = Seed::new(3).uniforms(1700 * SHAPE.values());
        let bytes = noise.iter().enumerate().map(|(index, value)| (value * 100.0) as u8 + offset(index));
        let images = Images::new(SHAPE, bytes.collect()).unwrap();
        assert_eq!(switches(&run(parts(SHAPE, auto(Box::new(DiffusedJs))), &images, 50)), [(1210, 1)], "{channel}");
    }
}
