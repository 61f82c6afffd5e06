//! Where values live and operations run.

use candle_core::{Device, Tensor};
use tfcl_core::cancellation::{run_cancellable, with_stop_flag};
use tfcl_core::{Error, Images, Result, Seed};

use crate::Value;
use crate::kernels::Buffer;
use crate::ops::gpu;
use crate::value::Data;

/// Which definition of each operation runs, and where.
#[derive(Clone, Debug, Default)]
pub enum Backend {
    /// This crate's CPU kernels.
    #[default]
    Cpu,
    /// Any candle device: the portable definitions, and on CUDA this crate's GPU kernels where it has them.
    Portable(Device),
}

impl Backend {
    /// A constant of shape `dims`, none of which may be 0.
    pub fn value(&self, dims: &[usize], values: &[f32]) -> Result<Value> {
        if values.is_empty() || dims.iter().try_fold(1, |n: usize, &dim| n.checked_mul(dim)) != Some(values.len()) {
            return Err(Error::input(format!("{} numbers do not make a value of shape {dims:?}", values.len())));
        }
        let data = match self {
            Self::Cpu => Data::Host(Buffer::copy_of(values)),
            Self::Portable(device) => Data::Tensor(Tensor::from_slice(values, dims, device)?),
        };
        Ok(Value::constant(data, dims))
    }

    /// A constant that holds `value` everywhere.
    pub fn full(&self, dims: &[usize], value: f32) -> Result<Value> {
        self.value(dims, &vec![value; dims.iter().product()])
    }

    /// Standard normal noise. CUDA makes its own on the device, and all other backends have the same.
    pub fn noise(&self, dims: &[usize], seed: Seed) -> Result<Value> {
        use rayon::prelude::*;
        const PIECE: usize = 16 * 1024;
        if let Self::Portable(device) = self
            && let Some(noise) = gpu::noise(device, dims.iter().product(), seed)
        {
            return Ok(Value::constant(Data::Tensor(noise?), dims));
        }
        let mut values = vec![0.0; dims.iter().product()];
        let pieces = values.par_chunks_mut(PIECE).enumerate();
        pieces.for_each(|(i, piece)| piece.copy_from_slice(&seed.at(i as u64).normals(piece.len())));
        self.value(dims, &values)
    }

    /// Images as (batch, height, width, channels), scaled to [-1, 1].
    pub fn images(&self, images: &Images) -> Result<Value> {
        let shape = images.shape();
        self.value(&[images.len(), shape.height, shape.width, shape.channels], &images.to_signed())
    }
}

/// Runs `work` on a thread of rayon's pool. Wrap a whole training or sampling loop in this: from outside the pool,
/// every kernel has to wake a thread and then be woken itself. `work` inherits the caller's stop flag.
pub fn on_pool<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    with_stop_flag(|stop_flag| rayon::scope(|_| run_cancellable(stop_flag, work)))
}
