//! I/O errors, damaged sources, and files that are not a user's images.

use std::fs;

use tfcl_core::Error;

use crate::support::*;

/// Writes `good_count` images and then `damaged_count` damaged files into `directory`.
fn write_files(scratch: &Scratch, directory: &str, good_count: usize, damaged_count: usize) {
    (0..good_count).for_each(|index| scratch.shade(&format!("{directory}/a{index}.png"), 9));
    (0..damaged_count).for_each(|index| drop(scratch.write(&format!("{directory}/b{index}.png"), "damaged")));
}

#[test]
fn an_io_error_stops_the_stream_instead_of_skipping() {
    let changes: [fn(&Scratch); 3] = [
        |scratch| fs::rename(scratch.path("f"), scratch.path("moved")).unwrap(),
        |scratch| fs::remove_file(scratch.path("f/a1.png")).unwrap(),
        // Reading a directory fails even for root, whom permissions do not stop.
        |scratch| {
            fs::remove_file(scratch.path("f/a1.png")).unwrap();
            scratch.shade("f/a1.png/inner.png", 0);
        },
    ];
    for change in changes {
        let scratch = Scratch::new();
        write_files(&scratch, "f", 3, 0);
        let scenario = scratch.open("f").unwrap();
        change(&scratch);
        let error = scenario.batches(1, 1).next().unwrap().unwrap_err();
        assert!(matches!(&error, Error::Io { path, .. } if path.ends_with("a1.png")), "{error}");
    }
}

#[test]
fn an_archive_that_shrinks_while_it_is_read_stops_the_stream() {
    for name in ["photos.tar", "photos.zip"] {
        let scratch = Scratch::new();
        scratch.write(name, fs::read(fixture("containers").join(name)).unwrap());
        let scenario = scratch.open(name).unwrap();
        scratch.write(name, "");
        assert!(matches!(scenario.batches(0, 3).next(), Some(Err(Error::Io { .. }))), "{name}");
    }
}

#[test]
fn a_mostly_undecodable_source_is_an_error_unless_the_stream_has_a_good_one() {
    let scratch = Scratch::new();
    write_files(&scratch, "mostly", 40, 60);
    write_files(&scratch, "partly", 60, 40);
    write_files(&scratch, "wholly", 0, 200);
    assert_says(&message(scratch.open("mostly")), &["mostly undecodable", "60 of 100", ".png"]);
    assert_says(&message(scratch.open("wholly,mostly")), &["mostly undecodable"]);
    let batch = all(&scratch.open("wholly,partly").unwrap());
    assert_eq!((batch.images.len(), batch.skipped.len()), (60, 240));
}

#[test]
fn run_directories_and_exported_models_are_not_sources() {
    let scratch = Scratch::new();
    scratch.shade("photos/a.png", 9);
    let fingerprint = scratch.open("photos").unwrap().fingerprint();
    scratch.shade("photos/runs/first/samples/expert-0.png", 7);
    for name in ["runs/first/checkpoint.safetensors", "runs/first/config.toml", "config.toml", "model.safetensors"] {
        scratch.write(&format!("photos/{name}"), "");
    }
    assert_eq!(scratch.open("photos").unwrap().fingerprint(), fingerprint);
    assert_says(&message(scratch.open("photos/runs/first")), &["first", "run directory"]);
    for name in ["photos/runs", "photos/model.safetensors"] {
        assert_says(&message(scratch.open(name)), &["No images found"]);
    }
}

#[test]
fn a_tiny_jpeg_that_claims_a_huge_size_is_rejected_from_its_header() {
    let (scratch, mut jpeg) = (Scratch::new(), fs::read(fixture("twins/progressive.jpg")).unwrap());
    let frame = jpeg.windows(2).position(|marker| marker == [0xff, 0xc2]).unwrap();
    jpeg[frame + 5..frame + 9].copy_from_slice([11_000u16.to_be_bytes(); 2].as_flattened());
    assert_says(&message(scratch.load(scratch.write("a.jpg", jpeg), None)), &["11000 x 11000", "512 pixels a byte"]);
}
