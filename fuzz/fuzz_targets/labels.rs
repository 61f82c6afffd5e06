#![no_main]

use tfcl_fuzz::{stream, write, write_sources};

libfuzzer_sys::fuzz_target!(init: write_sources(), |bytes: &[u8]| {
    write("labels.csv", bytes);
    for source in ["source = 'pets'", "source = 'x.npy'\nlayout = 'NCHW'"] {
        stream(&write("stream.toml", format!("[[segment]]\n{source}\nlabels = 'labels.csv'").as_bytes()));
    }
});
