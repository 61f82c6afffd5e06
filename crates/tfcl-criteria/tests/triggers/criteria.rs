//! Each criterion against its definition.

use ndarray::{Array2, array};
use tfcl_core::*;
use tfcl_criteria::*;

use crate::world::*;

fn distance(criterion: &dyn Criterion, a: &Images, b: &Images) -> f64 {
    let [a, b] = [a, b].map(|images| criterion.describe(images, None).unwrap());
    criterion.distance(a.view(), b.view()).unwrap()
}

#[test]
fn diffused_js_is_the_scaled_squared_error_of_paired_pixels() {
    // Both leave a remainder after the vector loop, and the second has no whole number of triples.
    for shape in [Shape { height: 9, width: 11, channels: 3 }, Shape { height: 7, width: 11, channels: 1 }] {
        let (batch, memories) =
            (shaped(shape, 0, 64, 0), [(5, 64), (0, 10), (3, 100)].map(|(d, n)| shaped(shape, d, n, 1)));
        let plain = |memory: &Images| {
            let pairs = batch.len().max(memory.len()) * shape.values();
            let values = batch.bytes().iter().cycle().zip(memory.bytes().iter().cycle()).take(pairs);
            69.9 * values.map(|(&a, &b)| ((f64::from(a) - f64::from(b)) / 127.5).powi(2)).sum::<f64>() / pairs as f64
        };
        for memory in &memories {
            assert!((distance(&DiffusedJs, &batch, memory) / plain(memory) - 1.0).abs() < 1e-6);
        }
        let [x, a, b, c] =
            [&batch, &memories[0], &memories[1], &memories[2]].map(|i| DiffusedJs.describe(i, None).unwrap());
        let least = nearest(&DiffusedJs, x.view(), &[a.view(), b.view(), c.view()]).unwrap();
        assert_eq!(least, distance(&DiffusedJs, &batch, &memories[1]));
    }
}

#[test]
fn student_elbo_is_the_mean_absolute_difference_over_all_pairs() {
    // |1 - 2| + |1 - 7| + |4 - 2| + |4 - 7| + |-3 - 2| + |-3 - 7| = 27.
    assert_eq!(StudentElbo.distance(array![[1.0], [4.0], [-3.0]].view(), array![[2.0], [7.0]].view()).unwrap(), 4.5);
    assert!(StudentElbo.describe(&stream(&[(0, 2)]), None).unwrap_err().to_string().contains("needs a student"));
}

#[test]
fn mean_shift_is_the_share_of_squared_length_that_a_shift_makes_up() {
    let normals = |seed, n| Array2::from_shape_vec((n, 176), Seed::new(seed).normals(n * 176)).unwrap();
    for (offset, expected) in [(0.0, 0.0), (0.5, 0.2), (1.0, 0.5)] {
        let found = MeanShift.distance((normals(0, 500) + offset).view(), normals(1, 20_000).view()).unwrap();
        assert!((found - expected).abs() < 0.01, "{found}, not {expected}");
    }
}

#[test]
fn sets_that_do_not_fit_are_refused() {
    let (wide, narrow, empty) = (Array2::zeros((4, 176)), Array2::zeros((4, 1)), Array2::zeros((0, 1)));
    for criterion in [frechet(), Box::new(DiffusedJs), Box::new(MeanShift), Box::new(StudentElbo)] {
        assert!(criterion.distance(wide.view(), narrow.view()).is_err());
        assert!(criterion.distance(narrow.view(), empty.view()).is_err());
        assert!(nearest(criterion.as_ref(), wide.view(), &[]).is_err());
    }
    let diverged = array![[f32::NAN]];
    assert!(nearest(&StudentElbo, diverged.view(), &[narrow.view()]).unwrap_err().to_string().contains("NaN"));
}
