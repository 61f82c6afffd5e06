//! The CPU kernels: plain functions on slices, with the vector width chosen at run time.
//!
//! Work is cut into pieces whose bounds depend on the problem alone wherever they affect rounding, so results are the
//! same for any number of threads.
#![allow(unsafe_code)]

/// Runs an expression compiled for the widest vectors that this CPU has. What it calls must be inlined.
macro_rules! vectorised {
    ($simd:ident => $body:expr) => {
        fearless_simd::dispatch!($crate::kernels::level(), $simd => $body)
    };
    ($body:expr) => {
        vectorised!(_simd => $body)
    };
}

pub mod activation;
pub mod attention;
mod buffer;
pub mod conv;
pub mod elementwise;
mod gemm;
#[cfg(any(feature = "cuda", all(test, unix)))]
pub mod gpu;
mod lanes;
pub mod layer_norm;
pub mod layout;
pub mod norm;
mod pack;
mod parallel;
pub mod resample;

pub use buffer::Buffer;

#[inline]
fn level() -> fearless_simd::Level {
    static LEVEL: std::sync::LazyLock<fearless_simd::Level> = std::sync::LazyLock::new(fearless_simd::Level::new);
    *LEVEL
}
