//! The workloads of `tfcl bench`, for criterion's statistics and its comparison with an earlier run.

use clap::ValueEnum;
use criterion::{Criterion, SamplingMode};
use tfcl::bench::{Variant, Workload};
use tfcl::nn::{Backend, on_pool};

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut group = criterion.benchmark_group("workloads");
    group.sampling_mode(SamplingMode::Flat);
    for workload in Workload::value_variants() {
        let mut prepared = None;
        group.bench_function(workload.to_possible_value().unwrap().get_name(), |bencher| {
            let (_, work) =
                prepared.get_or_insert_with(|| workload.prepare(Variant::default(), &Backend::Cpu).unwrap());
            bencher.iter_custom(|runs| {
                on_pool(|| {
                    let start = std::time::Instant::now();
                    (0..runs).for_each(|_| work().unwrap());
                    start.elapsed()
                })
            });
        });
    }
    group.finish();
    criterion.final_summary();
}
