use std::fs;
use std::io::Write;
use std::path::Path;

use flate2::{Compression, write::GzEncoder};
use tfcl_core::Images;
use tfcl_data::formats::{cifar, idx, svhn};

use crate::support::*;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn idx_file(dims: &[u32], data: &[u8]) -> Vec<u8> {
    let words = [&[0x800 + dims.len() as u32], dims].concat();
    words.into_iter().flat_map(u32::to_be_bytes).chain(data.iter().copied()).collect()
}

fn cifar_file(images: &Images, labels: impl Fn(u8) -> Vec<u8>) -> Vec<u8> {
    let planes = |image: &[u8]| Vec::from_iter((0..3072).map(|i| image[i % 1024 * 3 + i / 1024]));
    images.iter().zip(0..).flat_map(|(image, number)| [labels(number), planes(image)].concat()).collect()
}

/// Every named set in small, so that nothing is downloaded. Image n has class n, modulo the number of classes.
fn data() -> Scratch {
    let (scratch, labels) = (Scratch::new(), Vec::from_iter((0..20).map(|n| n % 10)));
    for (split, count) in [("train", 20), ("t10k", 12)] {
        let images = idx_file(&[count as u32, 28, 28], pattern(count, 28, 28, 1).bytes());
        for (kind, bytes) in [("images-idx3", images), ("labels-idx1", idx_file(&[count as u32], &labels[..count]))] {
            scratch.write(&format!("mnist/{split}-{kind}-ubyte.gz"), gzip(&bytes));
            scratch.write(&format!("fashion-mnist/{split}-{kind}-ubyte"), bytes);
        }
    }
    // Ten black images of the ten classes, after SciPy's header.
    let word = |values: &[u32]| Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes()));
    let x = [word(&[14, 30776, 6, 8, 9, 0, 5, 16, 32, 32, 3, 10, 0x10001, 88, 2, 30720]), vec![0; 30720]].concat();
    let y = [word(&[14, 64, 6, 8, 9, 0, 5, 8, 10, 1, 0x10001, 121, 2, 10]), Vec::from_iter(1..=16)].concat();
    let header = fs::read(fixture("svhn-plain.mat")).unwrap();
    for split in ["train", "test"] {
        scratch.write(&format!("svhn/{split}_32x32.mat"), [&header[..128], &x, &y].concat());
        scratch.write(&format!("cifar100/{split}.bin"), cifar_file(&pattern(100, 32, 32, 3), |n| vec![n / 5, n]));
    }
    for name in ["data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5", "test_batch"] {
        scratch.write(
            &format!("cifar10/cifar-10-batches-bin/{name}.bin"),
            cifar_file(&pattern(10, 32, 32, 3), |n| vec![n]),
        );
    }
    scratch
}

#[test]
fn grey_sets_are_resized_as_by_pillow_and_derived_sets_follow() {
    let (data, pillow) = (data(), fs::read(fixture("resize/28x28x1-32.rgb")).unwrap());
    for name in ["mnist", "mnist:test", "fashion-mnist:train"] {
        assert_eq!(data.load(name, None).unwrap().image(0), pillow);
    }
    assert_eq!(data.load("mnist:test", None).unwrap().len(), 12);
    let mut plain = tripled(pattern(1, 28, 28, 1).bytes());
    for name in ["imnist", "ifashion"] {
        assert_eq!(data.load(name, Some(28)).unwrap().image(0), Vec::from_iter(plain.iter().map(|value| !value)));
    }
    plain.reverse();
    assert_eq!(data.load("rmnist", Some(28)).unwrap().image(0), plain);
}

#[test]
fn cifar_planes_become_pixels_with_the_fine_label() {
    let (images, path) = (pattern(3, 32, 32, 3), Path::new("a.bin"));
    let ten = cifar::read10(&cifar_file(&images, |n| vec![9 - n])[..], path).unwrap();
    assert_eq!((ten.images(), ten.labels()), (&images, &[9, 8, 7][..]));
    let hundred = cifar::read100(&cifar_file(&images, |n| vec![n, 99 - n])[..], path).unwrap();
    assert_eq!((hundred.images(), hundred.labels()), (&images, &[99, 98, 97][..]));
}

#[test]
fn svhn_is_upright_and_its_label_10_is_the_digit_0() {
    for name in ["svhn-plain.mat", "svhn-compressed.mat"] {
        let read = svhn::read(&fs::read(fixture(name)).unwrap()[..], Path::new(name)).unwrap();
        assert_eq!((read.images(), read.labels()), (&pattern(3, 32, 32, 3), &[0, 1, 9][..]));
    }
}

#[test]
fn a_file_cut_anywhere_is_refused_by_name() {
    let (path, plain) = (Path::new("cut"), idx_file(&[2, 4, 4], pattern(2, 4, 4, 1).bytes()));
    let every_cut = |whole: &[u8], read: &dyn Fn(&[u8]) -> String| {
        (0..whole.len()).for_each(|length| assert_says(&read(&whole[..length]), &["cut: not a sound"]));
    };
    every_cut(&plain, &|bytes| message(idx::images(bytes, path)));
    every_cut(&gzip(&plain), &|bytes| message(idx::images(bytes, path)));
    every_cut(&cifar_file(&pattern(1, 32, 32, 3), |n| vec![n]), &|bytes| message(cifar::read10(bytes, path)));
    for name in ["svhn-plain.mat", "svhn-compressed.mat"] {
        every_cut(&fs::read(fixture(name)).unwrap(), &|bytes| message(svhn::read(bytes, path)));
    }
}

#[test]
fn wrong_content_is_refused_by_name() {
    let (images, labels) = ("mnist/train-images-idx3-ubyte.gz", "mnist/train-labels-idx1-ubyte.gz");
    let mut bad_checksum = gzip(&idx_file(&[20], &[0; 20]));
    *bad_checksum.iter_mut().nth_back(5).unwrap() ^= 1;
    let cases = [
        (images, idx_file(&[u32::MAX; 3], &[]), "limit"),
        (images, idx_file(&[20, 0, 28], &[]), "0 x 28"),
        (images, b"<html>Not found</html>".to_vec(), "starts with"),
        (labels, idx_file(&[19], &[0; 19]), "19 labels for 20 images"),
        (labels, idx_file(&[20], &[10; 20]), "label 10"),
        (labels, bad_checksum, "checksum"),
        ("cifar100/test.bin", vec![200; 3074], "label 200"),
    ];
    for (file, content, problem) in cases {
        let data = data();
        let name = data.write(file, content).file_name().unwrap().to_str().unwrap().to_owned();
        assert_says(&message(data.open("mnist,cifar100")), &[&name, problem]);
    }
}

#[test]
fn each_benchmark_has_the_domains_of_its_paper() {
    let data = data();
    let names = |spec| Vec::from_iter(data.open(spec).unwrap().domains().iter().map(|domain| domain.name.clone()));
    assert_eq!(names("msfirc"), ["mnist", "svhn", "fashion-mnist", "ifashion", "rmnist", "cifar10"]);
    assert_eq!(names("fsircm"), ["fashion-mnist", "svhn", "ifashion", "rmnist", "cifar10", "mnist"]);
    assert_eq!(names("ifimsc"), ["imnist", "fashion-mnist", "ifashion", "mnist", "svhn", "cifar10"]);
    assert_eq!(names("ci-msfirc").len(), 30);
    assert_eq!(names("ci-msfirc")[4..6], ["mnist (8, 9)", "svhn (0, 1)"]);

    for (set, classes, count) in
        [("mnist", 2, 20), ("fashion", 2, 20), ("svhn", 2, 10), ("cifar10", 2, 50), ("cifar100", 5, 100)]
    {
        let scenario = data.open(&format!("split-{set}")).unwrap();
        let labels = all(&scenario).labels;
        assert_eq!(labels.len(), count);
        for segment in scenario.segments() {
            assert!(segment.range.clone().all(|at| labels[at as usize].unwrap() as usize / classes == segment.domain));
        }
    }
}

#[test]
fn the_evaluator_gets_the_first_images_of_a_named_set() {
    let data = data();
    let (test, train) = (data.load("mnist:test", None).unwrap(), data.load("mnist", None).unwrap());
    let scenario = data.open("split-mnist").unwrap();
    assert_eq!(scenario.overall_test_images(7).unwrap(), test.slice(0..7));
    assert_eq!(scenario.overall_train_images(15).unwrap(), train.slice(0..15));
    assert_eq!(scenario.test_images(0, 100).unwrap(), test.select([0, 1, 10, 11]));
    assert_eq!(scenario.train_images(1, 3).unwrap(), train.select([2, 3, 12]));
    assert_eq!(scenario.test_batches(4, 9, 9).unwrap().next().unwrap().unwrap().labels, [Some(8), Some(9)]);
    assert_says(&message(scenario.test_images(5, 1)), &["no domain 5"]);

    let (both, mut expected) = (data.open("mnist,cifar100").unwrap(), test);
    assert_eq!(both.overall_test_images(8).unwrap().slice(0..4), expected.slice(0..4));
    expected.append(&pattern(28, 32, 32, 3)).unwrap();
    assert_eq!(both.overall_test_images(40).unwrap(), expected);
}

#[test]
fn cifar_pickles_of_python_2_and_3_are_read_and_truncated_ones_are_rejected() {
    for name in ["python2-protocol2", "python3-protocol2", "python3-protocol4", "python3-protocol5"] {
        let (bytes, path) = (fs::read(fixture("pickles").join(name)).unwrap(), Path::new(name));
        let batch = cifar::read10_pickle(&bytes[..], path).unwrap();
        assert_eq!((batch.images(), batch.labels()), (&pattern(1, 32, 32, 3), &[7][..]));
        assert_eq!(cifar::read100_pickle(&bytes[..], path).unwrap().labels(), [99]);
        for length in 0..bytes.len() {
            assert_says(&message(cifar::read10_pickle(&bytes[..length], path)), &[name, "truncated"]);
        }
    }
    let endless = vec![b']'; 2 << 20];
    assert_says(&message(cifar::read10_pickle(&endless[..], Path::new("a"))), &["limit of 1048576 opcodes"]);
}

#[test]
fn the_downloads_of_torchvision_are_found() {
    let (original, torchvision) = (data(), Scratch::new());
    for (from, to) in [("mnist", "MNIST/raw"), ("fashion-mnist", "FashionMNIST/raw"), ("svhn", "")] {
        for entry in fs::read_dir(original.path(from)).unwrap().map(Result::unwrap) {
            let name = Path::new(to).join(entry.file_name());
            torchvision.write(name.to_str().unwrap(), fs::read(entry.path()).unwrap());
        }
        // A file in place of the set's own directory makes a download fail before any request.
        torchvision.write(from, "");
        assert_eq!(torchvision.load(from, None).unwrap(), original.load(from, None).unwrap());
    }
    let batches = ["data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5", "test_batch"];
    for (set, root, names) in
        [("cifar10", "cifar-10-batches-py", &batches[..]), ("cifar100", "cifar-100-python", &["train", "test"])]
    {
        for name in names {
            torchvision.write(&format!("{root}/{name}"), fs::read(fixture("pickles/python2-protocol2")).unwrap());
        }
        torchvision.write(set, "");
        assert_eq!(torchvision.load(set, None).unwrap(), pattern(1, 32, 32, 3).select(vec![0; names.len() - 1]));
    }
}
