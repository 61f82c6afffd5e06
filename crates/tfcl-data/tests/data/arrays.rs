use std::fs;

use tfcl_core::Shape;

use crate::support::*;

fn floats(values: impl Iterator<Item = f32>) -> Vec<u8> {
    values.flat_map(f32::to_le_bytes).collect()
}

#[test]
fn every_way_that_numpy_saves_images_gives_the_same_pixels() {
    let (grey, mut checked) = (pattern(2, 5, 6, 1), 0);
    let mask: Vec<_> = grey.bytes().iter().map(|&value| if value > 127 { 255 } else { 0 }).collect();
    for entry in fs::read_dir(fixture("arrays")).unwrap() {
        let path = entry.unwrap().path();
        let expected = match path.file_name().unwrap().to_str().unwrap().split('-').next().unwrap() {
            "rgb" => pattern(2, 5, 6, 3).bytes().to_vec(),
            "one" => pattern(1, 5, 6, 3).bytes().to_vec(),
            "grey" => tripled(grey.bytes()),
            "flat" => tripled(pattern(2, 5, 5, 1).bytes()),
            "mask" => tripled(&mask),
            _ => continue,
        };
        assert_eq!(Scratch::new().load(&path, None).unwrap().bytes(), expected, "{path:?}");
        checked += 1;
    }
    assert_eq!(checked, 20);
}

#[test]
fn an_unclear_shape_is_refused_until_the_layout_is_stated() {
    let scratch = Scratch::new();
    for shape in [&[2, 3, 8, 3][..], &[3, 8, 8], &[2, 192], &[16, 16], &[2, 8, 8, 2], &[2, 10], &[7], &[]] {
        scratch.array("a.npy", "|u1", shape, &vec![0; shape.iter().product()]);
        assert_says(&message(scratch.open("a.npy")), &["a.npy", &format!("{shape:?}"), "`layout`"]);
    }
    let stated = |source: &str, layout: &str| {
        scratch.load(scratch.write("s.toml", format!("[[segment]]\nsource = '{source}'\nlayout = '{layout}'")), None)
    };
    assert_eq!(stated(fixture("arrays/hwcn.npy").to_str().unwrap(), "HWCN").unwrap(), pattern(2, 5, 6, 3));

    scratch.array("a.npy", "|u1", &[1, 12], &Vec::from_iter(0..12));
    assert_eq!(stated("a.npy", "NCHW").unwrap().bytes(), [0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11]);
    assert_eq!(stated("a.npy", "nhwc").unwrap().bytes(), Vec::from_iter(0..12));
    assert_eq!(stated("a.npy", "HW").unwrap().shape(), Shape { height: 1, width: 12, channels: 3 });
    for layout in ["NHW", "HH", "XY", ""] {
        assert_says(&message(stated("a.npy", layout)), &["a.npy", "does not fit"]);
    }
}

#[test]
fn an_unclear_range_is_refused_until_it_is_stated() {
    let scratch = Scratch::new();
    for [black, white] in [[-0.42, 2.82], [0.0, 16.0], [-0.5, 0.5], [0.0, 4095.0], [-123.0, 151.0]] {
        let ramp = (0..64).map(|i| black + (white - black) * (i % 4) as f32 / 3.0);
        scratch.array("a.npy", "<f4", &[1, 8, 8], &floats(ramp));
        assert_says(&message(scratch.open("a.npy")), &["a.npy", &format!("from {black} to"), "`range"]);
        scratch.write("s.toml", format!("[[segment]]\nsource = 'a.npy'\nrange = [{black}, {white}]"));
        assert_eq!(scratch.load("s.toml", None).unwrap().bytes()[..12], tripled(&[0, 85, 170, 255]));
    }
}

#[test]
fn the_range_comes_from_the_whole_array_and_overshoot_is_clipped() {
    let scratch = Scratch::new();
    scratch.array(
        "a.npy",
        "<f4",
        &[2000, 8, 8],
        &floats((0..2000 * 64).map(|i| if i < 1999 * 64 { 0.0 } else { -1.05 })),
    );
    let shades = shades(&scratch.load("a.npy", None).unwrap());
    assert_eq!((shades[0], shades[1999]), (128, 0));
}

#[test]
fn damaged_and_foreign_arrays_are_refused_by_name() {
    let scratch = Scratch::new();
    let nan = floats((0..128).map(|i| if i == 70 { f32::NAN } else { 0.5 }));
    let cases: [(&str, &[usize], &[u8], &str); 6] = [
        ("<f4", &[2, 8, 8], &nan, "image 1 holds NaN"),
        ("|u1", &[2, 8, 8], &[0; 100], "truncated"),
        ("|u1", &[2, 8, 8], &[0; 300], "more than one array"),
        ("<f8", &[usize::MAX, usize::MAX, 8], &[], "truncated"),
        ("|u1", &[0, 8, 8], &[], "No images found"),
        ("<c8", &[1, 2, 2], &[0; 32], "<c8"),
    ];
    for (dtype, shape, data, problem) in cases {
        scratch.array("a.npy", dtype, shape, data);
        assert_says(&message(scratch.open("a.npy")), &["a.npy", problem]);
    }
    for name in ["object.npy", "record.npy"] {
        assert_says(&message(scratch.load(fixture("arrays").join(name), None)), &[name, "plain numbers"]);
    }
    for content in [&b""[..], b"PK\x03\x04", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{"] {
        assert_says(&message(scratch.load(scratch.write("b.npy", content), None)), &["b.npy"]);
    }
}

#[test]
fn an_array_past_a_limit_is_refused_unread() {
    let scratch = Scratch::new();
    for shape in [[tfcl_data::limits::IMAGES + 1, 2, 1, 1], [1, 12_000, 12_000, 1], [1, 10_000, 10_000, 3]] {
        scratch.array("a.npy", "|u1", &shape, &[]);
        let file = fs::File::options().write(true).open(scratch.path("a.npy")).unwrap();
        file.set_len(128 + shape.iter().product::<usize>() as u64).unwrap();
        assert_says(&message(scratch.open("a.npy")), &["a.npy", "limit"]);
    }
}

#[test]
fn labels_come_from_a_second_array() {
    let scratch = Scratch::new();
    scratch.array("x.npy", "|u1", &[4, 8, 8], &Vec::from_iter((0..256).map(|i| (i / 64) as u8)));
    scratch.array("y.npy", "|u1", &[4], &[7, 1, 7, 3]);
    let toml = "[[segment]]\nsource = 'x.npy'\nlabels = 'y.npy'\nclasses = [7, 3]";
    let scenario = scratch.describe(toml).unwrap();
    let batch = all(&scenario);
    assert_eq!(scenario.classes(), ["1", "3", "7"]);
    assert_eq!((shades(&batch.images), batch.labels), (vec![0, 2, 3], vec![Some(2), Some(2), Some(1)]));

    scratch.array("y.npy", "|u1", &[3], &[7, 1, 7]);
    assert_says(&message(scratch.describe(toml)), &["y.npy", "4 images"]);
}
