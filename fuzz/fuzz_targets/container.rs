#![no_main]

// Zip, tar and gzip are told apart by content, so one name covers all three.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for name in ["images.zip", "images.npz", "images.tif"] {
        tfcl_fuzz::stream(&tfcl_fuzz::write(name, bytes));
    }
});
