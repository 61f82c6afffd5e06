use std::fs;

use tfcl_core::{Images, Shape};
use tfcl_data::output;

use crate::support::*;

#[test]
fn a_grid_is_filled_row_by_row() {
    let scratch = Scratch::new();
    let images = Images::new(Shape { height: 2, width: 1, channels: 1 }, vec![1, 2, 3, 4, 5, 6]).unwrap();
    output::write_grid(scratch.path("new/grid.png"), &images, 2).unwrap();
    let grid = image::open(scratch.path("new/grid.png")).unwrap();
    assert_eq!((grid.width(), grid.as_bytes()), (2, &[1, 3, 2, 4, 5, 255, 6, 255][..]));
    assert_says(&message(output::grid(&images, 0)), &["0 columns"]);
}

#[test]
fn arrays_have_the_header_and_bytes_of_numpy() {
    let scratch = Scratch::new();
    output::write_npy(scratch.path("a.npy"), &pattern(2, 5, 6, 3)).unwrap();
    let essence = |path| {
        let bytes = fs::read(path).unwrap();
        (String::from_utf8_lossy(&bytes[..128]).replace(", }", "}").replace(' ', ""), bytes[128..].to_vec())
    };
    assert_eq!(essence(scratch.path("a.npy")), essence(fixture("arrays/rgb-nhwc.npy")));

    output::write_npy_f32(scratch.path("b.npy"), &[1, 2], &[1.0, -2.0]).unwrap();
    let (header, data) = essence(scratch.path("b.npy"));
    assert_says(&header, &["'<f4'", "(1,2)"]);
    assert_eq!(data, [0, 0, 0x80, 0x3f, 0, 0, 0, 0xc0]);
    assert_says(&message(output::write_npy_f32(scratch.path("b.npy"), &[3], &[1.0])), &["[3]"]);
}

#[test]
fn a_folder_reads_back_and_is_never_mixed_with_another() {
    let (scratch, images) = (Scratch::new(), pattern(12, 8, 8, 3));
    scratch.write("out/notes.txt", "");
    output::write_folder(scratch.path("out"), &images).unwrap();
    assert_says(&message(output::write_folder(scratch.path("out"), &pattern(1, 9, 9, 3))), &["already holds images"]);
    assert_eq!(scratch.load("out", None).unwrap(), images);
}
