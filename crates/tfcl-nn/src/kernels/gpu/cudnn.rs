//! Channels-last convolutions through cuDNN, each planned once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use candle_core::cuda::DeviceId;
use candle_core::cuda::cudarc::cudnn::sys::cudnnMathType_t::{CUDNN_DEFAULT_MATH, CUDNN_FMA_MATH};
use candle_core::cuda::cudarc::cudnn::sys::{cudnnConvolutionMode_t, cudnnTensorFormat_t};
use candle_core::cuda::cudarc::cudnn::{ConvBackwardData, ConvBackwardFilter, ConvForward, Cudnn, CudnnError};
use candle_core::cuda::cudarc::driver::CudaSlice;
use candle_core::{CudaDevice, Error, Result, Tensor};

use super::cuda::{to_tensor, with_slice};
use super::{Geometry, Pass};

const ONLY_THE_RESULT: (f32, f32) = (1.0, 0.0);

type Answer<T> = std::result::Result<T, CudnnError>;
type Numbers = CudaSlice<f32>;
/// Takes a workspace, the pass's two arrays, and its result.
type Run = Box<dyn Fn(&mut CudaSlice<u8>, &Numbers, &Numbers, &mut Numbers) -> Answer<()>>;

struct Plan {
    workspace: usize,
    run: Run,
}

/// A handle, and its plans by pass, shape and whether TF32 is allowed.
type Planner = (Arc<Cudnn>, HashMap<(Pass, Geometry, bool), Plan>);

thread_local! {
    /// cuDNN's objects cannot pass between threads.
    static PLANNERS: RefCell<HashMap<DeviceId, Planner>> = RefCell::default();
}

fn plan(cudnn: &Arc<Cudnn>, pass: Pass, g: &Geometry, tf32: bool) -> Answer<Plan> {
    // Whatever the layout, the sizes are given as batch or outputs, channels, height, width.
    let (layout, int) = (cudnnTensorFormat_t::CUDNN_TENSOR_NHWC, |size: usize| size as i32);
    let [x, y] = [g.input, g.output].map(|side| [g.batch, side.channels, side.height, side.width].map(int));
    let (x, y) = (cudnn.create_4d_tensor::<f32>(layout, x)?, cudnn.create_4d_tensor::<f32>(layout, y)?);
    let w = cudnn
        .create_4d_filter::<f32>(layout, [g.output.channels, g.input.channels, g.kernel[0], g.kernel[1]].map(int))?;
    let mode = cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION;
    let mut conv = cudnn.create_conv2d::<f32>(g.pad.map(int), [int(g.stride); 2], [1; 2], mode)?;
    conv.set_math_type(if tf32 { CUDNN_DEFAULT_MATH } else { CUDNN_FMA_MATH })?;
    Ok(match pass {
        Pass::Output => {
            let described = ConvForward { conv: &conv, x: &x, w: &w, y: &y };
            let algorithm = described.pick_algorithm()?;
            let workspace = described.get_workspace_size(algorithm)?;
            let run: Run = Box::new(move |space, input, filter, output| {
                let described = ConvForward { conv: &conv, x: &x, w: &w, y: &y };
                // SAFETY: the arrays have the sizes of `g`, as the descriptors do.
                unsafe { described.launch(algorithm, Some(space), ONLY_THE_RESULT, input, filter, output) }
            });
            Plan { workspace, run }
        }
        Pass::Input => {
            let described = ConvBackwardData { conv: &conv, dx: &x, w: &w, dy: &y };
            let algorithm = described.pick_algorithm()?;
            let workspace = described.get_workspace_size(algorithm)?;
            let run: Run = Box::new(move |space, gradient, filter, input| {
                let described = ConvBackwardData { conv: &conv, dx: &x, w: &w, dy: &y };
                // SAFETY: the arrays have the sizes of `g`, as the descriptors do.
                unsafe { described.launch(algorithm, Some(space), ONLY_THE_RESULT, input, filter, gradient) }
            });
            Plan { workspace, run }
        }
        Pass::Filter => {
            let described = ConvBackwardFilter { conv: &conv, x: &x, dw: &w, dy: &y };
            let algorithm = described.pick_algorithm()?;
            let workspace = described.get_workspace_size(algorithm)?;
            let run: Run = Box::new(move |space, input, gradient, filter| {
                let described = ConvBackwardFilter { conv: &conv, x: &x, dw: &w, dy: &y };
                // SAFETY: the arrays have the sizes of `g`, as the descriptors do.
                unsafe { described.launch(algorithm, Some(space), ONLY_THE_RESULT, input, filter, gradient) }
            });
            Plan { workspace, run }
        }
    })
}

pub fn convolve(device: &CudaDevice, pass: Pass, g: &Geometry, first: &Tensor, second: &Tensor) -> Result<Tensor> {
    PLANNERS.with_borrow_mut(|planners| {
        let (cudnn, plans) = match planners.entry(device.id()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert((Cudnn::new(device.cuda_stream()).map_err(Error::wrap)?, HashMap::new())),
        };
        let tf32 = candle_core::cuda::gemm_reduced_precision_f32();
        let Plan { workspace, run } = match plans.entry((pass, *g, tf32)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(plan(cudnn, pass, g, tf32).map_err(Error::wrap)?),
        };
        // SAFETY: cuDNN writes its workspace before it reads it, and does not read a result that it scales by 0.
        let (mut space, mut result) = unsafe { (device.alloc((*workspace).max(1))?, device.alloc(pass.length(g))?) };
        with_slice(first, |first| {
            with_slice(second, |second| run(&mut space, first, second, &mut result).map_err(Error::wrap))
        })?;
        Ok(to_tensor(result, device))
    })
}
