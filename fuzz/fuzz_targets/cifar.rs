#![no_main]

use std::path::Path;

use tfcl_data::formats::cifar;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    cifar::read10(bytes, Path::new("batch")).ok();
    cifar::read100(bytes, Path::new("batch")).ok();
});
