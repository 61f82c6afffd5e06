//! The value range of image files and arrays.

use image::{ImageBuffer, Luma};

use crate::support::*;

/// Saves an 8 x 8 image whose even pixels are `value` and whose odd pixels are 0.
fn save_16_bit(scratch: &Scratch, name: &str, value: u16) {
    scratch.image(name, ImageBuffer::from_fn(8, 8, |x, _| Luma([if x % 2 == 0 { value } else { 0 }])));
}

#[test]
fn twelve_bit_files_are_rejected_with_their_range_until_it_is_stated() {
    for extension in ["png", "tif"] {
        let scratch = Scratch::new();
        save_16_bit(&scratch, &format!("f/a.{extension}"), 1365);
        save_16_bit(&scratch, &format!("f/b.{extension}"), 4095);
        scratch.shade("f/c.png", 200);
        assert_says(&message(scratch.open("f")), &["uint16 values from 0 to 4095", "`range = [black, white]`"]);
        scratch.write("s.toml", "[[segment]]\nsource = 'f'\nrange = [0, 4095]");
        assert_eq!(shades(&scratch.load("s.toml", None).unwrap()), [85, 255, 200]);
    }
}

#[test]
fn a_dark_file_has_the_range_of_its_source() {
    let scratch = Scratch::new();
    save_16_bit(&scratch, "words/a.png", 200);
    save_16_bit(&scratch, "words/b.png", 65535);
    assert_eq!(shades(&scratch.load("words", None).unwrap()), [1, 255]);

    scratch.image("bytes/a.png", ImageBuffer::from_fn(8, 8, |x, _| Luma([1 - x as u8 % 2])));
    assert_eq!(shades(&scratch.load("bytes", None).unwrap()), [255]);
    scratch.shade("bytes/b.png", 90);
    assert_eq!(shades(&scratch.load("bytes", None).unwrap()), [1, 90]);
}

#[test]
fn a_file_outside_the_range_of_the_sampled_ones_is_an_error() {
    let scratch = Scratch::new();
    (0..200).for_each(|index| save_16_bit(&scratch, &format!("f/{index}.png"), if index == 1 { 40000 } else { 200 }));
    assert_says(&message(scratch.load("f", None)), &["1.png", "0 to 40000", "0 to 200", "`range"]);
}

#[test]
fn a_uint8_array_of_zeros_and_ones_is_a_mask() {
    let scratch = Scratch::new();
    let mask: Vec<u8> = (0..128).map(|index| index / 64).collect();
    scratch.array("a.npy", "|u1", &[2, 8, 8], &mask);
    assert_eq!(shades(&scratch.load("a.npy", None).unwrap()), [0, 255]);
    scratch.write("s.toml", "[[segment]]\nsource = 'a.npy'\nrange = [0, 255]");
    assert_eq!(shades(&scratch.load("s.toml", None).unwrap()), [0, 1]);
}
