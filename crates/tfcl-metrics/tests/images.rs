//! The built-in features, PSNR and SSIM.

use std::f64::consts::FRAC_PI_4;

use ndarray::{Array1, Array3};
use tfcl_core::{Images, Seed, Shape};
use tfcl_metrics::*;

fn noise(shape: Shape, count: usize) -> Images {
    Images::new(shape, Seed::new(0).uniforms(count * shape.values()).iter().map(|v| (v * 256.0) as u8).collect())
        .unwrap()
}

/// The built-in features of a 32 x 32 colour image, by angles and the law of sines.
fn plain_features(image: &[u8]) -> Array1<f64> {
    let pixel = |y: i32, x: i32| &image[(y.clamp(0, 31) * 32 + x.clamp(0, 31)) as usize * 3..][..3];
    let brightness = |y, x| pixel(y, x).iter().map(|&v| f64::from(v)).sum::<f64>();
    let (mut edges, mut colours) = (Array1::<f64>::zeros(128), [0.0; 48]);
    for (y, x) in (0..1024).map(|i| (i / 32, i % 32)) {
        let (dx, dy) = (brightness(y, x + 1) - brightness(y, x - 1), brightness(y + 1, x) - brightness(y - 1, x));
        let (turn, cell) = ((dy.atan2(dx) / FRAC_PI_4).rem_euclid(8.0), (y / 8 * 4 + x / 8) as usize);
        for (step, part) in [(0, 1.0 - turn.fract()), (1, turn.fract())] {
            edges[cell * 8 + (turn as usize + step) % 8] += dx.hypot(dy) * (part * FRAC_PI_4).sin() / FRAC_PI_4.sin();
        }
        (0..3).for_each(|c| colours[cell * 3 + c] += f64::from(pixel(y, x)[c]) / 255.0 / 64.0);
    }
    (&edges / edges.sum()).sqrt().into_iter().chain(colours).collect()
}

#[test]
fn built_in_features_match_their_plain_definition() {
    // Enough images to be shared between threads.
    let images = noise(Shape::rgb(32), 173);
    for (row, image) in BuiltinFeatures.features(&images).unwrap().rows().into_iter().zip(images.iter()) {
        assert!((plain_features(image) - row.mapv(f64::from)).iter().all(|error| error.abs() < 1e-5));
    }
}

#[test]
fn a_large_grey_image_has_the_features_of_its_small_colour_twin() {
    let grey = noise(Shape { height: 32, width: 32, channels: 1 }, 1);
    let twin = Images::new(Shape::rgb(32), grey.bytes().iter().flat_map(|&v| [v; 3]).collect()).unwrap();
    let large = (0..256 * 64).map(|i| grey.bytes()[i / 64 / 8 * 32 + i % 64 / 2]).collect();
    let large = Images::new(Shape { height: 256, width: 64, channels: 1 }, large).unwrap();
    assert_eq!(BuiltinFeatures.features(&large).unwrap(), BuiltinFeatures.features(&twin).unwrap());
}

#[test]
fn built_in_features_are_finite_at_any_shape_or_refuse_it() {
    for (height, width, channels) in [(4, 4, 1), (9, 63, 3), (65, 95, 3), (255, 8, 1)] {
        let shape = Shape { height, width, channels };
        for images in [noise(shape, 2), Images::new(shape, vec![0; shape.values()]).unwrap()] {
            assert!(BuiltinFeatures.features(&images).unwrap().iter().all(|value| (0.0..=1.0).contains(value)));
        }
    }
    let error = BuiltinFeatures.features(&noise(Shape { height: 8, width: 8, channels: 2 }, 1)).unwrap_err();
    assert!(error.to_string().contains("8 x 8 x 2"));
}

/// For `i = np.arange(size)`: `a = (i * i // 7 + 3 * i) % 256` and `np.clip(a + i * 37 % 61 - 30, 0, 255)`.
fn pair(shape: Shape) -> [Images; 2] {
    let a = |i: usize| (i * i / 7 + 3 * i) % 256;
    let b = |i: usize| (a(i) + i * 37 % 61).clamp(30, 285) - 30;
    [&a as &dyn Fn(usize) -> usize, &b]
        .map(|f| Images::new(shape, (0..shape.values()).map(|i| f(i) as u8).collect()).unwrap())
}

#[test]
fn psnr_and_ssim_match_scikit_image() {
    // scikit-image 0.26: `structural_similarity(a, b, data_range=255, channel_axis=-1)` and
    // `peak_signal_noise_ratio(a, b, data_range=255)`.
    let cases = [
        ((16, 16, 3), 0.9727255873048154, 23.46757339527267),
        ((9, 23, 1), 0.9747484697998382, 23.504653784618657),
        ((7, 7, 3), 0.9744384713730522, 23.57789980256307),
    ];
    for ((height, width, channels), similarity, ratio) in cases {
        // The second pair is equal, and must not leak into the first.
        let [a, mut b] = pair(Shape { height, width, channels });
        b.append(&a).unwrap();
        let (found, noise) = (ssim(&a.select([0, 0]), &b).unwrap(), psnr(&a.select([0, 0]), &b).unwrap());
        assert!((found[0] - similarity).abs() < 1e-9 && (found[1] - 1.0).abs() < 1e-9, "{found:?}");
        assert!((noise[0] - ratio).abs() < 1e-9 && noise[1] == f64::INFINITY, "{noise:?}");
    }
}

#[test]
fn scaling_data_and_range_together_changes_nothing() {
    let [a, b] = pair(Shape::rgb(16)).map(|x| Array3::from_shape_vec((16, 16, 3), x.bytes().to_vec()).unwrap());
    for metric in [psnr_of, ssim_of] {
        let at = |range: f64| {
            let [a, b] = [&a, &b].map(|x| x.mapv(|v| f64::from(v) / 255.0 * range));
            metric(a.view(), b.view(), range).unwrap()
        };
        assert!((at(1.0) - at(255.0)).abs() < 1e-9 && (at(1.0) - at(65535.0)).abs() < 1e-9);
    }
}

#[test]
fn images_that_cannot_be_paired_are_refused() {
    let (small, large) = (noise(Shape::rgb(6), 2), noise(Shape::rgb(8), 2));
    assert!(ssim(&small, &small).unwrap_err().to_string().contains("at least 7 x 7"));
    assert!(psnr(&small, &large).unwrap_err().to_string().contains("8 x 8 x 3"));
    assert!(psnr(&large, &large.slice(0..1)).unwrap_err().to_string().contains("2 images cannot be paired with 1"));
}
