//! Every algorithm, whether or not it would be chosen, against the defining sums in `f64`.

use rand::RngExt;
use tfcl_core::Seed;

use super::*;

/// Calls `term(input index, filter index, output index)` for each product of a plain convolution.
fn for_each_term(g: &Geometry, mut term: impl FnMut(usize, usize, usize)) {
    let (input, output) = (g.input, g.output);
    for pixel in 0..g.batch * output.pixels() {
        let (n, oy, ox) = (pixel / output.pixels(), pixel / output.width % output.height, pixel % output.width);
        for tap in 0..g.taps() {
            let y = (oy * g.stride + tap / g.kernel[1]).wrapping_sub(g.pad[0]);
            let x = (ox * g.stride + tap % g.kernel[1]).wrapping_sub(g.pad[1]);
            if y < input.height && x < input.width {
                for (c, k) in (0..input.channels).flat_map(|c| (0..output.channels).map(move |k| (c, k))) {
                    let at = ((n * input.height + y) * input.width + x) * input.channels + c;
                    term(at, (tap * input.channels + c) * output.channels + k, pixel * output.channels + k);
                }
            }
        }
    }
}

fn assert_close(actual: &[f32], expected: &[f64], what: &str) {
    let scale = expected.iter().fold(0.0_f64, |most, v| most.max(v.abs()));
    assert_eq!(actual.len(), expected.len(), "{what}");
    for (&a, e) in actual.iter().zip(expected) {
        assert!((f64::from(a) - e).abs() <= crate::TOLERANCE * scale, "{what}: {a} for {e}, at scale {scale}");
    }
}

fn check(g: Geometry, seed: Seed) -> usize {
    let [x, w, dy] =
        [g.batch * g.input.len(), g.filter_len(), g.batch * g.output.len()].map(|n| seed.at(n as u64).normals(n));
    let [mut dx, mut dw, mut y] = [x.len(), w.len(), dy.len()].map(|n| vec![0.0; n]);
    for_each_term(&g, |i, f, o| {
        y[o] += f64::from(x[i]) * f64::from(w[f]);
        dx[i] += f64::from(dy[o]) * f64::from(w[f]);
        dw[f] += f64::from(dy[o]) * f64::from(x[i]);
    });
    let none = Epilogue::default();
    for (algorithm, view, _) in algorithms(g) {
        assert_close(&convolve_by(algorithm, &view, &x, &w, None, &none), &y, &format!("{algorithm:?} of {g:?}"));
        assert_close(&filter_gradient_by(algorithm, &view, &x, &dy), &dw, &format!("filter, {algorithm:?} of {g:?}"));
    }
    for (algorithm, view, _) in algorithms(g.adjoint()) {
        assert_close(
            &convolve_by(algorithm, &view, &dy, &w, None, &none),
            &dx,
            &format!("input, {algorithm:?} of {g:?}"),
        );
    }
    algorithms(g).filter(|(algorithm, ..)| matches!(algorithm, Algorithm::Winograd(_))).count()
}

#[test]
fn every_algorithm_matches_the_sums_on_random_shapes() {
    let kernels = [[1, 1], [3, 3], [3, 3], [4, 4], [5, 5], [1, 7], [7, 1], [1, 3], [3, 1], [2, 2]];
    let (mut rng, mut tilings) = (Seed::new(1).rng(), 0);
    for case in 0..240 {
        let kernel = kernels[case % kernels.len()];
        let pad = if rng.random() { kernel.map(|k| (k - 1) / 2) } else { kernel.map(|k| rng.random_range(0..=k)) };
        let [height, width] = kernel.map(|k| rng.random_range(k..k + 14));
        let input = [rng.random_range(1..4), height, width, rng.random_range(1..22)];
        let g = Geometry::new(input, rng.random_range(1..36), kernel, rng.random_range(1..3), pad);
        tilings += check(g, Seed::new(case as u64));
    }
    assert!(tilings > 200, "only {tilings} Winograd cases ran");
}

#[test]
fn shapes_that_span_several_blocks_match_the_sums() {
    check(Geometry::new([9, 17, 19, 8], 5, [3, 3], 1, [1, 1]), Seed::new(0));
    check(Geometry::new([2, 6, 6, 128], 210, [3, 3], 2, [1, 1]), Seed::new(1));
    check(Geometry::new([700, 1, 1, 500], 40, [1, 1], 1, [0, 0]), Seed::new(2));
}
