#![no_main]

use std::path::Path;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    tfcl_data::formats::cifar::read10_pickle(bytes, Path::new("batch")).ok();
});
