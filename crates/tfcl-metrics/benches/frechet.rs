//! From two sets of features to their Fréchet distance, on both sides of the samples = dimensions line.

use criterion::{Criterion, criterion_group, criterion_main};
use ndarray::Array2;
use tfcl_core::Seed;

fn frechet(c: &mut Criterion) {
    let mut group = c.benchmark_group("frechet");
    group.sample_size(10).sampling_mode(criterion::SamplingMode::Flat);
    for (n, d) in [(128, 176), (5000, 176), (64, 2048), (1000, 2048), (5000, 2048)] {
        group.bench_function(format!("{n}x{d}"), |bencher| {
            let set = |seed| Array2::from_shape_vec((n, d), Seed::new(seed).normals(n * d)).unwrap();
            let (a, b) = (set(0), set(1));
            bencher.iter(|| tfcl_metrics::frechet(a.view(), b.view()).unwrap());
        });
    }
}

criterion_group!(benches, frechet);
criterion_main!(benches);
