//! Opening an NVIDIA GPU, and launching kernels on it.

use std::sync::OnceLock;

use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::driver::{
    CudaSlice, DevicePtr, DevicePtrMut, DeviceRepr, LaunchConfig, PushKernelArg, result, sys,
};
use candle_core::cuda::cudarc::nvrtc::compile_ptx;
use candle_core::op::BackpropOp;
use candle_core::{CudaDevice, CudaStorage, Device, Error, Result, Storage, Tensor, bail};

use super::{Arguments, SOURCE};

const BLOCK: u32 = 256;

// SAFETY: it is `repr(C)` and holds plain numbers, laid out as the kernels declare them.
unsafe impl DeviceRepr for Arguments {}

fn ptx() -> Result<&'static str> {
    static PTX: OnceLock<std::result::Result<String, String>> = OnceLock::new();
    let compiled = PTX.get_or_init(|| compile_ptx(SOURCE).map(|ptx| ptx.to_src()).map_err(|error| error.to_string()));
    compiled.as_deref().map_err(|error| Error::msg(format!("the kernels do not compile: {error}")))
}

/// The first GPU. The kernels are compiled first, so that a machine without one can check that they do.
pub fn open() -> Result<Device> {
    ptx()?;
    // The error's code is printed, as a driver that cannot start may not be able to describe it either.
    if let Err(error) = result::init() {
        return Err(Error::Msg(format!("there is no NVIDIA GPU, or no driver for it ({:?})", error.0)));
    }
    // candle's default is a stream for each thread, and rayon moves one computation from thread to thread.
    let device = Device::new_cuda_with_stream(0)?;
    let (cuda, mut threshold) = (device.as_cuda_device()?, u64::MAX);
    // SAFETY: all work goes to that one stream, which orders it without events.
    unsafe { cuda.disable_event_tracking() };
    // Without a threshold, freed memory goes back to the system at each wait.
    // SAFETY: the device is open, and this attribute is a `u64`.
    unsafe {
        let pool = result::device::get_default_mem_pool(cuda.cuda_stream().context().cu_device()).w()?;
        let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        result::mem_pool::set_attribute(pool, attribute, (&raw mut threshold).cast()).w()?;
    }
    Ok(device)
}

/// Lends the numbers of a packed `tensor` on the GPU.
pub fn with_slice<T>(tensor: &Tensor, work: impl FnOnce(&CudaSlice<f32>) -> Result<T>) -> Result<T> {
    match &*tensor.storage_and_layout().0 {
        Storage::Cuda(storage) => work(storage.as_cuda_slice()?),
        _ => bail!("the inputs of an operation must all be on one device"),
    }
}

pub fn to_tensor(numbers: CudaSlice<f32>, device: &CudaDevice) -> Tensor {
    let length = numbers.len();
    Tensor::from_storage(
        Storage::Cuda(CudaStorage::wrap_cuda_slice(numbers, device.clone())),
        length,
        BackpropOp::none(),
        false,
    )
}

pub fn launch(
    device: &CudaDevice,
    name: &str,
    mut arguments: Arguments,
    inputs: &[Option<Tensor>],
    lengths: &[usize],
) -> Result<Vec<Tensor>> {
    let (stream, mut outputs) = (device.cuda_stream(), Vec::new());
    for (pointer, input) in arguments.inputs.iter_mut().zip(inputs) {
        *pointer =
            input.as_ref().map_or(Ok(0), |input| with_slice(input, |numbers| Ok(numbers.device_ptr(&stream).0)))?;
    }
    for (pointer, &length) in arguments.outputs.iter_mut().zip(lengths) {
        // SAFETY: the kernel writes every number before any is read.
        let mut output = unsafe { device.alloc::<f32>(length) }?;
        *pointer = output.device_ptr_mut(&stream).0;
        outputs.push(to_tensor(output, device));
    }
    let (function, blocks) = (device.get_or_load_custom_func(name, "tfcl", ptx()?)?, arguments.threads.div_ceil(BLOCK));
    let shape = LaunchConfig { grid_dim: (blocks, 1, 1), block_dim: (BLOCK, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: every kernel takes one `Arguments`, and stays within its arrays. Those are freed on the same stream, and
    // so only after it has run.
    unsafe { function.builder().arg(&arguments).launch(shape) }.w()?;
    Ok(outputs)
}
