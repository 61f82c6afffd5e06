//! DEDM's score of one batch against every tiny memory.

use criterion::{Criterion, criterion_group, criterion_main};
use tfcl_core::{Criterion as _, Images, Seed, Shape};
use tfcl_criteria::{DiffusedJs, nearest};

fn js(c: &mut Criterion) {
    let mut group = c.benchmark_group("js");
    for (memories, side) in [(1, 32), (4, 32), (16, 32), (64, 32), (16, 64)] {
        let shape = Shape::rgb(side);
        let set = |seed| {
            let images = Images::from_signed(shape, &Seed::new(seed).uniforms(64 * shape.values())).unwrap();
            DiffusedJs.describe(&images, None).unwrap()
        };
        let sets: Vec<_> = (0..=memories).map(set).collect();
        let views: Vec<_> = sets.iter().map(|rows| rows.view()).collect();
        group.bench_function(format!("{memories}-memories-{side}px"), |bencher| {
            bencher.iter(|| nearest(&DiffusedJs, views[0], &views[1..]).unwrap());
        });
    }
}

criterion_group!(benches, js);
criterion_main!(benches);
