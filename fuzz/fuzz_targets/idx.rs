#![no_main]

use std::path::Path;

use tfcl_data::formats::idx;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    idx::images(bytes, Path::new("images")).ok();
    idx::labels(bytes, Path::new("labels")).ok();
});
