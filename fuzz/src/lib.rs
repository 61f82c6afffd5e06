//! What the fuzz targets share. Each target passes if its reader returns, with a value or an error.

use std::fs;
use std::path::{Path, PathBuf};

use tfcl_core::{Images, Shape};
use tfcl_data::{Options, Scenario, output};

/// Writes a file into this process's own temporary folder.
pub fn write(name: &str, bytes: &[u8]) -> PathBuf {
    let path = std::env::temp_dir().join(format!("tfcl-fuzz-{}", std::process::id())).join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, bytes).unwrap();
    path
}

/// Writes the sources that the seeds name: the directory `pets`, and `x.npy` with its labels `y.npy`.
pub fn write_sources() {
    let png = output::png(&Images::new(Shape::rgb(8), vec![0; 192]).unwrap()).unwrap();
    for name in ["ant/1", "ant/2", "bee/1", "bee/2", "cat/1", "loose"] {
        write(&format!("pets/{name}.png"), &png);
    }
    output::write_npy_f32(write("x.npy", &[]), &[4, 3, 4, 3], &[0.5; 144]).unwrap();
    output::write_npy_f32(write("y.npy", &[]), &[4], &[7.0, 1.0, 7.0, 3.0]).unwrap();
}

/// Opens the stream at `path` and, if it is accepted, reads its start and its test images.
pub fn stream(path: &Path) {
    // The data directory lies under a file, so it cannot be made and no download can start.
    let options = Options { data: path.join("data"), size: 8, seed: 0 };
    let Ok(scenario) = Scenario::open(path.to_str().unwrap(), &options) else { return };
    assert_eq!(scenario.segments().last().unwrap().range.end, scenario.len());
    // An image that the check at opening did not sample may still have an ambiguous range.
    let Ok(batch) = scenario.batches(0, 64).next().unwrap() else { return };
    assert_eq!(batch.images.len(), batch.labels.len());
    scenario.overall_test_images(8).ok();
}
