//! Finding a GPU, and the rules for using one.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use candle_core::Device;
use tfcl_core::{Error, Result};

use crate::{Backend, Value};

/// How many calls of [`exactly`] are under way.
static EXACT: AtomicUsize = AtomicUsize::new(0);

/// Runs `work` without TF32, whose products keep only three digits. NVIDIA GPUs use it otherwise. It is off for all
/// threads meanwhile.
pub fn exactly<T>(work: impl FnOnce() -> T) -> T {
    EXACT.fetch_add(1, Ordering::SeqCst);
    let result = work();
    EXACT.fetch_sub(1, Ordering::SeqCst);
    result
}

/// Waits until no other thread is queueing an operation on a GPU, if `value` is on one. They share one cuBLAS handle,
/// and one switch for TF32.
pub(crate) fn take_turn(value: &Value) -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = value.backend().is_gpu().then(|| TURN.lock().unwrap_or_else(PoisonError::into_inner))?;
    candle_core::cuda::set_gemm_reduced_precision_f32(EXACT.load(Ordering::SeqCst) == 0);
    Some(turn)
}

fn not_built(feature: &str, needs: &str) -> Error {
    let problem =
        format!("this build has no {feature} support: install again with `--features {feature}`, which needs {needs}");
    Error::setting("device", problem)
}

impl Backend {
    /// The GPU that this build supports, if there is one, and else the CPU kernels.
    pub fn auto() -> Self {
        Self::cuda().or_else(|_| Self::metal()).unwrap_or_default()
    }

    /// The first NVIDIA GPU.
    pub fn cuda() -> Result<Self> {
        #[cfg(feature = "cuda")]
        return crate::kernels::gpu::open().map(Self::Portable).map_err(|error| {
            Error::setting("device", format!("{error}. Check that `nvidia-smi` lists one, or use the CPU"))
        });
        #[cfg(not(feature = "cuda"))]
        Err(not_built("cuda", "the CUDA toolkit and cuDNN 9"))
    }

    /// The first Apple GPU.
    pub fn metal() -> Result<Self> {
        #[cfg(feature = "metal")]
        if candle_metal_kernels::metal::Device::all().is_empty() {
            return Err(Error::setting("device", "Metal finds no GPU, as in many virtual machines: use the CPU"));
        }
        if !cfg!(feature = "metal") {
            return Err(not_built("metal", "macOS"));
        }
        Ok(Self::Portable(Device::new_metal(0)?))
    }

    /// Whether it is a GPU.
    pub fn is_gpu(&self) -> bool {
        matches!(self, Self::Portable(device) if !device.is_cpu())
    }

    /// `cpu`, `cuda`, `metal`, or `portable` for the portable definitions on the CPU.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Portable(Device::Cpu) => "portable",
            Self::Portable(Device::Cuda(_)) => "cuda",
            Self::Portable(Device::Metal(_)) => "metal",
        }
    }

    /// Waits until all work that was queued on it is done.
    pub fn synchronize(&self) -> Result<()> {
        if let Self::Portable(device) = self { Ok(device.synchronize()?) } else { Ok(()) }
    }
}
