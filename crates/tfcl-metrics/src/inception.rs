//! The network behind the standard FID: InceptionV3 as of 2015-12-05, laid out as pytorch-fid has it.

mod architecture;
mod resize;
mod weights;

use std::path::Path;

use architecture::{Layer, Unit};
use ndarray::Array2;
use rayon::prelude::*;
use tfcl_core::{Error, Images, Result, Seed};
use tfcl_nn::{Activation, Backend, Bound, Builder, Fused, Init, Mode, Param, Role, Value, exactly, on_pool};

use crate::{FeatureExtractor, STANDARD_INCEPTION};

const FEATURES: usize = 2048;
const NORM_EPSILON: f32 = 1e-3;
/// Images that go through the network at once.
const PASS: usize = 8;

/// Gives the array of a name and shape in pytorch-fid's state dict.
type Source<'a> = dyn FnMut(&str, &[usize]) -> Result<Vec<f32>> + 'a;

/// A convolution with its batch norm folded in.
struct Folded {
    unit: Unit,
    filter: Param,
    bias: Param,
}

/// The 2,048 features of the last pooling layer, after a bilinear resize to 299 x 299.
pub struct Inception {
    name: &'static str,
    backend: Backend,
    layers: Vec<Layer<Folded>>,
    weights: Bound,
    parameters: usize,
    checksum: String,
}

impl Inception {
    /// Reads pytorch-fid's `pt_inception-2015-12-05-6726825d.pth`, or a copy of it in either of PyTorch's formats or
    /// as safetensors. No code in the file is run.
    pub fn load(path: &Path, backend: &Backend) -> Result<Self> {
        let tensors = weights::read_arrays(path)?;
        // torchvision's InceptionV3 has the same names and shapes, but other features. Its head has 1,000 classes.
        if tensors.get("fc.bias").is_some_and(|(dims, _)| dims != &[1008]) {
            return Err(Error::file(path, "holds an ImageNet InceptionV3, not the 2015-12-05 weights that FID uses"));
        }
        Self::build(STANDARD_INCEPTION, backend, &mut |name, dims| match tensors.get(name) {
            Some((found, values)) if found == dims => Ok(values.clone()),
            Some((found, _)) => Err(Error::file(path, format!("`{name}` has shape {found:?}, not {dims:?}"))),
            None => Err(Error::file(path, format!("is not the FID Inception network: it has no `{name}`"))),
        })
    }

    /// The same network with random weights, for timing it without a download. Its distances are not FID.
    pub fn untrained(backend: &Backend) -> Result<Self> {
        Self::build("InceptionV3 with random weights", backend, &mut |name, dims| {
            let scale = (2.0 / dims[1..].iter().product::<usize>() as f32).sqrt();
            let draws = Seed::new(0).derive(name).normals(dims.iter().product()).into_iter();
            Ok(match name.rsplit('.').next() {
                _ if dims.len() == 4 => draws.map(|z| z * scale).collect(),
                Some("running_var" | "weight") => vec![1.0; dims[0]],
                _ => vec![0.0; dims[0]],
            })
        })
    }

    /// How many learned numbers the network has before its norms are folded.
    pub fn parameters(&self) -> usize {
        self.parameters
    }

    /// A hash of the weights, whichever format they came in. Features cached under it cannot be another file's.
    pub fn checksum(&self) -> &str {
        &self.checksum
    }

    fn build(name: &'static str, backend: &Backend, source: &mut Source) -> Result<Self> {
        let (mut builder, mut parameters) = (Builder::new(backend, Seed::new(0)), 0);
        let mut hasher = blake3::Hasher::new();
        let mut source = |name: &str, dims: &[usize]| {
            source(name, dims).inspect(|values| _ = hasher.update(bytemuck::cast_slice(values)))
        };
        let (layers, _) = architecture::bind(architecture::layers(), 3, &mut |unit, inputs| {
            parameters += unit.outputs * (inputs * unit.kernel[0] * unit.kernel[1] + 2);
            fold(&mut builder, unit, inputs, &mut source)
        })?;
        let (weights, checksum) = (builder.finish().bind(Mode::Infer), hasher.finalize().to_hex()[..16].to_owned());
        Ok(Self { name, backend: backend.clone(), layers, weights, parameters, checksum })
    }

    fn run(&self, layers: &[Layer<Folded>], x: Value) -> Result<Value> {
        let convolve = |x: &Value, conv: &Folded, leaky| {
            let then = Fused { bias: Some(&self.weights[conv.bias]), residual: None, leaky };
            x.conv(&self.weights[conv.filter], conv.unit.spec, then)
        };
        layers.iter().try_fold(x, |x, layer| match layer {
            Layer::Conv(conv) => convolve(&x, conv, Some(0.0)),
            // A mean and a 1 x 1 convolution commute, and there are fewer channels after it.
            Layer::MeanThenConv(conv) => convolve(&x, conv, None)?.mean_pool(3, 1, 1)?.activate(Activation::Leaky(0.0)),
            &Layer::MaxPool { stride, pad } => x.max_pool(3, stride, pad),
            Layer::Branches(branches) => {
                let outputs =
                    branches.par_iter().map(|branch| self.run(branch, x.clone())).collect::<Result<Vec<_>>>()?;
                Value::concat(&outputs.iter().collect::<Vec<_>>(), 3)
            }
        })
    }
}

/// Reads one convolution and its norm, and turns the filter from (outputs, inputs, taps) to (taps, inputs, outputs).
fn fold(builder: &mut Builder, unit: Unit, inputs: usize, source: &mut Source) -> Result<Folded> {
    let (Unit { name, outputs, kernel: [height, width], .. }, taps) = (&unit, unit.kernel[0] * unit.kernel[1]);
    let stored = source(&format!("{name}.conv.weight"), &[*outputs, inputs, *height, *width])?;
    let mut norm = |part: &str| source(&format!("{name}.bn.{part}"), &[*outputs]);
    let (gain, shift, mean, variance) = (norm("weight")?, norm("bias")?, norm("running_mean")?, norm("running_var")?);
    let scale: Vec<_> =
        gain.iter().zip(variance).map(|(gain, variance)| gain / (variance + NORM_EPSILON).sqrt()).collect();
    let bias: Vec<_> = (0..*outputs).map(|o| shift[o] - mean[o] * scale[o]).collect();
    let mut filter = vec![0.0; stored.len()];
    for (row, filter) in filter.chunks_exact_mut(*outputs).enumerate() {
        let column = stored[row % inputs * taps + row / inputs..].iter().step_by(inputs * taps);
        filter.iter_mut().zip(column.zip(&scale)).for_each(|(value, (stored, scale))| *value = stored * scale);
    }
    let mut param = |part: &str, dims: &[usize], values| {
        builder.param(&format!("{name}.{part}"), dims, Init::Repeat(values), Role::Plain)
    };
    let (filter, bias) =
        (param("filter", &[*height, *width, inputs, *outputs], &filter)?, param("bias", &[*outputs], &bias)?);
    Ok(Folded { unit, filter, bias })
}

impl FeatureExtractor for Inception {
    fn name(&self) -> &str {
        self.name
    }

    fn features(&self, images: &Images) -> Result<Array2<f32>> {
        let mut features = Vec::with_capacity(images.len() * FEATURES);
        on_pool(|| {
            images.batches(PASS).try_for_each(|images| {
                tfcl_core::cancellation::check_cancelled()?;
                let x =
                    self.backend.value(&[images.len(), resize::SIDE, resize::SIDE, 3], &resize::to_input(&images)?)?;
                features.extend(exactly(|| self.run(&self.layers, x))?.mean_pool(8, 1, 0)?.to_vec()?);
                Ok::<_, Error>(())
            })
        })?;
        Array2::from_shape_vec((images.len(), FEATURES), features).map_err(Error::input)
    }
}
