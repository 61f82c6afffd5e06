//! The operations that have GPU kernels. All others run as their portable definitions.

mod conv;
mod elementwise;
mod layout;
mod norm;

use std::any::Any;

use candle_core::{Result, Tensor};
pub use elementwise::{adam, noise};

use super::conv::Convolution;
use super::elementwise::{Activate, Gate, Mix, SquaredDistances};
use super::layout::{Concat, Narrow, SwapAxes};
use super::norm::{Moments, Norm};
use super::resample::{Pool, Upsample};
use super::{OnDevice, Op};
use crate::kernels::gpu::runs_on;

/// The kernels of `op`, if it has any and they run where `inputs` are.
pub fn kernels_of<'a>(op: &'a dyn Op, inputs: &[Tensor]) -> Option<&'a dyn OnDevice> {
    fn cast<T: OnDevice + 'static>(op: &dyn Any) -> Option<&dyn OnDevice> {
        op.downcast_ref::<T>().map(|op| op as &dyn OnDevice)
    }
    let casts = [
        cast::<Convolution>,
        cast::<Mix>,
        cast::<Moments>,
        cast::<Norm>,
        cast::<Activate>,
        cast::<Gate>,
        cast::<SquaredDistances>,
        cast::<Concat>,
        cast::<Narrow>,
        cast::<SwapAxes>,
        cast::<Pool>,
        cast::<Upsample>,
    ];
    casts.into_iter().find_map(|cast| cast(op)).filter(|_| inputs.iter().all(runs_on))
}

/// Swaps the middle axes of `x`, taken as (outer, first, second, inner).
fn swap_axes(x: &Tensor, sizes: [usize; 3]) -> Result<Tensor> {
    crate::kernels::gpu::Launch::of(&[x]).numbers(&sizes).fill("swap_axes", x.elem_count())
}
