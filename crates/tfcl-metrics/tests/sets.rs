//! The metrics on sets of features, against NumPy, torchmetrics and sums worked out on paper.

use ndarray::{Array2, Axis, array, concatenate};
use tfcl_core::Seed;
use tfcl_metrics::{Statistics, frechet, kid, precision_recall};

/// Both sides compute in float64, and differ only in the order of their roundings.
const TOLERANCE: f64 = 1e-9;

/// `((i * i * k + 7 * i) % 1009 / 256).reshape(n, d)` for `i = np.arange(n * d)`, which float32 holds exactly.
fn set(n: usize, d: usize, k: usize) -> Array2<f32> {
    Array2::from_shape_vec((n, d), (0..n * d).map(|i| ((i * i * k + 7 * i) % 1009) as f32 / 256.0).collect()).unwrap()
}

fn normals(n: usize, d: usize, seed: u64) -> Array2<f32> {
    Array2::from_shape_vec((n, d), Seed::new(seed).normals(n * d)).unwrap()
}

/// The distance from the features, and from their statistics.
fn both_routes(a: &Array2<f32>, b: &Array2<f32>) -> [f64; 2] {
    let [x, y] = [a, b].map(|set| Statistics::of(set.view(), "test").unwrap());
    [frechet(a.view(), b.view()).unwrap(), x.frechet(&y).unwrap()]
}

#[test]
fn frechet_matches_numpy_at_any_rank() {
    // With `r = np.linalg.qr((x - x.mean(0)) / np.sqrt(len(x) - 1), mode="r")` of each set, the cross term is
    // `np.linalg.svd(ra @ rb.T, compute_uv=False).sum()`.
    let cases = [
        (300, 200, 24, 31.940913582893373),
        (10, 17, 40, 73.40922134745946),
        (12, 300, 40, 71.57253816463833),
        (40, 41, 40, 63.07555791616204),
        (2, 2, 5, 0.14142608642578125),
        (700, 600, 520, 804.8829434321891),
    ];
    for (n, m, d, expected) in cases {
        let (a, b) = (set(n, d, 3), set(m, d, 5) / 2.0);
        for distance in [both_routes(&a, &b), both_routes(&b, &a)].concat() {
            assert!((distance / expected - 1.0).abs() < TOLERANCE, "{n}, {m} x {d}: {distance}, not {expected}");
        }
    }
}

#[test]
fn frechet_is_exact_on_duplicated_rows() {
    // A set and its double have the distance ‖μ‖² + tr Σ.
    for copies in [2, 30] {
        let a = concatenate(Axis(0), &vec![set(5, 20, 3).view(); copies]).unwrap();
        let wide = a.mapv(f64::from);
        let expected = wide.mean_axis(Axis(0)).unwrap().pow2().sum() + wide.var_axis(Axis(0), 1.0).sum();
        for distance in both_routes(&a, &(&a * 2.0)) {
            assert!((distance / expected - 1.0).abs() < TOLERANCE, "{copies} copies: {distance}, not {expected}");
        }
    }
    assert_eq!(both_routes(&Array2::ones((3, 4)), &Array2::zeros((9, 4))), [4.0; 2]);
}

#[test]
fn a_set_is_at_zero_from_itself_even_with_a_large_mean_or_uneven_scales() {
    let scales = ndarray::Array1::from_shape_fn(32, |i| 0.6f32.powi(i as i32));
    for n in [8, 200] {
        for a in [normals(n, 32, 0), normals(n, 32, 0) + 1e6, normals(n, 32, 0) * &scales] {
            assert!(both_routes(&a, &a).iter().all(|distance| (0.0..TOLERANCE).contains(distance)));
        }
    }
}

#[test]
fn every_row_counts_once_around_the_block_size() {
    for n in [255, 256, 257, 513] {
        let a = normals(n, 3, 1);
        let (statistics, wide) = (Statistics::of(a.view(), "test").unwrap(), a.mapv(f64::from));
        let centred = &wide - wide.mean_axis(Axis(0)).unwrap();
        let expected = centred.t().dot(&centred) / (n - 1) as f64;
        assert!((expected - statistics.covariance()).abs().sum() < TOLERANCE);
        assert_eq!(statistics.count(), Some(n));
    }
}

#[test]
fn frechet_keeps_its_bits_on_any_number_of_threads() {
    let (a, b) = (normals(700, 520, 0), normals(600, 520, 1));
    let on = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let [one, three] = [1, 3].map(|threads| on(threads).install(|| frechet(a.view(), b.view()).unwrap()));
    assert_eq!(one.to_bits(), three.to_bits());
}

#[test]
fn bad_sets_are_refused_with_the_cause() {
    let (good, mut broken) = (set(5, 4, 3), set(5, 4, 3));
    broken[(2, 1)] = f32::NAN;
    for (bad, cause) in [(set(1, 4, 3), "two images are needed"), (set(5, 3, 3), "4 and 3"), (broken, "image 2")] {
        let errors = [
            frechet(good.view(), bad.view()).unwrap_err(),
            kid(good.view(), bad.view(), Seed::new(0)).unwrap_err(),
            precision_recall(good.view(), bad.view(), 1).unwrap_err(),
        ];
        assert!(errors.iter().all(|error| error.to_string().contains(cause)), "{errors:?}");
    }
    assert!(precision_recall(good.view(), good.view(), 5).unwrap_err().to_string().contains("from 1 to 4, not 5"));
}

#[test]
fn kid_matches_torchmetrics() {
    // `torchmetrics.image.kid.poly_mmd(a, b)` in float64.
    let found = kid(set(50, 24, 3).view(), (set(50, 24, 5) / 2.0).view(), Seed::new(0)).unwrap();
    assert!((found.mean / 60.143525817082654 - 1.0).abs() < TOLERANCE && found.deviation == 0.0, "{found:?}");
}

#[test]
fn kid_on_subsets_estimates_the_whole() {
    // With b = 0 and a of ±1 in equal parts, the kernel is 8 or 0 within a, and 1 elsewhere: 4 + 1 - 2.
    let a = Array2::from_shape_fn((1100, 1), |(i, _)| if i % 2 == 0 { 1.0 } else { -1.0 });
    let found = kid(a.view(), Array2::zeros((10, 1)).view(), Seed::new(0)).unwrap();
    assert!((found.mean - 3.0).abs() < 0.01 && found.deviation > 0.0, "{found:?}");
}

#[test]
fn precision_and_recall_match_a_case_on_paper() {
    // With k = 1 the real balls cover [-1, 3] and [2, 18], and the samples' cover [0.3, 0.9] and [20, 50].
    let (real, samples) = (array![[0.0], [1.0], [2.0], [10.0]], array![[0.5], [0.7], [30.0], [40.0]]);
    let found = precision_recall(real.view(), samples.view(), 1).unwrap();
    assert_eq!((found.precision, found.recall), (0.5, 0.0));

    let many = normals(600, 8, 0);
    let same = precision_recall(many.view(), many.view(), 3).unwrap();
    assert_eq!((same.precision, same.recall), (1.0, 1.0));
    let collapsed = precision_recall(many.view(), many.select(Axis(0), &[7; 50]).view(), 3).unwrap();
    assert_eq!((collapsed.precision, collapsed.recall), (1.0, 1.0 / 600.0));
}
