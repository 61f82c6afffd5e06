//! The GPU kernels, compiled by the system's C compiler, and a plain stand-in for cuDNN. With them the tests cover
//! every kernel's arithmetic and all that leads up to its launch.

use std::process::Command;
use std::sync::LazyLock;

use candle_core::{Device, Error, Result, Tensor};
use libloading::Library;

use super::{Arguments, Geometry, Pass, SOURCE};

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let (source, library) = (folder.path().join("kernels.c"), folder.path().join("kernels.so"));
    std::fs::write(&source, SOURCE).unwrap();
    let mut compile = Command::new("cc");
    assert!(
        compile
            .args(["-O1", "-shared", "-fPIC", "-o"])
            .args([&library, &source])
            .arg("-lm")
            .status()
            .unwrap()
            .success()
    );
    // SAFETY: the library has no initialiser.
    unsafe { Library::new(&library) }.unwrap()
});

fn numbers(tensor: &Tensor) -> Result<Vec<f32>> {
    tensor.flatten_all()?.to_vec1()
}

pub fn launch(
    name: &str,
    mut arguments: Arguments,
    inputs: &[Option<Tensor>],
    lengths: &[usize],
) -> Result<Vec<Tensor>> {
    let inputs = inputs.iter().map(|input| input.as_ref().map(numbers).transpose()).collect::<Result<Vec<_>>>()?;
    // A number that the kernel leaves unwritten shows as NaN.
    let mut outputs: Vec<_> = lengths.iter().map(|&length| vec![f32::NAN; length]).collect();
    arguments.inputs = std::array::from_fn(|place| inputs[place].as_ref().map_or(0, |input| input.as_ptr() as u64));
    arguments.outputs.iter_mut().zip(&mut outputs).for_each(|(pointer, output)| *pointer = output.as_mut_ptr() as u64);
    // SAFETY: every kernel has this signature, and stays within arrays that outlive the call.
    unsafe { LIBRARY.get::<unsafe extern "C" fn(&Arguments)>(name.as_bytes()).map_err(Error::wrap)?(&arguments) };
    outputs.into_iter().map(|output| Tensor::from_iter(output, &Device::Cpu)).collect()
}

/// Cross-correlation of NHWC images with a KRSC filter, as cuDNN defines it.
pub fn convolve(pass: Pass, g: &Geometry, first: &Tensor, second: &Tensor) -> Result<Tensor> {
    let (first, second, mut result) = (numbers(first)?, numbers(second)?, vec![0.0; pass.length(g)]);
    let (inputs, outputs) = (g.input.channels, g.output.channels);
    for (pixel, tap) in (0..g.batch * g.output.pixels()).flat_map(|pixel| (0..g.taps()).map(move |tap| (pixel, tap))) {
        let row = (pixel / g.output.width % g.output.height * g.stride + tap / g.kernel[1]).wrapping_sub(g.pad[0]);
        let column = (pixel % g.output.width * g.stride + tap % g.kernel[1]).wrapping_sub(g.pad[1]);
        if row >= g.input.height || column >= g.input.width {
            continue;
        }
        let source = (pixel / g.output.pixels() * g.input.height + row) * g.input.width + column;
        for (k, c) in (0..outputs).flat_map(|k| (0..inputs).map(move |c| (k, c))) {
            let (x, w, y) = (source * inputs + c, (k * g.taps() + tap) * inputs + c, pixel * outputs + k);
            match pass {
                Pass::Output => result[y] += first[x] * second[w],
                Pass::Input => result[x] += first[y] * second[w],
                Pass::Filter => result[w] += first[x] * second[y],
            }
        }
    }
    Tensor::from_iter(result, &Device::Cpu)
}
