//! Activations and their derivatives.

use fearless_simd::prelude::*;

use super::lanes::{Vector, normal, sigmoid, zip};
use super::{Buffer, parallel};

/// A function applied to each value. NaN stays NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    /// The value itself.
    Identity,
    /// Multiplies negative values by this slope, from 0 (a ReLU) to 1.
    Leaky(f32),
    /// x / (1 + e⁻ˣ).
    Silu,
    /// x times the standard normal distribution function.
    Gelu,
    /// The hyperbolic tangent.
    Tanh,
    /// Clips to [-1, 1].
    Clip,
}

/// Evaluates `$body`, vectorised, once for each kind of activation, so that no loop in it has to ask which.
macro_rules! specialised {
    ($activation:expr, |$simd:ident, $known:ident| $body:expr) => {{
        use $crate::Activation::{Clip, Gelu, Identity, Leaky, Silu, Tanh};
        match $activation {
            Identity => specialised!(@ $simd, $known, Identity, $body),
            Leaky(slope) => specialised!(@ $simd, $known, Leaky(slope), $body),
            Silu => specialised!(@ $simd, $known, Silu, $body),
            Gelu => specialised!(@ $simd, $known, Gelu, $body),
            Tanh => specialised!(@ $simd, $known, Tanh, $body),
            Clip => specialised!(@ $simd, $known, Clip, $body),
        }
    }};
    (@ $simd:ident, $known:ident, $kind:expr, $body:expr) => {
        vectorised!($simd => {
            let $known = $kind;
            $body
        })
    };
}
pub(super) use specialised;

impl Activation {
    #[inline(always)]
    pub(super) fn value<S: Simd>(self, simd: S, x: Vector<S>) -> Vector<S> {
        match self {
            Self::Identity => x,
            Self::Leaky(slope) => x.max(x * slope),
            Self::Silu => x * sigmoid(simd, x, 1.0),
            Self::Gelu => x * normal(simd, x).0,
            // Adding x * 0 brings back a NaN that the bounds dropped.
            Self::Tanh => x.mul_add(0.0, sigmoid(simd, x, 2.0).mul_add(2.0, -1.0)),
            Self::Clip => x.mul_add(0.0, x.max(-1.0).min(1.0)),
        }
    }

    /// `gradient` times the derivative at `x`.
    #[inline(always)]
    pub(super) fn pull_back<S: Simd>(self, simd: S, x: Vector<S>, gradient: Vector<S>) -> Vector<S> {
        match self {
            Self::Identity => gradient,
            Self::Leaky(slope) => x.simd_gt(0.0).select(gradient, gradient * slope),
            Self::Silu => {
                let s = sigmoid(simd, x, 1.0);
                gradient * s.mul_add(x - x * s, s)
            }
            Self::Gelu => {
                let (distribution, density) = normal(simd, x);
                gradient * x.mul_add(density, distribution)
            }
            Self::Tanh => {
                let s = sigmoid(simd, x, 2.0);
                gradient * (s - s * s) * 4.0
            }
            Self::Clip => x.abs().simd_lt(1.0).select(gradient, gradient * 0.0),
        }
    }
}

pub fn activate(x: &[f32], activation: Activation) -> Buffer {
    parallel::fill(x.len(), 1, |start, y| {
        specialised!(activation, |simd, f| zip(
            simd,
            [&x[start..]],
            [y],
            #[inline(always)]
            |[x], _| [f.value(simd, x)]
        ));
    })
}

/// `values` times the activation's derivative at `x`.
pub fn gate(values: &[f32], x: &[f32], activation: Activation) -> Buffer {
    parallel::fill(x.len(), 1, |start, y| {
        let inputs = [&values[start..], &x[start..]];
        specialised!(activation, |simd, f| zip(
            simd,
            inputs,
            [y],
            #[inline(always)]
            |[value, x], _| [f.pull_back(simd, x, value)]
        ));
    })
}
