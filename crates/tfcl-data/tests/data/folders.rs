use std::fs;

use image::{GrayImage, ImageBuffer, Luma, RgbImage};
use tfcl_core::Shape;
use tfcl_data::{ImageSet, limits};

use crate::support::*;

#[test]
fn images_are_found_in_any_case_and_all_else_is_ignored() {
    let scratch = Scratch::new();
    for name in ["f/a.JPG", "f/b.jpeg", "f/c.Png", "f/.ipynb_checkpoints/a.png", "f/__MACOSX/a.png"] {
        scratch.shade(name, 9);
    }
    for name in ["f/notes.txt", "f/Thumbs.db", "f/._a.jpg", "f/folder.png/labels.csv"] {
        scratch.write(name, "no image");
    }
    fs::copy(scratch.path("f/c.Png"), scratch.path("f/really-a-png.jpg")).unwrap();
    let batch = all(&scratch.open("f").unwrap());
    assert_eq!((shades(&batch.images), batch.skipped), (vec![9; 4], vec![]));
}

#[test]
fn order_is_natural_and_each_subfolder_is_a_class() {
    let scratch = Scratch::new();
    let names = ["day2/img2", "day2/IMG3", "day2/img09", "day2/img10", "day2/night/1", "day10/img1", "loose"];
    names.iter().zip(0..).for_each(|(name, shade)| scratch.shade(&format!("f/{name}.png"), shade));
    let scenario = scratch.open("f").unwrap();
    let batch = all(&scenario);
    assert_eq!(shades(&batch.images), [0, 1, 2, 3, 4, 5, 6]);
    assert_eq!(scenario.classes(), ["day2", "day10"]);
    assert_eq!(batch.labels, [Some(0), Some(0), Some(0), Some(0), Some(0), Some(1), None]);
}

#[cfg(unix)]
#[test]
fn links_are_followed_except_into_loops() {
    let scratch = Scratch::new();
    scratch.shade("f/a.png", 1);
    scratch.shade("elsewhere/b.png", 2);
    for (target, link) in [("f", "loop"), ("elsewhere", "more"), ("gone", "dead.png"), ("gone", ".#lock.png")] {
        std::os::unix::fs::symlink(scratch.path(target), scratch.path("f").join(link)).unwrap();
    }
    let batch = all(&scratch.open("f").unwrap());
    assert_eq!(shades(&batch.images), [1, 2]);
    assert!(matches!(&batch.skipped[..], [dead] if dead.path.ends_with("dead.png")));
}

#[test]
fn every_colour_type_and_orientation_decodes_as_in_pillow() {
    let mut checked = 0;
    for entry in fs::read_dir(fixture("twins")).unwrap() {
        let path = entry.unwrap().path();
        let Ok(expected) = fs::read(path.with_added_extension("rgb")) else { continue };
        let found = Scratch::new().load(&path, None).unwrap();
        // JPEG leaves the rounding of its transform and of its colour conversion to the decoder.
        let tolerance = if path.extension().unwrap() == "jpg" { 3 } else { 0 };
        let worst = found.bytes().iter().zip(&expected).map(|(a, b)| a.abs_diff(*b)).max().unwrap();
        assert!(found.bytes().len() == expected.len() && worst <= tolerance, "{path:?} is off by {worst}");
        checked += 1;
    }
    assert_eq!(checked, 23);
}

#[test]
fn crop_and_resize_give_the_bytes_of_pillow() {
    let scratch = Scratch::new();
    for [height, width, channels, size] in
        [[28, 28, 1, 32], [32, 32, 3, 8], [37, 100, 3, 16], [30, 21, 1, 9], [1, 5, 3, 8]]
    {
        let png = tfcl_data::output::png(&pattern(1, height, width, channels)).unwrap();
        let expected = fs::read(fixture(&format!("resize/{height}x{width}x{channels}-{size}.rgb"))).unwrap();
        assert_eq!(scratch.load(scratch.write("a.png", png), Some(size)).unwrap().bytes(), expected);
    }
}

#[test]
fn checkerboards_of_mixed_sizes_come_out_grey() {
    let scratch = Scratch::new();
    for (width, height) in [(128, 128), (301, 97), (100, 555)] {
        let board = GrayImage::from_fn(width, height, |x, y| [255 * ((x + y) % 2) as u8].into());
        scratch.image(&format!("f/{width}.png"), board);
    }
    let images = all(&scratch.open("f").unwrap()).images;
    assert_eq!((images.len(), images.shape()), (3, Shape::rgb(32)));
    assert!(images.bytes().iter().all(|value| (124..=131).contains(value)));
    assert_eq!(scratch.load("f", None).unwrap().shape(), Shape::rgb(299));
}

#[test]
fn a_16_bit_ramp_stays_a_ramp() {
    let scratch = Scratch::new();
    for name in ["ramp.png", "ramp.tif"] {
        scratch.image(name, ImageBuffer::from_fn(256, 1, |x, _| Luma([x as u16 * 257])));
        assert_eq!(scratch.load(name, None).unwrap().bytes(), tripled(&Vec::from_iter(0..=255)));
    }
}

#[test]
fn a_truncated_file_of_any_format_is_skipped_named_and_counted() {
    for name in ["b.jpg", "b.png", "b.bmp", "b.gif", "b.tif", "b.webp", "b.ppm", "progressive.jpg"] {
        for percent in [0, 5, 60, 90] {
            let (scratch, file) = (Scratch::new(), format!("f/{name}"));
            scratch.image(&file, RgbImage::from_raw(48, 48, pattern(1, 48, 48, 3).bytes().into()).unwrap());
            let whole = fs::read(fixture("twins").join(name)).or_else(|_| fs::read(scratch.path(&file))).unwrap();
            scratch.shade("f/a.png", 1);
            scratch.shade("f/z.png", 2);
            let scenario = scratch.open("f").unwrap();
            // Damaged after the stream is opened, as decoding is lazy.
            scratch.write(&file, &whole[..whole.len() * percent / 100]);
            let batch = scenario.batches(0, 2).next().unwrap().unwrap();
            assert_eq!((shades(&batch.images), batch.next), (vec![1, 2], 3), "{name} at {percent}%");
            assert!(matches!(&batch.skipped[..], [skipped] if skipped.path.ends_with(name)));
        }
    }
}

#[test]
fn limits_refuse_a_file_by_its_header_or_length() {
    let scratch = Scratch::new();
    scratch.write("wide.pgm", "P5 60000 60000 255\n");
    assert_says(&message(scratch.load("wide.pgm", None)), &["wide.pgm", "60000 x 60000", "limit"]);

    let mut jpeg = fs::read(fixture("twins/grey.jpg")).unwrap();
    let frame = jpeg.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    jpeg[frame + 5..frame + 9].fill(0xea);
    assert_says(&message(scratch.load(scratch.write("wide.jpg", jpeg), None)), &["wide.jpg", "60138", "limit"]);

    fs::File::create(scratch.path("long.png")).unwrap().set_len(limits::FILE_BYTES + 1).unwrap();
    assert_says(&message(scratch.load("long.png", None)), &["long.png", "limit"]);
}

#[test]
fn no_images_is_said_with_the_path_and_the_formats() {
    let scratch = Scratch::new();
    scratch.write("empty/notes.txt", "");
    scratch.shade("one.png", 0);
    for name in ["empty", "empty/notes.txt", "one.png"] {
        assert_says(&message(scratch.open(name)), &["No images found", name, "jpg", "png", ".npy"]);
    }
}

#[test]
fn an_image_set_counts_every_image_once_at_its_native_size() {
    let scratch = Scratch::new();
    (0..4).for_each(|n| scratch.image(&format!("f/{n}.png"), GrayImage::from_pixel(12, 10, [n].into())));
    scratch.write("f/damaged.png", "?");
    let set = ImageSet::open("f", &scratch.path(""), None).unwrap();
    assert_eq!((set.len(), set.shape()), (5, Shape { height: 10, width: 12, channels: 3 }));
    for size in [3, 4, 5] {
        let batches: Vec<_> = set.batches(size).map(Result::unwrap).collect();
        assert_eq!(Vec::from_iter(batches.iter().flat_map(|batch| shades(&batch.images))), [0, 1, 2, 3]);
        assert_eq!(batches.iter().map(|batch| batch.skipped.len()).sum::<usize>(), 1);
    }
    assert_eq!(shades(&set.load(Some(2)).unwrap().0), [0, 1]);
    assert_says(&message(scratch.load("f:test", None)), &["no test images"]);
}
