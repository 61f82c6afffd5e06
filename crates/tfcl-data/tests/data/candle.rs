use candle_core::{DType, Device, Tensor};
use candle_datasets::vision::Dataset;
use tfcl_core::Images;
use tfcl_data::Options;
use tfcl_data::candle::{Axes, scenario};

use crate::support::*;

/// Four images as `candle-datasets` scales them, still with their channels last.
fn scaled(images: &Images) -> Tensor {
    let bytes = Tensor::from_slice(images.bytes(), (4, 8, 8, images.shape().channels), &Device::Cpu).unwrap();
    (bytes.to_dtype(DType::F32).unwrap() / 255.0).unwrap()
}

fn dataset(images: Tensor) -> Dataset {
    let labels = Tensor::new(&[1u8, 0, 1, 0], &Device::Cpu).unwrap();
    Dataset {
        train_images: images.clone(),
        train_labels: labels.clone(),
        test_images: images,
        test_labels: labels,
        labels: 2,
    }
}

#[test]
fn each_loader_of_candle_gives_upright_images() {
    let (options, rgb, grey) = (Options { size: 8, ..Options::default() }, pattern(4, 8, 8, 3), pattern(4, 8, 8, 1));
    let cases = [
        (scaled(&rgb).permute((0, 3, 1, 2)), Axes::Nchw, rgb.bytes()),
        (scaled(&rgb).permute((0, 3, 2, 1)), Axes::Ncwh, rgb.bytes()),
        (scaled(&grey).reshape((4, 64)), Axes::Nchw, &tripled(grey.bytes())),
    ];
    for (images, axes, expected) in cases {
        let scenario = scenario(&dataset(images.unwrap()), axes, 2, &options).unwrap();
        assert_eq!(scenario.overall_train_images(4).unwrap().bytes(), expected);
        assert_eq!(all(&scenario).labels, [0, 0, 1, 1].map(Some));
    }
    let signed = (scaled(&grey).reshape((4, 64)).unwrap() - 0.5).unwrap();
    assert_says(&message(scenario(&dataset(signed), Axes::Nchw, 1, &options)), &["not from 0 to 1"]);
}
