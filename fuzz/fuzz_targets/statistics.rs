#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(statistics) = tfcl_metrics::Statistics::read_npz(&tfcl_fuzz::write("statistics.npz", bytes)) else { return };
    let _ = statistics.frechet(&statistics);
});
