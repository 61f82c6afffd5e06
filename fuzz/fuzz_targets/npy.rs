#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tfcl_fuzz::stream(&tfcl_fuzz::write("images.npy", bytes)));
