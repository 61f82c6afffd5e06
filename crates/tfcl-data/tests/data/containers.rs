//! Archives, `.npz` files, multi-page TIFF and directories of arrays.

use std::fs;

use tfcl_data::{HashCache, History, ImageSet, TrackedScenario};
use tiff::encoder::TiffEncoder;
use tiff::encoder::colortype::RGB8;

use crate::support::*;

fn copy_container(name: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(name, fs::read(fixture("containers").join(name)).unwrap());
    scratch
}

#[test]
fn every_container_gives_all_its_images_in_order() {
    for name in ["stack.tif", "stack.zip", "stored.npz", "deflated.npz", "photos.zip", "photos.tar", "photos.tar.gz"] {
        let scratch = copy_container(name);
        assert_eq!(scratch.load(name, None).unwrap(), pattern(3, 5, 6, 3), "{name}");
        let scenario = scratch.open(name).unwrap();
        assert_eq!(scenario.len(), 3);
        if name.starts_with("photos") {
            assert_eq!(scenario.taught_classes().unwrap(), ["cat", "dog"]);
        }
    }
}

#[test]
fn a_truncated_container_is_an_error_or_names_what_it_lost() {
    for name in ["stored.npz", "photos.zip", "photos.tar", "photos.tar.gz"] {
        let (scratch, bytes) = (Scratch::new(), fs::read(fixture("containers").join(name)).unwrap());
        scratch.write(name, &bytes[..(bytes.len() / 2).min(1600)]);
        assert_says(&message(scratch.open(name)), &[name, "not a complete"]);
    }
    let (scratch, bytes) = (Scratch::new(), fs::read(fixture("containers/stack.tif")).unwrap());
    scratch.write("stack.tif", &bytes[..bytes.len() - 100]);
    let batch = all(&scratch.open("stack.tif").unwrap());
    assert_eq!((batch.images.len(), batch.skipped.len()), (2, 1));
    assert_says(&batch.skipped[0].to_string(), &["stack.tif", "image 2"]);
}

#[test]
fn an_npz_of_several_image_arrays_lists_them_and_names_the_setting() {
    let scratch = copy_container("splits.npz");
    let arrays = ["`x_train` (uint8 [2, 5, 6, 3])", "`y_test` (int64 [1])"];
    assert_says(&message(scratch.open("splits.npz")), &["`array`", arrays[0], arrays[1]]);
    let source = "[[segment]]\nsource = 'splits.npz'\narray = 'x_train'\nlabels = 'y_train'\ntest = 'splits.npz'\n";
    assert_says(&message(scratch.describe(source)), &["`test_array`"]);
    assert_says(&message(scratch.describe(&format!("{source}test_array = 'x'"))), &["no array `x`", arrays[0]]);

    let scenario = scratch.describe(&format!("{source}test_array = 'x_test'\ntest_labels = 'y_test'")).unwrap();
    assert_eq!((scenario.taught_classes().unwrap(), all(&scenario).labels), (vec!["2", "4"], vec![Some(1), Some(0)]));
    assert_eq!(scratch.load("stream.toml:test", None).unwrap(), pattern(3, 5, 6, 3).slice(2..3));
}

#[test]
fn a_directory_of_arrays_is_read_unless_it_also_holds_image_files() {
    let (scratch, images) = (Scratch::new(), pattern(4, 5, 6, 3));
    scratch.array("f/2.npy", "|u1", &[5, 6, 3], images.image(0));
    scratch.array("f/10.npy", "|u1", &[3, 5, 6, 3], images.slice(1..4).bytes());
    assert_eq!(scratch.load("f", None).unwrap(), images);
    let set = ImageSet::open("f", &scratch.path(""), None).unwrap();
    assert_eq!([0, 1, 3].map(|position| set.get_index_in_file(position)), [None, Some(0), Some(2)]);
    scratch.shade("f/a.png", 9);
    assert_says(&message(scratch.load("f", None)), &["1 images in image files", "3 in 10.npy"]);
    ["f/b.png", "f/c.png"].iter().for_each(|name| scratch.shade(name, 9));
    assert_eq!(shades(&scratch.load("f", None).unwrap()), [9; 3]);

    scratch.array("gray/a.npy", "|u1", &[16, 16], &[7; 256]);
    assert_eq!(scratch.load("gray", None).unwrap().bytes(), [7; 768]);
    scratch.array("gray/b.npy", "|u1", &[2, 16], &[7; 32]);
    assert_says(&message(scratch.open("gray")), &["b.npy", "[2, 16]", "`layout`"]);
}

#[test]
fn grouping_by_native_size_neither_crops_nor_resizes() {
    let (scratch, sizes) = (Scratch::new(), [(48, 96), (49, 96), (48, 96), (2, 1100)]);
    let images = sizes.map(|(height, width)| pattern(1, height, width, 3));
    for (index, image) in images.iter().enumerate() {
        scratch.write(&format!("f/{index}.png"), tfcl_data::output::png(image).unwrap());
    }
    let groups = ImageSet::open("f", &scratch.path(""), None).unwrap().group_by_native_size();
    let actual: Vec<_> = groups.iter().map(|group| group.load(None).unwrap().0).collect();
    assert_eq!(actual, [images[0].select([0, 0]), images[1].clone(), images[3].clone()]);
}

fn compute_digest(scratch: &Scratch, spec: &str) -> u64 {
    let scenario = TrackedScenario::open(spec, &scratch.options(), &History::default(), &HashCache::default());
    scenario.unwrap().compute_stream_digest()
}

#[test]
fn an_image_has_the_same_content_hash_in_any_container() {
    let scratch = Scratch::new();
    for name in ["photos.zip", "photos.tar", "photos.tar.gz", "stack.tif", "stack.zip", "stored.npz"] {
        scratch.write(name, fs::read(fixture("containers").join(name)).unwrap());
    }
    tar::Archive::new(fs::File::open(scratch.path("photos.tar")).unwrap()).unpack(scratch.path("unpacked")).unwrap();
    let images = pattern(3, 5, 6, 3);
    scratch.array("whole.npy", "|u1", &[3, 5, 6, 3], images.bytes());
    let mut stack = TiffEncoder::new(fs::File::create(scratch.path("rewritten.tif")).unwrap()).unwrap();
    for (index, pixels) in images.iter().enumerate() {
        stack.write_image::<RGB8>(6, 5, pixels).unwrap();
        scratch.array(&format!("arrays/{index}.npy"), "|u1", &[5, 6, 3], pixels);
        scratch.image(&format!("pages/{index}.tif"), image::RgbImage::from_raw(6, 5, pixels.into()).unwrap());
    }
    let groups: [&[&str]; 3] = [
        &["unpacked", "photos.zip", "photos.tar", "photos.tar.gz"],
        &["pages", "stack.tif", "stack.zip", "rewritten.tif"],
        &["arrays", "whole.npy", "stored.npz"],
    ];
    for specs in groups {
        let digests: Vec<_> = specs.iter().map(|spec| compute_digest(&scratch, spec)).collect();
        assert_eq!(digests, vec![digests[0]; specs.len()], "{specs:?}");
    }
    scratch.image("pages/1.tif", image::RgbImage::new(6, 5));
    assert_ne!(compute_digest(&scratch, "pages"), compute_digest(&scratch, "stack.tif"));
}
