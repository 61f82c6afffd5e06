//! TIFF variants, colour profiles, and formats without a decoder.

use std::fs;

use image::RgbImage;

use crate::support::*;

#[test]
fn tiff_variants_ranges_and_colour_profiles_decode_as_their_twins() {
    let (mut checked_count, mut failures) = (0, Vec::new());
    for entry in fs::read_dir(fixture("formats")).unwrap() {
        let path = entry.unwrap().path();
        let Ok(expected) = fs::read(path.with_added_extension("rgb")) else { continue };
        let tolerance = if path.file_name().unwrap().to_str().unwrap().contains("lossy") { 3 } else { 0 };
        let max_error = Scratch::new().load(&path, None).map(|actual| {
            assert_eq!(actual.bytes().len(), expected.len(), "{path:?}");
            actual.bytes().iter().zip(&expected).map(|(a, b)| a.abs_diff(*b)).max().unwrap()
        });
        if !max_error.as_ref().is_ok_and(|&error| error <= tolerance) {
            failures.push((path, max_error));
        }
        checked_count += 1;
    }
    assert!(failures.is_empty(), "{failures:#?}");
    assert_eq!(checked_count, 38);
}

#[test]
fn a_file_with_all_its_pixels_is_read_without_its_trailer_or_with_extra_bytes() {
    for (name, trailer_bytes) in [("a.jpg", 2), ("progressive.jpg", 2), ("a.png", 12), ("a.gif", 1)] {
        let scratch = Scratch::new();
        scratch.image(name, RgbImage::from_raw(48, 48, pattern(1, 48, 48, 3).bytes().into()).unwrap());
        let whole = fs::read(fixture("twins").join(name)).or_else(|_| fs::read(scratch.path(name))).unwrap();
        let expected = scratch.load(scratch.write(name, &whole), None).unwrap();
        for content in [&whole[..whole.len() - trailer_bytes], &[&whole[..], b"appended by a camera"].concat()] {
            let actual = scratch.load(scratch.write(name, content), None);
            assert!(actual.as_ref().is_ok_and(|actual| *actual == expected), "{name}: {actual:?}");
        }
    }
}

#[test]
fn a_file_truncated_within_its_pixels_is_never_filled_in() {
    for name in ["exif-2.jpg", "rgba.png"] {
        let (scratch, whole) = (Scratch::new(), fs::read(fixture("twins").join(name)).unwrap());
        let expected = scratch.load(scratch.write(name, &whole), None).unwrap();
        for length in 0..whole.len() {
            let actual = scratch.load(scratch.write(name, &whole[..length]), None);
            assert!(actual.ok().is_none_or(|actual| actual == expected), "{name} truncated to {length}");
        }
    }
}

#[test]
fn files_without_a_decoder_are_counted_unless_a_readable_copy_is_beside_them() {
    let scratch = Scratch::new();
    scratch.shade("f/a.png", 9);
    for name in ["f/a.avif", "f/c.HEIC", "f/d.CR2"] {
        scratch.write(name, "content");
    }
    assert_says(&message(scratch.open("f")), &["3 of its 4", "a.avif", "convert {} {}.png"]);
    for name in ["f/a.avif.png", "f/c.HEIC.png", "f/d.JPG"] {
        scratch.shade(name, 9);
    }
    assert_eq!(scratch.open("f").unwrap().len(), 4);
}

#[test]
fn content_without_a_decoder_is_an_error_with_its_cause_and_a_conversion_command() {
    let scratch = Scratch::new();
    for name in ["tiffs/a.tif", "tiffs/b.tif"] {
        scratch.write(name, fs::read(fixture("containers/jpeg2000.tif")).unwrap());
    }
    for name in ["misnamed/a.jpg", "misnamed/b.jpg"] {
        scratch.write(name, b"\0\0\0\x1cftypavif\0\0\0\0avifmif1miaf");
    }
    for (directory, cause, command) in [("tiffs", "compression 34712", "mogrify"), ("misnamed", "AVIF", "convert")] {
        scratch.shade(&format!("{directory}/c.png"), 9);
        assert_says(&message(scratch.open(directory)), &["2 of its 3", cause, command]);
    }
}
