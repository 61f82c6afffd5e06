#![no_main]

use std::path::Path;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    tfcl_data::formats::svhn::read(bytes, Path::new("digits")).ok();
});
