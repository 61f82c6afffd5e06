//! Streams from the data sets of `candle-datasets`.

use candle_core::{DType, Tensor};
use candle_datasets::vision::Dataset;
use tfcl_core::{Error, Images, Result, Shape};

use crate::{Labelled, Options, Scenario};

/// The order of the axes of a [`Dataset`]'s images. Square images do not show it, so the caller states it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axes {
    /// Rows before columns: MNIST, Fashion-MNIST and `cifar::load_dir`.
    Nchw,
    /// Columns before rows: `cifar::load`, which swaps height and width.
    Ncwh,
}

/// Streams `dataset` in `groups` segments of consecutive classes, as [`Scenario::from_memory`] does.
///
/// Images are floats from 0 to 1 or bytes, either with four axes or as rows that are flattened grey squares.
pub fn scenario(dataset: &Dataset, axes: Axes, groups: usize, options: &Options) -> Result<Scenario> {
    let train = labelled(&dataset.train_images, &dataset.train_labels, dataset.labels, axes)?;
    let test = labelled(&dataset.test_images, &dataset.test_labels, dataset.labels, axes)?;
    Scenario::from_memory("candle", train, test, groups, options)
}

fn labelled(images: &Tensor, labels: &Tensor, classes: usize, axes: Axes) -> Result<Labelled> {
    let images = match *images.dims() {
        [count, flat] if flat.isqrt().pow(2) == flat => images.reshape((count, 1, flat.isqrt(), flat.isqrt()))?,
        [_, 1 | 3 | 4, _, _] => images.clone(),
        ref dims => return Err(Error::input(format!("images of shape {dims:?} are not NCHW or flattened squares"))),
    };
    let bytes = if images.dtype() == DType::U8 { images } else { to_bytes(&images)? };
    let bytes = bytes.permute(if axes == Axes::Nchw { (0, 2, 3, 1) } else { (0, 3, 2, 1) })?;
    let (_, height, width, channels) = bytes.dims4()?;
    let images = Images::new(Shape { height, width, channels }, bytes.flatten_all()?.to_vec1()?)?;
    Labelled::new(images, labels.to_dtype(DType::U32)?.flatten_all()?.to_vec1()?, classes)
}

fn to_bytes(images: &Tensor) -> Result<Tensor> {
    let values = images.to_dtype(DType::F32)?.flatten_all()?.to_vec1::<f32>()?;
    let byte = |value: f32| match (value * 255.0).round() {
        byte @ 0.0..=255.0 => Ok(byte as u8),
        _ => Err(Error::input(format!("the images hold {value}, which is not from 0 to 1"))),
    };
    let bytes = values.into_iter().map(byte).collect::<Result<Vec<_>>>()?;
    Ok(Tensor::from_vec(bytes, images.shape(), &candle_core::Device::Cpu)?)
}
