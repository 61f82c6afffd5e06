//! What stands for `gpu.rs` in a build without GPU kernels.

use candle_core::{Device, Result, Tensor};
use tfcl_core::Seed;

use super::{OnDevice, Op};
use crate::kernels::elementwise::AdamStep;

pub fn kernels_of<'a>(_: &'a dyn Op, _: &[Tensor]) -> Option<&'a dyn OnDevice> {
    None
}

pub fn adam(_: &[Tensor; 4], _: AdamStep) -> Option<Result<[Tensor; 3]>> {
    None
}

pub fn noise(_: &Device, _: usize, _: Seed) -> Option<Result<Tensor>> {
    None
}
