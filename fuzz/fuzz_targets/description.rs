#![no_main]

use tfcl_fuzz::{stream, write, write_sources};

libfuzzer_sys::fuzz_target!(init: write_sources(), |bytes: &[u8]| {
    // Such paths could lead out of the temporary folder, and have the whole disk listed.
    if !bytes.iter().any(|byte| b"/\\".contains(byte)) && !bytes.windows(2).any(|pair| pair == b"..") {
        stream(&write("stream.toml", bytes));
    }
});
